// Every question of one leaderboard, with two systems side by side.

import { dotted, fold, html, menu, section, small, soft, unique, words } from "./dom.js";
import { horizonsOf } from "./sections.js";

const PAGE_SIZE = 100;
const NOT_FAILURES = ["not_applicable", "not_judged"];

const isUnscored = (cell) =>
  cell.score === null && cell.reason !== null && !NOT_FAILURES.includes(cell.reason);
const isAhead = (a, b) => a.score !== null && b.score !== null && a.score > b.score;
const lostAt = (step) => (a) => a.missed_at === step;
const OUTCOMES = {
  any: () => true,
  "A and B differ": (a, b) => isAhead(a, b) || isAhead(b, a),
  "A is better": isAhead,
  "B is better": (a, b) => isAhead(b, a),
  "A missed it": (a) => a.score !== null && a.score < 1,
  "A: not kept": lostAt("not_kept"),
  "A: not retrieved": lostAt("not_retrieved"),
  "A: not used": lostAt("not_used"),
  unscored: (a, b) => isUnscored(a) || isUnscored(b),
};

const unpacked = new Map();

function unpack(number) {
  if (!unpacked.has(number)) {
    const letters = atob(document.querySelectorAll("script.history")[number].textContent);
    const bytes = new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(number, new Response(stream).json());
  }
  return unpacked.get(number);
}

function outcome({ score, reason, missed_at: step }) {
  if (score === null) return html("span", words(reason ?? "not_applicable"));
  const sign = { 0: "✗ ", 1: "✓ " }[score] ?? "";
  const kind = { 0: "fail", 1: "pass" }[score] ?? "";
  const shown = html(`span.${kind}`, sign, score.toFixed(2));
  return html("span", shown, step && `, ${words(step)}`);
}

function context(history, question, index) {
  const { hits, more, cut } = history.contexts[index];
  const hit = ([text, sessions, date]) => {
    const kind = ["evidence", "outdated"].find((it) =>
      sessions.some((id) => question[`${it}_ids`].includes(id)),
    );
    const origin = dotted([sessions.length > 0 && `Session ${sessions.join(", ")}`, date, kind]);
    return html(`div.hit.${kind ?? ""}`, small(origin), html("p.text", history.texts[text]));
  };
  return [
    cut > 0 && soft(`The oldest ${cut} did not fit the reader's window.`),
    hits.length ? html("div.hits", { tabindex: 0 }, hits.map(hit)) : soft("Nothing."),
    more > 0 && soft(`${more} more are left out of this page.`),
  ];
}

function verdicts(history, question, cell, judges) {
  const sign = (passed) => {
    if (passed === null) return html("span", "?");
    return passed ? html("span.pass", "✓") : html("span.fail", "✗");
  };
  const vote = ([passed, grounds], judge) =>
    html("p.text.hit", sign(passed), ` ${judges[judge]}: ${history.texts[grounds]}`);
  const check = (votes, index) => {
    const { text, passes_on_no: onNo } = question.checks[index];
    const signs = votes.map(([passed]) => sign(passed));
    const summary = html("summary.text", signs, ` ${text}`, onNo && small(" (passes on no)"));
    return html("details.check", summary, votes.map(vote));
  };
  return judges.length > 0 && [html("h4", "Verdicts"), cell.votes.map(check)];
}

function side(history, question, name, repeats, judges) {
  const once = (cell, repeat) => [
    html("p", repeats.length > 1 && `Repeat ${repeat}: `, outcome(cell)),
    isUnscored(cell) && soft(cell.detail),
    cell.answer !== null && [
      html("h4", "Answer"),
      html("p.text.answer", cell.answer),
      verdicts(history, question, cell, judges),
    ],
    cell.context !== null &&
      cell.context !== repeats[repeat - 1]?.context && [
        html("h4", "Retrieved"),
        context(history, question, cell.context),
      ],
  ];
  return html("div.side", html("h3", name), repeats.map(once));
}

function evidence(history, question) {
  const sessions = question.evidence_ids.length;
  if (!sessions) return soft("The data names no evidence.");
  const body = history.contexts[question.evidence].hits.length
    ? context(history, question, question.evidence)
    : soft("The sweep's copy of the data has been cleaned away.");
  return fold(`Evidence: ${sessions} ${sessions > 1 ? "sessions" : "session"}`, body);
}

async function details(data, listed, sides) {
  const history = await unpack(listed.at[0]);
  const question = history.questions[listed.at[1]];
  const asked = question.date && `asked on ${question.date}`;
  const drawSide = (column, index) => {
    const name = `${"AB"[index]}: ${data.columns[column].system}`;
    return side(history, question, name, question.cells[column], data.judges[listed.benchmark]);
  };
  return html("div", [
    html("h3", listed.text),
    soft(dotted([listed.horizon, listed.history, listed.id, ...listed.slices, asked])),
    question.caveat && html("p.alert", `Known fault: ${question.caveat}`),
    evidence(history, question),
    html("div.sides", sides.map(drawSide)),
  ]);
}

