//! How hard a set is: what the baselines that need no key retrieve, and what shortcuts achieve.

use std::collections::BTreeMap;

use async_trait::async_trait;
use memsweep_benchmarks::{BYTES_PER_TOKEN, Benchmark, Share, Shortcut, ShortcutTests};
use memsweep_domain::Failure;
use memsweep_domain::history::History;
use memsweep_domain::job::Recall;
use memsweep_domain::model::Options;
use memsweep_domain::plan::Access;
use memsweep_systems::{Backend, Embedder};
use serde::Serialize;

const BASELINES: [&str; 2] = ["bm25", "oracle"];

#[derive(Debug, Serialize)]
pub struct Difficulty {
    /// The mean length of a history.
    pub tokens: usize,
    pub top_k: usize,
    /// By system, then metric, in percent.
    pub baselines: BTreeMap<&'static str, BTreeMap<&'static str, f64>>,
    pub shortcuts: Vec<Shortcut>,
}

pub(crate) async fn measure(
    benchmark: &dyn Benchmark,
    histories: &[History],
) -> Result<Difficulty, Failure> {
    let (mut tests, mut baselines) = (ShortcutTests::default(), BTreeMap::new());
    for History { sessions, questions, .. } in histories {
        tests.add(benchmark, sessions, questions);
    }
    for name in BASELINES {
        baselines.insert(name, scores(benchmark, name, histories).await?);
    }
    let sessions = histories.iter().flat_map(|history| &history.sessions);
    let bytes: usize = sessions.map(|session| session.transcript().len()).sum();
    let tokens = bytes / BYTES_PER_TOKEN / histories.len().max(1);
    Ok(Difficulty { tokens, top_k: benchmark.about().top_k, baselines, shortcuts: tests.results() })
}

/// What a sweep would report, with default options.
async fn scores(
    benchmark: &dyn Benchmark,
    name: &str,
    histories: &[History],
) -> Result<BTreeMap<&'static str, f64>, Failure> {
    let (about, system) =
        (benchmark.about(), memsweep_systems::find(name).map_err(Failure::internal)?);
    let options = system.configure(&Options::default()).map_err(Failure::internal)?;
    let Backend::Local(local) = system.backend(&options.write_options)? else {
        return Err(Failure::internal("a baseline runs in this process"));
    };
    let mut sums = BTreeMap::<_, Share>::new();
    for history in histories {
        let snapshot =
            local.build(history.sessions.clone(), &options.write_options, &NoModel).await?;
        let memory = local.open(&snapshot, &options.read_options, None)?;
        for question in &history.questions {
            let recall = match system.about().access {
                Access::Evidence => Recall::Readback(question.evidence.clone()),
                _ => Recall::Search { query: question.query.clone(), top_k: about.top_k },
            };
            let shares =
                benchmark.measure_retrieval(question, &memory.recall(&recall, &NoModel).await?)?;
            for (metric, share) in about.retrieval_metrics.iter().zip(shares) {
                let Some(share) = share else { continue };
                sums.entry(metric.name).and_modify(|sum| *sum = sum.plus(share)).or_insert(share);
            }
        }
    }
    Ok(sums
        .into_iter()
        .map(|(metric, sum)| (metric, (1000.0 * sum.ratio()).round() / 10.0))
        .collect())
}

struct NoModel;

#[async_trait]
impl Embedder for NoModel {
    async fn embed(&self, _: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        Err(Failure::internal("a baseline has no model"))
    }
}
