use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::json;

use crate::{Reply, Request};

/// A stand-in for the models that generate data. Its replies depend on the request alone.
///
/// `writer` copies the points of its brief into a chat, and `mute` gives empty replies. Of the
/// graders, `picky` says no to one question in six, `vague` gives no verdict, and any other says yes.
pub fn scribe(request: &Request) -> Reply {
    let prompt = request.json["messages"][1]["content"].as_str().unwrap_or_default();
    let mut hasher = DefaultHasher::new();
    prompt.hash(&mut hasher);
    let hash = hasher.finish();
    let text = match request.json["model"].as_str() {
        Some("writer") => chat(prompt, hash),
        Some("mute") => String::new(),
        Some("picky") if hash.is_multiple_of(6) => "NO".to_owned(),
        Some("vague") => "Perhaps.".to_owned(),
        Some("picky") => "Yes, it is so.".to_owned(),
        _ => "YES".to_owned(),
    };
    let choice = json!({"message": {"content": text}, "finish_reason": "stop"});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
    Reply::new(200, json!({"model": "scribe", "choices": [choice], "usage": usage}).to_string())
}

fn chat(brief: &str, hash: u64) -> String {
    let mut lines =
        vec![format!("User: Hello, this is chat x{hash:x}."), "Assistant: Hello.".into()];
    for (number, line) in brief.lines().enumerate() {
        let Some((who, point)) = line.split_once(" gets this across: ") else { continue };
        let point = point.split(" Exact phrases: ").next().unwrap_or_default();
        let filler = format!("Go on, x{number}.");
        let [asked, said] = if who.ends_with("user") { [point, &filler] } else { [&filler, point] };
        lines.extend([format!("User: {asked}"), format!("Assistant: {said}")]);
    }
    let closing = ["User: Thanks.", "Assistant: Any time.", "User: Goodbye.", "Assistant: Bye."];
    lines.extend(closing.map(str::to_owned));
    lines.join("\n")
}
