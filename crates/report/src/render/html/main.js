// The page: a menu of leaderboards, the sections about the chosen one, and the notes.

import { bullets, dollars, dotted, html, menu, section, soft, words } from "./dom.js";
import { explorer } from "./explorer.js";
import { SECTIONS } from "./sections.js";

function heading({ report }) {
  const { usd, calls, unpriced_calls: unpriced, usd_unknown_max: onTop } = report.cost;
  const paid = [
    calls > unpriced && `${dollars(usd)} paid for ${(calls - unpriced).toLocaleString("en")} calls`,
    onTop > 0 && `up to ${dollars(onTop)} more for calls of unknown size`,
    unpriced > 0 && `${unpriced.toLocaleString("en")} calls of unknown cost`,
    calls === 0 && "no paid calls",
  ];
  const unscored = report.unscored.map(
    (it) => `${it.count} unscored (${words(it.reason)}): ${it.example}`,
  );
  const warnings = report.notes.filter((note) =>
    /^(Warning|Limited run|Smoke run|Pilot):/.test(note),
  );
  const facts = dotted([`Revision ${report.revision}`, !report.complete && "incomplete", ...paid]);
  return [
    html("h1", report.sweep),
    soft(facts, " · ", html("a", { href: "#notes" }, "notes")),
    ...[...unscored, ...warnings].map((text) => html("p.alert", text)),
  ];
}

function themeButton() {
  const click = () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme
      ? style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  };
  return html("button.push", { type: "button", click }, "Light or dark");
}

function start(data) {
  const boards = data.report.leaderboards;
  const empty = !boards.length && section("No scores", "The sweep has ranked nothing.");
  const shown = html("div.board", empty);
  const show = (index) => {
    const sections = [...SECTIONS, explorer].map((draw) => draw(data, boards[index]));
    shown.replaceChildren(...sections.filter(Boolean));
    const halves = [...shown.querySelectorAll(".half")];
    if (halves.length % 2) halves.at(-1).classList.remove("half");
  };
  const name = (board) =>
    `${board.benchmark}, ${board.horizon}: ${board.answer_model ?? "retrieval"}`;
  const madeWith = [html("h4", "Made with"), bullets(data.made_with)];
  const notes = section("Notes", null, [bullets(data.report.notes), madeWith]);
  notes.id = "notes";

  document.title = `${data.report.sweep} · memsweep`;
  document.querySelector("header").append(...heading(data));
  document
    .querySelector("nav")
    .append(menu("Benchmark, horizon and answer model", boards.map(name), show), themeButton());
  document.querySelector("main").append(shown, notes);
  if (boards.length) show(0);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    document.querySelector("input[type=search]")?.focus();
  });
}

start(JSON.parse(document.getElementById("data").textContent));
