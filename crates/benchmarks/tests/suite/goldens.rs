//! Cases computed by the reference harnesses. Where they read a real verdict we must agree; where
//! they guessed, fell back or counted a failure as wrong, we must give none.
//!
//! Atlas's rules are checked step by step beside their code.

use std::collections::BTreeSet;
use std::fs;

use memsweep_benchmarks::{Benchmark, Selection, Share, decide};
use memsweep_domain::history::Question;
use memsweep_testkit::{needs, shared};
use serde_json::{Value, json};

use crate::fixtures::{Data, QUESTIONS, benchmark, load, memora_question};

/// Each input with what is expected of it.
fn goldens(name: &str, count: usize) -> Vec<(Value, Value)> {
    let text = fs::read_to_string(shared().join(format!("goldens/{name}.jsonl"))).unwrap();
    assert_eq!(text.lines().count(), count);
    let cases = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    cases.map(|mut case| (case["input"].take(), case["expected"].take())).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn count(value: &Value) -> usize {
    value.as_u64().unwrap().try_into().unwrap()
}

#[track_caller]
fn assert_close(ours: Option<f64>, theirs: Option<f64>) {
    let close = ours.zip(theirs).is_some_and(|(a, b)| (a - b).abs() < 1e-9);
    assert!(close || ours == theirs, "{ours:?} is not {theirs:?}");
}

/// A metric over those of one history's decided questions that are in a slice, or over all.
fn figure(
    benchmark: &dyn Benchmark,
    metric: usize,
    decided: &[(&Question, Vec<bool>)],
    slice: Option<&str>,
) -> Option<f64> {
    let wanted =
        |question: &Question| slice.is_none_or(|name| question.slices.contains(&name.into()));
    let own = decided.iter().filter(|(question, _)| wanted(question));
    let shares =
        own.filter_map(|(question, passed)| benchmark.score(question, "", passed).unwrap()[metric]);
    benchmark.about().metrics[metric].pool(&shares.map(|share| ((0, 0), share)).collect::<Vec<_>>())
}

/// A question with a golden's numbers of criteria, and decisions with its numbers of passes.
fn memora_case(data: &Data, counts: &Value) -> (Question, Vec<bool>) {
    let [presence, forgetting] = ["presence", "forgetting"].map(|kind| {
        let [correct, total] = ["correct", "total"].map(|n| count(&counts[format!("{kind}_{n}")]));
        (0..total).map(|index| index < correct).collect::<Vec<_>>()
    });
    let task = counts["task"].as_str().unwrap_or("reasoning").to_lowercase();
    let asked = memora_question("q", presence.len(), forgetting.len());
    data.put(QUESTIONS, &json!({ "questions": { task: [asked] } }));
    (data.question(0), [presence, forgetting].concat())
}

#[needs("shared")]
#[test]
fn memora_fama() {
    let data = Data::memora();
    for (input, expected) in goldens("memora-fama", 134) {
        let (question, passed) = memora_case(&data, &input);
        let fama = figure(data.benchmark, 0, &[(&question, passed)], None);
        assert_close(fama, expected["fama"].as_f64());
    }
}

#[needs("shared")]
#[test]
fn memora_judge_parse() {
    let goldens = goldens("memora-judge-parse", 40);
    let mut matched = 0;
    for (input, expected) in goldens {
        let (reply, theirs) = (text(&input["reply"]), text(&expected["llm_answer"]));
        let sniffed = if expected["json_parsed"] == true {
            reply.contains("I lean to no")
        } else {
            !["yes", "NO."].contains(&reply)
        };
        let real = ["yes", "no"].contains(&theirs) && !sniffed;
        let verdict = benchmark("memora").about().verdict_form.read(reply, "");
        let passed = verdict.map(|yes| yes == (input["expected_answer"] == "yes"));
        assert_eq!(passed, expected["is_correct"].as_bool().filter(|_| real), "{reply}");
        matched += usize::from(real);
    }
    assert_eq!(matched, 18);
}

#[needs("shared")]
#[test]
fn memora_vote() {
    let goldens = goldens("memora-vote", 46);
    let mut decided = 0;
    for (input, expected) in goldens {
        let cast = |vote: &Value| {
            (vote == "yes" || vote == "no").then_some(*vote == input["expected_answer"])
        };
        let votes: Vec<_> = list(&input["votes"]).iter().map(cast).collect();
        match decide(&votes) {
            Some(passed) => assert_eq!(passed, expected["is_correct"], "{input}"),
            None => assert!(votes.contains(&None), "{input}"),
        }
        decided += usize::from(decide(&votes).is_some());
    }
    assert_eq!(decided, 20);
}

#[needs("shared")]
#[test]
fn memora_report() {
    let data = Data::memora();
    for (input, expected) in goldens("memora-report", 20) {
        let cases: Vec<_> =
            list(&input["questions"]).iter().map(|q| memora_case(&data, q)).collect();
        let decided: Vec<_> =
            cases.iter().map(|(question, passed)| (question, passed.clone())).collect();
        let tasks =
            fields(&expected["by_task_type"]).map(|(task, row)| (Some(task.to_lowercase()), row));
        for (slice, row) in tasks.chain([(None, &expected["overall_metrics"])]) {
            let ours = |metric| figure(data.benchmark, metric, &decided, slice.as_deref());
            // The reference gives a task without questions a score of 0.
            let fama = row["fama"].as_f64().filter(|_| row["total_questions"] != 0);
            assert_close(ours(0).map(|fama| 100.0 * fama), fama);
            assert_close(ours(1), row["memory_presence_accuracy"].as_f64());
            assert_close(ours(2), row["forgetting_absence_accuracy"].as_f64());
        }
    }
}

#[needs("shared")]
#[test]
fn memora_table() {
    for (input, expected) in goldens("memora-table", 12) {
        let reports = list(&input["reports"]);
        let rows: BTreeSet<_> =
            reports.iter().map(|r| (text(&r["subject"]), text(&r["period"]))).collect();
        for (subject, period) in rows {
            let own = reports.iter().filter(|r| r["subject"] == subject && r["period"] == period);
            for task in ["Remembering", "Reasoning", "Recommending"] {
                let shares = own.clone().enumerate().flat_map(|(history, report)| {
                    let cell = &report["tasks"][task];
                    let share =
                        Share { earned: cell["fama"].as_f64().unwrap() / 100.0, possible: 1.0 };
                    vec![((history, 0), share); count(&cell["questions"])]
                });
                let fama = benchmark("memora").about().metrics[0].pool(&shares.collect::<Vec<_>>());
                assert_close(
                    fama.map(|fama| 100.0 * fama),
                    expected[subject][task][period].as_f64(),
                );
            }
        }
    }
}

#[needs("shared")]
#[test]
fn atlas_judge_parse() {
    let goldens = goldens("atlas-judge-parse", 28);
    let mut matched = 0;
    for (input, expected) in goldens {
        // A failed call has no reply, and the nearest thing to it is an empty one.
        let reply = input["reply"].as_str().unwrap_or_default();
        let guessed = ["I cannot say", "NO, not YES", "Eyes only", "YES and NO"].contains(&reply);
        let real = expected["fell_back"] == false && !guessed;
        let verdict = benchmark("atlas").about().verdict_form.read(reply, "");
        assert_eq!(verdict, real.then_some(expected["score"] == 1), "{reply}");
        matched += usize::from(real);
    }
    assert_eq!(matched, 12);
}

fn assert_atlas_summary(decided: &[(&Question, Vec<bool>)], expected: &Value) {
    let ours = |slice: Option<&str>| figure(benchmark("atlas"), 0, decided, slice);
    assert_eq!(decided.len(), expected["count"]);
    // The reference gives a run without probes a score of 0.
    assert_close(ours(None), expected["overall_accuracy"].as_f64().filter(|_| !decided.is_empty()));
    for (breakdown, prefix) in [("by_pillar", ""), ("by_answer_type", "answer_type:")] {
        for (name, row) in fields(&expected[breakdown]) {
            assert_close(ours(Some(&format!("{prefix}{name}"))), row["accuracy"].as_f64());
        }
    }
}

#[needs("shared")]
#[test]
fn atlas_aggregate() {
    let any = Data::atlas().question(0);
    for (input, expected) in goldens("atlas-aggregate", 22) {
        let probes = list(&input["probes"]);
        let question = |probe: &Value| {
            let answer_type = format!("answer_type:{}", text(&probe["answer_type"]));
            Question { slices: vec![text(&probe["pillar"]).into(), answer_type], ..any.clone() }
        };
        let questions: Vec<_> = probes.iter().map(question).collect();
        let passed = probes.iter().map(|probe| vec![probe["score"] == 1.0]);
        assert_atlas_summary(&questions.iter().zip(passed).collect::<Vec<_>>(), &expected);
    }
}

#[needs("shared")]
#[test]
fn atlas_results() {
    let goldens = goldens("atlas-results", 11);
    let (atlas, root) = (benchmark("atlas"), shared().join("datasets/atlas"));
    let worlds = load(atlas, &root, &Selection::default()).unwrap();
    for (input, expected) in goldens {
        let file = text(&input["results_file"]);
        let run: Value = serde_json::from_slice(&fs::read(root.join(file)).unwrap()).unwrap();
        let saved = list(&run["detailed_results"]).iter().flat_map(|of| list(&of["probe_results"]));
        let own = worlds.iter().filter(|world| file.contains(&world.horizon));
        let decided = own.flat_map(|world| &world.questions).zip(saved).map(|(question, saved)| {
            assert_eq!(question.query.text, saved["question"]);
            let ruled =
                || atlas.apply_rules(&question.rubric, text(&saved["predicted_answer"])).unwrap();
            let passed =
                if input["scores"] == "saved" { saved["score"] == 1.0 } else { ruled()[0].passed };
            (question, vec![passed])
        });
        assert_atlas_summary(&decided.collect::<Vec<_>>(), &expected);
    }
}
