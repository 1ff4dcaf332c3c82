//! What a child's model calls become, and what becomes of their failures.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use memsweep_testkit::{Reply, Server, eventually, needs};
use serde_json::{Value, json};

use super::{BAKERY, noted, project, python, system};
use crate::project::{Project, SAMPLE, column, finish, pooled_by};
use crate::stand_in::{self, asked};

const MODELS: &str = "model = 'p/writer', embedding_model = 'e/embedder'";
const HELLO: &str = "'/chat/completions', { messages = [{ role = 'user', content = 'hello' }] }";

/// The system sends `requests` as it is given its first session. No question is answered.
fn sweep(project: &Project, top: &str, url: &str, requests: &str) {
    let table = system(project, "Caller", &format!("{MODELS}, requests = [{requests}]"));
    let providers = format!(
        "[providers.p]\nbase_url = '{url}'\nattempts = 1\n[providers.e]\nbase_url = '{url}/e'"
    );
    project.write("s.toml", format!("{top}\n{providers}\n{SAMPLE}\n{BAKERY}\n{table}"));
}

fn replies(project: &Project) -> Vec<String> {
    noted(project, "reply").iter().map(|line| line[2].as_str().unwrap().to_owned()).collect()
}

#[needs("python3")]
#[test]
fn tools_json_modes_streams_and_embeddings_go_to_the_sweeps_models() {
    let project = project();
    let call = json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let message = json!({"role": "assistant", "content": null, "tool_calls": [call, call]});
    let choices = json!([{"message": message, "finish_reason": "tool_calls"}]);
    let whole = json!({"choices": choices, "usage": {"prompt_tokens": 9, "completion_tokens": 2}});
    let server = Server::start(move |request| match request.json.get("tools") {
        Some(_) => Reply::new(200, whole.to_string()),
        None => stand_in::reply(request),
    });
    let requests = format!(
        "['/chat/completions', {{ model = 'dear', stream = true, max_tokens = 50, user = 'u', messages = [],
           tools = [{{ type = 'function' }}], tool_choice = 'required', response_format = {{ type = 'json_object' }} }}],
         [{HELLO}], [{HELLO}],
         ['/embeddings', {{ model = 'ada', input = [[15339, 1917]], encoding_format = 'base64', dimensions = 32 }}]"
    );
    sweep(&project, "", &server.url, &requests);
    let report = project.run("run s.toml --format json").exits(0).json();

    let chats = asked(&server, "writer");
    let sent = json!({
        "model": "writer", "max_tokens": 50, "messages": [], "tools": [{"type": "function"}],
        "tool_choice": "required", "response_format": {"type": "json_object"},
    });
    assert_eq!(chats[0].json, sent);
    assert_eq!(
        column(chats[1..].iter().map(|it| &it.json), "max_tokens"),
        json!([8192, 8192]),
        "asked twice, and capped"
    );
    let embedded = &asked(&server, "embedder")[0];
    assert_eq!(embedded.path, "/e/embeddings");
    assert_eq!(
        embedded.json,
        json!({"model": "embedder", "input": ["hello world"], "dimensions": 32})
    );

    let replies = replies(&project);
    let events: Vec<_> =
        replies[0].split_terminator("\n\n").map(|it| it.strip_prefix("data: ").unwrap()).collect();
    let event = |at: usize| serde_json::from_str::<Value>(events[at]).unwrap();
    assert_eq!(
        column(event(0)["choices"][0]["delta"]["tool_calls"].as_array().unwrap(), "index"),
        json!([0, 1])
    );
    assert_eq!(
        (&event(1)["choices"][0]["finish_reason"], &event(1)["usage"]["prompt_tokens"]),
        (&json!("tool_calls"), &json!(9))
    );
    assert_eq!(events[2..], ["[DONE]"]);
    let vector = serde_json::from_str::<Value>(&replies[3]).unwrap()["data"][0]["embedding"].take();
    let bytes = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, vector.as_str().unwrap())
        .unwrap();
    let expected =
        memsweep_domain::Key::of("text", &"hello world").0.map(|it| f32::from(it).to_le_bytes());
    assert_eq!(bytes, expected.as_flattened());

    let by_model = pooled_by(&report, &["model"]);
    assert_eq!(
        [column(by_model.clone(), "model"), column(by_model, "calls")],
        [json!(["p/writer", "e/embedder"]), json!([3, 1])]
    );
    assert_eq!(pooled_by(&report, &[])[0]["sessions"], 6);
}

#[needs("python3")]
#[test]
fn a_failure_that_the_library_swallowed_still_fails_the_step() {
    let project = project();
    let served = AtomicUsize::new(0);
    let server = Server::start(move |request| match served.fetch_add(1, Ordering::Relaxed) {
        1 => Reply::new(500, "{}"),
        _ => stand_in::reply(request),
    });
    let reasons = || {
        column(
            project.run("run s.toml --format json").exits(3).json()["unscored"].as_array().unwrap(),
            "reason",
        )
    };
    sweep(&project, "", &server.url, &format!("[{HELLO}], [{HELLO}]"));
    assert_eq!(reasons(), json!(["provider_unavailable"]));
    project.run("run s.toml").exits(0);
    assert_eq!(server.requests().len(), 3, "the first reply was kept");

    sweep(&project, "", &server.url, "['/moderations', {}]");
    assert_eq!(reasons(), json!(["system_failed"]));
    sweep(&project, "", &server.url, &format!("[{HELLO}, {{ key = 'EMPTY' }}]"));
    assert_eq!(reasons(), json!(["system_failed"]));
    let prices = "budget_usd = 0.001\n[prices.'p/writer']\ninput = 1\noutput = 1\n[prices.'e/embedder']\ninput = 1";
    sweep(&project, prices, &server.url, &format!("[{HELLO}]"));
    assert_eq!(reasons(), json!(["budget"]));
    assert_eq!(server.requests().len(), 3);
}

