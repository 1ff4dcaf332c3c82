//! A generated set, as the files that a user gets.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use memsweep_domain::Failure;
use memsweep_domain::call::{Admission, CallRequest, Grant, Receipt, Recorded};
use memsweep_domain::history::History;
use memsweep_domain::model::{Decoding, Limits, Provider, TokenRule};
use memsweep_gateway::CallLedger;
use memsweep_generate::{
    Kind, ModelOptions, Pools, Progress, Prompts, Recipe, RemoteModel, generate,
};
use memsweep_testkit::{Server, scribe};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use walkdir::WalkDir;

pub(crate) struct Set(pub(crate) BTreeMap<String, String>);

/// Who writes the dialogue.
#[derive(Clone, Copy)]
pub(crate) enum By {
    Templates,
    /// A stand-in, whose grader has many sessions dropped.
    Models,
}

struct AdmitAll;

#[async_trait::async_trait]
impl CallLedger for AdmitAll {
    async fn open(&self, _: &CallRequest) -> Result<Admission, Failure> {
        Ok(Admission::Granted(Grant::default()))
    }

    async fn record(&self, _: u64, _: Receipt) -> Result<Recorded, Failure> {
        Ok(Recorded::default())
    }

    async fn interrupted(&self) -> Failure {
        std::future::pending().await
    }
}

impl Set {
    pub(crate) fn make(seed: u64, histories: usize, kind: Kind, by: By) -> Self {
        Self::of(&recipe(seed, histories, kind), by)
    }

    /// Every set that is made here has to pass `validate`.
    pub(crate) fn of(recipe: &Recipe, by: By) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (out, server) =
            (folder.path().join("out"), matches!(by, By::Models).then(|| Server::start(scribe)));
        let models = server.as_ref().map(|server| ModelOptions {
            writer: remote(&server.url, "writer"),
            graders: vec![remote(&server.url, "picky")],
            embedder: None,
            prompts: Prompts::default(),
            rewrites: 0,
            budget: None,
            store: folder.path().join("store"),
            open_ledger: |_, _, _, _| Ok(Box::new(AdmitAll)),
            stop: <_>::default(),
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let card = runtime.block_on(generate(recipe, models, &out, &Progress::default())).unwrap();

        let kept = card.pass_rates.iter().find(|rate| rate.filter == "kept in the end").unwrap();
        assert_eq!(kept.passed < kept.tried, server.is_some(), "{kept:?}");
        let benchmark = memsweep_benchmarks::recognize(&out).unwrap();
        let validation = memsweep_benchmarks::validate(benchmark, &out).unwrap();
        assert_eq!(validation.benchmark, recipe.kind.name());
        assert!(validation.faults.is_empty(), "{:#?}", validation.faults);

        let files = WalkDir::new(&out)
            .into_iter()
            .map(Result::unwrap)
            .filter(|it| it.file_type().is_file());
        let read = |file: walkdir::DirEntry| {
            let name = file.path().strip_prefix(&out).unwrap().to_str().unwrap().replace('\\', "/");
            (name, std::fs::read_to_string(file.path()).unwrap())
        };
        Self(files.map(read).collect())
    }

    /// As a sweep sees them.
    pub(crate) fn histories(&self) -> Vec<History> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in &self.0 {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let (benchmark, mut all) =
            (memsweep_benchmarks::recognize(folder.path()).unwrap(), Vec::new());
        benchmark.load(folder.path(), &<_>::default(), &mut |it| all.push(it)).unwrap();
        all
    }

    /// The files whose paths hold a text, in the order of their paths.
    pub(crate) fn json(&self, part: &str) -> Vec<Value> {
        let files = self.0.iter().filter(|(name, _)| name.contains(part));
        files.map(|(_, text)| serde_json::from_str(text).unwrap()).collect()
    }
}

pub(crate) fn recipe(seed: u64, histories: usize, kind: Kind) -> Recipe {
    Recipe { seed, histories, tokens: None, kind, pools: Pools::read(&[]).unwrap() }
}

fn remote(url: &str, id: &str) -> RemoteModel {
    let model = json!({ "name": format!("p/{id}"), "kind": "openai", "base_url": url });
    let provider = Provider {
        origin: url.parse().unwrap(),
        api_key_env: None,
        limits: Limits::default(),
        served_as: [].into(),
        model_options: [].into(),
        model_limits: BTreeMap::new(),
        token_rule: TokenRule::default(),
        unpriced: true,
        timeout: Duration::from_mins(5),
        index_timeout: Duration::from_mins(5),
        outage_timeout: None,
        batch_poll: None,
        attempts: NonZeroU32::MIN,
    };
    let (model, decoding) = (serde_json::from_value(model).unwrap(), Decoding::new(0.0, 1000));
    RemoteModel { model, decoding, provider, key: None, price: None }
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(11),
        max_shrink_iters: 8,
        failure_persistence: None,
        ..Config::default()
    }
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

pub(crate) fn holds(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}
