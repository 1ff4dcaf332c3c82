//! The rules of the `answer` and `judge` stages: what is asked, and how a reply is read.
//!
//! A worker follows them with a model, and `verify` with a bundle's stored replies. If a change here
//! can give another result, raise [`RULES_VERSION`](memsweep_domain::job::RULES_VERSION).

use memsweep_domain::input::excerpt;
use memsweep_domain::job::{Answer, Answered, Asked, Judge, Verdict, Vote};
use memsweep_domain::model::Prompt;
use memsweep_domain::{Failure, Key, Reason};
use serde_json::{Value, json};

use crate::benchmark::Check;
use crate::registry::find;
use crate::reply::clean_answer;
use crate::template::{answer_prompt, escape_tags, judge_prompt};

/// For all the prompts about one answer, which are held at once.
const MAX_JUDGE_BYTES: usize = 64 << 20;

pub enum Step<'a, T> {
    Done(T),
    Ask(Request<'a, T>),
}

pub struct Request<'a, T> {
    pub asked: &'a Asked,
    pub prompt: Prompt,
    /// Enters the call's key, so that a repeat of the same prompt gets a reply of its own.
    pub variation: Value,
    /// Takes the reply's text, and the model that the provider says it used.
    pub read: ReadReply<T>,
}

type ReadReply<T> = Box<dyn Fn(String, Option<String>) -> Result<T, Failure> + Send + Sync>;

/// Answers from a `context` that was laid out from `hits` hits, less the first `hits_cut`.
pub fn answer<'a>(
    task: &Answer,
    reader: &'a Asked,
    context: &str,
    hits: usize,
    hits_cut: usize,
) -> Result<Step<'a, Answered>, Failure> {
    let if_empty = task.layout.as_ref().and_then(|layout| layout.answer_if_empty.clone());
    if let Some(text) = if_empty.filter(|_| hits == 0) {
        return Ok(Step::Done(Answered { text, hits_cut: 0, served_by: None }));
    }
    let read = move |reply: String, served_by| match clean_answer(&reply) {
        text if text.is_empty() => {
            Err(Failure::new(Reason::EmptyReply, "the reply has no answer in it"))
        }
        text => Ok(Answered { text, hits_cut, served_by }),
    };
    Ok(Step::Ask(Request {
        asked: reader,
        prompt: answer_prompt(&reader.template, &task.query, context)?,
        variation: json!((task.repeat, task.fresh)),
        read: Box::new(read),
    }))
}

/// One step for each check of the rubric, in order. One may fail while the others stand.
pub fn judge<'a>(
    task: &'a Judge,
    answer: &str,
) -> Result<Vec<Result<Step<'a, Verdict>, Failure>>, Failure> {
    if answer.is_empty() {
        return Err(Failure::new(Reason::EmptyReply, "the imported answer is a failure"));
    }
    let benchmark = find(&task.benchmark).map_err(Failure::internal)?;
    let Some(judge) = &task.judge else {
        let verdicts = benchmark.apply_rules(&task.rubric, answer)?;
        return Ok(verdicts.into_iter().map(Step::Done).map(Ok).collect());
    };
    let mut bytes = 0;
    let step = |check| {
        if bytes > MAX_JUDGE_BYTES {
            return Err(Failure::new(Reason::Template, "the answer's prompts have over 64 MB"));
        }
        let (variables, passes_on, scale) = match check {
            Check::Settled(verdict) => return Ok(Step::Done(verdict)),
            Check::Ask { variables, passes_on, scale } => (variables, passes_on, scale),
        };
        let answer = answer.to_owned();
        let read = move |reply: String, served_by| {
            let said = match scale {
                Some(scale) => {
                    scale.read(&reply).map(|rating| (scale.passes(rating), Some(rating)))
                }
                None => benchmark.about().verdict_form.read(&reply, &answer).map(|it| (it, None)),
            };
            let Some((said, rating)) = said else {
                let detail = format!("no verdict in {:?}", excerpt(&reply, 300));
                return Err(Failure::new(Reason::UnreadableVerdict, detail));
            };
            Ok(Verdict { passed: said == passes_on, rating, grounds: reply, served_by, flag: None })
        };
        let prompt = judge_prompt(&judge.template, &variables)?;
        bytes += prompt.bytes();
        Ok(Step::Ask(Request {
            asked: judge,
            prompt,
            variation: json!(task.repeat),
            read: Box::new(read),
        }))
    };
    Ok(benchmark.checks(&task.question, &task.rubric, answer)?.into_iter().map(step).collect())
}

/// Whether a check is in the tenth that a third judge is asked about anyway, to measure agreement.
pub fn asks_every_judge(question: &str, rubric: &Value, answer: &str, check: usize) -> bool {
    let hash = Key::of("agreement sample", &(question, rubric, answer, check));
    u64::from_le_bytes(hash.0.as_chunks().0[0]).is_multiple_of(10)
}

/// What today's rules make of stored votes, each of which quotes its judge's reply.
pub fn reread(task: &Judge, answer: &str, votes: &[Vote]) -> Option<Vec<Vote>> {
    // Such an answer could once end its own section, so its judge is asked again.
    if task.judge.as_ref().is_some_and(|judge| escape_tags(&judge.template, answer) != answer) {
        return None;
    }
    let steps = judge(task, answer).ok().filter(|steps| steps.len() == votes.len())?;
    let read = |pair: (_, &Vote)| match pair {
        (Ok(Step::Ask(request)), Ok(Verdict { grounds, served_by, .. })) => {
            (request.read)(grounds.clone(), served_by.clone())
        }
        (_, vote) => vote.clone(),
    };
    Some(steps.into_iter().zip(votes).map(read).collect())
}
