// An open question: what each of two sides was shown, said and scored.
//
// A side is a system's `column` in a `revision`, with that revision's `overview` and the question
// as it is `listed` there.

import { link, view } from "./address.js";
import { fold, html, loaded, small, soft, table, warning } from "./dom.js";
import { count, dollars, dotted, duration, words } from "./format.js";

const NOT_FAILURES = ["not_applicable", "not_judged", "not_needed"];
const SESSIONS_PER_PAGE = 20;

export const isUnscored = (cell) =>
  cell.score === null && cell.reason !== null && !NOT_FAILURES.includes(cell.reason);

export function outcome({ score, reason, step }) {
  if (score === null) return html("span", words(reason ?? "not_applicable"));
  const sign = { 0: "✗ ", 1: "✓ " }[score] ?? "";
  const kind = { 0: "fail", 1: "pass" }[score] ?? "";
  const shown = html(`span.${kind}`, sign, score.toFixed(2));
  return html("span", shown, step && step !== "correct" && `, ${words(step)}`);
}

const prose = (text, kind = "") => html(`p.text.${kind}`, text);
const scrolled = (body) => html("div.hits", { tabindex: 0 }, body);

/** A text from these sessions, marked if they are the question's evidence or are outdated. */
function hit(question, text, sessions, date) {
  const kind = ["evidence", "outdated"].find((it) =>
    sessions.some((id) => question[`${it}_ids`].includes(id)),
  );
  const origin = dotted([sessions.length > 0 && `Session ${sessions.join(", ")}`, date, kind]);
  return html(`div.hit.${kind ?? ""}`, small(origin), prose(text));
}

function context({ texts, contexts, questions: [question] }, index) {
  const { hits, more, cut } = contexts[index];
  const drawn = hits.map(([text, ...origin]) => hit(question, texts[text], ...origin));
  return [
    cut > 0 && soft(`The oldest ${cut} did not fit the reader's window.`),
    hits.length ? scrolled(drawn) : soft("Nothing."),
    more > 0 && soft(`${more} more are left out of this file. \`memsweep ui\` shows them all.`),
  ];
}

function verdicts({ texts, questions: [question] }, cell, judges) {
  const sign = (passed) => {
    // A vote that is missing has its reason in its place.
    if (typeof passed === "string") return html("span", passed === "not_needed" ? "–" : "?");
    return passed ? html("span.pass", "✓") : html("span.fail", "✗");
  };
  const vote = ([passed, grounds], judge) =>
    html("div.hit", small(sign(passed), ` ${judges[judge]}`), prose(texts[grounds]));
  const check = (votes, index) => {
    const { text, passes_on_no: onNo } = question.checks[index];
    const signs = votes.map(([passed]) => sign(passed));
    const summary = html("summary.text", signs, ` ${text}`, onNo && small(" (passes on no)"));
    return html("details.check", summary, votes.map(vote));
  };
  return judges.length > 0 && [html("h4", "Verdicts"), cell.votes.map(check)];
}

function calls({ calls: all, cost }) {
  const row = (it) => [
    [`${it.stage}: ${it.model}`, it.reused && small(" reused")],
    count(it.input_tokens),
    count(it.output_tokens),
    dollars(it.usd),
    duration(it.seconds),
  ];
  const drawn = table(["", "Tokens in", "Out", "Cost", "Time"], all.map(row), "calls");
  return fold(`${all.length} ${all.length > 1 ? "calls" : "call"}: ${dollars(cost.usd)}`, drawn);
}

