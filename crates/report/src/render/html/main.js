// The page: a menu of leaderboards, the sections about the chosen one, and what holds for all.

import { dollars, html, menu, section, soft, words } from "./dom.js";
import { explorer } from "./explorer.js";
import {
  agreement,
  latency,
  leaderboard,
  overHorizons,
  price,
  published,
  slices,
  stages,
  tradeOff,
  waterfall,
} from "./sections.js";

const SECTIONS = [
  leaderboard,
  price,
  latency,
  overHorizons,
  tradeOff,
  slices,
  waterfall,
  published,
  stages,
  agreement,
  explorer,
];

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
  return [
    html("h1", {}, report.sweep),
    soft(
      [`Revision ${report.revision}`, !report.complete && "incomplete", ...paid]
        .filter(Boolean)
        .join(" · "),
      " · ",
      html("a", { href: "#notes" }, "notes"),
    ),
    ...[...unscored, ...warnings].map((text) => html("p", { class: "alert" }, text)),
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
  return html("button", { type: "button", class: "push", click }, "Light or dark");
}

function start(data) {
  const boards = data.report.leaderboards;
  const shown = html(
    "div",
    { class: "board" },
    !boards.length && section("No scores", "The sweep has ranked nothing."),
  );
  const show = (index) => {
    shown.replaceChildren(...SECTIONS.map((draw) => draw(data, boards[index])).filter(Boolean));
    const halves = [...shown.querySelectorAll(".half")];
    if (halves.length % 2) halves.at(-1).classList.remove("half");
  };
  const name = (board) =>
    `${board.benchmark}, ${board.horizon}: ${board.answer_model ?? "retrieval"}`;
  const list = (items) =>
    html(
      "ul",
      {},
      items.map((item) => html("li", {}, item)),
    );
  const notes = section("Notes", null, [
    list(data.report.notes),
    html("h4", {}, "Made with"),
    list(data.made_with),
  ]);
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
