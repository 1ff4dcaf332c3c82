//! `memsweep status`.

use memsweep_client::Error;
use memsweep_domain::input::printable;
use memsweep_proto::v1;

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
    let mut parts: Vec<_> = status.sweeps.iter().map(format_sweep).collect();
    parts.extend(status.sweeps.is_empty().then(|| "No sweep has been submitted.\n".to_owned()));
    if !client.is_local() {
        parts.extend(format_cluster(&status));
    }
    print(&parts.join("\n"))
}

fn format_sweep(sweep: &v1::SweepStatus) -> String {
    let progress = sweep.progress.clone().unwrap_or_default();
    let stages =
        progress.stages.iter().map(|v1::StageProgress { stage, jobs, done, failed, .. }| {
            [stage.clone(), jobs.to_string(), done.to_string(), failed.to_string()]
        });
    let row = |it: &v1::Parked| {
        [it.jobs.to_string(), it.stage.clone(), it.reason.clone(), it.detail.clone()]
    };
    let parked = sweep.parked.iter().map(row);
    let state = if progress.running { "running" } else { "not running" };
    let mut text = format!("{}: {state}\n", printable(&progress.name()));
    let notices = spending(&progress).into_iter().chain(progress.notices.clone());
    text.extend(notices.map(|notice| format!(" {}\n", printable(&notice))));
    text.extend(table(["stage", "jobs", "done", "failed"], stages));
    text.extend(table(["parked", "stage", "reason", "first"], parked));
    text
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
    lanes.into_iter().chain([workers.unwrap_or("No worker is running.\n".into())])
}
