//! A system that can spend past the proxy has an unknown cost, and no cap covers it.

use memsweep_testkit::needs;
use serde_json::{Value, json};

use super::{project, searching, system};
use crate::project::pooled_by;

#[needs("python3")]
#[test]
fn a_system_with_a_key_or_a_service_of_its_own_has_an_unknown_cost() {
    for (class, options, more) in [
        ("Keeper", "", "pass_env = 'ANTHROPIC_API_KEY'"),
        ("Keeper", "", "env = { WRITER = 'sk-0123456789abcdefghijk' }"),
        ("Keeper", "llm = { api_key = 'abc' }", ""),
        ("Remote", "", ""),
    ] {
        let project = project();
        searching(&project, &format!("{}{more}\n", system(&project, class, options)));
        assert_eq!(project.run("plan s.toml --json").exits(0).json()["usd"], Value::Null, "{more}");
        for cap in ["--budget-usd", "--run-budget"] {
            let refusal = project.run(&format!("run s.toml {cap} 1")).exits(2).stderr;
            assert!(
                refusal.contains("a budget cannot hold while") && refusal.contains("unpriced"),
                "{refusal}"
            );
        }
        assert!(project.run("run s.toml").exits(0).stdout.contains("an unknown sum on top"));
        let report = project.report("s");
        assert_eq!(report["cost"]["unpriced_systems"], json!([class.to_lowercase()]));
        assert_eq!(pooled_by(&report, &["system"])[0]["usd_paid"], Value::Null);

        project.write("s.toml", project.read("s.toml") + "pricing = 'unpriced'");
        let report = project.run("run s.toml --budget-usd 1 --format json").exits(0).json();
        assert_eq!(report["cost"]["unpriced_systems"], json!([class.to_lowercase()]));
    }
}

#[needs("python3")]
#[test]
fn settings_and_keys_that_are_declared_free_leave_the_cost_known() {
    for more in ["pass_env = ['HF_TOKEN', 'DB_PASSWORD']", "pass_env = 'MY_KEY'\npricing = 'free'"]
    {
        let project = project();
        searching(&project, &(system(&project, "Keeper", "sort_key = 'date'") + more));
        let report = project.run("run s.toml --budget-usd 1 --format json").exits(0).json();
        assert_eq!(pooled_by(&report, &["system"])[0]["usd_paid"], 0.0);
    }
}
