// The sections about one leaderboard. One that has nothing to show returns a falsy value.

import {
  categorical,
  chart,
  interval,
  legend,
  linear,
  priceScale,
  shade,
  stack,
} from "./charts.js";
import {
  bounds,
  bullets,
  choice,
  dollars,
  duration,
  fold,
  html,
  points,
  section,
  signed,
  small,
  soft,
  span,
  sum,
  systemName,
  table,
  unique,
  words,
} from "./dom.js";

const STAGES = ["inject", "search", "answer", "judge"];
const STEPS = ["correct", "not_kept", "not_retrieved", "not_used", "undecided"];

const sameReader = (board) => (row) =>
  row.benchmark === board.benchmark && row.answer_model === board.answer_model;
const onBoard = (board) => (row) => sameReader(board)(row) && row.horizon === board.horizon;
const isOverall = (row) => row.slice === "all" && row.setting === "search" && row.value !== null;
const fraction = ({ numerator, denominator }) =>
  denominator ? ` ${+numerator.toFixed(2)}/${+denominator.toFixed(2)}` : "";
const conclusion = (pair) =>
  ({
    depends_on_failures: "depends on the failed questions",
    too_few_histories: `too few histories: about ${pair.histories_needed} would do`,
    tie: "a tie",
  })[pair.conclusion] ?? words(pair.conclusion);
const tokens = (count) => (count === null ? "unknown" : Math.round(count).toLocaleString("en"));
const withInterval = ({ value, ci95 }) => [points(value), " ", small(span(ci95))];

/** A board's own horizon, or all the horizons that it pools. */
export function horizonsOf(report, board) {
  const all = unique(
    report.scores.filter((row) => row.benchmark === board.benchmark).map((row) => row.horizon),
  );
  return all.includes(board.horizon) ? [board.horizon] : all;
}

function leaderboard(_, board) {
  const noMemory = board.systems.find((entry) => entry.access === "nothing");
  const floor = noMemory?.value ?? null;
  const isRepeated = board.systems.some((entry) => entry.repeats);
  const roles = { nothing: " floor", evidence: " is given the evidence" };
  const row = (entry) => [
    [entry.system, small(entry.agent ? " agent" : roles[entry.access])],
    unique(entry.rank ?? []).join("–"),
    [html("strong", points(entry.value)), small(fraction(entry)), " ", bounds(entry)],
    interval(entry, floor),
    span(entry.ci95),
    ...(isRepeated ? [points(entry.repeats?.sd ?? null)] : []),
    [entry.n, entry.unscored > 0 && html("span.fail", ` + ${entry.unscored} unscored`)],
    tokens(entry.context_tokens),
    dollars(entry.usd),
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
    "Cost",
    "Latency",
  ];
  const pair = (it) => [
    `${it.system} less ${it.baseline}`,
    [
      signed(it.difference),
      it.worst_case && small(` at worst ${signed(it.worst_case.difference)}`),
    ],
    it.ci95.map(signed).join(" to "),
    it.n,
    it.left_out,
    it.p_holm < 0.001 ? "< 0.001" : it.p_holm.toFixed(3),
    conclusion(it),
  ];
  const pairs = table(
    ["", "Difference", "95% interval", "Scored on both sides", "Left out", "p (Holm)", ""],
    board.pairs.map(pair),
  );
  const noFloor = noMemory ? "The floor has no score." : "The sweep has no floor.";
  const about = `With a rank such as 1–3, the paired tests cannot say which of those places is right. ${floor === null ? noFloor : "The dashed line is what no memory at all scores."}`;
  return section("Leaderboard", about, [
    table(header, board.systems.map(row), "leaderboard"),
    board.pairs.length > 0 && fold("Every pair", pairs),
  ]);
}

