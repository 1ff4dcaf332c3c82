//! `judge`: one judge votes on each check of one answer.

use futures::future::join_all;
use memsweep_benchmarks::stages::{self, Step};
use memsweep_domain::job::{Judge, Verdict, Vote};
use memsweep_domain::model::Prompt;
use memsweep_domain::{Failure, Reason};

use crate::job::Job;
use crate::window;

pub(super) async fn judge(job: &Job<'_>, task: Judge, answer: &str) -> Result<Vec<Vote>, Failure> {
    let steps = match task.judge {
        Some(_) => stages::judge(&task, answer)?,
        None => job.timed(async { stages::judge(&task, answer) }).await?,
    };
    let template_len = task.judge.as_ref().map_or(0, |judge| judge.template.0.len());
    let is_worth_caching = template_len + answer.len() >= Prompt::MIN_CACHED_BYTES;
    let shared = if is_worth_caching { common_prefix(&steps) } else { 0 };
    let (question, rubric) = (&task.question, &task.rubric);
    let is_needed = |check| {
        job.agreed.get(check) != Some(&true)
            || stages::asks_every_judge(question, rubric, answer, check)
    };
    let votes = steps.into_iter().enumerate().map(|(check, step)| async move {
        match step? {
            Step::Done(verdict) => Ok(verdict),
            Step::Ask(_) if !is_needed(check) => {
                Err(Failure::new(Reason::NotNeeded, "the first two judges agree"))
            }
            Step::Ask(mut request) => {
                request.prompt.shared = shared;
                window::check_length(&request.prompt, request.asked.window).await?;
                job.ask(request).await
            }
        }
    });
    Ok(join_all(votes).await)
}

/// How many bytes all the prompts begin with, which a provider can then cache.
fn common_prefix(steps: &[Result<Step<'_, Verdict>, Failure>]) -> usize {
    let mut prompts = steps.iter().filter_map(|step| match step {
        Ok(Step::Ask(request)) => Some(&request.prompt),
        _ => None,
    });
    let Some(first) = prompts.next() else { return 0 };
    prompts.map(|other| first.common_prefix(other)).min().unwrap_or(0)
}
