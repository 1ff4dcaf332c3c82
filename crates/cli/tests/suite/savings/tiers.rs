//! The flex tier, and what `plan` says of each way to send a call.

use serde_json::json;

use super::batch_api::BatchApi;
use super::batches::{BATCH, CALLS, PRICE, project};
use crate::project::{NOWHERE, Project, number};
use crate::stand_in;

#[test]
fn flex_halves_the_price_and_changes_no_key() {
    for kind in ["openai", "gemini"] {
        let api = BatchApi::start();
        let project = project(&api, kind, "service_tier = 'flex'");
        let cost = project.run("run s.toml --format json").exits(0).json()["cost"].take();
        assert!((number(&cost["usd"]) - CALLS as f64 * PRICE / 2.0).abs() < 1e-9, "{cost}");
        project.edit("s.toml", "service_tier = 'flex'", BATCH);
        project.run("run s.toml").exits(0);
        assert_eq!(api.server.requests().len(), CALLS);
    }
}

#[test]
fn a_memory_systems_own_calls_stay_ordinary() {
    let server = stand_in::start();
    let system = "[[systems]]\nname = 'naive-rag'\noptions.model = 'p/embedder'";
    let project =
        Project::with_sweep(&server.url, &format!("{BATCH}\nservice_tier = 'flex'\n{system}"));
    project.run("run s.toml --benchmark atlas --path sample --stages search").exits(0);
    let is_ordinary = |it: &memsweep_testkit::Request| {
        it.path == "/embeddings" && it.json.get("service_tier").is_none()
    };
    assert!(server.requests().len() > 24 && server.requests().iter().all(is_ordinary));
}

#[test]
fn a_provider_that_lacks_a_tier_is_refused_it() {
    for (table, cause) in [
        ("[providers.anthropic]\nservice_tier = 'flex'", "no flex tier"),
        ("[providers.openrouter]\nbatch = true", "only OpenAI's"),
        ("[providers.together]\nbatch = true", "only OpenAI's"),
        ("[providers.openai]\nservice_tier = 'batch'", "flex"),
        ("[providers.openai]\nbatch_poll = '0s'", "above 0"),
    ] {
        let project = Project::new();
        project.write("s.toml", table);
        let ran = project.run("plan s.toml --benchmark atlas --path sample --system bm25").exits(2);
        assert!(ran.stderr.contains(cause), "{table}: {}", ran.stderr);
    }
}

#[test]
fn plan_prices_each_tier_and_says_when_a_batch_loses_to_the_cache() {
    let tables = "batch = true\n[prices.p]\ninput = 10\ncached_input = 1\noutput = 10\n\
                  [[benchmarks]]\nname = 'custom'\npath = 'data'\njudges = 'p/judge'\n[[systems]]\nname = 'full-context'";
    let project = Project::with_sweep(NOWHERE, tables);
    let said =
        json!({"role": "user", "content": "The harbour froze again this week. ".repeat(2000)});
    project.write("data/sessions.jsonl", json!({"messages": [said]}).to_string());
    let question = |number| {
        format!(
            "{}\n",
            json!({"question": format!("What froze in week {number}?"), "answer": "harbour"})
        )
    };
    project.write("data/questions.jsonl", (0..20).map(question).collect::<String>());

    let plan = project.run("plan s.toml --json").exits(0).json();
    let prices =
        |at: usize| ["ordinary", "flex", "batch"].map(|tier| number(&plan["tiers"][at][tier]));
    let ([ordinary, flex, batch], [cached, cached_flex, uncached]) = (prices(0), prices(1));
    assert!(
        (flex - ordinary / 2.0).abs() + (batch - flex).abs() + (cached_flex - cached / 2.0).abs()
            < 1e-9
    );
    assert!(
        uncached > 3.0 * cached && (number(&plan["usd"]) - batch - uncached).abs() < 1e-9,
        "{plan}"
    );
    let text = project.run("plan s.toml").exits(0).stdout;
    assert!(
        text.contains("Batches of p/reader cost more") && !text.contains("Batches of p/judge"),
        "{text}"
    );
}
