//! Small datasets in each benchmark's layout, and shorthand for the tests.

use std::fs;
use std::path::{Path, PathBuf};

use memsweep_benchmarks::{Benchmark, Check, Names, Selection, Share, find};
use memsweep_domain::history::{History, Hit, Question, SessionId};
use memsweep_domain::model::Template;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const QUESTIONS: &str = "weekly/ada/evaluation_questions_ada.json";
pub(crate) const SESSION: &str = "weekly/ada/conversations/session_0002.json";
pub(crate) const WORLD: &str = "simple_test_set/benchmark_a.json";
pub(crate) const CHATS: &str = "persona_0/history_sessions.json";
pub(crate) const CASES: &str = "persona_0/bench_instances.json";

/// A folder of data for one benchmark.
pub(crate) struct Data {
    pub(crate) benchmark: &'static dyn Benchmark,
    pub(crate) root: TempDir,
}

impl Data {
    pub(crate) fn empty(name: &str) -> Self {
        Self { benchmark: benchmark(name), root: TempDir::new().unwrap() }
    }

    /// Ada likes westerns, as films and as books. She swaps the films for noir. Ids skip 3.
    pub(crate) fn memora() -> Self {
        let data = Self::empty("memora");
        let liked = |kind, item| json!({ "subcategory": kind, "item": item });
        let swap = json!({ "subcategory": "genres", "item": "noir", "old_item": "western" });
        for (id, operation, details) in [
            (1, "add", liked("genres", "western")),
            (2, "add", liked("topics", "western")),
            (4, "delete", liked("genres", "western")),
            (5, "add", liked("genres", "western")),
            (6, "update", swap),
        ] {
            let session = json!({
                "session_id": id, "date": "2025-06-01",
                "operation": operation, "operation_details": details,
                "conversation": [
                    { "speaker": "ai_agent", "message": "Hello." },
                    { "speaker": "user_agent", "message": format!("Café {id}") },
                ],
            });
            data.put(&format!("weekly/ada/conversations/session_{id:04}.json"), &session);
        }
        let mut question = memora_question("film", 1, 1);
        question["memory_evidence"] = json!({ "likes": [{ "item": "noir", "session_id": 6 }] });
        question["forgetting_evidence"] = json!({
            "forgotten_items": [{ "value": "western", "session_id": 6 }, { "session_id": 6 }],
        });
        data.put(QUESTIONS, &json!({ "questions": { "recommending": [question] } }));
        data
    }

    pub(crate) fn atlas() -> Self {
        let data = Self::empty("atlas");
        let session = |n| {
            let turns = json!([{ "speaker": "user", "text": "noted." }]);
            json!({ "id": format!("llm-{n}"), "timestamp": n, "turns": turns })
        };
        let probe = |id, answer_type, gold| {
            json!({
                "id": id, "pillar": "world_modeling", "subpillar": null, "question": "Who is it?",
                "answer_type": answer_type, "gold_answer": { "text": gold },
            })
        };
        let probes = [probe("p1", "short_answer", "Ann Lee"), probe("p2", "abstain", "Unknown")];
        data.put(WORLD, &json!({ "sessions": [session(0), session(1)], "probes": probes }));
        data
    }

    pub(crate) fn subtlememory() -> Self {
        let data = Self::empty("subtlememory");
        let chat = |id, order| {
            json!({
                "session_id": id, "order": order, "timestamp": "2025-04-01T10:01:36+08:00",
                "history": [{ "role": "assistant", "content": format!(" Said at {order}. ") }],
            })
        };
        data.put(CHATS, &json!([chat("ctr-s2", 20), chat("other", 11), chat("ctr-s1", 3)]));
        let case = json!({
            "case_id": "Ctr-A 1", "instance_id": "", "relation_type": "contradictory",
            "relation_subtype": "a_user_vs_user", "source": "user-unrelated", "topic": "Film",
            "case": null, "persona_str": "A PROFILE", "facts": ["One.", " "],
            "session_ids": ["ctr-s2", "ctr-s1"],
            "qas": [{ "query": "Which?", "correct_answers": ["Unclear.", "They  conflict."],
                      "incorrect_answers": ["The first."] }],
        });
        data.put(CASES, &json!([case]));
        data
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.root.path().join(file)
    }