function scoreAgainst(board, field, format, title, axisTitle) {
  const scored = board.systems.filter((entry) => entry.value !== null);
  const known = scored.filter((entry) => entry[field] !== null);
  const unknown = scored.filter((entry) => entry[field] === null).map((entry) => entry.system);
  const values = known.map((entry) => entry[field]);
  if (!values.some((value) => value > 0)) return null;
  const mark = (entry) => ({ ...entry, x: entry[field], filled: entry[`on_${field}_frontier`] });
  const series = known.map((entry) => ({ name: entry.system, marks: [mark(entry)] }));
  const titles = [axisTitle, words(board.metric)];
  const drawn = chart({ series, xScale: priceScale(values, format), titles, frontier: true });
  const leftOff = unknown.length > 0 && soft(`Unknown, and so left off: ${unknown.join(", ")}.`);
  const about =
    "Filled points are the frontier: no other system scores as well for less. It leaves out the oracle, and a system with unscored questions.";
  return section(`Score against ${title}`, about, [drawn, leftOff], "half");
}

const price = (_, board) =>
  scoreAgainst(board, "usd", dollars, "cost", "injecting, searching and answering");
const latency = (_, board) =>
  scoreAgainst(board, "seconds", duration, "latency", "median search + median answer");

function contextSize(_, board) {
  const known = board.systems.filter((it) => it.value !== null && it.context_tokens > 0);
  if (known.length < 2) return null;
  const marks = known.map((entry) => ({ ...entry, x: entry.context_tokens, filled: true }));
  // A system's budgets are joined by a line.
  const lines = Map.groupBy(
    marks.toSorted((a, b) => a.x - b.x),
    (it) => it.system.replace(/@t\d+$/, ""),
  );
  const series = [...lines].map(([name, marks]) => ({ name, marks }));
  const xScale = priceScale(
    marks.map((mark) => mark.x),
    tokens,
  );
  const drawn = chart({ series, xScale, titles: ["tokens a question", words(board.metric)] });
  const about = "A system that shows the reader more may score more for that alone.";
  return section("Score against context", about, drawn, "half");
}

function overHorizons({ report }, board) {
  const isShown = (row) => isOverall(row) && row.metric === board.metric;
  const scores = report.scores.filter(sameReader(board)).filter(isShown);
  const horizons = unique(scores.map((row) => row.horizon));
  if (horizons.length < 2) return null;
  const series = [...Map.groupBy(scores, (row) => row.system)].map(([name, rows]) => ({
    name,
    marks: rows.map((row) => ({ ...row, x: row.horizon, filled: true })),
  }));
  const sums = report.over_horizons
    .filter(sameReader(board))
    .filter((row) => row.metric === `${board.metric}_sum`);
  const drawn = chart({ series, xScale: categorical(horizons), titles: ["", words(board.metric)] });
  const summed = sums.length > 0 && heat(sums, (row) => row.slice, horizons.length);
  const body = [drawn, summed && fold("Summed over horizons", summed)];
  const about = "Each horizon has histories and questions of its own.";
  return section("Score over horizons", about, body, "half");
}

function tradeOff({ report, reporting }, board) {
  const metrics = reporting[board.benchmark].trade_off ?? [];
  const scores = report.scores.filter(onBoard(board)).filter(isOverall);
  const series = [...Map.groupBy(scores, (row) => row.system)].flatMap(([name, rows]) => {
    const [first, second] = metrics.map((metric) => rows.find((row) => row.metric === metric));
    return first && second ? [{ name, marks: [{ ...first, x: second.value, filled: true }] }] : [];
  });
  if (!series.length) return null;
  const xScale = { ...linear(series.map(({ marks }) => marks[0].x)), formatValue: points };
  const [up, along] = metrics.map(words);
  const title = `${up[0].toUpperCase()}${up.slice(1)} against ${along}`;
  const drawn = chart({ series, xScale, titles: [along, up] });
  return section(title, "Up and to the right is better.", drawn, "half");
}

