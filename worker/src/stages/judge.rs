//! `judge`: one judge votes on each check of one answer.

use futures::future::join_all;
use memsweep_benchmarks::{Check, judge_prompt};
use memsweep_domain::input::excerpt;
use memsweep_domain::job::{Asked, Judge, Verdict, Vote};
use memsweep_domain::model::{Prompt, Template};
use memsweep_domain::{Failure, Reason};
use memsweep_gateway::Completion;

use super::fit;
use crate::job::Job;

pub(super) async fn judge(job: &Job<'_>, task: Judge, answer: &str) -> Result<Vec<Vote>, Failure> {
    if answer.is_empty() {
        return Err(Failure::new(Reason::EmptyReply, "the imported answer is a failure"));
    }
    let benchmark = memsweep_benchmarks::find(&task.benchmark).map_err(Failure::internal)?;
    let Some(Asked { model, template, decoding, window }) = &task.judge else {
        let verdicts = job.timed(async { benchmark.apply_rules(&task.rubric, answer) }).await?;
        return Ok(verdicts.into_iter().map(Ok).collect());
    };
    let caller = job.caller(&task.repeat)?;
    let checks = benchmark.checks(&task.question, &task.rubric, answer)?;
    let shared = shared_by_checks(template, &checks, answer);
    let vote = |check| async move {
        let (variables, passes_on) = match check {
            Check::Settled(verdict) => return Ok(verdict),
            Check::Ask { variables, passes_on } => (variables, passes_on),
        };
        let read = |Completion { text, served_by }| {
            let Some(said) = benchmark.read_verdict(&text) else {
                let detail = format!("no verdict in {:?}", excerpt(&text, 300));
                return Err(Failure::new(Reason::UnreadableVerdict, detail));
            };
            Ok(Verdict { passed: said == passes_on, grounds: text, served_by, flag: None })
        };
        let prompt = Prompt { shared, ..judge_prompt(template, &variables)? };
        fit::check(&prompt, *window).await?;
        job.worker.gateway.chat(caller, model, &prompt, *decoding, read).await
    };
    Ok(join_all(checks.into_iter().map(vote)).await)
}

/// How many bytes the prompts of all of an answer's checks begin with, if that can be worth caching.
fn shared_by_checks(template: &Template, checks: &[Check], answer: &str) -> usize {
    if checks.len() < 2 || template.0.len() + answer.len() < Prompt::MIN_CACHED_BYTES {
        return 0;
    }
    let mut prompts = checks.iter().filter_map(|check| match check {
        Check::Ask { variables, .. } => judge_prompt(template, variables).ok(),
        Check::Settled(_) => None,
    });
    let first = prompts.next().unwrap_or_default();
    prompts.map(|other| first.common_prefix(&other)).min().unwrap_or(0)
}
