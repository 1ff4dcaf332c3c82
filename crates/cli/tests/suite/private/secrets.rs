//! No output shows a secret from a sweep's settings.

use memsweep_testkit::{Reply, Server, needs};

use crate::cluster::harness::{Cluster, lane};
use crate::project::{BM25, Project, SAMPLE};

/// Every secret here has this in it.
const CANARY: &str = "canary";

#[track_caller]
fn assert_withheld(output: &str) {
    assert!(!output.contains(CANARY), "{output}");
    assert!(output.contains("withheld-"), "{output}");
}

/// A system that nobody starts, with a secret in each place where one can be.
fn system(mark: &str) -> String {
    format!(
        "[[systems]]\nname = 'mine'\ncommand = ['false', '--token', '{CANARY}-1{mark}']\n\
         describe = false\ncan = 'search'\nsources = 's.toml'\n\
         env = {{ API_KEY = '{CANARY}-2{mark}', OTHER = '{CANARY}-3{mark}' }}\n\
         options = {{ db = 'postgres://me:{CANARY}-4{mark}@db/x' }}\n\
         search_options = {{ password = '{CANARY}-5{mark}' }}\n"
    )
}

/// A provider that refuses each request by quoting it.
fn echo() -> Server {
    Server::start(|request| Reply::new(401, format!("unknown {}", request.json["api_key"])))
}

fn extra_body(mark: &str) -> String {
    format!("[models.'p/reader']\nextra_body = {{ api_key = '{CANARY}-6{mark}' }}")
}

#[test]
fn reports_comparisons_and_status_withhold_them() {
    let (server, project) = (echo(), Project::new());
    for mark in ["a", "b"] {
        let rest = format!("{}\n{SAMPLE}\n{BM25}\n{}", extra_body(mark), system(mark));
        project.sweep("limit = 2", &server.url, &rest);
        let ran = project.run("run s.toml").exits(3);
        assert_withheld(&(ran.stdout + &ran.stderr));
    }
    for format in ["text", "json", "md", "html", "latex"] {
        assert_withheld(&project.run(&format!("report s --format {format}")).exits(0).stdout);
    }
    assert_withheld(&project.run("status").exits(0).stdout);
    assert_withheld(&project.run("status --json").exits(0).stdout);
    let question = project.export("s")[0]["question_id"].as_str().unwrap().to_owned();
    assert_withheld(&project.run(&format!("show s {question}")).exits(0).stdout);

    let compared = project.run("compare s@1 s@2 --format json").exits(0);
    assert_withheld(&compared.stdout);
    assert!(compared.stdout.contains("env API_KEY"), "it still says what differs");
}

#[needs("redis-server")]
#[test]
fn a_clusters_logs_withhold_them_and_the_line_shown_still_allows_the_program() {
    let (server, project) = (echo(), Project::new());
    let rest = format!("{}\n{SAMPLE}\n{BM25}\n{}", extra_body(""), system(""));
    project.sweep("limit = 2", &server.url, &rest);
    let mut cluster = Cluster::with_workers(project, 1);
    cluster.run("run s.toml --detach").exits(0);
    let waits_for = |status: &serde_json::Value| {
        lane(status, "system:")["waits_for"].as_str().map(String::from)
    };
    let status = cluster.until("the refusals", |status| {
        waits_for(status).is_some_and(|why| why.contains("--allow-system"))
            && status.to_string().contains("stopped calling")
    });
    assert_withheld(&status.to_string());

    let why = waits_for(&status).unwrap();
    let line = why.split('\'').nth_back(1).unwrap();
    let allowed = cluster.start(cluster.command("worker").args(["--allow-system", line]));
    cluster.workers.push(allowed);
    cluster.run("watch s").exits(3);
    assert_withheld(&cluster.project.read("log"));
}
