//! The catalogue of models, and what it changes in requests and prices.

use memsweep_testkit::{Reply, Request, Server};
use serde_json::{Value, json};

use crate::project::{BM25, NOWHERE, Project, SAMPLE, number};
use crate::stand_in;

const ONE_CALL: &str =
    "--benchmark atlas --path sample --system bm25 --limit 1 --judge builtin/rules";

/// Replies with 1,000 tokens in and 100 out, and these other fields.
fn provider(fields: Value) -> Server {
    Server::start(move |request| {
        let mut body = if request.path.ends_with("/responses") {
            let message =
                json!({"type": "message", "content": [{"type": "output_text", "text": "Yes"}]});
            json!({"status": "completed", "output": [message], "usage": {"input_tokens": 1000, "output_tokens": 100}})
        } else {
            let choice = json!({"message": {"content": "Yes"}, "finish_reason": "stop"});
            json!({"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}})
        };
        memsweep_domain::model::merge(&mut body, fields.as_object().unwrap());
        Reply::new(200, body.to_string())
    })
}

/// Asks a well-known provider's model one question. Gives the request, and its cost in millionths of a dollar.
fn ask(server: &Server, model: &str) -> (Request, f64) {
    let known = &memsweep_data::providers()[model.split('/').next().unwrap()];
    let (address, key) =
        (known.base_url_env.as_deref().unwrap(), known.table.api_key_env.as_deref().unwrap());
    let run = format!("run {ONE_CALL} --model {model} --budget-usd 50 --format json");
    let report =
        Project::new().run_with(&[(address, &server.url), (key, "k")], &run).exits(0).json();
    (server.requests().pop().unwrap(), (number(&report["cost"]["usd"]) * 1e6).round())
}

#[test]
fn current_models_are_priced_with_no_download_and_retired_ones_are_warned_of() {
    let project = Project::new();
    for model in [
        "openai/gpt-5.6-terra",
        "openai/gpt-5.4-nano",
        "anthropic/claude-haiku-5-5",
        "deepseek/deepseek-chat",
    ] {
        let plan = project.run(&format!("plan {ONE_CALL} --model {model} --json")).exits(0).json();
        assert!(number(&plan["usd"]) > 0.0, "{model}");
    }
    for command in ["plan", "run", "doctor"] {
        let said = project.run(&format!("{command} {ONE_CALL} --model openai/gpt-5-mini")).stderr;
        assert!(
            said.contains("`openai/gpt-5-mini` was retired on 2026-12-11"),
            "{command}: {said}"
        );
    }
}

#[test]
fn an_update_adds_models_and_is_recorded_and_a_bad_one_changes_nothing() {
    let row = json!({"litellm_provider": "openai", "mode": "chat", "max_input_tokens": 77_000,
        "input_cost_per_token": 3e-6, "output_cost_per_token": 4e-6});
    let table = Server::start(move |request| match request.path.as_str() {
        "/table" => Reply::new(200, json!({"gpt-new": row}).to_string()),
        "/other" => Reply::new(200, "{}"),
        _ => Reply::new(200, "<html>"),
    });
    let (project, server) = (Project::new(), provider(json!({})));
    assert!(project.run("models gpt-new").exits(2).stderr.contains("models update"));
    for (path, code) in [("table", 0), ("other", 2), ("page", 2)] {
        project.run(&format!("models update --from {}/{path}", table.url)).exits(code);
    }
    project.run(&format!("models update --from {NOWHERE}")).exits(1);
    assert_eq!(
        project.run("models openai/gpt-new").exits(0).stdout,
        "openai/gpt-new\n  context_window = 77000\n  reasons = false\n  price.input = 3.0\n  price.output = 4.0\n"
    );
    assert!(project.run("models").exits(0).stdout.contains("openai/gpt-6-luna"));

    let env = [("OPENAI_BASE_URL", server.url.as_str()), ("OPENAI_API_KEY", "k")];
    let report = project
        .run_with(&env, &format!("run {ONE_CALL} --model openai/gpt-new --format json"))
        .exits(0)
        .json();
    assert_eq!(report["cost"]["usd"], 0.0034);
    assert_eq!(
        report["provenance"]["prices_source"],
        project.run("models --json").json()["source"]
    );

    project.write(".cache/memsweep/models.json", "{");
    assert!(project.run("plan").exits(2).stderr.contains("models.json"));
    project.run(&format!("models update --from {}/table", table.url)).exits(0);
}

#[test]
fn each_provider_gets_its_key_and_a_cap_that_it_obeys() {
    let server = provider(json!({}));
    for (model, cap) in [
        ("openai/gpt-6-luna", "max_completion_tokens"),
        ("openai/gpt-5.4-pro", "max_output_tokens"),
        ("deepseek/deepseek-flash", "max_tokens"),
        ("together/openai/gpt-oss-120b", "max_tokens"),
        ("groq/openai/gpt-oss-120b", "max_completion_tokens"),
        ("mistral/mistral-large-latest", "max_tokens"),
        ("xai/grok-4.7", "max_completion_tokens"),
        ("fireworks/accounts/fireworks/models/gpt-oss-20b", "max_tokens"),
        ("bedrock/openai.gpt-oss-120b-1:0", "max_completion_tokens"),
    ] {
        let (request, cost) = ask(&server, model);
        assert_eq!(request.headers["authorization"], "Bearer k");
        assert_eq!(request.json["model"], model.split_once('/').unwrap().1);
        assert!(request.json[cap].is_u64() && cost > 0.0, "{}", request.json);
    }
}

#[test]
fn a_thinking_model_on_ones_own_server_has_room_under_max_tokens() {
    let (project, server) = (Project::new(), stand_in::start());
    project.write("s.toml", format!("providers.ollama.base_url = '{}'", server.url));
    project.run(&format!("run s.toml {ONE_CALL} --model ollama/qwen3:8b")).exits(0);
    assert_eq!(server.requests()[0].json["max_tokens"], 2048);
}

#[test]
fn a_server_that_only_shares_a_providers_name_needs_and_gets_no_key() {
    let (project, server) = (Project::new(), stand_in::start());
    let run = format!("run s.toml {ONE_CALL} --model mistral/mistral-small-latest --format json");
    project.write("s.toml", format!("providers.mistral.base_url = '{}'", server.url));
    assert_eq!(project.run(&run).exits(0).json()["cost"]["unpriced_calls"], 1);

    project.write("s.toml", "providers.mistral.base_url = 'https://lab.example/v1'");
    let plan = run.replace("run", "plan").replace("--format json", "--json");
    assert!(project.run_with(&[("MISTRAL_API_KEY", "k")], &plan).exits(0).json()["usd"].is_null());
}

#[test]
fn googles_key_serves_gemini_unless_geminis_own_is_set() {
    let server = provider(json!({"candidates": [{"content": {"parts": [{"text": "Yes"}]}}]}));
    let env = [
        ("GOOGLE_GEMINI_BASE_URL", server.url.as_str()),
        ("GOOGLE_API_KEY", "a"),
        ("GEMINI_API_KEY", "b"),
    ];
    for (set, key) in [(2, "a"), (3, "b")] {
        Project::new()
            .run_with(&env[..set], &format!("run {ONE_CALL} --model gemini/gemini-3.5-flash-lite"))
            .exits(0);
        assert_eq!(server.requests().pop().unwrap().headers["x-goog-api-key"], key);
    }
}

#[test]
fn a_call_is_priced_by_its_tier_and_writes_nothing_to_the_cache_unasked() {
    for (tier, expected) in [("default", 150.0), ("priority", 300.0), ("flex", 75.0)] {
        let (request, cost) = ask(&provider(json!({"service_tier": tier})), "openai/gpt-6-luna");
        assert_eq!(
            json!([cost, request.json["prompt_cache_options"]]),
            json!([expected, {"mode": "explicit"}])
        );
    }
}

#[test]
fn a_price_changes_on_its_date() {
    let server = provider(json!({}));
    for (from, usd) in [("2001-01-01", 0.0022), ("'2999-01-01'", 0.0011)] {
        let prices = format!(
            "[prices.p]\ninput = 1\noutput = 1\nlater = {{ from = {from}, input = 2, output = 2 }}"
        );
        let project = Project::with_sweep(&server.url, &prices);
        assert_eq!(
            project.run(&format!("run s.toml {ONE_CALL} --format json")).exits(0).json()["cost"]["usd"],
            usd
        );
    }
}

#[test]
fn a_servers_own_word_for_a_whole_reply_can_be_declared() {
    let server =
        provider(json!({"choices": [{"message": {"content": "Yes"}, "finish_reason": "fin"}]}));
    let project = Project::with_sweep(
        &server.url,
        &format!("attempts = 2\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"),
    );
    assert!(project.run("run s.toml --limit 1").exits(3).stdout.contains("`finish_reasons`"));
    project.write("s.toml", project.read("s.toml") + "[models.'p/reader']\nfinish_reasons = 'fin'");
    project.run("run s.toml --limit 1").exits(0);
}
