//! Seeing what a system prints, stepping through one question, and stopping one that only fails.

use std::fs::File;

use memsweep_testkit::needs;

use super::{noted, project, searching, system};
use crate::project::{Project, SAMPLE, finish};

const LOUD: &str = "
import os, sys
from systems import Keeper

class Loud(Keeper):
    def search(self, query, top_k):
        print('asked:', query.text)
        print('key:', os.environ.get('MY_KEY'), file=sys.stderr)
        breakpoint()
        return super().search(query, top_k)[:1]

class Broken(Keeper):
    def search(self, query, top_k):
        super().search(query, top_k)
        if self.options['when'] in self.kept[0][1]:
            raise KeyError('the index')
        return []
";

fn table(project: &Project, class: &str, options: &str) -> String {
    project.write("loud.py", LOUD);
    system(project, class, options).replace("systems:", "loud:")
}

/// The id and the text of the sweep's first question.
fn first_question(project: &Project) -> [String; 2] {
    let row = project.export("s").remove(0);
    ["question_id", "question"].map(|field| row[field].as_str().unwrap().to_owned())
}

#[needs("python3")]
#[test]
fn what_a_system_prints_is_kept_by_job_and_streamed_on_request_less_its_secrets() {
    let (project, key) =
        (project(), [("MY_KEY", "-----BEGIN-----\nthe-key-itself\n-----END-----")]);
    searching(&project, &format!("{}pass_env = 'MY_KEY'", table(&project, "Loud", "")));
    let quiet = project.run_with(&key, "run s.toml").exits(0).stderr;
    let verbose = project.run_with(&key, "run s.toml --verbose --fresh loud").exits(0).stderr;
    let count = |text: &str, what: &str| text.matches(what).count();
    assert_eq!((count(&quiet, "asked:"), count(&verbose, "[loud] asked:")), (0, 8));

    let [id, question] = first_question(&project);
    let all = project.run("logs s").exits(0).stdout;
    assert_eq!((count(&all, "asked:"), count(&all, "noise")), (8, 6), "{all}");
    let one = project.run(&format!("logs s {id}")).exits(0).stdout;
    assert_eq!((count(&one, "asked:"), count(&one, "noise")), (1, 6), "{one}");
    assert!(one.contains(&question) && one.contains("`memsweep debug SWEEP QUESTION` stops there"));
    assert!(project.run("logs s nothing").exits(2).stderr.contains("question"));
    assert!(![verbose, all, project.store_as_text()].concat().contains("the-key-itself"));

    project.run("delete s --yes").exits(0);
    assert!(!project.store_as_text().contains("asked:"));
}

#[needs("python3")]
#[test]
fn debug_stops_at_a_breakpoint_in_todays_code_on_the_kept_memory() {
    let project = project();
    searching(&project, &table(&project, "Loud", ""));
    project.run("run s.toml").exits(0);
    let ([id, question], before) = (first_question(&project), project.export("s"));

    project.edit("loud.py", "[:1]", "[4:]");
    project.write("typed", "p len(self.kept) * 111\ncontinue\n");
    let mut debug = project.command(&format!("debug s.toml {id}"));
    let stdout = finish(debug.stdin(File::open(project.path("typed")).unwrap())).exits(0).stdout;
    for part in [&question, "(Pdb) 666", "1. [sessions 5]", "2. [sessions 6]"] {
        assert!(stdout.contains(part), "{part}: {stdout}");
    }
    assert_eq!((noted(&project, "add").len(), project.export("s")), (6, before));
    assert!(project.run("debug s nothing").exits(2).stderr.contains("no question `nothing`"));
}

#[needs("python3")]
#[test]
fn a_system_that_always_raises_is_stopped_early_with_its_traceback() {
    let project = project();
    let broken = table(&project, "Broken", "when = ''");
    let top = "repeats = 10\nrepeat_from = 'search'";
    project.write("s.toml", format!("{top}\n{SAMPLE}\n{broken}\n[[systems]]\nname = 'bm25'"));
    let stderr = project.run("run s.toml").exits(3).stderr;
    assert!(stderr.contains("broken was stopped early"), "{stderr}");
    assert!(stderr.contains("loud.py\", line") && stderr.contains("KeyError: 'the index'"));
    assert!(noted(&project, "search").len() <= 25);
    let reasons = |system: &str, reason: &str| {
        let rows = project.export("s").into_iter();
        rows.filter(|row| row["system"] == system && row["reason"] == reason).count()
    };
    assert_eq!((reasons("broken", "system_failed"), reasons("bm25", "system_failed")), (240, 0));

    project.edit("s.toml", "when = ''", "when = 'never said'");
    project.run("run s.toml").exits(0);
}

#[needs("python3")]
#[test]
fn a_system_that_fails_on_one_history_is_still_asked_about_the_others() {
    let project = project();
    let lines = |line: fn(usize) -> String| (0..4).map(line).collect::<Vec<_>>().join("\n");
    project.write(
        "data/sessions.jsonl",
        lines(|h| {
            format!(
                r#"{{"history": "h{h}", "messages": [{{"role": "user", "content": "word{h}"}}]}}"#
            )
        }),
    );
    let questions = (0..120)
        .map(|n| format!(r#"{{"history": "h{}", "question": "{n}?", "answer": "a"}}"#, n % 4));
    project.write("data/questions.jsonl", questions.collect::<Vec<_>>().join("\n"));
    let broken = table(&project, "Broken", "when = 'word0'");
    project.write("s.toml", format!("[[benchmarks]]\nname = 'custom'\npath = 'data'\n{broken}"));
    project.run("run s.toml").exits(3);
    for row in project.export("s") {
        assert_eq!(row["reason"] == "system_failed", row["history"] == "h0", "{row}");
    }
}

#[needs("python3")]
#[test]
fn a_system_that_was_stopped_early_is_asked_everything_by_the_next_run() {
    let project = project();
    project.write("data/sessions.jsonl", r#"{"messages": [{"role": "user", "content": "a"}]}"#);
    let questions = (10..30).map(|n| format!(r#"{{"question": "{n}", "answer": "a"}}"#));
    project.write("data/questions.jsonl", questions.collect::<Vec<_>>().join("\n"));
    let late = table(&project, "Broken", "") + "processes = 1";
    project.edit("loud.py", "self.options['when'] in self.kept[0][1]", "query.text < '28'");
    project.write("s.toml", format!("[[benchmarks]]\nname = 'custom'\npath = 'data'\n{late}"));
    let failed = || {
        project.run("run s.toml").exits(3);
        project.export("s").iter().filter(|row| row["reason"] == "system_failed").count()
    };
    assert_eq!([failed(), failed()], [20, 18]);
}
