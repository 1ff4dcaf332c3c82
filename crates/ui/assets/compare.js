// Two revisions or systems against each other, down to the questions that flipped.

import { link, view } from "./address.js";
import {
  bullets,
  controls,
  fold,
  html,
  loaded,
  menu,
  section,
  small,
  soft,
  table,
  warning,
} from "./dom.js";
import { PAGE_SIZE } from "./explorer.js";
import { conclusion, count, oneOf, points, pValue, signed, unique, words } from "./format.js";
import { browse, openQuestion, outcome } from "./question.js";
import { readComparison, readRevision, readSweeps } from "./source.js";
import { revisionsOf } from "./sweeps.js";

/** `key` is the view's `base` or `other`. */
function chosenSide(key, label) {
  const name = view[key] ?? view.base;
  const revision = readRevision(name);
  const overview = revision.overview().value;
  const systems = ["", ...unique(overview?.columns.map((it) => it.system) ?? [])];
  const system = oneOf(systems, view[`${key}_system`]);
  const names = unique([...(readSweeps().value ?? []).flatMap(revisionsOf), name]);
  const menus = html("div.pair", [
    menu(label, key, names, name),
    menu("System", `${key}_system`, systems, system, (it) => it || "each"),
  ]);
  const selector = overview?.columns.find((it) => it.system === system)?.selector;
  return { name, revision, overview, menus, selection: selector ? `${name}:${selector}` : name };
}

function verdict(difference) {
  if (!difference.significant) return conclusion(difference);
  return difference.difference > 0
    ? html("span.pass", "B is better")
    : html("span.fail", "B is worse");
}

const DIFFERENCE_HEADER = ["", "Questions", "A", "B", "B less A", "95% interval", "p (Holm)", ""];

const differenceCells = (it) => [
  it.n,
  points(it.baseline_value),
  points(it.value),
  signed(it.difference),
  it.ci95.map(signed).join(" to "),
  pValue(it.p_holm),
  verdict(it),
];

function rowName({ benchmark, horizon, a, b }) {
  const name = (it) => [it.system, it.answer_model].filter(Boolean).join(" with ");
  return `${benchmark}, ${horizon}: ${unique([a, b].filter(Boolean).map(name)).join(" against ")}`;
}

/** The same question may have another number in each revision. */
function flippedSide({ name, revision, overview }, row, candidate, flipped) {
  const isIt = (it) =>
    it.id === flipped.question_id &&
    it.history === flipped.history &&
    it.benchmark === row.benchmark &&
    it.horizon === row.horizon;
  const isOwn = (it) =>
    it.system === candidate.system && it.answer_model === candidate.answer_model;
  const [listed, column] = [
    revision.questions().value?.find(isIt),
    overview.columns.findIndex(isOwn),
  ];
  return { name: `${candidate.system} in ${name}`, revision, overview, listed, column };
}

function flippedQuestions(row, [a, b]) {
  const idOf = (it) => `${it.history} ${it.question_id}`;
  const item = (it) => ({
    change: { q: idOf(it) },
    isOpen: idOf(it) === view.q,
    body: [
      html("span.text", it.question),
      small(it.history),
      small("A ", outcome({ score: it.a }), " · B ", outcome({ score: it.b })),
    ],
  });
  const open = row.flipped.find((it) => idOf(it) === view.q);
  const sides = open && [flippedSide(a, row, row.a, open), flippedSide(b, row, row.b, open)];
  return browse(
    `${count(row.flipped_total)} flipped, the largest drop first`,
    row.flipped.map(item),
    row.flipped.length < row.flipped_total && { shown: row.flipped.length + PAGE_SIZE },
    open && loaded({ value: sides.every((it) => it.listed) && sides }, openQuestion),
  );
}

function chosenRow(row, sides) {
  const leftOut = [
    [row.became_unscored, "became unscored in B"],
    [row.missing, "are not scored in B with the same words and key"],
    [row.only_in_b, "are scored in B alone"],
  ];
  const slices = Object.entries(row.slices).map(([name, it]) => [name, ...differenceCells(it)]);
  return section("Questions", `${rowName(row)}, by ${words(row.metric)}.`, [
    leftOut.map(([n, why]) => n > 0 && soft(`Left out: ${n} ${why}.`)),
    slices.length > 0 && fold("Every slice", table(DIFFERENCE_HEADER, slices)),
    flippedQuestions(row, sides),
  ]);
}

function comparison({ rows, notes, differences, incomplete }, sides) {
  const line = (row) => [
    link({ row: rowName(row), q: "", shown: "" }, "questions", rowName(row)),
    ...(row.overall ? differenceCells(row.overall) : [0, "", "", "", "", "", "nothing in common"]),
  ];
  const chosen =
    rows.find((row) => rowName(row) === view.row) ??
    rows.find((row) => row.flipped_total) ??
    rows[0];
  const fact = (it) => `${it.what}: ${it.a ?? "none"} in A, ${it.b ?? "none"} in B`;
  return html("div.board", [
    section("Differences", "Only questions that are scored on both sides count.", [
      incomplete && warning("Scores are missing, so B cannot be said to be no worse."),
      notes.map((note) => warning(note)),
      table(DIFFERENCE_HEADER, rows.map(line), "differences"),
      differences.length > 0 && fold("What else differs", bullets(differences.map(fact))),
    ]),
    chosen && chosenRow(chosen, sides),
  ]);
}

export function comparePage() {
  const sides = [chosenSide("base", "A, the baseline"), chosenSide("other", "B")];
  const [a, b] = sides.map((it) => it.selection);
  const limit = Number(view.shown) || PAGE_SIZE;
  const revisions = sides.map((it) => it.revision);
  const waiting = sides.find((it) => !it.overview)?.revision.overview();
  const data = waiting ?? readComparison(revisions, { a, b, limit });
  const body = loaded(data, (value) => comparison(value, sides));
  return { title: "Compare", body: [controls(sides.map((it) => it.menus)), body] };
}
