// One revision: how it stands, a menu of leaderboards, the sections about the chosen one, and notes.

import { link, linkTo, view } from "./address.js";
import { boardName, boardsOf } from "./boards.js";
import { bullets, html, loaded, menu, section, soft, warning } from "./dom.js";
import { explorer, PAGE_SIZE, unscoredQuestions } from "./explorer.js";
import { count, dotted, spent, words } from "./format.js";
import { progressSection } from "./progress.js";
import { SECTIONS } from "./sections.js";
import { isLive, readRevision } from "./source.js";

function alerts({ unscored, notes }, isRunning) {
  const lacking = (it) =>
    warning(
      link({ shown: PAGE_SIZE }, "unscored", `${count(it.count)} unscored`),
      ` (${words(it.reason)}): ${it.example}`,
    );
  const isWarning = (note) =>
    /^(Warning|Stopped|Early stopping|Limited run|Smoke run|Pilot):/.test(note);
  return [
    isRunning && warning("It is still running, so these figures are partial."),
    unscored.filter((it) => !isRunning || it.reason !== "pending").map(lacking),
    notes.filter(isWarning).map((note) => warning(note)),
  ];
}

function results(revision, overview, isRunning) {
  const { report, made_with: madeWith } = overview;
  const boards = boardsOf(report);
  const board = boards.find((it) => boardName(it) === view.board) ?? boards[0];
  const label = "Benchmark, horizon and answer model";
  const sections = board
    ? [SECTIONS.map((draw) => draw(overview, board)), explorer(revision, overview, board)]
    : section("No scores", "The sweep has neither searched nor answered.");
  return [
    html("div", alerts(report, isRunning)),
    board && html("nav", menu(label, "board", boards.map(boardName), boardName(board))),
    html("div.board", [
      sections,
      unscoredQuestions(revision, overview),
      section("Notes", null, [bullets(report.notes), html("h4", "Made with"), bullets(madeWith)]),
    ]),
  ];
}

export function revisionPage() {
  const revision = readRevision(view.sweep);
  const { value: status, error } = revision.status;
  const overview = revision.overview();
  // So that the server works on both at once.
  if (!revision.isRunning) revision.questions();
  const [progress, report] = [status?.sweeps[0].progress, overview.value?.report];
  const { sweep = view.sweep, revision: number } = progress ?? report ?? {};
  const state = progress?.state ?? (report?.complete === false && "incomplete");
  const facts = dotted([
    number && `Revision ${number}`,
    state && words(state),
    report && !progress?.running && spent(report.cost),
  ]);
  const [other, base] = [number, Math.max(1, number - 1)].map((it) => `${sweep}@${it}`);
  // A first revision has none before it, so its two best systems are compared.
  const best = number === 1 ? report?.leaderboards[0]?.systems.map((it) => it.system) : [];
  const pair = best?.length > 1 && { other_system: best[0], base_system: best[1] };
  const hasNews = progress && (progress.running || progress.state !== "finished");
  return {
    title: sweep,
    body: [
      number &&
        soft(
          facts,
          " · ",
          link({}, "notes", "notes"),
          isLive && [" · ", linkTo({ base, other, ...pair }, "compare")],
        ),
      status && error && warning(error.message),
      hasNews && progressSection(status),
      loaded(overview, (value) => results(revision, value, progress?.running)),
    ],
  };
}
