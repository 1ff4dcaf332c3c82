//! Each well-known provider with only its key, against a stand-in that speaks its wire format.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use memsweep_testkit::{Reply, Request, Server, needs};
use serde_json::{Value, json};

use crate::project::{BM25, Project, SAMPLE, memora_weekly, number, pooled_by};
use crate::stand_in;

const ONE_QUESTION: &str = "--benchmark atlas --path sample --system bm25 --limit 1 --format json";
const KEY: &str = "the-real-key";

fn ok(body: &Value) -> Reply {
    Reply::new(200, body.to_string())
}

/// In each format: 1,000 tokens in, 600 of them from the cache, and 50 out, 30 of them thinking.
fn native(request: &Request) -> Reply {
    let has = |name, value: &str| request.headers.get(name).is_some_and(|given| given == value);
    let openai = json!({"choices": [{"message": {"content": "Yes"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 50, "cost": 0.125,
                  "prompt_tokens_details": {"cached_tokens": 600}}});
    match request.path.as_str() {
        "/chat/completions" if has("authorization", &format!("Bearer {KEY}")) => ok(&openai),
        "/openai/deployments/gpt-4o-mini/chat/completions"
            if has("api-key", KEY) && request.query.starts_with("api-version=") =>
        {
            ok(&openai)
        }
        "/v1/messages" if has("x-api-key", KEY) && has("anthropic-version", "2023-06-01") => {
            ok(&json!({"content": [{"type": "text", "text": "Yes"}], "stop_reason": "end_turn",
                "usage": {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 50}}))
        }
        "/v1beta/models/gemini-2.5-flash:generateContent" if has("x-goog-api-key", KEY) => ok(
            &json!({"candidates": [{"content": {"parts": [{"text": "Yes"}]}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": 1000, "cachedContentTokenCount": 600,
                                  "candidatesTokenCount": 20, "thoughtsTokenCount": 30}}),
        ),
        _ => Reply::new(401, "{}"),
    }
}

#[test]
fn a_well_known_provider_needs_only_its_key_and_has_its_list_price() {
    let server = Server::start(native);
    let mini = 400.0 * 0.15 + 600.0 * 0.075 + 50.0 * 0.6;
    for (model, micro_dollars) in [
        ("openai/gpt-4o-mini", mini),
        ("azure/gpt-4o-mini", mini),
        ("anthropic/claude-haiku-4-5", 400.0 + 600.0 * 0.1 + 50.0 * 5.0),
        ("gemini/gemini-2.5-flash", 400.0 * 0.3 + 600.0 * 0.03 + 50.0 * 2.5),
        ("openrouter/qwen/qwen3-32b", 125_000.0),
    ] {
        let known = &memsweep_data::providers()[model.split('/').next().unwrap()];
        let (address, key) = (known.base_url_env.as_ref(), known.table.api_key_env.as_ref());
        let env = [(address.unwrap().as_str(), server.url.as_str()), (key.unwrap(), KEY)];
        let run = format!("run {ONE_QUESTION} --model {model} --budget-usd 50");
        let report = Project::new().run_with(&env, &run).exits(0).json();
        assert_eq!(
            json!([report["cost"]["calls"], report["cost"]["input_tokens"]]),
            json!([2, 2000])
        );
        assert!(
            (number(&report["cost"]["usd"]) * 1e6 - 2.0 * micro_dollars).abs() < 1e-6,
            "{model}"
        );
        assert_eq!(
            report["provenance"]["prices_dated"],
            memsweep_data::catalogue().dated.to_string()
        );
    }
}

#[needs("shared")]
#[test]
fn the_first_question_on_a_history_fills_the_cache_for_the_rest() {
    let memora = memora_weekly("personas = ['sales_manager', 'content_writer']");
    // As at Anthropic, a marked prefix can be read only once the call that wrote it has ended.
    let cache = Mutex::new(HashSet::new());
    let server = Server::start(move |request| {
        let [shared, own] = [0, 1].map(|at| &request.json["messages"][0]["content"][at]);
        assert_eq!(shared["cache_control"]["type"], "ephemeral");
        assert!(own["text"].as_str().unwrap().len() < 1000);
        let hit = cache.lock().unwrap().contains(&shared.to_string());
        std::thread::sleep(Duration::from_millis(100));
        cache.lock().unwrap().insert(shared.to_string());
        let field = if hit { "cache_read_input_tokens" } else { "cache_creation_input_tokens" };
        let usage = json!({"input_tokens": 10, field: 50_000, "output_tokens": 5});
        ok(&json!({"content": [{"type": "text", "text": "Yes"}], "usage": usage}))
    });
    let rest = format!("kind = 'anthropic'\n{memora}[[systems]]\nname = 'full-context'");
    let project = Project::with_sweep(&server.url, &rest);
    let report = project.run("run s.toml --stages answer --format json").exits(0).json();
    let all = pooled_by(&report, &[])[0];
    assert_eq!(
        json!([all["cache_write_tokens"], all["cached_tokens"]]),
        json!([2 * 50_000, 28 * 50_000])
    );
}

#[test]
fn mixed_hosts_are_warned_of_and_a_route_pins_one() {
    let server = Server::start(|request| {
        let any = ["Groq", "Nebius"][request.body.len() % 2];
        let host = request.json["provider"]["order"][0].as_str().unwrap_or(any);
        ok(&json!({"provider": host, "choices": [{"message": {"content": "Yes"}}]}))
    });
    let notes = |route: &str| {
        let rest = "[[benchmarks]]\nname = 'atlas'\npath = 'sample'\n[[systems]]\nname = 'bm25'";
        let project =
            Project::with_sweep(&server.url, &format!("kind = 'openrouter'\n{route}\n{rest}"));
        project.run("run s.toml").exits(0).stdout
    };
    assert!(notes("").contains("p/reader was served by mixed hosts"));
    assert!(!notes("[models.'p/reader']\nroute = 'Groq'").contains("mixed hosts"));
}

#[test]
fn variables_name_the_reader_and_the_judge_but_not_for_the_sample() {
    let (answers, verdicts) = (stand_in::start(), stand_in::start());
    let env = [
        ("ANSWER_LLM_MODEL", "org/reader"),
        ("ANSWER_LLM_BASE_URL", &answers.url),
        ("ANSWER_LLM_API_KEY", "one"),
        ("JUDGE_LLM_MODEL", "judge"),
        ("JUDGE_LLM_BASE_URL", &verdicts.url),
        ("JUDGE_LLM_API_KEY", "other"),
    ];
    let project = Project::new();
    project.run_with(&env, "run").exits(0);
    project.run_with(&env, &format!("run {ONE_QUESTION}")).exits(0);
    let sent = |server: &Server| {
        let line = |r: Request| format!("{} {:?}", r.json["model"], r.headers["authorization"]);
        server.requests().into_iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(sent(&answers), [r#""org/reader" "Bearer one""#]);
    assert_eq!(sent(&verdicts), [r#""judge" "Bearer other""#]);
}

#[test]
fn an_effort_is_the_models_own_and_one_that_it_lacks_is_refused_before_any_call() {
    let server = stand_in::start();
    let project = Project::new();
    let run = |effort: &str| {
        let model = format!("[models.'p/gpt-5-mini']\nreasoning_effort = '{effort}'");
        project.write("s.toml", format!("providers.p.base_url = '{}'\n{model}", server.url));
        project
            .run(&format!("run s.toml {ONE_QUESTION} --model p/gpt-5-mini --judge builtin/rules"))
    };
    let refused = run("none").exits(2).stderr;
    assert!(
        refused.contains("s.toml:3:20: `p/gpt-5-mini` has no reasoning effort `none`"),
        "{refused}"
    );
    run("minimal").exits(0);
    let [request] = &server.requests()[..] else { panic!("one call") };
    let sent = ["reasoning_effort", "temperature", "max_tokens"].map(|field| &request.json[field]);
    assert_eq!(json!(sent), json!(["minimal", null, null]));
}

#[test]
fn a_prompt_longer_than_the_window_is_not_sent() {
    let server = stand_in::start();
    let rest = format!("context_window = 20\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    let ran = Project::with_sweep(&server.url, &rest).run("run s.toml --format json").exits(3);
    assert_eq!(ran.json()["unscored"][0]["reason"], "context_length");
    assert!(server.requests().is_empty());
}

#[test]
fn settings_that_no_call_could_survive_are_blamed_before_the_first() {
    let project = Project::new();
    let model =
        "[models.'anthropic/claude-haiku-4-5']\nreasoning_effort = 'low'\nmax_output_tokens = 1000";
    project.write("s.toml", format!("{model}\n{SAMPLE}\n{BM25}"));
    let refused = project.run("plan s.toml --model anthropic/claude-haiku-4-5").exits(2).stderr;
    assert!(refused.contains("`max_output_tokens` above 1024"), "{refused}");

    let env = [("ANSWER_LLM_MODEL", "m"), ("ANSWER_LLM_BASE_URL", "127.0.0.1:1")];
    let refused = project.run_with(&env, "plan s.toml").exits(2).stderr;
    assert!(refused.contains("ANSWER_LLM_BASE_URL: this is not an HTTP address"), "{refused}");
}
