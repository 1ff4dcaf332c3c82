//! Runs a sweep for a user. Only here does it matter where it runs: Ctrl-C stops a sweep in this
//! process, but leaves one on a cluster running.

use memsweep_client::{Client, Error, Run};
use memsweep_domain::{BadInput, Format};
use memsweep_planner::RunOptions;
use memsweep_planner::prepare::Submission;
use memsweep_proto::v1::Progress;

use crate::exit::Exit;
use crate::output::{print, say};
use crate::signals::{Signals, was_interrupted};
use crate::sweep::LoadedSweep;
use crate::{libraries, notify, progress, reports, telemetry};

#[derive(Clone, Copy)]
pub(crate) struct RunOutput {
    pub(crate) detach: bool,
    pub(crate) format: Format,
}

impl RunOutput {
    pub(crate) fn check(self, client: &Client) -> Result<Self, BadInput> {
        if self.detach && client.is_local() {
            let error = BadInput::new("only a sweep on a cluster can go on alone");
            return Err(error.at("--detach").hint("add --coordinator"));
        }
        Ok(self)
    }
}

pub(crate) async fn run_and_report(
    client: &Client,
    submission: Submission,
    options: &RunOptions,
    loaded: &LoadedSweep,
    output: RunOutput,
) -> Result<Exit, Error> {
    if client.is_local() {
        let revision = run(client, submission, options, loaded).await?;
        return print_report(client, &revision, output.format).await;
    }
    attach(client, client.submit(submission, options, &loaded.dirs, None).await?, output).await
}

/// Runs a sweep until it ends or is interrupted. Returns its revision as `NAME@NUMBER`.
pub(crate) async fn run(
    client: &Client,
    submission: Submission,
    options: &RunOptions,
    loaded: &LoadedSweep,
) -> Result<String, Error> {
    if client.is_local() {
        // The sample never calls out, not even to a collector.
        if loaded.sample.is_none() {
            telemetry::start("memsweep", None);
        }
        if submission.plan().answers_from.is_none() {
            libraries::install_for(&submission.plan().systems, &loaded.dirs).await?;
        }
    }
    let name = &submission.plan().name;
    let waiting = || {
        say(format!(
            "Waiting for another run of `{name}` to end. Under another --name, this one would start now."
        ));
    };
    let lock = client.lock_sweep(name, waiting).await?;
    let mut signals = Signals::listen_if(client.is_local())?;
    let mut run = client.submit(submission, options, &loaded.dirs, lock).await?;
    let ended = tokio::select! {
        ended = progress::show(&mut run, notify::observe) => ended,
        () = signals.next() => {
            say("Stopping once the calls in flight are kept. Press Ctrl-C again to drop them.");
            Ok(())
        }
    };
    if client.is_local() {
        // After a signal or a failure of the store, no last progress comes.
        notify::observe(&Progress { running: false, ..run.progress().clone() });
    }
    ended?;
    let revision = run.progress().name();
    run.close(signals.next()).await.map(|()| revision)
}

/// Shows the progress of a sweep that runs elsewhere, then its report. Leaving early does not stop it.
pub(crate) async fn attach(
    client: &Client,
    mut run: Run,
    output: RunOutput,
) -> Result<Exit, Error> {
    let revision = run.progress().name();
    let goes_on = format!(
        "The sweep goes on. `memsweep watch`, `status` and `cancel` take its name, {}.",
        run.progress().sweep
    );
    if output.detach {
        progress::introduce(run.progress());
        print(&format!("{revision}\n"))?;
        say(goes_on);
        return Ok(Exit::Done);
    }
    let mut signals = Signals::listen()?;
    let finish = async {
        progress::show(&mut run, notify::observe).await?;
        print_report(client, &revision, output.format).await
    };
    tokio::select! {
        exit = finish => return exit,
        () = signals.next() => {}
    }
    say(goes_on);
    Ok(Exit::Unscored)
}

async fn print_report(client: &Client, revision: &str, format: Format) -> Result<Exit, Error> {
    let (report, has_unscored) = reports::format(client, revision, &[], format.into()).await?;
    match print(&report) {
        printed if !has_unscored => return printed.map(|()| Exit::Done),
        // The terminal is gone, or nobody reads the pipe.
        Err(_) if was_interrupted() => {}
        printed => printed?,
    }
    say("\nSome questions are unscored. Once the cause is mended, a new run retries those alone.");
    Ok(Exit::Unscored)
}
