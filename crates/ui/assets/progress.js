// How a sweep's run stands: its stages, spending, failures, lanes and workers.

import { link } from "./address.js";
import { legend, meter } from "./bars.js";
import { html, section, soft, table, warning } from "./dom.js";
import { PAGE_SIZE } from "./explorer.js";
import { count, dollars, duration, spent, words } from "./format.js";

/** For each stage of each run: when it was first seen to move, and how far it had come. */
const firstSeen = new Map();

/** At the stage's mean rate since then. */
function secondsLeft(run, { stage, jobs, kept, done, failed }) {
  const [key, settled, now] = [`${run} ${stage}`, done + failed, performance.now()];
  if (settled > kept && !firstSeen.has(key)) firstSeen.set(key, { since: now, from: settled });
  const { since, from } = firstSeen.get(key) ?? {};
  const isMoving = from < settled && settled < jobs;
  return isMoving ? ((now - since) / 1000) * ((jobs - settled) / (settled - from)) : null;
}

function stageTable({ progress, started_at: startedAt }) {
  const row = (it) => [
    it.stage,
    meter([it.done, it.failed], it.jobs),
    `${count(it.done)} of ${count(it.jobs)}`,
    count(it.failed),
    duration(progress.running ? secondsLeft(`${progress.revision_id} ${startedAt}`, it) : null),
  ];
  const header = ["Stage", "", "Jobs done", "Failed", "Time left"];
  return progress.stages.length > 0 && table(header, progress.stages.map(row), "stages");
}

function spending({ progress, budget_usd: cap }) {
  const { usd, usd_unknown_max: held } = progress.spending;
  const ofCap = cap === null ? "it has no cap" : `its cap is ${dollars(cap)}`;
  return [
    html("h4", "Spending"),
    html("p.spending", `${spent(progress.spending)} · ${ofCap}`),
    cap > 0 && [meter([usd, held], cap), legend(["paid", "held for calls of unknown size"])],
  ];
}

const titled = (title, header, rows) =>
  rows.length > 0 && [html("h4", title), table(header, rows, `wordy.${title.toLowerCase()}`)];

export function progressSection({ sweeps: [sweep], lanes, workers }) {
  const { running, notices } = sweep.progress;
  const failure = (it) => [
    words(it.reason),
    it.stage,
    link({ shown: PAGE_SIZE }, "unscored", count(it.jobs)),
    it.detail,
  ];
  const lane = (it) => [it.name, ...[it.waiting, it.ready, it.running].map(count), it.waits_for];
  const worker = (it) => [
    it.name,
    count(it.jobs),
    count(it.done),
    it.draining ? "draining" : "working",
  ];
  const isBusy = (it) => it.waiting + it.ready + it.running > 0;
  return section("Progress", null, [
    notices.map((notice) => warning(notice)),
    stageTable(sweep),
    sweep.progress.spending && spending(sweep),
    titled("Failures", ["Reason", "Stage", "Jobs", "The first said"], sweep.parked.map(failure)),
    running && [
      titled(
        "Lanes",
        ["Lane", "Waiting", "Ready", "Running", "Waits for"],
        lanes.filter(isBusy).map(lane),
      ),
      titled("Workers", ["Worker", "Jobs", "Done", "State"], workers.map(worker)) ||
        soft("No worker is running."),
    ],
  ]);
}
