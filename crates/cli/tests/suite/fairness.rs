//! Promise 5: every system gets the whole conversation, and none sees the answer key.
//!
//! In these datasets every turn is marked `said`, and every field of the answer key `secret`.

use serde_json::{Value, json};

use crate::project::Project;
use crate::stand_in::{self, asked, prompt};

const QUESTION: &str = "What was said?";
const TURNS: [&str; 4] = ["said-user-1", "said-assistant-1", "said-user-2", "said-assistant-2"];

fn turns(session: usize, speaker: &str, text: &str, names: [&str; 2]) -> Vec<Value> {
    let turn = |side: usize| {
        json!({speaker: names[side], text: format!("{} (said)", TURNS[session * 2 + side]),
               "turn": side + 1, "share_memory": true, "note": "secret"})
    };
    vec![turn(0), turn(1)]
}

fn write_memora(project: &Project) {
    let folder = "memora/weekly/secret_persona";
    for (index, id) in [7101, 7102].into_iter().enumerate() {
        let session = json!({
            "session_id": id, "date": format!("2025-06-0{}", index + 1), "persona": "secret_persona",
            "session_type": "secret", "operation": "secret", "operation_details": {"item": "secret"},
            "conversation": turns(index, "speaker", "message", ["user_agent", "ai_agent"]),
        });
        project.write(&format!("{folder}/conversations/session_{id}.json"), session.to_string());
    }
    let criterion = json!({"evaluation_question_id": "secret", "evaluation_question": "Is it secret?",
                           "expected_answer": "yes", "evaluation_type": "memory_presence"});
    let question = json!({
        "question_id": "secret-id", "question": QUESTION, "question_date": "2025-06-07",
        "memory_evidence": {"value": "secret", "session_history": [7101, 7102]},
        "evaluation": {"evaluation_questions": [criterion]},
    });
    let questions =
        json!({"questions": {"remembering": [question], "reasoning": [], "recommending": []}});
    project.write(
        &format!("{folder}/evaluation_questions_secret_persona.json"),
        questions.to_string(),
    );
}

fn write_atlas(project: &Project) {
    let session = |index| {
        json!({"id": format!("secret-{index}"), "timestamp": 7101 + index,
               "turns": turns(index, "speaker", "text", ["user", "assistant"])})
    };
    let probe = json!({"id": "secret-id", "pillar": "world_modeling", "subpillar": "secret",
                       "question": QUESTION, "answer_type": "short_answer",
                       "gold_answer": {"text": "secret", "supporting_items": ["secret"]}});
    let world = json!({"world_summary": {"entities": ["secret"]}, "sessions": [session(0), session(1)], "probes": [probe]});
    project.write("atlas/simple_test_set/benchmark_secret.json", world.to_string());
}

fn write_subtlememory(project: &Project) {
    let session = |index| {
        json!({"session_id": format!("secret-{index}"), "case_id": "secret", "order": 7101 + index,
               "timestamp": format!("2025-06-0{}T10:00:00+08:00", index + 1), "source": "user-related",
               "history": turns(index, "role", "content", ["user", "assistant"])})
    };
    let case = json!({
        "case_id": "secret", "instance_id": "secret", "persona_str": "secret", "source": "user-related",
        "relation_type": "nuanced", "relation_subtype": "Temporal", "topic": "secret", "case": "secret",
        "facts": ["secret"], "session_ids": ["secret-0", "secret-1"],
        "qas": [{"query": QUESTION, "correct_answers": ["secret"], "incorrect_answers": ["not secret"]}],
    });
    project.write(
        "subtlememory/secret/history_sessions.json",
        json!([session(0), session(1)]).to_string(),
    );
    project.write("subtlememory/secret/bench_instances.json", json!([case]).to_string());
}

#[test]
fn both_speakers_reach_every_system_and_no_part_of_the_key_does() {
    let writers: [(_, fn(&Project)); 3] =
        [("memora", write_memora), ("atlas", write_atlas), ("subtlememory", write_subtlememory)];
    for (benchmark, write) in writers {
        let local = memsweep_systems::all()
            .iter()
            .map(|system| system.about())
            .filter(|s| !s.hosted && !s.bridged);
        for system in local.map(|system| system.name) {
            if (benchmark, system) == ("atlas", "oracle") {
                continue;
            }
            let server = stand_in::start();
            let options =
                if system == "naive-rag" { "options = { model = 'p/embedder' }" } else { "" };
            let rest = format!(
                "[[benchmarks]]\nname = '{benchmark}'\npath = '{benchmark}'\njudges = 'p/judge'
                 [[systems]]\nname = '{system}'\n{options}"
            );
            let project = Project::with_sweep(&server.url, &rest);
            write(&project);
            project.run("run s.toml").exits(0);

            // All that a system keeps here comes back in the reader's prompt.
            let context = prompt(&asked(&server, "reader")[0]);
            let times = TURNS.map(|turn| context.matches(turn).count());
            assert_eq!(times, [usize::from(system != "no-context"); 4], "{system} on {benchmark}");
            let dated = benchmark != "atlas" && system != "no-context";
            assert_eq!(context.contains("2025-06-02"), dated, "{system} on {benchmark}");

            let embedded = asked(&server, "embedder");
            assert_eq!(embedded.is_empty(), options.is_empty());
            for seen in embedded.iter().map(prompt).chain([context]) {
                for telling in
                    ["secret", "710", "world_modeling", "nuanced", "Temporal", "share_memory"]
                {
                    assert!(
                        !seen.contains(telling),
                        "{system} on {benchmark} saw `{telling}`:\n{seen}"
                    );
                }
            }
            assert!(
                prompt(&asked(&server, "judge")[0]).contains("secret"),
                "the key was not loaded"
            );
        }
    }
}

#[test]
fn histories_never_see_each_other() {
    let server = stand_in::start();
    let rest = "[[benchmarks]]\nname = 'atlas'\npath = 'atlas'\njudges = 'p/judge'\n[[systems]]\nname = 'bm25'";
    let project = Project::with_sweep(&server.url, rest);
    write_atlas(&project);
    let world = project.read("atlas/simple_test_set/benchmark_secret.json");
    project.write("atlas/simple_test_set/benchmark_twin.json", world.replace("said-", "twin-"));
    project.run("run s.toml").exits(0);
    let contexts: Vec<_> = asked(&server, "reader").iter().map(prompt).collect();
    assert_eq!(contexts.len(), 2);
    assert!(contexts.iter().all(|context| context.contains("said-") != context.contains("twin-")));
}
