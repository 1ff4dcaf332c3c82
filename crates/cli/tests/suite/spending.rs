//! `spend` and `settle`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};

use memsweep_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::project::{BM25, Project, SAMPLE, column, number};
use crate::stand_in;

/// A call to the stand-in costs ten cents.
fn project(url: &str) -> Project {
    let rest =
        format!("[prices.p]\ninput = 1000\noutput = 0\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    Project::with_sweep(url, &rest)
}

/// The values of these fields in each row.
fn spend(project: &Project, flags: &str, fields: &[&str]) -> Value {
    let rows = project.run(&format!("spend --format json {flags}")).exits(0).json();
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| fields.iter().map(|it| row[it].clone()).collect::<Value>())
        .collect()
}

fn calls(project: &Project, flags: &str) -> Vec<HashMap<String, String>> {
    let csv = project.run(&format!("spend --calls {flags}")).exits(0).stdout;
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn each_dollar_is_in_one_row_whatever_the_keys() {
    let server = Server::start(|request| stand_in::reply(request).header("x-request-id", "=req_1"));
    let project = project(&server.url);
    project.run("run s.toml --limit 4 --owner ana --tag a,b").exits(0);
    project.run("run s.toml --name reuses --owner Ben --tag B").exits(0);
    project.run("run s.toml --limit 4 --model p/other --owner ben --replace").exits(0);
    project.run("bundle reuses --out b").exits(0);
    project.run("seed b --name seeded").exits(0);

    let expected = json!([["reuses", "ben", 2.0, 20], ["s", "ana", 0.4, 4], ["s", "ben", 0.4, 4]]);
    assert_eq!(spend(&project, "--by Sweep,owner", &["sweep", "owner", "usd", "calls"]), expected);
    assert_eq!(
        spend(&project, "--by tag", &["tag", "usd"]),
        json!([[null, 0.4], ["a,b", 0.4], ["b", 2.0]])
    );
    assert_eq!(
        spend(&project, "--by model --owner BEN --since 1h", &["model", "usd"]),
        json!([["p/other", 0.4], ["p/reader", 2.0]])
    );
    assert_eq!(
        spend(&project, "--tag B --since 2020-01-01 --provider P", &["sweep"]),
        json!([["reuses"], ["s"]])
    );
    assert_eq!(spend(&project, "--before 1h", &["usd"]), json!([]));
    let status = project.run("status seeded --json").exits(0).json();
    assert_eq!(
        status["sweeps"][0]["progress"]["spending"]["usd"],
        project.report("seeded")["cost"]["usd"]
    );

    let calls = calls(&project, "--sweep s");
    let first = ["request_id", "owner", "model", "state", "input_tokens", "usd", "usd_unknown_max"]
        .map(|it| &calls[0][it]);
    assert_eq!(
        (calls.len(), first),
        (
            8,
            [
                &"'=req_1".to_owned(),
                &"ana".into(),
                &"p/reader".into(),
                &"served".into(),
                &"100".into(),
                &"0.1".into(),
                &String::new()
            ]
        )
    );
    assert_eq!(spend(&project, "--by day --owner ana", &["day"])[0][0], calls[0]["time"][..10]);
    let bad =
        ["--by owners", "--since 31/1/2027", "--sweep t", "--format html", "--calls --format json"];
    let said = bad.map(|flags| project.run(&format!("spend {flags}")).exits(2).stderr);
    let shown = ["--by owner", "--by owner --format csv"]
        .map(|it| project.run(&format!("spend {it}")).stdout);
    insta::assert_snapshot!([shown.concat(), said.concat()].concat());
}

#[test]
fn settling_lost_calls_books_the_invoice_and_frees_the_rest() {
    let count = AtomicU32::new(0);
    let server = Server::start(move |request| match count.fetch_add(1, Ordering::SeqCst) {
        2 | 9 | 15 => Reply::new(504, "").header("x-request-id", "timed-out"),
        _ => stand_in::reply(request),
    });
    let project = project(&server.url);
    // Failures that came back in a row would open the breaker, whose probe is a call too.
    project.edit("s.toml", "[providers.p]", "[providers.p]\nconcurrency = 1");
    project.run("run s.toml").exits(0);
    let held = calls(&project, "--held");
    assert!(held.len() == 3 && held.iter().all(|call| call["request_id"] == "timed-out"));
    let sum: f64 = held.iter().map(|call| call["usd_unknown_max"].parse::<f64>().unwrap()).sum();
    assert!(
        sum > 0.3 && (number(&project.report("s")["cost"]["usd_unknown_max"]) - sum).abs() < 1e-9
    );

    assert!(project.run("settle --usd 0.25").exits(2).stderr.contains("3 calls hold $"));
    let served =
        &calls(&project, "").into_iter().find(|call| call["state"] == "served").unwrap()["call"];
    let both = format!("settle --usd 1 --yes --call {},{served}", held[0]["call"]);
    assert!(project.run(&both).exits(2).stderr.contains("has reported its usage"));
    project.run(&format!("settle --usd 9 --yes --call {}", held[0]["call"])).exits(0);
    project.run(&format!("settle --usd 0.1 --yes --call {}", held[0]["call"])).exits(0);
    project.run("settle --usd 0.25 --yes --sweep s").exits(0);
    assert!(project.run("settle --usd 1 --yes").exits(2).stderr.contains("no money is held"));

    let fields = ["usd", "calls", "usd_unknown_max"];
    let status = project.run("status --json").exits(0).json();
    let figures = [&project.report("s")["cost"], &status["sweeps"][0]["progress"]["spending"]];
    assert_eq!(
        fields.map(|it| column(figures, it)),
        [json!([2.75, 2.75]), json!([24, 24]), json!([0.0, 0.0])]
    );
    assert_eq!(spend(&project, "", &fields), json!([[2.75, 24, 0.0]]));
    project.run("bundle s --out b").exits(0);
}
