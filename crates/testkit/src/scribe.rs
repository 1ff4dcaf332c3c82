use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::{Reply, Request};

/// A stand-in for the models that generate data. Its replies depend on the request alone.
///
/// `writer` copies the points of its brief into a chat, and the facts of a case into its own facts
/// and answers. `mute` gives empty replies. Of the graders, `picky` says no to one question in six,
/// `vague` gives no verdict, and any other says yes.
pub fn scribe(request: &Request) -> Reply {
    let prompt = request.json["messages"][1]["content"].as_str().unwrap_or_default();
    let mut hasher = DefaultHasher::new();
    prompt.hash(&mut hasher);
    let hash = hasher.finish();
    let text = match request.json["model"].as_str() {
        Some("writer") if prompt.starts_with('{') => case(prompt, hash),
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

fn case(brief: &str, hash: u64) -> String {
    let brief = brief.rsplit_once("\n\n").and_then(|(json, _)| serde_json::from_str(json).ok());
    let brief: Value = brief.expect("a case, and then a request");
    let facts = brief["facts"].as_array().expect("a case has facts");
    let written = if brief["chats"].is_null() {
        let fact =
            |it: &Value| format!("Written anew: {}", it["seed"].as_str().unwrap_or_default());
        json!({ "facts": facts.iter().map(fact).collect::<Vec<_>>() })
    } else {
        let query = format!("What of x{hash:x}?");
        json!({ "questions": [{ "query": query, "correct_answers": facts, "incorrect_answers": [1990] }] })
    };
    format!("Here it is, in {{braces}}:\n```json\n{written}\n```")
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
