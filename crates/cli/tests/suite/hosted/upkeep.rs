//! Around a hosted system: metrics, `plan` and `doctor --system`.

use memsweep_testkit::{MemoryService, Reply, Server, needs};
use serde_json::json;

use super::{label, only, sweep_of};
use crate::project::{Project, SAMPLE, memora_weekly, overall};

#[needs("shared")]
#[test]
fn hits_that_name_no_session_are_not_scored_as_missing_the_evidence() {
    let memora = memora_weekly("personas = 'sales_manager'");
    let services = only(&["mirix-server"]);
    let project = Project::new();
    let system = "[[systems]]\nname = 'mirix-server'\nsettings = ['search', 'readback']";
    project.write("s.toml", format!("{memora}{system}"));
    let env = [("MIRIX_API_URL", services[0].server.url.as_str()), ("MIRIX_API_KEY", "k")];
    let report = project.run_with(&env, "run s.toml --smoke --format json").exits(0).json();
    let values: Vec<_> = overall(&report, "evidence_recall")
        .iter()
        .map(|s| json!([s["value"], s["n"] == 0]))
        .collect();
    assert_eq!(values, [json!([null, true]), json!([100.0, false])]);
    assert!(
        services[0].server.requests().iter().all(|request| request.headers["x-api-key"] == "k")
    );
}

#[test]
fn a_plan_counts_a_services_writes_and_a_pilot_times_them() {
    let services = only(&["zep"]);
    let project = sweep_of(&services, ["", "", ""]);
    project.write(
        "s.toml",
        "prices.zep.request = 0\nprices.'zep/add'.request = 0.01\n".to_owned()
            + &project.read("s.toml"),
    );
    let plan = project.run("plan s.toml --json").exits(0).json();
    assert_eq!((services[0].server.requests().len(), &plan["seconds"]), (0, &json!(null)));
    let cost = &project.run("run s.toml --format json").exits(0).json()["cost"];
    let (planned, paid) = (plan["usd"].as_f64().unwrap(), cost["usd"].as_f64().unwrap());
    assert!(
        (paid - 0.01 * services[0].writes() as f64).abs() < 1e-9
            && (planned / paid - 1.0).abs() < 0.15
    );

    let piloted = project.run("plan s.toml --json --fresh zep").exits(0).json();
    assert_eq!(piloted["limits"][0]["limit"], "the longest history, written in order");
}

#[test]
fn doctor_proves_a_system_and_leaves_nothing_behind() {
    let services = MemoryService::start_all();
    let project = sweep_of(&services, ["", "index_timeout = '3s'", ""]);
    project.run("doctor s.toml").exits(0);
    assert!(services.iter().all(|service| service.server.requests().is_empty()));

    let all: Vec<_> = services.iter().map(label).collect();
    let said = project.run(&format!("doctor s.toml --system {}", all.join(","))).exits(0).stdout;
    assert_eq!(said.matches("a second namespace cannot see it").count(), services.len());
    for service in &services {
        assert_eq!(
            service.namespaces().len(),
            if label(service) == "evermemos-own" { 2 } else { 0 }
        );
    }
}

#[test]
fn doctor_sees_a_service_that_mixes_its_namespaces() {
    let server = Server::start(|_| {
        Reply::new(200, r#"{"results": [{"memory": "Has a tortoise, Quillon."}]}"#)
    });
    let env = [("MEM0_BASE_URL", server.url.as_str()), ("MEM0_API_KEY", "k")];
    let said = Project::new().run_with(&env, "doctor --system mem0").exits(1).stdout;
    assert!(said.contains("FAULT  mem0: a second namespace can see it"), "{said}");
}

#[test]
fn no_option_replaces_whose_memory_it_is_or_its_dates() {
    let project = Project::new();
    for option in ["add.user_id", "add.timestamp", "add.metadata.session_id", "create.name"] {
        project
            .write("s.toml", format!("{SAMPLE}\n[[systems]]\nname = 'mem0'\noptions.{option} = 1"));
        let (refused, field) =
            (project.run("plan s.toml").exits(2).stderr, option.rsplit('.').next());
        assert!(
            refused.contains(&format!("no option can replace `{}`", field.unwrap())),
            "{refused}"
        );
    }
}
