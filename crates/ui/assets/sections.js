// The sections about one leaderboard. One that has nothing to show returns a falsy value.

import { figure, view } from "./address.js";
import { bounds, drawing, interval, legend, shade, stack } from "./bars.js";
import { boardName, horizonsOf, onBoard } from "./boards.js";
import { bullets, controls, fold, html, menu, section, small, table } from "./dom.js";
import {
  conclusion,
  count,
  dollars,
  duration,
  oneOf,
  points,
  pValue,
  signed,
  span,
  sum,
  systemName,
  unique,
  words,
} from "./format.js";

const STAGES = ["inject", "search", "answer", "judge"];
export const STEPS = ["correct", "not_kept", "not_retrieved", "not_used", "undecided"];

const fraction = ({ numerator, denominator }) =>
  denominator ? ` ${+numerator.toFixed(2)}/${+denominator.toFixed(2)}` : "";
const withInterval = ({ value, ci95 }) => [points(value), " ", small(span(ci95))];
const sliceFilter = (slice) => (slice === "all" ? "" : slice);
/** The filter for the questions that a score counts. */
const counted = (score) =>
  score.slice === "with:excluded"
    ? { a: systemName(score) }
    : {
        a: systemName(score),
        slice: sliceFilter(score.slice),
        on: score.metric.replace(/_sum$/, ""),
        outcome: "scored",
      };
const partial = ({ unscored }) => unscored > 0 && html("small.fail", " partial");
/** One value needs no menu. */
const choice = (label, key, values, chosen, describe) =>
  values.length > 1 && menu(label, key, values, chosen, describe);

function leaderboard(_, board) {
  const noMemory = board.systems.find((entry) => entry.access === "nothing");
  const floor = noMemory?.value ?? null;
  const isRepeated = board.systems.some((entry) => entry.repeats);
  const roles = { nothing: " floor", evidence: " is given the evidence" };
  const unscored = ({ system, unscored }) =>
    unscored > 0 &&
    figure({ a: system, outcome: "unscored" }, html("span.fail", ` + ${unscored} unscored`));
  const row = (entry) => [
    [entry.system, small(entry.agent ? " agent" : roles[entry.access])],
    unique(entry.rank ?? []).join("–"),
    [
      figure({ a: entry.system, outcome: "scored" }, html("strong", points(entry.value))),
      small(fraction(entry)),
      html("div", bounds(entry)),
    ],
    interval(entry, floor),
    span(entry.ci95),
    ...(isRepeated ? [points(entry.repeats?.sd ?? null)] : []),
    [entry.n, unscored(entry)],
    count(entry.context_tokens),
    board.setting ? "–" : [dollars(entry.usd_per_question), entry.usd !== null && partial(entry)],
    duration(entry.seconds),
  ];
  const ticks = [0, 25, 50, 75, 100].map((tick) => html("span", { style: `left: ${tick}%` }, tick));
  const header = [
    "System",
    "Rank",
    words(board.metric),
    html("div.ruler", ticks),
    "95% interval",
    ...(isRepeated ? ["SD of repeats"] : []),
    "Questions",
    "Context tokens",
    "Cost per question",
    "Latency",
  ];
  const pair = (it) => [
    `${it.system} less ${it.baseline}`,
    [
      figure({ a: it.system, b: it.baseline, outcome: "differ" }, signed(it.difference)),
      it.worst_case && small(` at worst ${signed(it.worst_case.difference)}`),
    ],
    it.ci95.map(signed).join(" to "),
    it.n,
    it.left_out,
    pValue(it.p_holm),
    conclusion(it),
  ];
  const pairs = table(
    ["", "Difference", "95% interval", "Scored on both sides", "Left out", "p (Holm)", ""],
    board.pairs.map(pair),
  );
  const noFloor = noMemory ? "The floor has no score." : "The sweep has no floor.";
  const ranks = board.setting
    ? "Readback shows the reader what was kept from the evidence, and so is not ranked."
    : `With a rank such as 1–3, the paired tests cannot say which of those places is right. ${floor === null ? noFloor : "The dashed line is what no memory at all scores."}`;
  return section("Leaderboard", `${ranks} Choose any figure to see its questions.`, [
    table(header, board.systems.map(row), "leaderboard"),
    board.pairs.length > 0 && fold("Every pair", pairs),
  ]);
}

