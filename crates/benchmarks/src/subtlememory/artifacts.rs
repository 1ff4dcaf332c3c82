//! Writing a run folder of SubtleMemory's harness, with the artifacts of every stage.
//!
//! Each persona gets a folder, since the reference's validator wants message ids to be unique.

use memsweep_domain::Key;
use memsweep_domain::history::Session;
use memsweep_domain::plan::Setting;
use serde_json::{Value, json};

use super::rubric::normalize;
use crate::harness::{HistoryResults, Judged, Run, file_name, grouped, pretty, ratio};

pub(super) const VERDICTS: &str = "evaluation_results.jsonl";
pub(super) const ANSWERS: &str = "qa_results.jsonl";
pub(super) const SEARCHES: &str = "search_results.json";
pub(super) const SNAPSHOT: &str = "run_config_snapshot.json";
const DATASET: &str = "subtlememory";
const STAGES: [&str; 5] = ["add", "finalize", "search", "answer", "evaluate"];
/// The reference numbers the personas of a run, and this run has one.
const CONVERSATION: &str = "subtlememory_0";

pub(super) fn of(run: &Run<'_>, history: &HistoryResults<'_>) -> Vec<(String, String)> {
    let mode = if run.labels.setting == Some(Setting::Readback) { "readback" } else { "api" };
    let persona = file_name(history.name);
    let id = format!("{:.32}", Key::of("run", &(&run.labels, history.name, run.time)));
    let named = |more: Value| {
        with(json!({ "run_id": id, "system_id": run.name, "dataset_id": DATASET }), &more)
    };
    let each =
        |row: &dyn Fn(&Judged<'_>) -> Value| history.answers.iter().map(row).collect::<Value>();
    let writes: Value = history.sessions.iter().map(|session| named(write(session))).collect();
    let all: Vec<_> = history.answers.iter().collect();
    let snapshot = json!({
        "run_name": persona, "benchmark_mode": "category1", "requested_stages": STAGES,
        "stage_order": STAGES, "requires_finalize_report": true, "runtime": {}, "memsweep": run.labels,
    });
    let finalized = json!({
        "ready": true, "status": "ready", "provider_status_counts": {"indexed": history.sessions.len()},
        "updated_rows": 0, "missing_memory_refs": [], "warnings": [], "finalize_budget_exhausted": false,
        "finalized_at": null, "import_manifest_records": writes,
    });
    let judging = json!({
        "detailed_results": each(&judgment), "metadata": {"model": run.judges.join(", "), "num_runs": 1},
    });
    let mut files = vec![
        (SNAPSHOT, named(snapshot)),
        ("source_units.jsonl", history.sessions.iter().flat_map(units).collect()),
        ("import_manifest.jsonl", writes),
        ("finalize_report.json", named(finalized)),
        (SEARCHES, each(&|it| search(it, mode))),
        ("answer_results.json", each(&|it| answer(it, mode))),
        (ANSWERS, each(&|it| asked(it, mode))),
        ("eval_results.json", with(totals(&all), &judging)),
        (VERDICTS, each(&verdict)),
        ("score_summary.json", summary(&all)),
    ];
    files.extend((mode == "readback").then(|| ("readback_search_readback.jsonl", each(&readback))));

    let base = format!("{DATASET}-{}-{persona}", run.name);
    let file = |(name, content): (&str, Value)| {
        let text = match content.as_array().filter(|_| name.ends_with('l')) {
            Some(rows) => rows.iter().map(|row| row.to_string() + "\n").collect(),
            None => pretty(&content),
        };
        (format!("{base}/{base}-{mode}/{name}"), text)
    };
    files.into_iter().map(file).collect()
}

fn with(mut object: Value, more: &Value) -> Value {
    more.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
    object
}

/// The reference counts sessions from 0.
fn position(session: &Session) -> usize {
    session.id.0.saturating_sub(1)
}

fn unit_ids(session: &Session) -> impl Iterator<Item = String> {
    (0..session.turns.len()).map(|message| format!("D{}:{message}", position(session)))
}

fn units(session: &Session) -> impl Iterator<Item = Value> {
    session.turns.iter().zip(unit_ids(session)).enumerate().map(|(index, (turn, id))| {
        json!({
            "dataset_id": DATASET, "sample_id": CONVERSATION,
            "conversation_id": CONVERSATION, "source_unit_id": id, "speaker": turn.speaker,
            "view": turn.speaker, "raw_text": turn.text,
            "timestamp": session.date.as_ref().map(memsweep_domain::history::When::wall_clock),
            "metadata": {
                "session": format!("session_{}", position(session)), "dia_id": id,
                "source_unit_id": id, "message_index": index, "source_session_timestamp": session.date,
            },
        })
    })
}

/// A system is handed a session whole, and is later asked for it by its number.
fn write(session: &Session) -> Value {
    json!({
        "conversation_id": CONVERSATION, "view_id": "user",
        "chunk_id": format!("session_{}", position(session)),
        "source_unit_ids": unit_ids(session).collect::<Value>(),
        "write_request_summary": {"message_count": session.turns.len()}, "write_receipt": {},
        "memory_refs": [{"session": session.id}], "write_status": "indexed", "errors": [],
    })
}

fn search(it: &Judged<'_>, mode: &str) -> Value {
    let hits = it.hits.iter().map(|hit| {
        json!({ "content": hit.text, "score": hit.score, "metadata": {"sessions": hit.sessions} })
    });
    json!({
        "question_id": it.question.id, "query": it.question.query.text, "conversation_id": CONVERSATION,
        "results": hits.collect::<Value>(), "timing_ms": null,
        "retrieval_metadata": {"search_mode": mode, "formatted_context": it.context},
        "retrieval_status": if it.hits.is_empty() { "empty" } else { "ok" },
    })
}

fn readback(it: &Judged<'_>) -> Value {
    let objects =
        it.hits.iter().map(|hit| json!({"session_id": hit.sessions.first(), "content": hit.text}));
    json!({
        "question_id": it.question.id, "conversation_id": CONVERSATION, "search_mode": "readback",
        "formatted_context": it.context, "retrieved_item_count": it.hits.len(),
        "session_ids": it.question.evidence, "status": search(it, "readback")["retrieval_status"],
        "objects": objects.collect::<Value>(), "metadata": {}, "errors": [],
    })
}

/// What every row about an answer begins with.
fn about(it: &Judged<'_>, more: &Value) -> Value {
    let common = json!({
        "question_id": it.question.id, "question": it.question.query.text, "conversation_id": CONVERSATION,
        "golden_answer": it.question.rubric["correct_answers"][0], "category": it.slice(""),
    });
    with(common, more)
}

/// All that the reference's judge is given.
fn metadata(it: &Judged<'_>) -> Value {
    let rubric = &it.question.rubric;
    with(
        rubric.clone(),
        &json!({"persona_str": rubric["persona"], "retrieved_item_count": it.hits.len()}),
    )
}

fn answer(it: &Judged<'_>, mode: &str) -> Value {
    let own = json!({
        "answer": it.answer, "formatted_context": it.context, "search_results": search(it, mode)["results"],
        "latency_ms": null, "errors": [], "metadata": metadata(it),
    });
    about(it, &own)
}

fn asked(it: &Judged<'_>, mode: &str) -> Value {
    let search = search(it, mode);
    let more = json!({ "retrieved_items": search["results"], "formatted_context": it.context });
    let own = json!({
        "predicted_answer": it.answer, "evidence_source_unit_ids": [], "errors": [], "latency_ms": null,
        "retrieval_artifact": with(search, &more), "metadata": metadata(it),
    });
    about(it, &own)
}

fn judgment(it: &Judged<'_>) -> Value {
    let reason = it.verdict().map(|verdict| &verdict.grounds);
    let own = json!({
        "generated_answer": it.answer, "llm_judgments": {"judgment_1": it.is_correct()},
        "llm_judgment_reasons": {"judgment_1": reason}, "judge_reason": reason,
    });
    about(it, &own)
}

fn verdict(it: &Judged<'_>) -> Value {
    let rubric = &it.question.rubric;
    let own = json!({
        "relation_type": rubric["relation_type"], "relation_subtype": rubric["relation_subtype"],
        "topic": rubric["topic"], "source": rubric["source"], "predicted_answer": it.answer,
        "exact_match": rubric["correct_answers"][0].as_str().map(normalize) == Some(normalize(it.answer)),
        "judge_label": if it.is_correct() { "CORRECT" } else { "WRONG" },
        "judge_reason": it.verdict().map(|verdict| &verdict.grounds), "final_score": it.is_correct(),
        "answer_judge_llm_backed": true, "answer_judge_source": "llm_judge",
    });
    about(it, &own)
}

fn totals(answers: &[&Judged<'_>]) -> Value {
    let tally = tally(answers);
    json!({"total_questions": tally["total"], "correct": tally["correct"], "accuracy": tally["accuracy"]})
}

fn tally(answers: &[&Judged<'_>]) -> Value {
    let correct = answers.iter().filter(|it| it.is_correct()).count();
    json!({ "total": answers.len(), "correct": correct, "accuracy": ratio(correct, answers.len()) })
}

fn summary<'a>(all: &[&'a Judged<'a>]) -> Value {
    let by =
        |answers: &[&'a Judged<'a>], dimension| grouped(answers, |it| it.slice(dimension), tally);
    let by_source = |dimension| grouped(all, |it| it.slice("source:"), |some| by(some, dimension));
    let breakdowns = json!({
        "category_breakdown": by(all, ""), "relation_type_breakdown": by(all, ""),
        "relation_subtype_breakdown": by(all, "subtype:"), "source_breakdown": by(all, "source:"),
        "topic_breakdown": by(all, "topic:"), "source_relation_type_breakdown": by_source(""),
        "source_relation_subtype_breakdown": by_source("subtype:"),
    });
    with(totals(all), &breakdowns)
}
