// The list of sweeps and their revisions.

import { linkTo } from "./address.js";
import { meter } from "./bars.js";
import { loaded, section, small, soft, table } from "./dom.js";
import { dollars, sum, time, words } from "./format.js";
import { readRevision, readSweeps } from "./source.js";

/** `NAME@NUMBER` for each of a sweep's revisions, the latest first. */
export const revisionsOf = ({ name, progress: { revision } }) =>
  Array.from({ length: revision }, (_, back) => `${name}@${revision - back}`);

function sweepRow(sweep) {
  const { state, stages, spending } = sweep.progress;
  const total = (field) => sum(stages.map((stage) => stage[field]));
  const revision = (name) => [linkTo({ sweep: name }, name.slice(sweep.name.length + 1)), " "];
  return [
    [linkTo({ sweep: sweep.name }, sweep.name), " ", small(sweep.tags.join(" "))],
    words(state),
    meter([total("done"), total("failed")], total("jobs")),
    [dollars(spending.usd), spending.unpriced_calls > 0 && small(" + unknown")],
    sweep.owner,
    time(sweep.started_at),
    revisionsOf(sweep).map(revision),
  ];
}

export function sweepsPage() {
  const header = ["Sweep", "State", "", "Spent", "Owner", "Started", "Revisions"];
  const draw = (sweeps) => {
    if (!sweeps.length) return soft("No sweep has been run here. `memsweep run` starts one.");
    // The latest is likely to be opened next, and the server keeps what it has worked out.
    if (!sweeps[0].progress.running) readRevision(sweeps[0].name).overview();
    const [other, base = other] = sweeps.slice(0, 2).flatMap(revisionsOf);
    return [
      soft(linkTo({ base, other }, "Compare two revisions or systems")),
      section("Latest first", null, table(header, sweeps.map(sweepRow), "wordy.sweeps")),
    ];
  };
  return { title: "Sweeps", body: loaded(readSweeps(), draw) };
}