function charts({ report, charts: all }, board) {
  const own = all[report.leaderboards.indexOf(board)] ?? [];
  const filterOf = (a, horizon = board.horizon) => ({ a, board: boardName({ ...board, horizon }) });
  const isAlone = (index) => index === own.length - 1 && index % 2 === 0;
  return own.map(({ title, about, drawing: tree }, index) =>
    section(title, about, drawing(tree, filterOf), isAlone(index) ? "" : "half"),
  );
}

/** A row for each name that `nameOf` gives, and a column for each system. */
function heat(scores, nameOf, scale) {
  const systems = unique(scores.map(systemName));
  const cell = (score) => (score ? shade(score, counted(score), scale) : "–");
  const row = ([name, rows]) => {
    const found = systems.map((system) => rows.find((row) => systemName(row) === system));
    const questions = Math.max(...rows.map((row) => row.n + row.unscored));
    return [[name, " ", small(questions)], ...found.map(cell)];
  };
  const drawn = table(["", ...systems], [...Map.groupBy(scores, nameOf)].map(row), "heat");
  drawn.style.setProperty("--columns", systems.length);
  return drawn;
}

function slices({ report, benchmarks }, board) {
  const order = board.systems.map((entry) => entry.system);
  const isHere = (row) => onBoard(board)(row) || onBoard({ ...board, answer_model: null })(row);
  const scores = [...report.scores, ...report.over_horizons]
    .filter(isHere)
    .toSorted((a, b) => order.indexOf(a.system) - order.indexOf(b.system));
  if (!scores.length) return null;
  const known = benchmarks[board.benchmark].metrics;
  const direction = (name) => `${known[name]?.lower_is_better ? "lower" : "higher"} is better`;
  const metrics = unique([board.metric, ...scores.map((row) => row.metric)]);
  const metric = oneOf(metrics, view.metric);
  const dimension = (row) => (row.slice.includes(":") ? row.slice.split(":")[0] : "main slices");
  const dimensions = Map.groupBy(
    scores.filter((row) => row.metric === metric),
    dimension,
  );
  const by = oneOf([...dimensions.keys()], view.by);
  const scale = { most: 100, lowerIsBetter: known[metric]?.lower_is_better };
  const about = "Each row gives its number of questions, and each score its 95% interval.";
  return section("Slices", about, [
    controls(
      menu("Metric", "metric", metrics, metric, (name) => `${name} (${direction(name)})`),
      choice("By", "by", [...dimensions.keys()], by),
    ),
    html("p.soft", known[metric]?.meaning),
    heat(dimensions.get(by) ?? [], (row) => row.slice.replace(`${by}:`, ""), scale),
  ]);
}

function summed({ report }, board) {
  const isSum = (row) =>
    row.metric === `${board.metric}_sum` && onBoard(board)({ ...row, horizon: board.horizon });
  const rows = report.over_horizons.filter(isSum);
  if (!rows.length) return null;
  const scale = { most: 100 * horizonsOf(report, rows[0]).length };
  const about = `Out of ${scale.most}. A figure leads to its questions at this horizon.`;
  const isMain = (row) => !row.slice.includes(":");
  const draw = (rows) => heat(rows, (row) => row.slice, scale);
  const body = [draw(rows.filter(isMain)), fold("Every slice", draw(rows))];
  return section("Summed over horizons", about, body);
}

