//! `export --full`.

use serde_json::{Value, json};

use crate::project::{BM25, Project, SAMPLE, column, number, overall};
use crate::stand_in;

#[test]
fn full_rows_hold_what_error_analysis_needs_and_add_up_to_the_report() {
    let server = stand_in::start();
    let price = "[prices.p]\ninput = 1\noutput = 10";
    let rest = format!(
        "{price}\n{SAMPLE}\njudges = ['p/judge-a', 'p/judge-b', 'p/judge-c']\n{BM25}\ntop_k = 2"
    );
    let project = Project::new();
    project.sweep("full_panel = true", &server.url, &rest);
    let report = project.run("run s.toml --format json").exits(0).json();
    let stdout = project.run("export s --full").exits(0).stdout;
    let rows: Vec<Value> = stdout.lines().map(|it| serde_json::from_str(it).unwrap()).collect();

    for plain in project.export("s") {
        let has_all = |row: &Value| plain.as_object().unwrap().iter().all(|(k, v)| row[k] == *v);
        assert!(rows.iter().any(has_all) && plain.get("hits").is_none(), "{plain}");
    }
    for metric in ["accuracy", "gold_in_context"] {
        let scores: Vec<_> =
            rows.iter().filter_map(|row| row["metrics"][metric].as_f64()).collect();
        let mean = 100.0 * scores.iter().sum::<f64>() / scores.len() as f64;
        assert!((mean - number(&overall(&report, metric)[0]["value"])).abs() < 1e-9, "{metric}");
    }
    let prompts: Vec<_> = stand_in::asked(&server, "reader").iter().map(stand_in::prompt).collect();
    for row in &rows {
        let verdicts = row["verdicts"].as_array().unwrap();
        assert_eq!(column(verdicts, "judge"), json!(["p/judge-a", "p/judge-b", "p/judge-c"]));
        assert_eq!(
            verdicts.iter().filter(|it| it["passed"] == true).count() > 1,
            row["score"] == 1.0
        );
        assert_eq!(json!([row["calls"], row["tokens"], row["usd"]]), json!([4, 440, 0.0008]));
        assert!(
            row["gold"].is_string() && row["options"].is_object() && number(&row["seconds"]) > 0.0
        );
        let hits = row["hits"].as_array().unwrap();
        let texts: Vec<_> = hits.iter().map(|it| &it["text"]).chain([&row["question"]]).collect();
        let has_all =
            |prompt: &String| texts.iter().all(|it| prompt.contains(it.as_str().unwrap()));
        assert!(hits.len() <= 2 && prompts.iter().any(has_all), "{row}");
    }
    assert!(rows.iter().any(|row| row["hits"][1]["sessions"][0].is_u64()));
    assert!(project.run("export s --full --format verdicts").exits(2).stderr.contains("jsonl"));
}
