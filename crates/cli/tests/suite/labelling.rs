//! Agreement between judges, the sheet of verdicts, and labels read back from it.

use itertools::Itertools;
use memsweep_testkit::{Server, needs};
use serde_json::{Value, json};

use crate::project::{BM25, Project, column, memora_weekly};
use crate::stand_in;

/// What two of the judges say: yes to a criterion with the word "mention".
fn says_yes(text: &str) -> bool {
    text.contains("response mention")
}

#[needs("shared")]
#[test]
fn judges_are_set_against_each_other_and_against_labels() {
    let memora =
        memora_weekly("personas = ['software_engineer']\njudges = ['p/a', 'p/b', 'p/contrary']");
    let server = Server::start(|request| {
        let yes = says_yes(&stand_in::prompt(request)) != (request.json["model"] == "contrary");
        stand_in::chat(if request.json["model"] == "reader" {
            "An answer."
        } else if yes {
            "yes"
        } else {
            "no"
        })
    });
    let project = Project::new();
    project.sweep("full_panel = true", &server.url, &format!("{memora}{BM25}"));
    let report = project.run("run s.toml --format json").exits(0).json();
    let agreement = report["agreement"].as_array().unwrap();
    assert_eq!(
        column(agreement, "between"),
        json!([["p/a", "p/b"], ["p/a", "p/contrary"], ["p/b", "p/contrary"]])
    );
    assert_eq!(column(agreement, "agreement"), json!([100.0, 0.0, 0.0]));
    assert_eq!(agreement[0]["kappa"], 1.0);

    let draw =
        |flags: &str| project.run(&format!("export s --format verdicts {flags}")).exits(0).stdout;
    let sheet = draw("--size 20");
    assert_eq!(sheet, draw("--size 20"));
    assert_ne!(sheet, draw("--size 20 --seed 1"));
    assert!(!sheet.contains("bm25"), "the sheet is blind");
    let rows = |sheet: &str| {
        csv::Reader::from_reader(sheet.as_bytes()).into_records().map(Result::unwrap).collect_vec()
    };
    assert_eq!(rows(&draw("--size 9999")).len(), agreement[0]["n"]);
    assert_eq!(rows(&draw("--size 6")).iter().map(|row| row[2].to_owned()).unique().count(), 3);

    // As a spreadsheet might save it, with one label against the panel and one left out.
    let labelled = rows(&sheet).into_iter().enumerate().map(|(at, row)| {
        let label = if says_yes(&row[5]) == (at != 0) { "Yes" } else { "NO" };
        format!("{};{}", if at == 1 { "" } else { label }, &row[0])
    });
    project.write(
        "labels.csv",
        format!(
            "\u{feff}My labels;\r\n;\r\nLabel;ID\r\n{}\r\nno;v0-1\r\n",
            labelled.format("\r\n")
        ),
    );
    let report = project.run("report s --format json --labels labels.csv").exits(0).json();
    let panel = report["agreement"].as_array().unwrap().last().unwrap();
    assert_eq!((&panel["between"], &panel["n"]), (&json!(["panel", "labels"]), &json!(19)));
    assert_eq!(panel["agreement"], 18.0 / 19.0 * 100.0);
    let stray = Value::from("1 of the 20 labels are about no answer of this revision.");
    assert!(report["notes"].as_array().unwrap().contains(&stray));

    project.write("labels.csv", "id,label\nv0-1,yes\n");
    assert!(
        project.run("report s --labels labels.csv").exits(2).stderr.contains("none of the labels")
    );
}