    pub(crate) fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub(crate) fn write(&self, file: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), bytes).unwrap();
        self
    }

    pub(crate) fn put(&self, file: &str, value: &Value) -> &Self {
        self.write(file, serde_json::to_string_pretty(value).unwrap())
    }

    pub(crate) fn replace(&self, file: &str, old: &str, new: &str) -> &Self {
        assert!(self.text(file).contains(old), "{file} has no {old}");
        self.write(file, self.text(file).replace(old, new))
    }

    pub(crate) fn rename(&self, from: &str, to: &str) -> &Self {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
        self
    }

    /// Loads a folder under the root. An error's paths are relative to the root.
    pub(crate) fn select(
        &self,
        folder: &str,
        selection: &Selection,
    ) -> Result<Vec<History>, String> {
        let root = self.path("").display().to_string();
        load(self.benchmark, &self.path(folder), selection)
            .map_err(|error| error.replace(&root, ""))
    }

    pub(crate) fn histories(&self) -> Vec<History> {
        self.select("", &Selection::default()).unwrap()
    }

    pub(crate) fn question(&self, index: usize) -> Question {
        self.histories()[0].questions[index].clone()
    }

    /// The metrics of an answer to the first history's question, if the judges decide so.
    pub(crate) fn scores(&self, index: usize, answer: &str, passed: bool) -> Vec<Option<f64>> {
        ratios(&self.benchmark.score(&self.question(index), answer, &[passed]).unwrap())
    }

    pub(crate) fn retrieval(&self, index: usize, hits: &[Hit]) -> Vec<Option<f64>> {
        ratios(&self.benchmark.measure_retrieval(&self.question(index), hits).unwrap())
    }

    /// Whether the benchmark's rules pass an answer.
    pub(crate) fn rules_pass(&self, index: usize, answer: &str) -> bool {
        self.benchmark.apply_rules(&self.question(index).rubric, answer).unwrap()[0].passed
    }

    /// What a judge is told on a question's first check.
    pub(crate) fn told(&self, index: usize) -> String {
        let Question { query, rubric, .. } = self.question(index);
        let checks = self.benchmark.checks(&query.text, &rubric, "AN ANSWER").unwrap();
        told_to_judge(self.benchmark, &checks[0])
    }

    pub(crate) fn error(&self) -> String {
        self.select("", &Selection::default()).unwrap_err()
    }
}

/// A question with its presence criteria first.
pub(crate) fn memora_question(id: &str, presence: usize, forgetting: usize) -> Value {
    let criterion = |kind, expected| {
        json!({
            "evaluation_question": "Is it named?",
            "evaluation_type": kind, "expected_answer": expected,
        })
    };
    let mut criteria = vec![criterion("memory_presence", "yes"); presence];
    criteria.extend(vec![criterion("forgetting_absence", "no"); forgetting]);
    json!({
        "question_id": id, "question": "Which film?", "question_date": "2025-06-07",
        "memory_evidence": {}, "evaluation": { "evaluation_questions": criteria },
    })
}

pub(crate) fn benchmark(name: &str) -> &'static dyn Benchmark {
    find(name).unwrap()
}

pub(crate) fn load(
    benchmark: &dyn Benchmark,
    root: &Path,
    selection: &Selection,
) -> Result<Vec<History>, String> {
    let mut histories = Vec::new();
    let outcome = benchmark.load(root, selection, &mut |history| histories.push(history));
    outcome.map(|()| histories).map_err(|error| error.inline())
}

/// An empty list is left out.
pub(crate) fn only(horizons: &[&str], personas: &[&str]) -> Selection {
    let names = |names: &[&str], place: &str| {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        (!names.is_empty()).then(|| Names { names, place: place.to_owned(), are_shared: false })
    };
    Selection {
        horizons: names(horizons, "--horizon"),
        personas: names(personas, "--persona"),
        ..Selection::default()
    }
}

pub(crate) fn ids(numbers: &[usize]) -> Vec<SessionId> {
    numbers.iter().copied().map(SessionId).collect()
}

pub(crate) fn hit(text: &str, sessions: &[usize]) -> Hit {
    Hit { text: text.to_owned(), sessions: ids(sessions), date: None, score: Some(0.75) }
}

pub(crate) fn template(source: &str) -> Template {
    Template(source.into())
}

/// All that the built-in prompt tells a judge on one check.
pub(crate) fn told_to_judge(benchmark: &dyn Benchmark, check: &Check) -> String {
    let Check::Ask { variables, .. } = check else { panic!("{check:?} asks no judge") };
    let template = template(benchmark.about().judge_prompt);
    let prompt = memsweep_benchmarks::judge_prompt(&template, variables).unwrap();
    prompt.system.unwrap_or_default() + &prompt.user
}

#[track_caller]
pub(crate) fn refuses(data: &Data, place: &str, cause: &str) {
    let error = data.error();
    assert!(error.starts_with(place) && error.contains(cause), "{error}");
}

pub(crate) fn ratios(shares: &[Option<Share>]) -> Vec<Option<f64>> {
    shares.iter().map(|share| share.map(|share| share.earned / share.possible)).collect()
}

pub(crate) fn seeded() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn paper() -> Selection {
    Selection { protocol: memsweep_domain::plan::Protocol::Paper, ..Selection::default() }
}

/// The lines of a shared dataset's `goldens.jsonl`.
pub(crate) fn goldens_of(dataset: &str) -> Vec<Value> {
    let file = memsweep_testkit::shared().join("datasets").join(dataset).join("goldens.jsonl");
    fs::read_to_string(file)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
