//! Jobs: what each stage is given and what it gives back.
//!
//! A [`Task`] holds everything that can change a job's result and nothing else, and a job's key is
//! the hash of its task. So no setting can be forgotten in a key, and no limit can get into one.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::bridge::{Ability, Bridge};
use crate::history::{Query, SessionId};
use crate::model::{Decoding, Model, Options, Template, WireFormat};
use crate::overrides::{ContextLimit, Layout};
use crate::service::Built;
use crate::{Failure, Key, Reason, is_default};

crate::words! {
    Stage as "stage" {
        // Add a history's sessions to a system, and wait until they are indexed.
        Inject = "inject",
        Search = "search",
        Answer = "answer",
        Judge = "judge",
    }
}

/// The version of the rules that build prompts, read replies and compute scores. Raise it when they
/// would give another result, so that stored replies are read again, and `verify` does not take an
/// older bundle for a forgery.
pub const RULES_VERSION: u32 = 2;

/// The rules of a plan or a bundle that names none.
pub fn first_rules() -> u32 {
    1
}

impl Stage {
    /// Raise a stage's version when its code would give another result for the same task.
    pub fn version(self) -> u32 {
        match self {
            Self::Inject | Self::Search | Self::Answer | Self::Judge => 1,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Inject(Inject),
    Search(Search),
    Answer(Answer),
    Judge(Judge),
}

impl Task {
    pub fn stage(&self) -> Stage {
        match self {
            Self::Inject(_) => Stage::Inject,
            Self::Search(_) => Stage::Search,
            Self::Answer(_) => Stage::Answer,
            Self::Judge(_) => Stage::Judge,
        }
    }

    /// The job's key: the hash of its task and its stage's version. A key that has a result is done, whichever sweep asked for it.
    pub fn key(&self) -> Key {
        Key::of("job", &(self.stage().version(), self))
    }

    /// The job whose output this one needs.
    pub fn after(&self) -> Option<Key> {
        match self {
            Self::Inject(inject) => inject.previous_part().map(|it| Self::Inject(it).key()),
            Self::Search(Search { after, .. })
            | Self::Answer(Answer { after, .. })
            | Self::Judge(Judge { after, .. }) => Some(*after),
        }
    }

    /// The job whose output is its input. An agent needs the memory, and no context.
    pub fn input(&self) -> Option<Key> {
        match self {
            Self::Answer(Answer { agent: Some(agent), .. }) => Some(agent.memory),
            _ => self.after(),
        }
    }

    /// The remote models that it may call. Only a bridged system has more than one.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        let first = match self {
            Self::Inject(Inject { system, .. }) | Self::Search(Search { system, .. }) => {
                system.model.as_ref()
            }
            Self::Answer(answer) => answer.reader.as_ref().map(|reader| &reader.model),
            Self::Judge(judge) => judge.judge.as_ref().map(|judge| &judge.model),
        };
        first.into_iter().chain(self.bridge().into_iter().flat_map(Bridge::side_models))
    }

    pub fn system(&self) -> Option<&SystemSetup> {
        match self {
            Self::Inject(Inject { system, .. }) | Self::Search(Search { system, .. }) => {
                Some(system)
            }
            Self::Answer(answer) => Some(&answer.agent.as_ref()?.system),
            Self::Judge(_) => None,
        }
    }

    pub fn bridge(&self) -> Option<&Bridge> {
        self.system()?.bridge.as_deref()
    }
}

/// A memory system with the settings that decide what it keeps.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SystemSetup {
    pub name: String,
    /// The options that affect writing, defaults filled in.
    pub write_options: Options,
    /// The model that the system itself calls, or the service that it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<Model>,
    /// The user's mark for a change that nothing else shows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// A random mark left by `--fresh`, so that nothing from before it is reused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fresh: Option<Key>,
    /// Set if it runs as a program of its own. `model` is then its chat model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bridge: Option<Box<Bridge>>,
    /// Set if it is not run at all, and has only answers from elsewhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imported: Option<Imported>,
}

