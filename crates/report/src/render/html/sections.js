// The sections about one leaderboard. Each gives nothing if it has nothing to show.

import { chart, interval, legend, linear, named, priceScale, shade, stack } from "./charts.js";
import {
  choice,
  dollars,
  duration,
  fold,
  html,
  points,
  section,
  signed,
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
const allScores = (report) => [...report.scores, ...report.over_horizons];
const withInterval = ({ value, ci95 }) => [points(value), " ", html("small", {}, span(ci95))];

/** The horizons that a board is of: its own, or those that it pools. */
export function horizonsOf(report, board) {
  const all = unique(
    report.scores.filter((row) => row.benchmark === board.benchmark).map((row) => row.horizon),
  );
  return all.includes(board.horizon) ? [board.horizon] : all;
}

export function leaderboard(_, board) {
  const noMemory = board.systems.find((entry) => entry.access === "nothing");
  const floor = noMemory?.value ?? null;
  const isRepeated = board.systems.some((entry) => entry.repeats);
  const roles = { nothing: " floor", evidence: " is given the evidence" };
  const row = (entry) => [
    [entry.system, html("small", {}, entry.agent ? " agent" : roles[entry.access])],
    unique(entry.rank ?? []).join("–"),
    html("strong", {}, points(entry.value)),
    interval(entry, floor),
    span(entry.ci95),
    ...(isRepeated ? [points(entry.repeats?.sd ?? null)] : []),
    [
      entry.n,
      entry.unscored > 0 && html("span", { class: "fail" }, ` + ${entry.unscored} unscored`),
    ],
    dollars(entry.usd),
    duration(entry.seconds),
  ];
  const ruler = html(
    "div",
    { class: "ruler" },
    [0, 25, 50, 75, 100].map((tick) => html("span", { style: `left: ${tick}%` }, tick)),
  );
  const header = [
    "System",
    "Rank",
    words(board.metric),
    ruler,
    "95% interval",
    ...(isRepeated ? ["SD of repeats"] : []),
    "Questions",
    "Cost",
    "Latency",
  ];
  const pair = (it) => [
    `${it.system} less ${it.baseline}`,
    signed(it.difference),
    it.ci95.map(signed).join(" to "),
    it.n,
    it.left_out,
    it.p_holm < 0.001 ? "< 0.001" : it.p_holm.toFixed(3),
    it.significant ? "significant" : `a tie${it.p_holm < 0.05 ? ", across histories" : ""}`,
  ];
  const pairs = table(
    ["", "Difference", "95% interval", "Scored on both sides", "Left out", "p (Holm)", ""],
    board.pairs.map(pair),
  );
  const noFloor = noMemory ? "The floor has no score." : "The sweep has no floor.";
  const about = `A rank such as 1–3 is a tie: the paired tests cannot say which of those places is right. ${floor === null ? noFloor : "The dashed line is what no memory at all scores."}`;
  return section("Leaderboard", about, [
    table(header, board.systems.map(row), "leaderboard"),
    board.pairs.length > 0 && fold("Every pair", pairs),
  ]);
}

function against(board, field, write, title, about) {
  const scored = board.systems.filter((entry) => entry.value !== null);
  const known = scored.filter((entry) => entry[field] !== null);
  const unknown = scored.filter((entry) => entry[field] === null).map((entry) => entry.system);
  const mark = (entry) => ({ ...entry, x: entry[field], filled: entry[`on_${field}_frontier`] });
  const series = known.map((entry) => ({ name: entry.system, marks: [mark(entry)] }));
  if (!known.some((entry) => entry[field] > 0)) return null;
  const across = priceScale(
    known.map((entry) => entry[field]),
    write,
  );
  const drawn = chart({ series, across, titles: [about, words(board.metric)], frontier: true });
  const leftOff = unknown.length > 0 && soft(`Unknown, and so left off: ${unknown.join(", ")}.`);
  return section(
    `Score against ${title}`,
    "Filled points are the frontier: no other system scores as well for less. It leaves out the oracle, and a system with unscored questions.",
    [drawn, leftOff],
    "half",
  );
}

export const price = (_, board) =>
  against(board, "usd", dollars, "cost", "injecting, searching and answering");
export const latency = (_, board) =>
  against(board, "seconds", duration, "latency", "median search + median answer");

export function overHorizons({ report }, board) {
  const isShown = (row) =>
    row.slice === "all" &&
    row.metric === board.metric &&
    row.setting === "search" &&
    row.value !== null;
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
  const drawn = chart({ series, across: named(horizons), titles: ["", words(board.metric)] });
  return section(
    "Score over horizons",
    "Each horizon has histories and questions of its own.",
    [
      drawn,
      sums.length > 0 &&
        fold(
          "Summed over horizons",
          heat(sums, (row) => row.slice, horizons.length),
        ),
    ],
    "half",
  );
}

export function tradeOff({ report, reporting }, board) {
  const metrics = reporting[board.benchmark].trade_off ?? [];
  const scores = report.scores
    .filter(onBoard(board))
    .filter((row) => row.slice === "all" && row.setting === "search" && row.value !== null);
  const series = [...Map.groupBy(scores, (row) => row.system)].flatMap(([name, rows]) => {
    const [first, second] = metrics.map((metric) => rows.find((row) => row.metric === metric));
    return first && second ? [{ name, marks: [{ ...first, x: second.value, filled: true }] }] : [];
  });
  if (!series.length) return null;
  const across = { ...linear(series.map(({ marks }) => marks[0].x)), say: points };
  const [up, along] = metrics.map(words);
  const title = `${up[0].toUpperCase()}${up.slice(1)} against ${along}`;
  return section(
    title,
    "Up and to the right is better.",
    chart({ series, across, titles: [along, up] }),
    "half",
  );
}

/** A row for each name that `nameOf` gives, and a column for each system. Scores go up to 100 × `times`. */
function heat(scores, nameOf, times = 1) {
  const systems = unique(scores.map(systemName));
  const row = ([name, rows]) => {
    const cells = systems.map((system) => rows.find((row) => systemName(row) === system));
    const questions = Math.max(...rows.map((row) => row.n + row.unscored));
    return [
      [name, " ", html("small", {}, questions)],
      ...cells.map((cell) => (cell ? shade(cell, times) : "–")),
    ];
  };
  const drawn = table(["", ...systems], [...Map.groupBy(scores, nameOf)].map(row), "heat");
  drawn.style.setProperty("--columns", systems.length);
  return drawn;
}

export function slices({ report }, board) {
  const order = board.systems.map((entry) => entry.system);
  const isHere = (row) => onBoard(board)(row) || onBoard({ ...board, answer_model: null })(row);
  const scores = allScores(report)
    .filter(isHere)
    .toSorted((a, b) => order.indexOf(a.system) - order.indexOf(b.system));
  const dimension = (row) => (row.slice.includes(":") ? row.slice.split(":")[0] : "main slices");
  const ofMetric = (metric) => {
    const rows = scores.filter((row) => row.metric === metric);
    const by = (name) =>
      heat(
        rows.filter((row) => dimension(row) === name),
        (row) => row.slice.replace(`${name}:`, ""),
      );
    return rows.length > 0 && choice("By", unique(rows.map(dimension)), by);
  };
  const metrics = unique([board.metric, ...scores.map((row) => row.metric)]);
  return section(
    "Slices",
    "Each row gives its number of questions, and each score its 95% interval.",
    choice("Metric", metrics, ofMetric),
  );
}

export function waterfall({ report }, board) {
  const rows = report.waterfall.filter(onBoard(board));
  if (!rows.length) return null;
  const row = (it) => {
    const counts = STEPS.map((step) => it[step]);
    return [
      it.system,
      withInterval(it.p_preserve),
      withInterval(it.p_retrieve),
      it.left_out,
      stack(counts),
      ...counts,
    ];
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

export function stages({ report }, board) {
  const horizons = horizonsOf(report, board);
  const isHere = (row) =>
    row.by.length === 4 && row.benchmark === board.benchmark && horizons.includes(row.horizon);
  const failed = board.systems.filter((it) => it.value === null && it.unscored > 0);
  const isShown = (row) => isHere(row) && !failed.some((it) => it.system === row.system);
  const costs = [...Map.groupBy(report.breakdown.filter(isShown), systemName)].map(
    ([name, rows]) => {
      const of = (stage) =>
        rows.filter((row) => row.stage === stage).map((row) => row.usd_without_reuse);
      return {
        name,
        usd: STAGES.map(of).map((parts) => (parts.includes(null) ? null : sum(parts))),
      };
    },
  );
  if (costs.every(({ usd }) => usd.every((part) => part === 0))) return null;
  const most = Math.max(...costs.map(({ usd }) => sum(usd)));
  const row = ({ name, usd }) => [
    name,
    stack(
      usd.map((part) => part ?? 0),
      most,
    ),
    ...usd.map(dollars),
  ];
  const about =
    "What each system would cost alone in an empty store, with every answer model. An unknown cost has no bar, and a system with no score no row.";
  return section("Cost by stage", about, [
    table(["System", "", ...STAGES], costs.map(row)),
    legend(STAGES),
  ]);
}

export function agreement({ report }, board) {
  const rows = report.agreement.filter((row) => row.benchmark === board.benchmark);
  const row = (it) => [
    it.between.join(" and "),
    it.n,
    `${points(it.agreement)}%`,
    it.kappa?.toFixed(2) ?? "–",
  ];
  return (
    rows.length > 0 &&
    section(
      "Agreement on verdicts",
      "Over all horizons.",
      table(["", "Checks", "Agree", "Cohen's kappa"], rows.map(row)),
    )
  );
}

export function published({ report }, board) {
  const beside = report.published.find((it) => it.benchmark === board.benchmark);
  const figures = (beside?.figures ?? []).filter(
    (it) => it.horizon === board.horizon && it.answer_model === board.answer_model,
  );
  if (!figures.length) return null;
  const row = (it) => [
    systemName(it),
    words(it.metric),
    it.slice,
    withInterval(it),
    it.published.toFixed(2),
    it.within === false ? "outside our interval" : "",
  ];
  const draw = (rows) => table(["", "Metric", "Slice", "Ours", "Published", ""], rows.map(row));
  const overall = figures.filter((it) => it.slice === "all");
  const reasons = beside.reasons.map((reason) => html("li", {}, reason));
  return section("Beside the published figures", `From ${beside.source}.`, [
    draw(overall.length ? overall : figures),
    overall.length > 0 && fold("Every slice", draw(figures)),
    reasons.length > 0 && [html("h4", {}, "Why ours may differ"), html("ul", {}, reasons)],
  ]);
}
