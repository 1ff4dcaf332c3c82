//! The models that write and grade dialogue, and the calls to them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::join_all;
use memsweep_benchmarks::{answer_prompt, clean_answer, leading_verdict};
use memsweep_domain::history::Query;
use memsweep_domain::input::excerpt;
use memsweep_domain::model::{DEFAULT_CONCURRENCY, Decoding, Model, Provider, Template};
use memsweep_domain::money::{Price, Usd};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{CallLedger, Caller, Gateway, InProcessLimiter, Payer, Secret};
use memsweep_store::Ledger;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::card::{Cost, ModelUsage, Models};
use crate::ledger::{GenerationLedger, OpenLedger, standing_cap};
use crate::script::Script;
use crate::{Error, Recipe};

/// A reply that is no verdict counts as a no. A grader that gives only those would waste the budget.
const MAX_UNREADABLE: u8 = 20;

/// The models that make dialogue natural, and what they may spend.
pub struct ModelOptions {
    pub writer: RemoteModel,
    /// All of them must pass a thing for it to be kept.
    pub graders: Vec<RemoteModel>,
    pub prompts: Prompts,
    /// How often a session that fails is written again before it is dropped.
    pub rewrites: u8,
    /// The most that this benchmark and seed may cost, over all runs.
    pub budget: Option<Usd>,
    /// The store that keeps the replies. It must hold no sweeps.
    pub store: PathBuf,
    /// Supplies admission: limits, the budget and stored replies.
    pub open_ledger: OpenLedger,
    /// Cancel it to send nothing more. The calls in flight are finished and stored.
    pub stop: CancellationToken,
}

#[derive(Clone)]
pub struct RemoteModel {
    pub model: Model,
    pub decoding: Decoding,
    pub provider: Provider,
    pub key: Option<Secret>,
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

impl ModelOptions {
    fn all(&self) -> impl Iterator<Item = &RemoteModel> {
        [&self.writer].into_iter().chain(&self.graders)
    }
}

pub(crate) struct ModelClient {
    options: ModelOptions,
    gateway: Gateway,
    ledger: GenerationLedger,
    /// The name that calls are recorded under, and that the cap is for.
    payer: String,
    /// The job that the set's calls are tied to, whether they are made or were stored.
    set: Key,
    /// This process's calls at once, to each model's lane and to each account.
    semaphores: BTreeMap<String, Semaphore>,
    served_by: Mutex<BTreeSet<String>>,
    /// For each grader.
    unreadable: Vec<UnreadableReplies>,
}

impl ModelClient {
    pub(crate) fn start(options: ModelOptions, recipe: &Recipe) -> Result<Self, Error> {
        let mut payer = Payer {
            name: format!("{} seed {}", recipe.kind.name(), recipe.seed),
            models: Vec::new(),
            providers: BTreeMap::new(),
            prices: BTreeMap::new(),
        };
        let mut semaphores = BTreeMap::new();
        for RemoteModel { model, provider, price, .. } in options.all() {
            payer.models.push(model.clone());
            payer.providers.insert(model.name.provider.clone(), provider.clone());
            payer.prices.extend(price.map(|price| (model.name.to_string(), price)));
            let calls = provider.limits.concurrency.map_or(DEFAULT_CONCURRENCY, Into::into);
            let semaphore = |name| (name, Semaphore::new(calls.min(u16::MAX.into()) as usize));
            semaphores.extend([provider.account(), provider.lane(model)].map(semaphore));
        }
        let asked: Vec<_> = options.all().map(|it| (&it.model, it.decoding)).collect();
        let set = Key::of("set", &(recipe.seed, recipe, asked, &options.prompts, options.rewrites));
        let (store, name) = (Ledger::write(&options.store)?, payer.name.clone());
        let cap = standing_cap(&options.store, &payer, options.budget)?;
        let ledger = (options.open_ledger)(store, payer, set, cap)?;
        Ok(Self {
            gateway: Gateway::new(Arc::new(InProcessLimiter::default())),
            ledger: GenerationLedger::new(ledger, &options.stop),
            payer: name,
            set,
            semaphores,
            served_by: Mutex::default(),
            unreadable: options
                .graders
                .iter()
                .map(|_| UnreadableReplies(Mutex::new(Some(0))))
                .collect(),
            options,
        })
    }

