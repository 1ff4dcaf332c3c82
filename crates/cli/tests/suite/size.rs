//! Large histories, messages and states.

use memsweep_testkit::{Process, eventually, needs};
use serde_json::json;

use crate::cluster::harness::Cluster;
use crate::project::{NOWHERE, Project};
use crate::stand_in::{self, prompt};

const CUSTOM: &str = "[[benchmarks]]\nname = 'custom'\npath = 'd'\njudges = 'builtin/rules'";
const FULL_CONTEXT: &str = "[[systems]]\nname = 'full-context'";

/// It keeps noise, which does not compress, and finds the sessions only if all of that came back.
const HOARDER: &str = r#"
import hashlib, os, memsweep

class Hoarder(memsweep.System):
    def add(self, session):
        digest = hashlib.sha256()
        with open(self.state / "noise", "wb") as file:
            for _ in range(MEGABYTES):
                noise = os.urandom(1 << 20)
                digest.update(noise)
                file.write(noise)
        (self.state / "digest").write_text(digest.hexdigest())

    def search(self, query, top_k):
        digest = hashlib.sha256()
        with open(self.state / "noise", "rb") as file:
            while noise := file.read(1 << 20):
                digest.update(noise)
        assert (self.state / "digest").read_text() == digest.hexdigest()
        return [memsweep.Hit("All of it came back.")]
"#;

/// One session for each message, and one question.
fn project(url: &str, messages: &[String], question: &str, rest: &str) -> Project {
    let project = Project::with_sweep(url, &format!("{rest}\n{CUSTOM}"));
    let session = |text| json!({"messages": [{"role": "user", "content": text}]}).to_string();
    project.write("d/sessions.jsonl", messages.iter().map(session).collect::<Vec<_>>().join("\n"));
    project.write("d/questions.jsonl", json!({"question": question, "answer": "x"}).to_string());
    project
}

#[test]
fn a_history_of_three_and_a_half_megabytes_is_answered_whole_in_a_window_of_a_million_tokens() {
    let server = stand_in::start();
    let messages = vec!["We talked about gardens for a while".repeat(1000); 100];
    let rest = format!("context_window = 1_047_576\n{FULL_CONTEXT}");
    let project = project(&server.url, &messages, "Where?", &rest);
    project.run("run s.toml").exits(0);
    assert_eq!(prompt(&server.requests()[0]).matches(&messages[0]).count(), 100);
    project.run("bundle s --out s.gz").exits(0);
}

#[test]
fn a_message_or_a_question_past_the_limit_is_refused() {
    let long = "a".repeat((8 << 20) + 1);
    for (message, question, file) in [(&*long, "Where?", "sessions"), ("Hi.", &long, "questions")] {
        let project = project(NOWHERE, &[message.into()], question, FULL_CONTEXT);
        let said = project.run("run s.toml").exits(2).stderr;
        assert!(said.contains(&format!("{file}.jsonl:1")), "{said}");
        assert!(said.contains("longer than the limit of 8 MB"), "{said}");
    }
}

/// `None` once it has ended.
fn peak_megabytes(process: &Process) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.0.id())).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM"))?;
    Some(line.split_whitespace().nth(1)?.parse::<usize>().ok()? >> 10)
}

/// Runs a command to its end.
fn peak_of(project: &Project, args: &str) -> Option<usize> {
    let (mut process, mut peak) = (project.start(args), None);
    eventually("its end", || {
        peak_megabytes(&process).map(|it| peak = Some(it)).is_none().then_some(())
    });
    assert!(process.wait().success(), "{}", project.read("log"));
    peak
}

#[expect(clippy::print_stdout, reason = "it is a measurement too")]
fn a_state_is_streamed(megabytes: usize) {
    let (server, python) = (stand_in::start(), crate::bridge::python());
    let system = format!("[[systems]]\nname = 'x'\nmodule = 'x:Hoarder'\npython = '{python}'");
    let project = project(&server.url, &["Hello.".into()], "Where?", &system);
    project.write("x.py", HOARDER.replace("MEGABYTES", &megabytes.to_string()));
    let alone = peak_of(&project, "run s.toml --store alone");
    std::fs::remove_dir_all(project.path("alone")).unwrap();
    let mut cluster = Cluster::new(project);
    cluster.start_coordinator("");
    cluster.add_worker("--allow-system *");
    cluster.run("run s.toml").exits(0);
    let requests = server.requests();
    assert_eq!(requests.iter().filter(|it| prompt(it).contains("All of it came back.")).count(), 2);
    let backup =
        peak_of(&cluster.project, &format!("backup copy --coordinator http://{}", cluster.address));

    let [coordinator, worker] =
        [cluster.coordinator.as_ref().unwrap(), &cluster.workers[0]].map(peak_megabytes);
    let peaks = [alone, coordinator, worker, backup].map(Option::unwrap);
    println!("a local run, a coordinator, a worker and `backup` peaked at {peaks:?} MB");
    assert!(peaks.iter().all(|peak| *peak < 150));
}

#[needs("python3", "redis-server")]
#[test]
#[cfg(target_os = "linux")]
fn no_process_holds_a_state_of_a_hundred_megabytes() {
    a_state_is_streamed(100);
}

#[test]
#[ignore = "it needs 6 GB of disk"]
fn no_process_holds_a_state_of_a_gigabyte() {
    a_state_is_streamed(1024);
}
