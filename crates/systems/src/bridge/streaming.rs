//! A whole reply, as the events of a streamed one. It is booked and kept before any of it is used.

use itertools::Itertools;
use serde_json::{Value, json};

pub(super) fn events(reply: &Value) -> String {
    let chunk = |choices: Value, usage: &Value| {
        let (id, created, model) = (&reply["id"], &reply["created"], &reply["model"]);
        json!({"id": id, "object": "chat.completion.chunk", "created": created, "model": model, "choices": choices, "usage": usage})
    };
    let choices = reply["choices"].as_array().into_iter().flatten().enumerate();
    let chunks = choices.flat_map(|(index, choice)| {
        let mut delta = choice["message"].clone();
        let calls = delta.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        for (index, call) in calls.filter_map(Value::as_object_mut).enumerate() {
            call.insert("index".into(), index.into());
        }
        [(delta, &Value::Null), (json!({}), &choice["finish_reason"])].map(|(delta, finish)| {
            chunk(json!([{"index": index, "delta": delta, "finish_reason": finish}]), &Value::Null)
        })
    });
    // The usage goes with the last choice, since a client that did not ask for it may not expect a
    // chunk with none.
    let mut chunks = chunks.collect_vec();
    chunks.last_mut().into_iter().for_each(|last| last["usage"] = reply["usage"].clone());
    chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).join("") + "data: [DONE]\n\n"
}
