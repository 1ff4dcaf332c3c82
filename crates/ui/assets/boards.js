// Leaderboards: one for each benchmark, horizon and answer model.

import { systemName, unique } from "./format.js";

export const boardName = (board) =>
  `${board.benchmark}, ${board.horizon}: ${board.answer_model ?? "retrieval"}`;

export const onBoard = (board) => (row) => boardName(row) === boardName(board);

/** Only `search` is ranked. A sweep with `readback` alone gets boards with no ranks or costs. */
export function boardsOf(report) {
  if (report.leaderboards.length) return report.leaderboards;
  const overall = report.scores.filter((row) => row.slice === "all");
  const answered = overall.filter((row) => row.answer_model !== null);
  const unranked = { usd: null, seconds: null, context_tokens: null };
  return [...Map.groupBy(answered.length ? answered : overall, boardName).values()].map((rows) => ({
    ...rows[0],
    pairs: [],
    systems: rows
      .filter((row) => row.metric === rows[0].metric)
      .map((row) => ({ ...row, ...unranked, system: systemName(row) })),
  }));
}

/** A board's own horizon, or all the horizons that it pools. */
export function horizonsOf(report, board) {
  const all = unique(
    report.scores.filter((row) => row.benchmark === board.benchmark).map((row) => row.horizon),
  );
  return all.includes(board.horizon) ? [board.horizon] : all;
}
