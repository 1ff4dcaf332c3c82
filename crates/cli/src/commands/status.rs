//! `memsweep status`.

use itertools::{Itertools, chain};
use memsweep_client::Error;
use memsweep_domain::input::printable;
use memsweep_domain::money::dollars;
use memsweep_proto::v1;
use memsweep_store::UNKNOWN_OWNER;

use crate::output::{print, print_json, table};
use crate::progress::spending;
use crate::target::TargetArgs;

pub(crate) async fn command(
    sweep: Option<String>,
    target: TargetArgs,
    json: bool,
) -> Result<(), Error> {
    let client = target.connect(sweep.as_deref()).await?;
    let status = client.status(sweep.as_deref()).await?;
    if json {
        return print_json(&status);
    }
    // Of many sweeps, only those that are running get their table of stages.
    let mut parts: Vec<_> =
        status.sweeps.iter().map(|it| format_sweep(it, status.sweeps.len() == 1)).collect();
    parts.extend(status.sweeps.is_empty().then(|| "No sweep has been submitted.\n".to_owned()));
    if !client.is_local() || !status.lanes.is_empty() {
        parts.extend(format_cluster(&status));
    }
    print(&parts.join("\n"))
}

fn format_sweep(sweep: &v1::SweepStatus, is_alone: bool) -> String {
    let progress = sweep.progress.clone().unwrap_or_default();
    let stages =
        progress.stages.iter().map(|v1::StageProgress { stage, jobs, done, failed, .. }| {
            [stage.clone(), jobs.to_string(), done.to_string(), failed.to_string()]
        });
    let row = |it: &v1::Parked| {
        [it.jobs.to_string(), it.stage.clone(), it.reason.clone(), it.detail.clone()]
    };
    let parked = sweep.parked.iter().map(row);
    let mut text = format!("{}: {}\n", printable(&progress.name()), progress.state);
    let lines = chain!([about(sweep)], money(sweep, &progress), progress.notices.clone());
    text.extend(lines.map(|line| format!(" {}\n", printable(&line))));
    if is_alone || progress.running {
        text.extend(table(["stage", "jobs", "done", "failed"], stages));
    }
    text.extend(table(["parked", "stage", "reason", "first"], parked));
    text
}

fn about(sweep: &v1::SweepStatus) -> String {
    let time = |time: &str| time.replace('T', " ").replace('Z', " UTC");
    let parts = [
        Some(format!("owner {}", sweep.owner.as_deref().unwrap_or(UNKNOWN_OWNER))),
        (sweep.priority != 0).then(|| format!("priority {}", sweep.priority)),
        (!sweep.tags.is_empty()).then(|| format!("tags {}", sweep.tags.join(" "))),
        Some(format!("started {}", time(&sweep.started_at))),
        sweep.ended_at.as_deref().map(|ended_at| format!("ended {}", time(ended_at))),
    ];
    parts.into_iter().flatten().join(", ")
}

fn money(sweep: &v1::SweepStatus, progress: &v1::Progress) -> Option<String> {
    let held = progress.spending.map(|it| it.usd_unknown_max).filter(|held| *held > 0.0);
    let held = held
        .map(|held| format!("{} held for calls in flight, lost or with no usage", dollars(held)));
    let cap = sweep.budget_usd.map(|cap| format!("its cap is {}", dollars(cap)));
    Some(chain!(spending(progress), held, cap).join("; ")).filter(|line| !line.is_empty())
}

fn format_cluster(status: &v1::StatusReply) -> impl Iterator<Item = String> {
    let lanes = status.lanes.iter().map(|lane| {
        let [waiting, ready, running, calls, workers] =
            [lane.waiting, lane.ready, lane.running, lane.calls, lane.workers]
                .map(|n| n.to_string());
        [lane.name.clone(), waiting, ready, running, calls, workers, lane.waits_for.clone()]
    });
    let workers = status.workers.iter().map(|worker| {
        let state = if worker.draining { "draining" } else { "working" };
        let [jobs, done] = [worker.jobs, worker.done].map(|n| n.to_string());
        [worker.name.clone(), worker.version.clone(), jobs, done, state.to_owned()]
    });
    let lanes =
        table(["lane", "waiting", "ready", "running", "calls", "workers", "waits for"], lanes);
    let workers = table(["worker", "version", "jobs", "done", "state"], workers);
    let ceilings = status.ceilings.iter().map(|it| {
        let period = if it.monthly { "this month" } else { "all time" };
        [
            it.owner.clone().unwrap_or("everyone".into()),
            period.into(),
            dollars(it.usd),
            dollars(it.usd_left),
        ]
    });
    let ceilings = table(["ceiling for", "over", "usd", "left"], ceilings);
    let error = status.settings_error.as_ref().map(|error| {
        format!(
            "The coordinator keeps its earlier ceilings, since its settings are at fault: {}\n",
            printable(error)
        )
    });
    chain!(ceilings, error, lanes, [workers.unwrap_or("No worker is running.\n".into())])
}
