//! A small bundle cannot take much memory.

use std::process::Command;

use memsweep_domain::Key;
use serde_json::{Value, json};

use super::{author, first, forge, packed, unpacked};
use crate::project::{Project, finish};

#[track_caller]
fn is_refused_in_little_memory(project: &Project, cause: &str) {
    assert!(project.path("forged.gz").metadata().unwrap().len() < 100_000);
    for command in ["verify", "seed"] {
        let script = format!("ulimit -v 1536000 && exec \"$0\" {command} forged.gz");
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", &script])
            .arg(project.command("").get_program())
            .current_dir(project.path(""));
        let said = finish(shell.env_clear().env("HOME", project.path(""))).exits(2).stderr;
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_huge_array_is_refused_wherever_it_is() {
    let (project, _server) = author();
    let text = unpacked(&project, "s.gz");
    let head: Vec<_> = text.split_inclusive('\n').take(2).collect();
    let (numbers, maps) = ("0,".repeat(30_000_000), r#"{"":0},"#.repeat(3_000_000));
    for (before, line) in [
        (0, format!("[{numbers}0]")),
        (1, format!(r#"{{"plan":{{"systems":[{{"read_options":{{"a":[{maps}0]}}}}]}}}}"#)),
        (2, format!(r#"{{"figures":{{"scores":[{maps}0]}}}}"#)),
        (2, json!({"blob": {"hash": Key([0; 32]), "text": format!("[{maps}0]")}}).to_string()),
    ] {
        project.write("forged.gz", packed((head[..before].concat() + &line + "\n").as_bytes()));
        let cause = format!("line {} of the bundle cannot be used: it has more than", before + 1);
        is_refused_in_little_memory(&project, &cause);
    }
}

#[test]
fn a_plan_that_multiplies_its_own_size_is_refused() {
    let (project, _server) = author();
    let doubling = "{{ context }}{{ question }}{{ date }}{% set a = [1] %}".to_owned()
        + &"{% set a = a + a %}".repeat(40);
    for (field, value, cause) in [
        ("/benchmarks/0/answer_prompt/template", doubling, "makes too much text"),
        ("/systems/0/label", "a".repeat(5_000_000), "more than 1000 bytes"),
    ] {
        forge(&project, |lines| *first(lines, "plan").pointer_mut(field).unwrap() = value.into());
        is_refused_in_little_memory(&project, cause);
    }
    forge(&project, |lines| {
        let blob = first(lines, "blob");
        let mut questions: Value = blob["text"].as_str().unwrap().parse().unwrap();
        questions[0]["slices"] = vec!["a"; 101].into();
        let text = questions.to_string();
        let hash = json!(Key::of_bytes(text.as_bytes()));
        *blob = json!({"hash": hash, "text": text});
        first(lines, "plan")["benchmarks"][0]["histories"][0]["questions"] = hash;
    });
    is_refused_in_little_memory(&project, "more than 100 slices");
}