#[needs("python3")]
#[test]
fn a_client_that_times_out_pays_once_if_it_asks_again_and_fails_if_it_does_not() {
    for (again, code) in [(format!("[{HELLO}]"), 0), (String::new(), 3)] {
        let project = project();
        let log = project.path("calls.jsonl");
        let server = Server::start(move |request| {
            eventually("the client to give up", || {
                std::fs::read_to_string(&log).unwrap().contains("timed out").then_some(())
            });
            stand_in::reply(request)
        });
        sweep(&project, "", &server.url, &format!("[{HELLO}, {{ timeout = 2 }}], {again}"));
        let report = project.run("run s.toml").exits(code).stdout;
        assert_eq!(report.contains("it stopped waiting for a model call"), code == 3);
        assert_eq!(server.requests().len(), 1);
    }
}

#[needs("python3")]
#[test]
fn a_client_does_not_time_out_while_its_call_waits() {
    let (project, requests) = (project(), AtomicUsize::new(0));
    let server = Server::start(move |request| match requests.fetch_add(1, Ordering::Relaxed) {
        0 => Reply::new(429, "").header("retry-after", "14"),
        _ => stand_in::reply(request),
    });
    sweep(&project, "", &server.url, &format!("[{HELLO}, {{ timeout = 8 }}]"));
    project.run("run s.toml").exits(0);
    let reply: Value = serde_json::from_str(&replies(&project)[0]).unwrap();
    assert_eq!(reply["choices"][0]["finish_reason"], "stop");
}

#[needs("python3")]
#[test]
fn a_reply_that_the_system_failed_on_is_not_served_to_it_again() {
    let (project, server) = (project(), stand_in::start());
    super::on_the_bakery(
        &project,
        &server.url,
        &system(&project, "Faulty", "model = 'p/writer', fault = 'raise', when = ''"),
    );
    for calls in [2, 3] {
        project.run("run s.toml").exits(3);
        assert_eq!(server.requests().len(), calls, "the first session's is");
    }
}

#[needs("python3")]
#[test]
fn a_request_that_names_one_of_a_systems_other_models_goes_to_that_and_is_booked_to_it() {
    let (project, server) = (project(), stand_in::start());
    let ask = |model| format!("['/chat/completions', {{ model = '{model}', messages = [] }}]");
    sweep(&project, "", &server.url, &["small", "e/big", "unknown"].map(ask).join(", "));
    project.write("s.toml", project.read("s.toml") + "models = ['p/small', 'e/big']");
    let report = project.run("run s.toml --format json").exits(0).json();
    let sent: Vec<_> =
        server.requests().iter().map(|it| json!([it.path, it.json["model"]])).collect();
    let [own, other] = ["/chat/completions", "/e/chat/completions"];
    assert_eq!(json!(sent), json!([[own, "small"], [other, "big"], [own, "writer"]]));
    let by_model = pooled_by(&report, &["model"]);
    assert_eq!(
        [column(by_model.clone(), "model"), column(by_model, "calls")],
        [json!(["p/writer", "p/small", "e/big", "e/embedder"]), json!([1, 1, 1, 0])]
    );
}

const RESPONDING: &str = r#"
from openai import OpenAI
from systems import Keeper

class Responding(Keeper):
    def add(self, session):
        if session.id == 1:
            ask = OpenAI(_strict_response_validation=True).responses
            tools = [{"type": "function", "name": "f", "parameters": {}, "strict": False}]
            first = ask.create(model="m", instructions="Be brief.", input="hi", tools=tools)
            result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "7"}
            with ask.stream(model="m", input=[{"role": "user", "content": "hi"}, *first.output, result]) as events:
                self.note("reply", "".join(getattr(event, "delta", "") for event in events))
                self.note("reply", events.get_final_response().output_text)
        self.kept.append([session.id, ""])
"#;

#[needs("uv")]
#[test]
fn openais_own_client_gets_responses_with_tools_and_streams() {
    let project = project();
    let install = "uv venv --quiet && uv pip install --quiet openai==3.76.1";
    finish(Command::new("sh").args(["-c", install]).current_dir(project.path(""))).exits(0);
    let call = json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let choice = json!({"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"});
    let whole = json!({"model": "stand-in", "choices": [choice]});
    let server = Server::start(move |request| match request.json.get("tools") {
        Some(_) => Reply::new(200, whole.to_string()),
        None => stand_in::chat("Seven."),
    });
    project.write("responding.py", RESPONDING);
    sweep(&project, "", &server.url, "");
    project.edit("s.toml", "systems:Caller", "responding");
    project.edit("s.toml", &python(), ".venv/bin/python");
    assert_eq!(project.run("run s.toml --format json").exits(0).json()["cost"]["calls"], 2);

    assert_eq!(replies(&project), ["Seven.", "Seven."]);
    let sent = server.requests();
    let hi = json!({"role": "user", "content": "hi"});
    assert_eq!(sent[0].json["messages"], json!([{"role": "system", "content": "Be brief."}, hi]));
    assert_eq!(sent[0].json["tools"][0]["function"]["name"], "f");
    let result = json!({"role": "tool", "tool_call_id": "c", "content": "7"});
    assert_eq!(
        sent[1].json["messages"],
        json!([hi, {"role": "assistant", "tool_calls": [call]}, result])
    );
}
