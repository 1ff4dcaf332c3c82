//! The models that write and grade dialogue, and the calls to them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::join_all;
use itertools::{Itertools, chain};
use jiff::civil::Date;
use memsweep_benchmarks::{VerdictForm, answer_prompt, clean_answer};
use memsweep_domain::history::Query;
use memsweep_domain::input::excerpt;
use memsweep_domain::model::{DEFAULT_CONCURRENCY, Decoding, Model, Provider, Template};
use memsweep_domain::money::{Price, Usd};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{CallLedger, Caller, Gateway, InProcessLimiter, Payer, Secret};
use memsweep_store::{Ledger, Served};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::ledger::{GenerationLedger, OpenLedger, standing_cap};
use crate::recipe::{Error, Recipe};

/// A reply that is no verdict counts as a no. A grader that gives only those would waste the budget.
const MAX_UNREADABLE: u8 = 20;
/// A reply that is refused or empty is a bad draft like any other. Other failures stop the run.
const BAD_DRAFT: [Reason; 3] = [Reason::EmptyReply, Reason::CutOff, Reason::ContentFilter];

/// The models that make dialogue natural, and what they may spend.
pub struct ModelOptions {
    pub writer: RemoteModel,
    /// All of them must pass a thing for it to be kept.
    pub graders: Vec<RemoteModel>,
    /// Tells whether two of SubtleMemory's cases are alike. Without one, their words do.
    pub embedder: Option<RemoteModel>,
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
    /// For SubtleMemory's facts and questions. `context` is the case, and `question` what is wanted of it.
    pub variants: Template,
    pub questions: Template,
}

impl Default for Prompts {
    fn default() -> Self {
        Self {
            writer: Template(include_str!("../prompts/writer.jinja").into()),
            grader: Template(include_str!("../prompts/grader.jinja").into()),
            variants: Template(include_str!("../prompts/variants.jinja").into()),
            questions: Template(include_str!("../prompts/questions.jinja").into()),
        }
    }
}

/// Which models made a set, and what they cost.
pub(crate) struct ModelUsage {
    pub(crate) models: Value,
    /// The replies that the set rests on.
    pub(crate) calls: Vec<Served>,
    pub(crate) paid: memsweep_store::Cost,
}

pub(crate) struct ModelClient {
    pub(crate) options: ModelOptions,
    gateway: Gateway,
    ledger: GenerationLedger,
    /// The name that calls are recorded under, and that the cap is for.
    payer: String,
    /// The job that the set's calls are tied to, whether they are made or were stored.
    set: Key,
    /// This process's calls at once, by lane.
    semaphores: BTreeMap<String, Semaphore>,
    served_by: RefCell<BTreeSet<String>>,
    /// For each grader, its replies so far, until one holds a verdict.
    unreadable: Vec<Cell<Option<u8>>>,
}

