//! Bundles that name another version of the rules.

use serde_json::{Value, json};

use super::{author, first, flip, forge, output};

type Change = fn(&mut [Value]);

#[test]
fn what_other_rules_decided_is_neither_a_fault_nor_verified() {
    let (project, _server) = author();
    let verify = |code| project.run("verify forged.gz --json").exits(code).json();
    let changes: [(&str, Change); 3] = [
        ("verdicts", |lines| flip(lines, 0)),
        ("answers", |lines| output(lines, 2)["answer"]["text"] = "Paris".into()),
        ("scores", |lines| first(lines, "figures")["scores"][0]["value"] = 101.into()),
    ];
    forge(&project, |lines| first(lines, "plan")["rules"] = 0.into());
    // Today's rules give all the same results, so nothing is taken on trust.
    let untouched = verify(0);
    assert_eq!([&untouched["verified"], &untouched["unchecked"]], [&json!(true), &json!({})]);

    for (counted, change) in changes {
        forge(&project, |lines| change(lines));
        assert_eq!(verify(1)["verified"], false);
        for (line, pointer, version) in [(0, "/rules", 999), (1, "/plan/rules", 0)] {
            forge(&project, |lines| {
                change(lines);
                *lines[line].pointer_mut(pointer).unwrap() = version.into();
            });
            let found = verify(3);
            assert_eq!([&found["verified"], &found["fault_count"]], [&json!(false), &json!(0)]);
            assert_ne!(found["unchecked"], json!({}));
            assert!(found["checked"][counted].as_u64() < untouched["checked"][counted].as_u64());
        }
    }
    assert!(project.run("verify forged.gz").exits(3).stdout.contains("It is not verified"));
    project.run("seed forged.gz --name theirs").exits(0);
    assert!(project.report("theirs").to_string().contains("could not be verified"));
}

#[test]
fn other_rules_excuse_no_wrong_cost_and_seed_nothing_that_cannot_be_scored() {
    let (project, _server) = author();
    forge(&project, |lines| {
        lines[0]["rules"] = 0.into();
        first(lines, "figures")["cost"]["usd"] = 0.into();
    });
    project.run("verify forged.gz").exits(1);
    forge(&project, |lines| {
        lines[0]["rules"] = 0.into();
        output(lines, 3)["votes"] = json!([]);
    });
    project.run("verify forged.gz").exits(3);
    project.run("seed forged.gz --name theirs").exits(2);
}