function waterfall({ report }, board) {
  const rows = report.waterfall.filter(onBoard(board));
  if (!rows.length) return null;
  const names = unique(rows.map((it) => it.slice));
  const slice = oneOf(names, view.fall);
  const row = (it) => {
    const filterOf = (step) => ({ a: it.system, slice: sliceFilter(slice), outcome: STEPS[step] });
    const counts = STEPS.map((step) => it[step]);
    const rates = [it.p_preserve, it.p_retrieve].map(withInterval);
    const figures = counts.map((count, step) => figure(filterOf(step), count));
    return [it.system, ...rates, it.left_out, stack(counts, filterOf), ...figures];
  };
  const header = ["System", "P_preserve", "P_retrieve", "Left out", "", ...STEPS.map(words)];
  const about = `P_preserve is the share of the oracle's correct answers that are still correct from what the system kept. P_retrieve is the share of those that are still correct from what it found. An answer is correct if ${rows[0].correct_if}. Each repeat counts, and a question is listed under its first miss.`;
  return section("Where questions are lost", about, [
    controls(choice("Slice", "fall", names, slice)),
    table(header, rows.filter((it) => it.slice === slice).map(row), "falls"),
    legend(STEPS.map(words)),
  ]);
}

function stages(_, board) {
  const costed = board.systems.filter((it) => it.usd_by_stage?.some((part) => part !== null));
  const most = Math.max(...costed.map((it) => sum(it.usd_by_stage)));
  if (!(most > 0)) return null;
  const row = (it) => [
    [figure({ a: it.system }, it.system), partial(it)],
    stack(it.usd_by_stage, () => ({ a: it.system }), most),
    ...it.usd_by_stage.map(dollars),
  ];
  const about =
    "For each question: what a system would cost alone in an empty store. An unknown cost has no bar, and a system with no score no row.";
  return section("Cost by stage", about, [
    table(["System", "", ...STAGES], costed.map(row), "stages"),
    legend(STAGES),
  ]);
}

function agreement({ report }, board) {
  const rows = report.agreement.filter((row) => row.benchmark === board.benchmark);
  const row = (it) => [
    it.between.join(" and "),
    it.n,
    `${points(it.agreement)}%`,
    it.kappa?.toFixed(2) ?? "–",
  ];
  const drawn = table(["", "Checks", "Agree", "Cohen's kappa"], rows.map(row));
  return rows.length > 0 && section("Agreement on verdicts", "Over all horizons.", drawn);
}

function published({ report }, board) {
  const beside = report.published.find((it) => it.benchmark === board.benchmark);
  const figures = (beside?.figures ?? []).filter(
    (it) => it.horizon === board.horizon && it.answer_model === board.answer_model,
  );
  const reference = (beside?.reference ?? []).filter((it) => it.horizon === board.horizon);
  if (!figures.length && !reference.length) return null;
  const row = (it) => [
    systemName(it),
    words(it.metric),
    it.slice,
    `${it.n} of ${Math.max(it.published_n ?? 0, it.n + it.unscored)}`,
    figure(
      { a: systemName(it), slice: sliceFilter(it.slice), outcome: "scored" },
      withInterval(it),
    ),
    it.published.toFixed(2),
    { false: "outside our interval", null: "ours is partial" }[it.within],
  ];
  const draw = (rows) =>
    table(["", "Metric", "Slice", "Scored", "Ours", "Published", ""], rows.map(row));
  const overall = figures.filter((it) => it.slice === "all");
  const slices = unique(reference.flatMap((it) => Object.keys(it.values)));
  const theirs = (it) => [
    it.system,
    it.answer_model,
    ...slices.map((slice) => it.values[slice]?.toFixed(2)),
  ];
  return section("Beside the published figures", `From ${beside.source}.`, [
    figures.length > 0 && draw(overall.length ? overall : figures),
    overall.length > 0 && fold("Every slice", draw(figures)),
    reference.length > 0 && [
      html("h4", "For reference"),
      table(["", "Answered by", ...slices], reference.map(theirs)),
    ],
    beside.reasons.length > 0 && [html("h4", "Why ours may differ"), bullets(beside.reasons)],
  ]);
}

export const SECTIONS = [
  leaderboard,
  charts,
  slices,
  summed,
  waterfall,
  published,
  stages,
  agreement,
];
