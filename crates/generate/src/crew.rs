//! The models that write and grade, and their way to the gateway.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::join_all;
use memsweep_benchmarks::{answer_prompt, clean_answer, leading_verdict};
use memsweep_domain::history::Query;
use memsweep_domain::input::excerpt;
use memsweep_domain::model::{DEFAULT_CONCURRENCY, Decoding, Limits, Model, Provider, Template};
use memsweep_domain::money::{Price, Usd};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{Caller, Gateway, InProcessLimiter, Secret};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::books::Accounts;
use crate::card::{Credits, Models};
use crate::script::Script;
use crate::{Error, Recipe};

/// A reply that is no verdict counts as a no. A grader that gives only those would waste the budget.
const MAX_UNREAD: u8 = 20;

/// The models that make dialogue natural, and what they may spend.
pub struct Crew {
    /// Writes the dialogue.
    pub writer: Member,
    /// All of them must pass a thing for it to be kept.
    pub graders: Vec<Member>,
    /// What they are asked.
    pub prompts: Prompts,
    /// How often a session that fails is written again before it is dropped.
    pub rewrites: u8,
    /// The most that this benchmark and seed may cost, over all runs.
    pub budget: Option<Usd>,
    /// The store that keeps the replies. It must hold no sweeps.
    pub store: PathBuf,
    /// Cancel it to send nothing more. The calls in flight are seen through and kept.
    pub stop: CancellationToken,
}

/// One model, and how to reach it.
#[derive(Clone)]
pub struct Member {
    /// The model.
    pub model: Model,
    /// How it is asked.
    pub decoding: Decoding,
    /// Its provider's address and limits.
    pub provider: Provider,
    /// That provider's key.
    pub key: Option<Secret>,
    /// What it costs, if that is known.
    pub price: Option<Price>,
}

/// Templates with the variables of an answer prompt.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Prompts {
    /// `context` is the brief, and `question` the request with any note on an earlier draft.
    pub writer: Template,
    /// `context` is the material, and `question` asks for a yes or a no.
    pub grader: Template,
}

impl Default for Prompts {
    fn default() -> Self {
        Self {
            writer: Template(include_str!("../prompts/writer.jinja").into()),
            grader: Template(include_str!("../prompts/grader.jinja").into()),
        }
    }
}

impl Crew {
    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        [&self.writer].into_iter().chain(&self.graders)
    }
}

pub(crate) struct AtWork {
    crew: Crew,
    gateway: Gateway,
    accounts: Accounts,
    /// The calls that may be in flight, to each account and to each model.
    room: BTreeMap<String, Semaphore>,
    served_by: Mutex<BTreeSet<String>>,
    /// With each grader.
    patience: Vec<Patience>,
}

impl AtWork {
    pub(crate) fn start(crew: Crew, recipe: &Recipe) -> Result<Self, Error> {
        let mut widths = BTreeMap::<_, Limits>::new();
        for Member { model, provider, .. } in crew.members() {
            let own = provider.model_limits.get(&model.name.id).copied().unwrap_or_default();
            let limits = [provider.limits, provider.limits.lowest(own)];
            for (name, limits) in [provider.account(), provider.lane(model)].into_iter().zip(limits)
            {
                widths.entry(name).and_modify(|it| *it = it.lowest(limits)).or_insert(limits);
            }
        }
        let room = widths.into_iter().map(|(name, limits)| {
            let width = limits.concurrency.map_or(DEFAULT_CONCURRENCY, Into::into);
            (name, Semaphore::new(width.min(u16::MAX.into()) as usize))
        });
        let asked: Vec<_> = crew.members().map(|member| (&member.model, member.decoding)).collect();
        let set = Key::of("set", &(recipe.seed, recipe, asked, &crew.prompts, crew.rewrites));
        let payer = format!("{} seed {}", recipe.kind.name(), recipe.seed);
        Ok(Self {
            gateway: Gateway::new(Arc::new(InProcessLimiter::default())),
            accounts: Accounts::open(&crew, payer, set)?,
            room: room.collect(),
            served_by: Mutex::default(),
            patience: crew.graders.iter().map(|_| Patience(Mutex::new(Some(0)))).collect(),
            crew,
        })
    }