    pub(crate) fn finish(self) -> Result<ModelUsage, Error> {
        self.ledger.close()?;
        let ModelOptions { writer, graders, prompts, rewrites, store, .. } = self.options;
        let models = Models {
            writer: writer.model.name,
            temperature: writer.decoding.temperature,
            graders: graders.into_iter().map(|grader| grader.model.name).collect(),
            served_by: self.served_by.into_inner().unwrap_or_else(PoisonError::into_inner),
            rewrites,
            prompts,
        };
        let store = Ledger::read(&store)?;
        let cost = Cost::of(&store.served_to(self.set, &self.payer)?);
        Ok(ModelUsage { models, cost, paid: store.cost(&self.payer)? })
    }

    pub(crate) fn rewrites(&self) -> u8 {
        self.options.rewrites
    }

    pub(crate) async fn write(
        &self,
        key: Key,
        script: &Script,
        request: &str,
    ) -> Result<String, Failure> {
        let date = script.date.and_then(|date| date.to_string().parse().ok());
        let query = Query { text: request.to_owned(), date };
        self.ask(&self.options.writer, &self.options.prompts.writer, key, &query, &script.brief())
            .await
    }

    /// Each grader's verdict, or `None` where its reply held none.
    pub(crate) async fn grade(
        &self,
        key: Key,
        material: &str,
        question: &str,
    ) -> Result<Vec<Option<bool>>, Failure> {
        let query = Query { text: question.to_owned(), date: None };
        let (query, prompt) = (&query, &self.options.prompts.grader);
        let grade = async |(grader, unreadable): (&RemoteModel, &UnreadableReplies)| {
            let reply = self.ask(grader, prompt, key, query, material).await?;
            let verdict = verdict(&reply);
            if unreadable.reaches_limit(verdict.is_some()) {
                let (name, last) = (&grader.model.name, excerpt(&reply, 200));
                let detail = format!(
                    "{name} gave no YES or NO in its first {MAX_UNREADABLE} replies, the last of which \
                     was \"{last}\". Raise its `max_output_tokens`, or take another grader"
                );
                return Err(self.ledger.halt(Failure::new(Reason::UnreadableVerdict, detail)));
            }
            Ok(verdict)
        };
        join_all(self.options.graders.iter().zip(&self.unreadable).map(grade))
            .await
            .into_iter()
            .collect()
    }

    /// A reply that is refused or empty is a bad draft like any other. Other failures stop the run.
    async fn ask(
        &self,
        remote: &RemoteModel,
        template: &Template,
        variation: Key,
        query: &Query,
        context: &str,
    ) -> Result<String, Failure> {
        let RemoteModel { model, provider, .. } = remote;
        let caller = Caller {
            ledger: &self.ledger,
            provider,
            key: remote.key.as_ref(),
            model_slots: &self.semaphores[&provider.lane(model)],
            slots: &self.semaphores[&provider.account()],
            variation,
        };
        let decoding = Decoding { keeps_cut: true, ..remote.decoding };
        let prompt = answer_prompt(template, query, context).map_err(|it| self.ledger.halt(it))?;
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
            Err(failure) => Err(self.ledger.halt(failure)),
        }
    }
}

/// A judge's form of verdict, or else "Yes, the user does."
fn verdict(reply: &str) -> Option<bool> {
    leading_verdict(reply).or_else(|| leading_verdict(reply.split_once([',', '.'])?.0))
}

/// Counts a grader's replies until one holds a verdict, and is then `None`.
struct UnreadableReplies(Mutex<Option<u8>>);

impl UnreadableReplies {
    fn reaches_limit(&self, is_read: bool) -> bool {
        let mut unread = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *unread = unread.filter(|_| !is_read).map(|count| count.saturating_add(1));
        unread.is_some_and(|count| count >= MAX_UNREADABLE)
    }
}
