//! The result files of Atlas's harness: one for each system and split.

use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use memsweep_domain::saved::{Passed, Row, RunLabels};
use serde::Deserialize;
use serde_json::{Number, Value, json};

use crate::harness::{
    Harness, HistoryResults, Judged, Run, above, grouped, name_of, pretty, ratio,
};
use crate::load::json;

pub(super) struct Results;

#[derive(Deserialize)]
#[serde(expecting = "a saved run, as an object")]
struct File {
    adapter_type: String,
    detailed_results: Vec<World>,
    memsweep: Option<RunLabels>,
}

#[derive(Deserialize)]
#[serde(expecting = "a world's results, as an object")]
struct World {
    benchmark_file: String,
    probe_results: Vec<Probe>,
}

#[derive(Deserialize)]
#[serde(expecting = "a probe's result, as an object")]
struct Probe {
    #[serde(rename = "probe_id")]
    id: String,
    question: Option<String>,
    predicted_answer: Option<String>,
    /// A whole number from the judge, and a float from the rules.
    score: Number,
    match_type: String,
}

impl Harness for Results {
    fn saved(&self, file: &Path) -> bool {
        name_of(file).starts_with("results_") && file.extension().is_some_and(|it| it == "json")
    }

    fn read(&self, file: &Path) -> Result<Vec<Row>, BadInput> {
        let File { adapter_type, detailed_results, memsweep } = json::read(file)?;
        let labels =
            memsweep.unwrap_or(RunLabels { system: Some(adapter_type), ..RunLabels::default() });
        let mut rows = Vec::new();
        for (index, World { benchmark_file, probe_results }) in detailed_results.iter().enumerate()
        {
            // The path is of the machine that made the run, which may have run Windows.
            let mut path = benchmark_file.rsplit(['/', '\\']);
            let world = path.next().map(|name| name.trim_end_matches(".json"));
            let horizon = path.next().and_then(|folder| folder.strip_suffix("_test_set"));
            for (number, probe) in probe_results.iter().enumerate() {
                let path = format!("detailed_results[{index}].probe_results[{number}]");
                let [horizon, history] = [horizon, world].map(|name| name.map(str::to_owned));
                let row = probe.row(json::place(file, path))?;
                rows.push(Row { labels: labels.clone(), horizon, history, ..row });
            }
        }
        Ok(rows)
    }

    fn data_beside(&self, file: &Path) -> Option<PathBuf> {
        above(file, &["simple_test_set", "complex_test_set"])
    }

    fn write(&self, run: &Run<'_>) -> Vec<(String, String)> {
        let all: Vec<_> = run.histories.iter().flat_map(|world| &world.answers).collect();
        let worlds: Vec<_> = run.histories.iter().map(|ran| world(run, ran)).collect();
        let brief = |world: &Value| {
            json!({
                "file": world["benchmark_file"], "accuracy": world["summary"]["overall_accuracy"],
                "num_probes": world["num_probes"], "ingestion_time_s": null, "eval_time_s": null,
            })
        };
        let file = json!({
            "generated_at": run.time.wall_clock(), "adapter_type": run.name, "memsweep": run.labels,
            "num_benchmarks": worlds.len(), "total_probes": all.len(),
            "overall_summary": summary(&all), "stored_memories": [],
            "benchmark_summaries": worlds.iter().map(brief).collect::<Value>(),
            "detailed_results": worlds,
        });
        let name = format!("results_{}_{}_test_set_{}.json", run.name, run.horizon, run.stamp());
        vec![(name, pretty(&file))]
    }
}

impl Probe {
    fn row(&self, place: String) -> Result<Row, BadInput> {
        let Some(passed) =
            ["0", "1"].iter().position(|it| *it == self.score.to_string().trim_end_matches(".0"))
        else {
            return Err(BadInput::new(format!("a score is 0 or 1, not {}", self.score)).at(place));
        };
        let fell_back = self.match_type == "llm_judge" && self.score.is_f64();
        Ok(Row {
            place,
            question_id: self.id.clone(),
            question: self.question.clone(),
            answer: self.predicted_answer.clone().unwrap_or_default(),
            passed: Some(Passed::All(passed == 1)),
            grounds: self.match_type.clone(),
            flag: fell_back.then(|| "the judge gave no verdict, and the rules decided".into()),
            ..Row::default()
        })
    }
}

fn world(run: &Run<'_>, HistoryResults { name, sessions, answers }: &HistoryResults<'_>) -> Value {
    let probe = |it: &Judged<'_>| {
        let rule = it.verdict().filter(|_| run.judges == ["builtin/rules"]).map(|it| &*it.grounds);
        json!({
            "probe_id": it.question.id, "pillar": it.slice(""), "subpillar": it.slice("subpillar:"),
            "question": it.question.query.text, "answer_type": it.slice("answer_type:"),
            "gold_answer": it.question.rubric["gold"], "predicted_answer": it.answer,
            "retrieved_context": it.hits.iter().take(3).map(|hit| &*hit.text).collect::<Value>(),
            "score": u8::from(it.is_correct()), "match_type": rule.unwrap_or("llm_judge"),
            "search_latency_ms": null, "generation_latency_ms": null, "total_latency_ms": null,
        })
    };
    json!({
        "benchmark_file": format!("{}_test_set/{name}.json", run.horizon), "adapter_type": run.name,
        "num_sessions": sessions.len(), "num_probes": answers.len(),
        "ingestion_time_s": null, "total_evaluation_time_s": null, "stored_memories": [],
        "summary": summary(&answers.iter().collect::<Vec<_>>()),
        "probe_results": answers.iter().map(probe).collect::<Value>(),
    })
}

fn summary<'a>(answers: &[&'a Judged<'a>]) -> Value {
    let tally = |answers: &[&Judged<'_>]| {
        let total = answers.iter().filter(|it| it.is_correct()).count();
        json!({ "total": total, "count": answers.len(), "accuracy": ratio(total, answers.len()) })
    };
    let all = tally(answers);
    json!({
        "overall_accuracy": all["accuracy"], "total_score": all["total"], "count": all["count"],
        "by_answer_type": grouped(answers, |it| it.slice("answer_type:"), tally),
        "by_pillar": grouped(answers, |it| it.slice(""), tally),
    })
}