    pub(crate) fn finish(self) -> Result<Credits, Error> {
        let Crew { writer, graders, prompts, rewrites, .. } = self.crew;
        let models = Models {
            writer: writer.model.name,
            temperature: writer.decoding.temperature,
            graders: graders.into_iter().map(|grader| grader.model.name).collect(),
            served_by: self.served_by.into_inner().unwrap_or_else(PoisonError::into_inner),
            rewrites,
            prompts,
        };
        let (cost, paid) = self.accounts.close()?;
        Ok(Credits { models, cost, paid })
    }

    pub(crate) fn rewrites(&self) -> u8 {
        self.crew.rewrites
    }

    pub(crate) async fn write(
        &self,
        key: Key,
        script: &Script,
        request: &str,
    ) -> Result<String, Failure> {
        let date = script.date.and_then(|date| date.to_string().parse().ok());
        let query = Query { text: request.to_owned(), date };
        self.ask(&self.crew.writer, &self.crew.prompts.writer, key, &query, &script.brief()).await
    }

    /// Each grader's verdict, or `None` where its reply held none.
    pub(crate) async fn grade(
        &self,
        key: Key,
        material: &str,
        question: &str,
    ) -> Result<Vec<Option<bool>>, Failure> {
        let query = Query { text: question.to_owned(), date: None };
        let (query, prompt) = (&query, &self.crew.prompts.grader);
        let grade = async |(grader, patience): (&Member, &Patience)| {
            let reply = self.ask(grader, prompt, key, query, material).await?;
            let verdict = verdict(&reply);
            if patience.runs_out(verdict.is_some()) {
                let (name, last) = (&grader.model.name, excerpt(&reply, 200));
                let detail = format!(
                    "{name} gave no YES or NO in its first {MAX_UNREAD} replies, the last of which \
                     was \"{last}\". Raise its `max_output_tokens`, or take another grader"
                );
                return Err(self.accounts.halt(Failure::new(Reason::UnreadableVerdict, detail)));
            }
            Ok(verdict)
        };
        join_all(self.crew.graders.iter().zip(&self.patience).map(grade))
            .await
            .into_iter()
            .collect()
    }

    /// A reply that is refused or empty is a bad draft like any other. Other failures stop the crew.
    async fn ask(
        &self,
        member: &Member,
        template: &Template,
        variation: Key,
        query: &Query,
        context: &str,
    ) -> Result<String, Failure> {
        let Member { model, provider, .. } = member;
        let caller = Caller {
            ledger: &self.accounts.of(member),
            provider,
            key: member.key.as_ref(),
            places: &self.room[&provider.lane(model)],
            slots: &self.room[&provider.account()],
            variation,
        };
        let decoding = Decoding { keeps_cut: true, ..member.decoding };
        let prompt =
            answer_prompt(template, query, context).map_err(|it| self.accounts.halt(it))?;
        match self.gateway.chat(caller, model, &prompt, decoding, Ok).await {
            Ok(reply) => {
                self.served_by
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .extend(reply.served_by);
                Ok(clean_answer(&reply.text))
            }
            Err(Failure {
                reason: Reason::EmptyReply | Reason::CutOff | Reason::ContentFilter,
                ..
            }) => Ok(String::new()),
            Err(failure) => Err(self.accounts.halt(failure)),
        }
    }
}

/// A judge's form of verdict, or else "Yes, the user does."
fn verdict(reply: &str) -> Option<bool> {
    leading_verdict(reply).or_else(|| leading_verdict(reply.split_once([',', '.'])?.0))
}

/// How many replies of a grader's have held no verdict, or `None` once one has.
struct Patience(Mutex<Option<u8>>);

impl Patience {
    fn runs_out(&self, is_read: bool) -> bool {
        let mut unread = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *unread = unread.filter(|_| !is_read).map(|count| count.saturating_add(1));
        unread.is_some_and(|count| count >= MAX_UNREAD)
    }
}
