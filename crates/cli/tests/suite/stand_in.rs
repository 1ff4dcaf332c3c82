//! A stand-in provider, for where a test must see the requests or choose the replies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use memsweep_domain::Key;
use memsweep_testkit::{Reply, Request, Server, eventually};
use serde_json::json;

/// All the text of a request.
pub(crate) fn prompt(request: &Request) -> String {
    let messages = request.json["messages"].as_array().into_iter().flatten().map(|m| &m["content"]);
    let inputs = request.json["input"].as_array().into_iter().flatten();
    messages.chain(inputs).map(|text| text.as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

pub(crate) fn chat(text: &str) -> Reply {
    chat_from("stand-in", text)
}

pub(crate) fn chat_from(model: &str, text: &str) -> Reply {
    let choice = json!({"message": {"content": text}, "finish_reason": "stop"});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
    Reply::new(200, json!({"model": model, "choices": [choice], "usage": usage}).to_string())
}

/// A reply that depends on the request alone. A judge's verdict does too, so that a vote on the
/// wrong answer, or filed under the wrong check, changes a score.
pub(crate) fn reply(request: &Request) -> Reply {
    let hash = Key::of_bytes(request.json.to_string().as_bytes());
    if let Some(inputs) = request.json["input"].as_array() {
        let row = |text| json!({"embedding": Key::of("text", text).0});
        return Reply::new(
            200,
            json!({"data": inputs.iter().map(row).collect::<Vec<_>>()}).to_string(),
        );
    }
    if !request.json["model"].as_str().unwrap().starts_with("judge") {
        return chat(&format!("Reply {hash:.12}."));
    }
    let (answer, label) =
        if hash.0[0].is_multiple_of(2) { ("yes", "CORRECT") } else { ("no", "WRONG") };
    chat(&json!({"answer": answer, "label": label}).to_string())
}

pub(crate) fn start() -> Server {
    Server::start(reply)
}

/// A stand-in that holds back its replies for as long as the flag is set, as it is at first.
pub(crate) fn holding() -> (Server, Arc<AtomicBool>) {
    let hold = Arc::new(AtomicBool::new(true));
    let held = Arc::clone(&hold);
    let server = Server::start(move |request| {
        eventually("leave to reply", || (!held.load(Ordering::Relaxed)).then(|| reply(request)))
    });
    (server, hold)
}

/// The requests that one model has had.
pub(crate) fn asked(server: &Server, model: &str) -> Vec<Request> {
    server.requests().into_iter().filter(|request| request.json["model"] == model).collect()
}