impl SystemSetup {
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.model.iter().chain(self.side_models())
    }

    pub fn side_models(&self) -> impl Iterator<Item = &Model> {
        self.bridge.iter().flat_map(|bridge| bridge.side_models())
    }

    pub fn embedder(&self) -> Option<&Model> {
        self.bridge.as_ref()?.embedder.as_ref()
    }

    /// Whether its memory is at a service, where no earlier state of it can be kept.
    pub fn is_remote(&self) -> bool {
        self.model.as_ref().is_some_and(|model| model.kind == WireFormat::Memory)
            || self.bridge.as_ref().is_some_and(|bridge| bridge.can(Ability::External))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub model: Model,
    pub template: Template,
    pub decoding: Decoding,
    pub window: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inject {
    pub system: SystemSetup,
    /// The blob of the history's sessions.
    pub sessions: Key,
    /// Which repeat this is, or 0 where the stage is not repeated.
    pub repeat: u32,
    /// The random id of this build. It names the namespace, and enters every later key.
    pub build: Key,
    /// For a memory that is built in parts: the number of sessions at the end of each part so far.
    /// This job adds the last of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parts: Vec<usize>,
}

impl Inject {
    /// The sessions that it adds, of a history with this many.
    pub fn range(&self, sessions: usize) -> Range<usize> {
        last_part(&self.parts, sessions)
    }

    fn previous_part(&self) -> Option<Self> {
        let (_, earlier) = self.parts.split_last().filter(|(_, earlier)| !earlier.is_empty())?;
        Some(Self { parts: earlier.to_vec(), ..self.clone() })
    }
}

/// The sessions between the last two of these ends. With no ends, all of them.
pub fn last_part(ends: &[usize], sessions: usize) -> Range<usize> {
    let mut ends = ends.iter().rev().map(|end| sessions.min(*end));
    let end = ends.next().unwrap_or(sessions);
    ends.next().unwrap_or(0).min(end)..end
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub after: Key,
    pub system: SystemSetup,
    pub read_options: Options,
    pub recall: Recall,
    /// The tokens that the hits are cut down to, and the layout that they are counted in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context_budget: Option<(NonZeroUsize, Option<Layout>)>,
    /// The question's. A local memory is opened with only so many sessions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cutoff: Option<usize>,
    /// Which repeat this is, or 0 where the stage is not repeated.
    pub repeat: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recall {
    Search {
        /// The bare question.
        query: Query,
        top_k: usize,
    },
    /// All that it kept from these sessions.
    Readback(Vec<SessionId>),
    Everything,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub after: Key,
    pub query: Query,
    /// `None` is the built-in extractive reader.
    pub reader: Option<Asked>,
    /// If set, the oldest hits are left out until the prompt fits the reader's window.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fit: bool,
    /// With `fit`: the window is only assumed, so the history is sent whole or not at all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uncut: bool,
    /// The system's mark from `--fresh`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fresh: Option<Key>,
    /// Which repeat this is, or 0 where the stage is not repeated.
    pub repeat: u32,
    /// Set if the system answers for itself, with the reader as its model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<Box<Agent>>,
    /// How the hits are laid out, if not in the standard way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layout: Option<Layout>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "allowance")]
    pub context_limit: Option<ContextLimit>,
    /// Set if the answer is imported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub saved: Option<SavedAnswerRef>,
}

/// A system that answers for itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub memory: Key,
    pub system: SystemSetup,
    pub read_options: Options,
}

impl Answer {
    /// The tokens of a window that a prompt and its reply are fitted to. We count with OpenAI's
    /// tokenizer, and other makers' give up to a tenth more tokens for the same text.
    pub fn usable(window: u32) -> usize {
        window as usize * 90 / 100
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Judge {
    pub after: Key,
    /// The benchmark that can read the rubric.
    pub benchmark: String,
    pub question: String,
    pub rubric: serde_json::Value,
    /// `None` is the benchmark's own rules.
    pub judge: Option<Asked>,
    /// Which repeat this is, or 0 where the stage is not repeated.
    pub repeat: u32,
    /// Set if the verdicts are imported, and nobody is asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub saved: Option<SavedAnswerRef>,
    /// Set for a third judge: the jobs of the first two. It is asked where they do not agree.
    #[serde(default, skip_serializing_if = "is_default")]
    pub breaks_ties_of: Option<[Key; 2]>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// The blob of a local memory's snapshot.
    Memory(Key),
    /// A hosted or a bridged memory.
    Hosted(Built),
    Context(Key),
    Answer(Answered),
    /// One judge's vote on each check of the rubric, in order.
    Votes(Vec<Vote>),
}

impl Output {
    /// The blob from which a memory is opened, if this is one.
    pub fn snapshot(&self) -> Option<Key> {
        match self {
            Self::Memory(snapshot) | Self::Hosted(Built { snapshot, .. }) => Some(*snapshot),
            Self::Context(_) | Self::Answer(_) | Self::Votes(_) => None,
        }
    }

    /// The blob that it names, if it is a memory or a context.
    pub fn blob(&self) -> Option<Key> {
        if let Self::Context(hits) = self { Some(*hits) } else { self.snapshot() }
    }

    /// Why this output is incomplete, if it is. Only complete outputs are stored as results.
    ///
    /// A judge that missed one vote of twenty is asked again on the next run. Until then its
    /// other nineteen count.
    pub fn shortfalls(&self) -> impl Iterator<Item = &Failure> {
        let votes = if let Self::Votes(votes) = self { votes.as_slice() } else { &[] };
        votes
            .iter()
            .filter_map(|vote| vote.as_ref().err())
            .filter(|it| it.reason != Reason::NotNeeded)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answered {
    /// Empty only if it is imported, and stands for a failure that was judged.
    pub text: String,
    /// How many of the context's first, oldest hits were left out to fit the window.
    pub hits_cut: usize,
    pub served_by: Option<String>,
}

/// One judge's verdict on one check, or why it gave none.
pub type Vote = Result<Verdict, Failure>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// Whether the answer passes. On a check that expects "no", a "no" passes.
    pub passed: bool,
    /// The judge's rating, on a check that asks for one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rating: Option<u32>,
    /// The judge's reply, or the rule that decided.
    pub grounds: String,
    /// The model that the provider says it used. `None` where a rule decided.
    pub served_by: Option<String>,
    /// For an imported verdict: why memsweep's own rules would have rejected it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flag: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imported {
    /// The blob of its [`Answers`](crate::saved::Answers).
    pub answers: Key,
    /// Each benchmark's label, horizon and reader that it has answers for.
    pub covers: BTreeSet<[String; 3]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedAnswerRef {
    /// The blob of a system's [`Answers`](crate::saved::Answers).
    pub answers: Key,
    pub place: Key,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If this fails, every store in the world would pay for its results again.
    #[test]
    fn keys_are_stable() {
        let model = r#"{"name":"p/m","kind":"openai","base_url":"http://127.0.0.1/v1"}"#;
        let asked = format!(
            r#"{{"model":{model},"template":"t","decoding":{{"temperature":0.0,"max_output_tokens":9}},"window":99}}"#
        );
        let system = format!(r#"{{"name":"s","write_options":{{"a":1,"b":2}},"model":{model}}}"#);
        let query = r#"{"text":"q","date":"2025-06-07"}"#;
        let key = format!("\"{}\"", Key([7; 32]));
        for stored in [
            format!(
                r#"{{"inject":{{"system":{system},"sessions":{key},"repeat":0,"build":{key}}}}}"#
            ),
            format!(
                r#"{{"search":{{"after":{key},"system":{system},"read_options":{{}},"recall":{{"search":{{"query":{query},"top_k":5}}}},"repeat":0}}}}"#
            ),
            format!(
                r#"{{"answer":{{"after":{key},"query":{query},"reader":{asked},"repeat":1}}}}"#
            ),
            format!(
                r#"{{"judge":{{"after":{key},"benchmark":"b","question":"q","rubric":{{}},"judge":{asked},"repeat":1}}}}"#
            ),
        ] {
            let reordered = stored.replace(r#""a":1,"b":2"#, r#""b":2,"a":1"#);
            let task: Task = serde_json::from_str(&reordered).unwrap();
            assert_eq!(task.key(), Key::of_bytes(format!(r#"["job",[1,{stored}]]"#).as_bytes()));
        }
    }
}
