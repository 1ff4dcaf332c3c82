// Every question of one leaderboard, with two systems side by side.

import { figure, isFiltered, link, view } from "./address.js";
import { boardName, horizonsOf } from "./boards.js";
import { controls, html, loaded, menu, section, small, table } from "./dom.js";
import { count, oneOf, unique, words } from "./format.js";
import { browse, isUnscored, openQuestion, outcome } from "./question.js";
import { STEPS } from "./sections.js";

export const PAGE_SIZE = 100;

const isAhead = (a, b) => a.score !== null && b.score !== null && a.score > b.score;
/** By their names in the address: their words in the menu, and a test of A's and B's cells. */
const OUTCOMES = new Map([
  ["", ["any", () => true]],
  ["scored", ["A is scored", (a) => a.score !== null]],
  ["differ", ["A and B differ", (a, b) => isAhead(a, b) || isAhead(b, a)]],
  ["better", ["A is better", isAhead]],
  ["worse", ["B is better", (a, b) => isAhead(b, a)]],
  ["missed", ["A missed it", (a) => a.score !== null && a.score < 1]],
  ["unscored", ["A is unscored", isUnscored]],
  ...STEPS.map((step) => [step, [`A's step: ${words(step)}`, (a) => a.step === step]]),
]);

/** Listing a running sweep's questions again and again slows it, so that waits to be asked for. */
function withQuestions(revision, draw) {
  if (!revision.isRunning || isFiltered() || view.a) return loaded(revision.questions(), draw);
  return link({ shown: PAGE_SIZE }, null, "Show the questions so far");
}

/** The columns of A and B. Unless the view says, they are the two best that compete. */
function chosenColumns({ columns }, board) {
  const own = [...columns.keys()].filter((at) => columns[at].answer_model === board.answer_model);
  const systems = own.map((at) => columns[at].system);
  const leaders = board.systems.filter((it) => it.access !== "evidence").map((it) => it.system);
  const ranked = unique([...leaders, ...systems]);
  const a = oneOf(ranked, view.a);
  const b = oneOf([...ranked.filter((it) => it !== a), a], view.b);
  return { systems, names: [a, b], sides: [a, b].map((name) => own[systems.indexOf(name)]) };
}

function filters(questions, sides) {
  const isFiner = (slice) => slice.includes(":");
  const slices = unique(questions.flatMap((it) => it.slices)).toSorted(
    (a, b) => isFiner(a) - isFiner(b) || a.localeCompare(b),
  );
  const cells = questions.map((it) => it.cells[sides[0]]);
  const reasons = cells.filter(isUnscored).map((it) => it.reason);
  // What the address asks for is shown, even if no question has it.
  const filter = (label, key, values, describe) =>
    menu(label, key, unique(["", ...values, view[key] ?? ""]), view[key], describe);
  const search = html("input", { type: "search", name: "words", value: view.words ?? "" });
  return [
    html("label", "Words or id (press /)", search),
    filter("In slice", "slice", slices),
    filter(
      "History",
      "history",
      questions.map((it) => it.history),
    ),
    filter("Outcome", "outcome", OUTCOMES.keys(), (it) => OUTCOMES.get(it)?.[0] ?? it),
    (reasons.length > 0 || view.reason) && filter("Why A is unscored", "reason", reasons),
  ];
}

function matching(questions, [a, b]) {
  const terms = (view.words ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const [, hasOutcome] = OUTCOMES.get(view.outcome ?? "") ?? ["", () => false];
  return questions.filter(
    (it) =>
      (!view.slice || it.slices.includes(view.slice)) &&
      (!view.history || it.history === view.history) &&
      (!view.reason || it.cells[a].reason === view.reason) &&
      hasOutcome(it.cells[a], it.cells[b]) &&
      terms.every((term) => `${it.text} ${it.id}`.toLowerCase().includes(term)),
  );
}

const onMetric = (questions, scores, metric) =>
  questions.map((question, at) => ({
    ...question,
    cells: question.cells.map(({ reason }, column) => ({
      reason,
      score: scores[at]?.[column][metric] ?? null,
    })),
  }));

export function explorer(revision, overview, board) {
  const horizons = horizonsOf(overview.report, board);
  const { systems, names, sides } = chosenColumns(overview, board);
  // By its names, since the next revision may have it in another place.
  const nameOf = ({ horizon, history, id }) => `${horizon}/${history}/${id}`;
  const isOpen = (question) => nameOf(question) === view.q;
  const metric = view.on ?? board.metric;
  // A link names its systems, since the best two may change as scores arrive.
  const item = (question) => {
    const [a, b] = sides.map((column) => outcome(question.cells[column]));
    return {
      change: { a: names[0], b: names[1], q: nameOf(question) },
      isOpen: isOpen(question),
      body: [html("span.text", question.text), small(question.history), small("A ", a, " · B ", b)],
    };
  };
  const draw = (all) => {
    const here = all.filter(
      (it) => it.benchmark === board.benchmark && horizons.includes(it.horizon),
    );
    const [found, listed] = [matching(here, sides), here.find(isOpen)];
    const shown = Number(view.shown) || PAGE_SIZE;
    const sideOf = (column, at) => ({ name: names[at], revision, overview, listed, column });
    const pair = [
      menu("System A", "a", systems, names[0]),
      menu("System B", "b", systems, names[1]),
    ];
    return [
      controls(filters(here, sides), html("div.pair", pair)),
      browse(
        `${count(found.length)} of ${count(here.length)} questions`,
        found.slice(0, shown).map(item),
        found.length > shown && { shown: shown + PAGE_SIZE },
        listed && openQuestion(sides.map(sideOf)),
      ),
    ];
  };
  const rescored = (all) =>
    loaded(revision.scores(), (scores) => draw(onMetric(all, scores, metric)));
  const about = `Scores are of ${words(metric)}, from 0 to 1.`;
  return section(
    "Questions",
    about,
    withQuestions(revision, metric === board.metric ? draw : rescored),
  );
}

/** Where the unscored questions are, over all boards. */
export function unscoredQuestions(revision, { report, columns }) {
  const rows = (questions) => {
    const groups = new Map();
    for (const question of questions) {
      question.cells.forEach((cell, at) => {
        if (!isUnscored(cell)) return;
        const board = boardName({ ...question, ...columns[at] });
        const key = JSON.stringify([cell.reason, board, columns[at].system]);
        groups.set(key, (groups.get(key) ?? 0) + 1);
      });
    }
    return [...groups].map(([key, total]) => {
      const [reason, board, a] = JSON.parse(key);
      return [words(reason), board, a, figure({ board, a, reason }, count(total))];
    });
  };
  const draw = (all) => table(["Reason", "Board", "System", "Questions"], rows(all), "wordy");
  return report.unscored.length > 0 && section("Unscored", null, withQuestions(revision, draw));
}
