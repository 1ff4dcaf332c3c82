//! All of the real data, with the simulator as referee.

use memsweep_testkit::{Simulator, needs, shared};
use serde_json::json;

use crate::project::{BM25, Project, column, overall, real_slice};

#[needs("python3", "shared", "xz")]
#[test]
fn three_whole_benchmarks_run_and_the_report_equals_the_providers_books() {
    let (shared, sim) = (shared(), Simulator::start(""));
    let data = shared.join("datasets").display().to_string();
    let project = Project::with_sweep(
        &sim.url,
        &format!(
            "[prices.'p/reader']\ninput = 0.15\noutput = 0.6
             [[benchmarks]]\nname = 'memora'\npath = 'memora'
             judges = ['p/judge-yes-a', 'p/judge-yes-b', 'p/judge-no']
             [[benchmarks]]\nname = 'atlas'\npath = '{data}/atlas'\njudges = ['p/judge-yes-a']
             [[benchmarks]]\nname = 'subtlememory'\npath = '{data}/subtlememory-excerpt'
             judges = ['p/judge-no']\n{BM25}"
        ),
    );
    project.unpack_memora();

    project.run("run s.toml").exits(0);
    let (report, books) = (project.report("s"), sim.books());
    assert_eq!(report["complete"], true);
    assert_eq!(column(overall(&report, "fama"), "n"), json!([150, 150, 286]));
    assert_eq!(column(overall(&report, "accuracy"), "n"), json!([589, 503, 5]));
    assert_eq!(column(overall(&report, "accuracy"), "value"), json!([100.0, 100.0, 0.0]));
    let benchmarks = report["provenance"]["benchmarks"].as_array().unwrap();
    assert_eq!(column(benchmarks, "sessions"), json!([27_614, 1876, 9]));
    // A panel that says yes passes all presence criteria and no forgetting ones.
    assert_eq!(
        column(overall(&report, "presence_accuracy"), "value"),
        json!([100.0, 100.0, 100.0])
    );
    assert_eq!(column(overall(&report, "forgetting_accuracy"), "value"), json!([0.0, 0.0, 0.0]));

    for count in ["calls", "input_tokens", "output_tokens"] {
        assert_eq!(report["cost"][count], books[count], "{count}");
    }
    let reader = |count: &str| books["by_model"]["reader"][count].as_f64().unwrap();
    let dollars = (reader("input_tokens") * 0.15 + reader("output_tokens") * 0.6) / 1e6;
    assert!((report["cost"]["usd"].as_f64().unwrap() - dollars).abs() < 1e-9);
    assert_eq!(books["billed_again"], 0);

    project.run("run s.toml").exits(0);
    assert_eq!(sim.books(), books);
    assert_eq!(project.report("s"), report);
}

#[needs("shared")]
#[test]
fn retrieval_is_measured_with_no_model_at_all() {
    let benchmarks = real_slice("[]");
    let project = Project::new();
    let systems = ["oracle", "full-context", "no-context"]
        .map(|name| format!("[[systems]]\nname = '{name}'\n"));
    project.write("s.toml", format!("[answer]\nmodels = []\n{benchmarks}{}", systems.concat()));
    project.run("run s.toml").exits(0);

    let report = project.report("s");
    let scores = report["scores"].as_array().unwrap();
    assert!(
        report["complete"] == true && scores.iter().all(|score| score["answer_model"].is_null())
    );
    let recall = column(overall(&report, "evidence_recall"), "value");
    assert_eq!(recall, json!([100.0, 100.0, 0.0, 100.0, 100.0, 0.0]));
    assert_eq!(column(overall(&report, "outdated_retrieved"), "value"), json!([0.0, 100.0, 0.0]));
    // Atlas names no evidence, so the oracle has nothing to fail at.
    let oracle = overall(&report, "gold_in_context")[0];
    assert_eq!(json!([oracle["value"], oracle["n"], oracle["unscored"]]), json!([null, 0, 0]));
    assert!(oracle["not_applicable"].as_u64().unwrap() > 0);
}

#[needs("python3", "shared")]
#[test]
fn full_context_is_cut_to_the_window_and_says_so() {
    let (benchmarks, sim) = (real_slice("['p/judge-yes']"), Simulator::start("--context 20000"));
    let rest = format!(
        "[models.'p/reader']\ncontext_window = 20000\n{benchmarks}[[systems]]\nname = 'full-context'"
    );
    let project = Project::with_sweep(&sim.url, &rest);
    let stdout = project.run("run s.toml").exits(0).stdout;
    assert!(
        stdout.contains("full-context was cut to fit p/reader for 30 answers on memora weekly"),
        "{stdout}"
    );
    for row in project.export("s") {
        assert_eq!(row["sessions_cut"] != 0, row["benchmark"] == "memora", "{row}");
    }
    let shown =
        project.run("show s activity_todos_163 --history software_engineer").exits(0).stdout;
    assert!(shown.contains("[Session 163 |") && !shown.contains("[Session 1 |"));
}
