//! A history is cut only to a window that is known, and recall is of what the reader was shown.

use memsweep_testkit::Server;
use serde_json::{Value, json};

use crate::project::{Project, column, overall};
use crate::stand_in::{self, prompt};

/// Ten sessions of about this many tokens each, and a question on each. The reader sees all of them.
fn project(tokens: usize, providers: &str, model: &str) -> Project {
    let project = Project::new();
    let lines = |line: &dyn Fn(usize) -> Value| {
        (1..=10).map(|n| line(n).to_string()).collect::<Vec<_>>().join("\n")
    };
    let text = |n| format!("Code {n} is zebra{n}.{}", " and".repeat(tokens));
    project.write(
        "d/sessions.jsonl",
        lines(&|n| json!({"messages": [{"role": "user", "content": text(n)}]})),
    );
    project.write(
        "d/questions.jsonl",
        lines(&|n| json!({"question": format!("Code {n}?"), "answer": "x", "evidence": [n]})),
    );
    let tables = "[[benchmarks]]\nname = 'custom'\npath = 'd'\njudges = 'builtin/rules'\n[[systems]]\nname = 'full-context'";
    project.write("s.toml", format!("answer.models = '{model}'\n{providers}\n{tables}"));
    project
}

fn sessions_shown(server: &Server) -> usize {
    prompt(server.requests().last().unwrap()).matches("is zebra").count()
}

#[test]
fn with_no_known_window_a_history_is_sent_whole_or_not_at_all() {
    for (provider, fits, too_long) in [("p", 12_000, 14_000), ("ollama", 300, 500)] {
        let server = stand_in::start();
        let (table, model) =
            (format!("providers.{provider}.base_url = '{}'", server.url), format!("{provider}/m"));
        project(fits, &table, &model).run("run s.toml --limit 1").exits(0);
        assert_eq!(sessions_shown(&server), 10);

        let project = project(too_long, &table, &model);
        let report = project.run("run s.toml --limit 1 --format json").exits(3).json();
        assert_eq!(report["unscored"][0]["reason"], "context_length");
        assert!(report["unscored"][0]["example"].as_str().unwrap().contains("`context_window`"));
        assert_eq!(column(overall(&report, "evidence_recall"), "n"), json!([0]));
        assert_eq!(server.requests().len(), 1);

        project.edit(
            "s.toml",
            "\nproviders",
            &format!("\nproviders.{provider}.context_window = 999_999\nproviders"),
        );
        project.run("run s.toml --limit 1").exits(0);
        assert_eq!((server.requests().len(), sessions_shown(&server)), (2, 10));
    }
}

#[test]
fn ollama_is_known_by_its_port_under_any_name() {
    let project =
        project(500, "providers.mine.base_url = 'http://localhost:11434/v1'", "mine/qwen3-32b");
    let report = project.run("run s.toml --limit 1 --format json").exits(3).json();
    assert_eq!(report["unscored"][0]["reason"], "context_length");
}

#[test]
fn recall_is_of_the_sessions_that_fit_a_known_window() {
    let server = stand_in::start();
    let table = format!("providers.p = {{ base_url = '{}', context_window = 5000 }}", server.url);
    let report = project(1000, &table, "p/m").run("run s.toml --format json").exits(0).json();
    assert_eq!(sessions_shown(&server), 3);
    assert!(
        (overall(&report, "evidence_recall")[0]["value"].as_f64().unwrap() - 30.0).abs() < 1e-9
    );
}
