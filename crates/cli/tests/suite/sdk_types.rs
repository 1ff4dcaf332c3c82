//! What the binary sends to each well-known provider, checked against the types of that provider's SDK.

use std::process::Command;

use memsweep_testkit::{Reply, Server, needs};
use serde_json::{Value, json};

use crate::project::{Project, finish};

/// A model, and an effort that it takes.
const MODELS: [(&str, &str); 17] = [
    ("openai/gpt-6-luna", "none"),
    ("openai/gpt-5.4-nano", "low"),
    ("openai/gpt-5.4-pro", "high"),
    ("azure/gpt-6-luna", "low"),
    ("anthropic/claude-haiku-5-5", "low"),
    ("anthropic/claude-haiku-4-5", "low"),
    ("gemini/gemini-3.5-flash-lite", "low"),
    ("gemini/gemini-2.5-flash-lite", "none"),
    ("openrouter/anthropic/claude-haiku-5-5", "low"),
    ("deepseek/deepseek-flash", "high"),
    ("together/openai/gpt-oss-120b", "low"),
    ("groq/openai/gpt-oss-120b", "low"),
    ("mistral/mistral-small-latest", "high"),
    ("xai/grok-4.7", "low"),
    ("fireworks/accounts/fireworks/models/gpt-oss-20b", "low"),
    ("bedrock/openai.gpt-oss-120b-1:0", "low"),
    ("ollama/qwen3:8b", "low"),
];
const EMBEDDERS: [&str; 2] = ["openai/text-embedding-3-small", "gemini/gemini-embedding-001"];

/// Two questions on a history that is long enough to be cached.
fn project() -> Project {
    let project = Project::new();
    let said =
        json!({"role": "user", "content": "The harbour froze again this week. ".repeat(250)});
    project.write("data/sessions.jsonl", json!({"messages": [said]}).to_string());
    let question = |text| json!({"question": text, "answer": "harbour"});
    project.write(
        "data/questions.jsonl",
        format!("{}\n{}", question("What froze?"), question("What is iced over?")),
    );
    project
}

/// The requests of a sweep that has these tables, all of them refused.
fn requests(model: &str, tables: &str) -> Vec<Value> {
    let (project, server) = (project(), Server::start(|_| Reply::new(400, "{}")));
    let provider = model.split('/').next().unwrap();
    let known = &memsweep_data::providers()[provider];
    let names = [&known.base_url_env, &known.table.api_key_env];
    let env = names
        .into_iter()
        .zip([server.url.as_str(), "k"])
        .filter_map(|(name, value)| Some((name.as_deref()?, value)));
    let ollama =
        format!("providers.ollama = {{ base_url = '{}', context_window = 32768 }}", server.url);
    project.write("s.toml", format!("{ollama}\n{tables}"));
    project
        .run_with(
            &env.collect::<Vec<_>>(),
            "run s.toml --benchmark custom --path data --judge builtin/rules",
        )
        .exits(3);
    assert!(!server.requests().is_empty(), "{model}");
    server
        .requests()
        .into_iter()
        .map(|it| json!({"provider": provider, "path": it.path, "body": it.json}))
        .collect()
}

#[needs("uv")]
#[test]
fn every_field_of_a_request_is_one_that_the_providers_sdk_has() {
    let mut sent = Vec::new();
    for (model, effort) in MODELS {
        let tables =
            format!("answer.models = '{model}'\nsystems = [{{ name = 'full-context' }}]\n");
        sent.extend(requests(model, &tables));
        sent.extend(requests(
            model,
            &format!("{tables}models.'{model}'.reasoning_effort = '{effort}'"),
        ));
    }
    for model in EMBEDDERS {
        let system = format!("[[systems]]\nname = 'naive-rag'\noptions.model = '{model}'");
        sent.extend(requests(model, &system));
    }
    let all = json!(sent).to_string();
    assert!(
        ["prompt_cache_breakpoint", "cache_control", "/responses"]
            .iter()
            .all(|it| all.contains(it))
    );

    let project = Project::new();
    project.write("check.py", include_str!("sdk_types.py"));
    let check = |requests: &str| {
        project.write("requests.json", requests);
        finish(
            Command::new("uv")
                .args(["run", "--quiet", "check.py", "requests.json"])
                .current_dir(project.path("")),
        )
    };
    check(&all).exits(0);
    // The check can fail, for every request, by a field deep inside it.
    let misspelt = check(&all.replace(r#""role":"#, r#""rank":1,"role":"#)).exits(1).stdout;
    let with_role = sent.iter().filter(|it| it.to_string().contains(r#""role":"#));
    assert_eq!(misspelt.lines().count(), with_role.count(), "{misspelt}");
}
