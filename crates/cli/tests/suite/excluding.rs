//! Questions that are left out of the scores, and slices that the report works out.

use memsweep_testkit::{needs, shared};
use serde_json::{Value, json};

use crate::project::{Project, SAMPLE, number};
use crate::stand_in;

fn score<'a>(report: &'a Value, system: &str, slice: &str) -> &'a Value {
    let mut scores = report["scores"].as_array().unwrap().iter();
    scores.find(|it| it["system"] == system && it["slice"] == slice).unwrap_or(&Value::Null)
}

#[test]
fn excluded_questions_are_scored_apart_and_a_misspelt_one_is_refused() {
    let project = Project::new();
    let run = |keys: &str| {
        project.write("s.toml", format!("{SAMPLE}\n{keys}"));
        project.run("run s.toml --system bm25,no-context --model builtin/extractive --format json")
    };
    let whole = run("").exits(0).json();
    assert_eq!(score(&whole, "bm25", "with:excluded"), &Value::Null);
    // It gets 4 of 24 right with no memory.
    let floor = score(&whole, "no-context", "no_context:failed");
    assert_eq!(
        json!([floor["n"], floor["value"], score(&whole, "bm25", "no_context:failed")["n"]]),
        json!([20, 0.0, 20])
    );

    let rows = project.export("s");
    let [history, id] =
        ["history", "question_id"].map(|field| rows[0][field].as_str().unwrap().to_owned());
    project.write(
        "errata.csv",
        format!("Our errata\n\nHistory;Question ID;Why\n{history};{id};It is wrong\n"),
    );
    for keys in [format!("exclude = '{history}/{id}'"), "errata = 'errata.csv'".into()] {
        let report = run(&keys).exits(0).json();
        let (without, with) =
            (score(&report, "bm25", "all"), score(&report, "bm25", "with:excluded"));
        assert_eq!(json!([without["n"], without["not_applicable"], with["n"]]), json!([23, 1, 24]));
        assert_eq!(with["value"], score(&whole, "bm25", "all")["value"]);
    }
    assert!(
        run("exclude = ['nothing']").exits(2).stderr.contains("no question or slice `nothing`")
    );
}

#[needs("shared")]
#[test]
fn the_audits_errata_move_locomos_score() {
    let (project, data) = (Project::new(), shared().join("datasets").display().to_string());
    project.write("s.toml", format!("[[benchmarks]]\nname = 'locomo'\npath = '{data}/locomo'\nerrata = '{data}/locomo-audit/errors.json'"));
    let import = format!(
        "import {data}/locomo-audit/full-context_gpt-4o-mini-cot.json --benchmark locomo --system it --subset --sweep s.toml --format json"
    );
    let report = project.run(&import).exits(0).json();
    let (without, with) = (score(&report, "it", "all"), score(&report, "it", "with:excluded"));
    assert_eq!(json!([without["n"], with["n"]]), json!([1441, 1540]));
    assert!((1.75..2.65).contains(&(number(&without["value"]) - number(&with["value"]))));
}

#[needs("shared", "xz")]
#[test]
fn memoras_misgraded_questions_count_only_under_the_papers_protocol() {
    let (project, server) = (Project::new(), stand_in::start());
    project.unpack_memora();
    let memora = "[[benchmarks]]\nname = 'memora'\npath = 'memora'\nhorizons = 'quarterly'\npersonas = 'software_engineer'\njudges = 'p/judge'";
    for (protocol, is_left_out) in [("standard", true), ("paper", false)] {
        project.sweep(&format!("protocol = '{protocol}'"), &server.url, memora);
        let report = project.run("run s.toml --system no-context --format json").exits(0).json();
        let misgraded =
            project.export("s").into_iter().filter(|row| row["reason"] == "not_applicable").count();
        assert_eq!(
            (misgraded > 0, &score(&report, "no-context", "all")["not_applicable"]),
            (is_left_out, &json!(misgraded))
        );
        for dimension in ["updates:", "evidence_sessions:"] {
            let scores = report["scores"].as_array().unwrap().iter();
            let sliced = scores.filter(|it| {
                it["metric"] == "fama" && it["slice"].as_str().unwrap().starts_with(dimension)
            });
            let sizes: Vec<_> = sliced.map(|it| it["n"].as_u64().unwrap()).collect();
            assert!(
                sizes.len() > 1
                    && score(&report, "no-context", "all")["n"] == sizes.iter().sum::<u64>()
            );
        }
    }
}

#[test]
fn compare_takes_any_metric() {
    let project = Project::new();
    project.run("run").exits(0);
    let row = &project
        .run("compare no-context bm25 --metric Gold_In_Context --format json")
        .exits(0)
        .json()["rows"][0];
    assert_eq!(
        json!([row["metric"], row["overall"]["baseline_value"], row["overall"]["worse"]]),
        json!(["gold_in_context", 0.0, 0])
    );
    assert!(
        project
            .run("compare no-context bm25 --metric acuracy")
            .exits(2)
            .stderr
            .contains("`accuracy`")
    );
}