/** A row for each name that `nameOf` gives, and a column for each system. Scores go up to 100 × `times`. */
function heat(scores, nameOf, times = 1) {
  const systems = unique(scores.map(systemName));
  const row = ([name, rows]) => {
    const found = systems.map((system) => rows.find((row) => systemName(row) === system));
    const cells = found.map((score) => (score ? shade(score, times) : "–"));
    const questions = Math.max(...rows.map((row) => row.n + row.unscored));
    return [[name, " ", small(questions)], ...cells];
  };
  const drawn = table(["", ...systems], [...Map.groupBy(scores, nameOf)].map(row), "heat");
  drawn.style.setProperty("--columns", systems.length);
  return drawn;
}

function slices({ report }, board) {
  const order = board.systems.map((entry) => entry.system);
  const isHere = (row) => onBoard(board)(row) || onBoard({ ...board, answer_model: null })(row);
  const scores = [...report.scores, ...report.over_horizons]
    .filter(isHere)
    .toSorted((a, b) => order.indexOf(a.system) - order.indexOf(b.system));
  const dimension = (row) => (row.slice.includes(":") ? row.slice.split(":")[0] : "main slices");
  const ofMetric = (metric) => {
    const rows = scores.filter((row) => row.metric === metric);
    const dimensions = Map.groupBy(rows, dimension);
    const by = (name) => heat(dimensions.get(name), (row) => row.slice.replace(`${name}:`, ""));
    return rows.length > 0 && choice("By", [...dimensions.keys()], by);
  };
  const metrics = unique([board.metric, ...scores.map((row) => row.metric)]);
  const about = "Each row gives its number of questions, and each score its 95% interval.";
  return section("Slices", about, choice("Metric", metrics, ofMetric));
}

function waterfall({ report }, board) {
  const rows = report.waterfall.filter(onBoard(board));
  if (!rows.length) return null;
  const row = (it) => {
    const counts = STEPS.map((step) => it[step]);
    const rates = [it.p_preserve, it.p_retrieve].map(withInterval);
    return [it.system, ...rates, it.left_out, stack(counts), ...counts];
  };
  const header = ["System", "P_preserve", "P_retrieve", "Left out", "", ...STEPS.map(words)];
  const ofSlice = (slice) =>
    table(header, rows.filter((it) => it.slice === slice).map(row), "falls");
  const about = `P_preserve is the share of the oracle's correct answers that are still correct from what the system kept. P_retrieve is the share of those that are still correct from what it found. An answer is correct if ${rows[0].correct_if}.`;
  return section("Where questions are lost", about, [
    choice("Slice", unique(rows.map((it) => it.slice)), ofSlice),
    legend(STEPS.map(words)),
  ]);
}

function stages({ report }, board) {
  const horizons = horizonsOf(report, board);
  const isHere = (row) =>
    row.by.length === 4 && row.benchmark === board.benchmark && horizons.includes(row.horizon);
  const failed = board.systems.filter((it) => it.value === null && it.unscored > 0);
  const isShown = (row) => isHere(row) && !failed.some((it) => it.system === row.system);
  const byStage = (rows) =>
    STAGES.map((stage) => {
      const parts = rows.filter((row) => row.stage === stage).map((row) => row.usd_without_reuse);
      return parts.includes(null) ? null : sum(parts);
    });
  const systems = Map.groupBy(report.breakdown.filter(isShown), systemName);
  const costs = [...systems].map(([name, rows]) => ({ name, usd: byStage(rows) }));
  if (costs.every(({ usd }) => usd.every((part) => part === 0))) return null;
  const most = Math.max(...costs.map(({ usd }) => sum(usd)));
  const row = ({ name, usd }) => [name, stack(usd, most), ...usd.map(dollars)];
  const about =
    "What each system would cost alone in an empty store, with every answer model. An unknown cost has no bar, and a system with no score no row.";
  return section("Cost by stage", about, [
    table(["System", "", ...STAGES], costs.map(row)),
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
    withInterval(it),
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
  price,
  latency,
  contextSize,
  overHorizons,
  tradeOff,
  slices,
  waterfall,
  published,
  stages,
  agreement,
];
