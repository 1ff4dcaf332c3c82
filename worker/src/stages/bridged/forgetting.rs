//! Telling a system that does not save its memory from one that honestly finds nothing.
//!
//! When a question finds nothing, the memory is asked for the words of its own first sessions. If
//! those find nothing either, the sessions are replayed, from kept replies, into a new memory. That
//! is asked the same before and after it is closed and opened again.

use memsweep_domain::bridge::Ability;
use memsweep_domain::history::{Hit, Query, Session};
use memsweep_domain::job::Recall;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_systems::bridge::{Child, Meter};

use super::runner::{Memory, Runner};
use crate::blocking::parse;

const MAX_SESSIONS: usize = 10;
const MAX_QUERY_CHARS: usize = 500;

/// Fails if these hits are none because the system lost its memory on being closed.
pub(super) async fn check(
    runner: &Runner<'_>,
    memory: Memory<'_>,
    hits: &[Hit],
    cutoff: Option<usize>,
) -> Result<(), Failure> {
    // A replay would leave a second memory at an external system's service.
    if runner.bridge.can(Ability::External) || runner.runtime.program.is_pinned() {
        return Ok(());
    }
    let verdict = async {
        let forgets = hits.is_empty()
            && match Box::pin(forgets(runner, memory, cutoff)).await {
                // The system may well fail on a query that is no question.
                Err(failure) if failure.reason == Reason::SystemFailed => false,
                outcome => outcome?,
            };
        let detail = format!(
            "{} finds what it was given until it is closed, and nothing once it is opened again: \
             `close` must save all of it in `state`, and `open` must load it",
            runner.system.name
        );
        Ok(forgets.then(|| Failure::new(Reason::Vanished, detail)))
    };
    let key = Key::of("forgets", &(memory.build, memory.read_options));
    runner.job.worker.children.verdicts.get(key, verdict).await?.map_or(Ok(()), Err)
}

async fn forgets(
    runner: &Runner<'_>,
    memory: Memory<'_>,
    cutoff: Option<usize>,
) -> Result<bool, Failure> {
    let (_permit, _) = runner.permit(None).await?;
    let mut child = runner.reopen(memory, None).await?;
    let Some(origin) = child.origin() else { return Ok(false) };
    let mut sessions: Vec<Session> = parse(&runner.job.worker.link.blob(origin.sessions).await?)?;
    sessions.truncate(MAX_SESSIONS.min(cutoff.unwrap_or(usize::MAX)));
    // The steps have the names that they had in the build, and so get the same replies.
    let runner = &Runner {
        meter: Meter { step: origin.identity, ..runner.meter.clone() },
        past: Vec::new(),
        ..*runner
    };
    if finds_any(runner, &mut child, &sessions).await? {
        return Ok(false);
    }
    drop(child);

    let mut child = replay(runner, memory, &sessions).await?;
    if !finds_any(runner, &mut child, &sessions).await? {
        return Ok(false);
    }
    // Once more, since searching may have used up what it found.
    drop(child);
    let mut child = replay(runner, memory, &sessions).await?;
    let snapshot = child.close(None, &runner.meter("close")).await?;
    drop(child);
    let mut child = runner.open(Some(snapshot), runner.options(memory), 0, None, None).await?;
    Ok(!finds_any(runner, &mut child, &sessions).await?)
}

async fn replay(
    runner: &Runner<'_>,
    memory: Memory<'_>,
    sessions: &[Session],
) -> Result<Child, Failure> {
    let mut child = runner.open(None, runner.options(memory), 0, None, None).await?;
    for session in sessions {
        child.add(session, &runner.meter(&format!("add {}", session.id))).await?;
    }
    child.flush(&runner.meter(&format!("flush {}", sessions.len()))).await.map(|_| child)
}

async fn finds_any(
    runner: &Runner<'_>,
    child: &mut Child,
    sessions: &[Session],
) -> Result<bool, Failure> {
    for session in sessions {
        let recall = if runner.bridge.can(Ability::Search) {
            let words = session.turns.iter().flat_map(|turn| turn.text.chars().chain([' ']));
            let query = Query { text: words.take(MAX_QUERY_CHARS).collect(), date: None };
            Recall::Search { query, top_k: 1 }
        } else {
            Recall::Readback(vec![session.id])
        };
        if !child.recall(&recall, &runner.meter("probe")).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