const listButton = (click, body) => html("button", { type: "button", tabindex: -1, click }, body);

/** Up and down move among a list's buttons. */
function moveFocus(event) {
  const next = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!next) return;
  event.preventDefault();
  event.target[next]?.focus();
}

/** Only the button that last had the focus is a stop for Tab, so one Tab leaves the list. */
function roveTabIndex({ target, currentTarget: list }) {
  for (const stop of list.querySelectorAll("[tabindex='0']")) stop.tabIndex = -1;
  target.tabIndex = 0;
}

export function explorer(data, board) {
  const horizons = horizonsOf(data.report, board);
  const questions = data.questions.filter(
    (it) => it.benchmark === board.benchmark && horizons.includes(it.horizon),
  );
  const columns = [...data.columns.keys()].filter(
    (at) => data.columns[at].answer_model === board.answer_model,
  );
  const systems = columns.map((at) => data.columns[at].system);
  const leaders = board.systems
    .filter((entry) => entry.access !== "evidence")
    .map((entry) => systems.indexOf(entry.system));
  const state = {
    text: "",
    slice: null,
    history: null,
    outcome: "any",
    open: null,
    a: leaders[0] ?? 0,
    b: leaders[1] ?? systems.length - 1,
  };
  const sides = () => [columns[state.a], columns[state.b]];

  const count = html("p.soft", { role: "status" });
  const list = html("div.questions", { keydown: moveFocus, focusin: roveTabIndex });
  const pane = html("article", { "aria-label": "The open question" }, soft("Choose a question."));

  async function open(question) {
    state.open = question;
    const shown = await details(data, question, sides());
    if (state.open === question) pane.replaceChildren(shown);
  }

  function item(question) {
    const [a, b] = sides().map((column) => outcome(question.cells[column]));
    const click = () => {
      list.querySelector("[aria-current=true]")?.setAttribute("aria-current", false);
      button.setAttribute("aria-current", true);
      open(question);
    };
    const button = listButton(click, [
      html("span", question.text),
      small(question.history),
      small(["A ", a, " · B ", b]),
    ]);
    button.setAttribute("aria-current", question === state.open);
    return button;
  }

  function showFrom(found, start) {
    const items = found.slice(start, start + PAGE_SIZE).map(item);
    list.append(...items);
    const click = (event) => {
      event.target.remove();
      showFrom(found, start + PAGE_SIZE).focus();
    };
    if (found.length > start + PAGE_SIZE) list.append(listButton(click, "Show more"));
    return items[0];
  }

  function update(change) {
    Object.assign(state, change);
    const terms = state.text.toLowerCase().split(/\s+/);
    const found = questions.filter(
      (it) =>
        terms.every((term) => `${it.text} ${it.id}`.toLowerCase().includes(term)) &&
        (state.slice === null || it.slices.includes(state.slice)) &&
        (state.history === null || it.history === state.history) &&
        OUTCOMES[state.outcome](...sides().map((column) => it.cells[column])),
    );
    count.textContent = `${found.length} of ${questions.length} questions`;
    list.replaceChildren();
    showFrom(found, 0)?.setAttribute("tabindex", 0);
    if (state.open && ("a" in change || "b" in change)) open(state.open);
  }

  const filter = (label, field, names) =>
    menu(label, ["any", ...names], (at) => update({ [field]: names[at - 1] ?? null }));
  const input = (event) => update({ text: event.target.value });
  const keydown = (event) => {
    if (!["ArrowDown", "Enter"].includes(event.key)) return;
    event.preventDefault();
    list.firstElementChild?.focus();
  };
  const isFiner = (slice) => slice.includes(":");
  const slices = unique(questions.flatMap((it) => it.slices)).toSorted(
    (a, b) => isFiner(a) - isFiner(b) || a.localeCompare(b),
  );
  const search = html("input", { type: "search", name: "words", input, keydown });
  const systemMenu = (label, side) =>
    menu(label, systems, (at) => update({ [side]: at }), state[side]);
  const controls = html("div.controls", [
    html("label", "Words or id (press /)", search),
    filter("In slice", "slice", slices),
    filter("History", "history", unique(questions.map((it) => it.history))),
    menu("Outcome", Object.keys(OUTCOMES), (at) => update({ outcome: Object.keys(OUTCOMES)[at] })),
    html("div.pair", systemMenu("System A", "a"), systemMenu("System B", "b")),
  ]);
  update({});
  const about = `Scores are of ${words(board.metric)}, from 0 to 1.`;
  const panes = html("div.explorer", html("div", count, list), pane);
  return section("Questions", about, [controls, panes]);
}