function side(details, { overview, listed, column }) {
  const repeats = details.questions[0].cells[column];
  const { judges } = overview.benchmarks[listed.benchmark];
  const retrieved = (cell, repeat) => {
    if (overview.columns[column].imported) return soft("Retrieval was not recorded.");
    if (cell.context === null) return soft("No search has finished.");
    const isSame = cell.context === repeats[repeat - 1]?.context;
    return isSame ? soft("The same again.") : context(details, cell.context);
  };
  const prompt = (parts) => scrolled(parts.filter(Boolean).map((it) => prose(it, "hit.prompt")));
  if (!repeats.length) return soft("It was not asked, since the ranking was decided.");
  return repeats.map((cell, repeat) => [
    html("p", repeats.length > 1 && `Repeat ${repeat + 1} of ${repeats.length}: `, outcome(cell)),
    isUnscored(cell) && prose(cell.detail, "soft"),
    cell.answer !== null && [
      html("h4", "Answer"),
      prose(cell.answer, "answer"),
      verdicts(details, cell, judges),
    ],
    cell.prompt && fold("Prompt", prompt(cell.prompt)),
    cell.calls?.length > 0 && calls(cell),
    html("h4", "Retrieved"),
    retrieved(cell, repeat),
  ]);
}

function evidence(details) {
  const [{ evidence: index, evidence_ids: ids }] = details.questions;
  if (!ids.length) return soft("The data names no evidence.");
  const body = details.contexts[index].hits.length
    ? context(details, index)
    : soft("The sweep's copy of the data has been cleaned away.");
  return fold(`Evidence: ${ids.length} ${ids.length > 1 ? "sessions" : "session"}`, body);
}

/** The view's `sessions` is the page of them, from 1. */
function sessions({ revision, listed }, question) {
  const page = Math.max(0, Number.parseInt(view.sessions, 10) || 0);
  const turnTo = (number, name) => link({ sessions: number }, null, name);
  if (!page) return html("p.sessions", turnTo(1, "Show its history's sessions"));
  const first = (page - 1) * SESSIONS_PER_PAGE;
  const draw = ({ items, total }) => [
    html("p.sessions", [
      turnTo(0, "Hide"),
      ` · ${items.length ? `${first + 1} to ${first + items.length}` : "none"} of ${total} sessions`,
      page > 1 && [" · ", turnTo(items.length ? page - 1 : 1, "Earlier")],
      first + items.length < total && [" · ", turnTo(page + 1, "Later")],
    ]),
    scrolled(items.map((it) => hit(question, it.text, [it.id], it.date))),
  ];
  return loaded(revision.sessions(listed.at[0], first, SESSIONS_PER_PAGE), draw);
}

export function openQuestion(sides) {
  const [first] = sides;
  const { text, horizon, history, id, slices } = first.listed;
  const detailsOf = ({ revision, listed }) => revision.question(listed.at);
  const facts = (details) => {
    const [question] = details.questions;
    return [
      soft(dotted([horizon, history, id, ...slices, question.date && `asked on ${question.date}`])),
      question.caveat && warning(`Known fault: ${question.caveat}`),
      evidence(details),
      first.revision.sessions && sessions(first, question),
    ];
  };
  const drawSide = (it, index) =>
    html("div.side", [
      html("h3", `${"AB"[index]}: ${it.name}`),
      loaded(detailsOf(it), (details) => side(details, it)),
    ]);
  const about = loaded(detailsOf(first), facts);
  return [html("h3.text", text), about, html("div.sides", sides.map(drawSide))];
}

/**
 * Questions beside the open one. Each item has the view's `change` that opens it, and a `body`.
 * Only one is a stop for Tab, so that one Tab leaves the list.
 */
export function browse(status, items, more, open) {
  const stop = Math.max(
    0,
    items.findIndex((it) => it.isOpen),
  );
  const item = ({ change, isOpen = false, body }, index) => {
    const node = link({ ...change }, null, body);
    node.tabIndex = index === stop ? 0 : -1;
    node.ariaCurrent = isOpen;
    return node;
  };
  const all = more ? [...items, { change: more, body: "Show more" }] : items;
  return html("div.explorer", [
    html("div", html("p.soft", { role: "status" }, status), html("div.questions", all.map(item))),
    html("article", { "aria-label": "The open question" }, open || soft("Choose a question.")),
  ]);
}