impl ModelClient {
    pub(crate) fn start(options: ModelOptions, recipe: &Recipe) -> Result<Self, Error> {
        let mut payer = Payer {
            name: format!("{} seed {}", recipe.kind.name(), recipe.seed),
            models: Vec::new(),
            providers: BTreeMap::new(),
            prices: BTreeMap::new(),
        };
        let (all, mut semaphores) =
            (chain!([&options.writer], &options.graders, &options.embedder), BTreeMap::new());
        for RemoteModel { model, provider, price, .. } in all.clone() {
            payer.models.push(model.clone());
            payer.providers.insert(model.name.provider.clone(), provider.clone());
            payer.prices.extend(price.map(|price| (model.name.to_string(), price)));
            let calls = provider.limits.concurrency.map_or(DEFAULT_CONCURRENCY, Into::into);
            semaphores
                .insert(provider.lane(model), Semaphore::new(calls.min(u16::MAX.into()) as usize));
        }
        let asked: Vec<_> = all.map(|it| (&it.model, it.decoding)).collect();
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
            served_by: RefCell::default(),
            unreadable: vec![Cell::new(Some(0)); options.graders.len()],
            options,
        })
    }

    pub(crate) fn finish(self) -> Result<ModelUsage, Error> {
        self.ledger.close()?;
        let ModelOptions { writer, graders, embedder, prompts, rewrites, store, .. } = self.options;
        let models = json!({
            "writer": writer.model.name,
            "temperature": writer.decoding.temperature,
            "graders": graders.iter().map(|grader| &grader.model.name).collect_vec(),
            "embedder": embedder.map(|it| it.model.name),
            "served_by": self.served_by,
            "rewrites": rewrites,
            "prompts": Key::of("digest", &prompts),
        });
        let store = Ledger::read(&store)?;
        let calls = store.served_to(self.set, &self.payer)?;
        Ok(ModelUsage { models, calls, paid: store.cost(&self.payer)? })
    }

    pub(crate) async fn write(
        &self,
        prompt: &Template,
        key: Key,
        date: Option<Date>,
        brief: &str,
        request: &str,
    ) -> Result<String, Failure> {
        let date = date.and_then(|date| date.to_string().parse().ok());
        let query = Query { text: request.to_owned(), date };
        self.ask(&self.options.writer, prompt, key, &query, brief).await
    }

    /// A vector for each text, or `None` with no embedder.
    pub(crate) async fn embed(&self, texts: &[String]) -> Result<Option<Vec<Vec<f32>>>, Failure> {
        let Some(remote) = &self.options.embedder else { return Ok(None) };
        let caller = self.caller(remote, Key::of("embedding", &()));
        let vectors = self.gateway.embed(caller, &remote.model, texts).await;
        vectors.map(Some).map_err(|failure| self.ledger.halt(failure))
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
        let grade = async |(grader, unreadable): (&RemoteModel, &Cell<Option<u8>>)| {
            let reply = self.ask(grader, prompt, key, query, material).await?;
            let verdict = VerdictForm::YesOrNo.read(&reply, material);
            let count = unreadable.get().filter(|_| verdict.is_none());
            unreadable.set(count.map(|count| count.saturating_add(1)));
            if unreadable.get() >= Some(MAX_UNREADABLE) {
                let (name, last) = (&grader.model.name, excerpt(&reply, 200));
                let detail = format!(
                    "{name} gave no YES or NO in its first {MAX_UNREADABLE} replies, the last of which \
                     was \"{last}\". Raise its `max_output_tokens`, or take another grader"
                );
                return Err(self.ledger.halt(Failure::new(Reason::UnreadableVerdict, detail)));
            }
            Ok(verdict)
        };
        let verdicts = join_all(self.options.graders.iter().zip(&self.unreadable).map(grade));
        verdicts.await.into_iter().collect()
    }

    fn caller<'a>(&'a self, remote: &'a RemoteModel, variation: Key) -> Caller<'a> {
        let RemoteModel { model, provider, key, .. } = remote;
        let slots = &self.semaphores[&provider.lane(model)];
        Caller { ledger: &self.ledger, provider, key: key.as_ref(), slots, variation }
    }

    async fn ask(
        &self,
        remote: &RemoteModel,
        template: &Template,
        variation: Key,
        query: &Query,
        context: &str,
    ) -> Result<String, Failure> {
        let decoding = Decoding { keeps_cut: true, ..remote.decoding };
        let prompt = answer_prompt(template, query, context).map_err(|it| self.ledger.halt(it))?;
        match self
            .gateway
            .chat(self.caller(remote, variation), &remote.model, &prompt, decoding, Ok)
            .await
        {
            Ok(reply) => {
                self.served_by.borrow_mut().extend(reply.served_by);
                Ok(clean_answer(&reply.text))
            }
            Err(failure) if BAD_DRAFT.contains(&failure.reason) => Ok(String::new()),
            Err(failure) => Err(self.ledger.halt(failure)),
        }
    }
}
