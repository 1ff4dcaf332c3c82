//! OpenAI's Responses API, translated to chat completions, so that any model in that format can serve it.
//!
//! Nothing is stored between requests, and the only tools are the system's own functions.

use itertools::{Itertools, chain};
use memsweep_domain::Failure;
use memsweep_domain::model::Options;
use serde_json::{Value, json};

use super::failed;

/// Fields that refer to what a provider has stored.
const STATEFUL: [&str; 3] = ["previous_response_id", "conversation", "prompt"];

pub(super) fn to_chat(request: Options) -> Result<Options, Failure> {
    let request = Value::Object(request);
    if let Some(field) = STATEFUL.iter().find(|field| !request[field].is_null()) {
        return Err(failed(format!(
            "it sent `{field}`, and the proxy stores nothing: send the whole conversation as `input`"
        )));
    }
    let instructions =
        request["instructions"].as_str().map(|text| json!({"role": "system", "content": text}));
    let mut messages = Vec::from_iter(instructions);
    match &request["input"] {
        Value::Array(items) => items.iter().try_for_each(|item| add_item(&mut messages, item))?,
        text => messages.push(json!({"role": "user", "content": text})),
    }
    let tools: Vec<_> = list(&request["tools"]).map(function).try_collect()?;
    let (choice, format) = (&request["tool_choice"], &request["text"]["format"]);
    Ok(without_nulls(json!({
        "model": request["model"],
        "messages": messages,
        "tools": (!tools.is_empty()).then_some(tools),
        "tool_choice": if choice.is_object() { function(choice)? } else { choice.clone() },
        "parallel_tool_calls": request["parallel_tool_calls"],
        "response_format": if format["type"] == "json_schema" { nested(format) } else { format.clone() },
        "max_completion_tokens": request["max_output_tokens"],
        "reasoning_effort": request["reasoning"]["effort"],
        "temperature": request["temperature"],
        "top_p": request["top_p"],
        "stream": request["stream"],
    })))
}

fn add_item(messages: &mut Vec<Value>, item: &Value) -> Result<(), Failure> {
    match item["type"].as_str().unwrap_or("message") {
        "message" => {
            // Few servers but OpenAI's know the newer name.
            let role =
                if item["role"] == "developer" { json!("system") } else { item["role"].clone() };
            messages.push(json!({"role": role, "content": content(&item["content"])?}));
        }
        "function_call" => {
            let function = json!({"name": item["name"], "arguments": item["arguments"]});
            let call = json!({"id": item["call_id"], "type": "function", "function": function});
            // The calls of one turn are one message.
            let mut message = messages
                .pop_if(|last| last["role"] == "assistant")
                .unwrap_or(json!({"role": "assistant"}));
            message["tool_calls"] = list(&message["tool_calls"]).cloned().chain([call]).collect();
            messages.push(message);
        }
        "function_call_output" => {
            messages.push(json!({"role": "tool", "tool_call_id": item["call_id"], "content": content(&item["output"])?}));
        }
        "reasoning" => {}
        other => return Err(unsupported("an item", other)),
    }
    Ok(())
}

fn content(given: &Value) -> Result<Value, Failure> {
    let part = |part: &Value| match part["type"].as_str().unwrap_or_default() {
        "input_text" | "output_text" => Ok(json!({"type": "text", "text": part["text"]})),
        "input_image" => Ok(json!({"type": "image_url", "image_url": {"url": part["image_url"]}})),
        other => Err(unsupported("content", other)),
    };
    given.as_array().map_or_else(|| Ok(given.clone()), |parts| parts.iter().map(part).collect())
}

fn function(tool: &Value) -> Result<Value, Failure> {
    match tool["type"].as_str().unwrap_or_default() {
        "function" => Ok(nested(tool)),
        other => Err(unsupported("a tool", other)),
    }
}

/// `{"type": "x", ...fields}` as `{"type": "x", "x": {...fields}}`.
fn nested(flat: &Value) -> Value {
    let mut fields = without_nulls(flat.clone());
    let kind = fields.remove("type").unwrap_or_default();
    json!({"type": kind, kind.as_str().unwrap_or_default(): fields})
}

fn unsupported(what: &str, kind: &str) -> Failure {
    failed(format!(
        "it sent {what} of the type {kind:?} to /v1/responses, which the proxy cannot pass on"
    ))
}

pub(super) fn from_chat(reply: &Value) -> Value {
    let (choice, usage) = (&reply["choices"][0], &reply["usage"]);
    let (message, id) = (&choice["message"], reply["id"].as_str().unwrap_or_default());
    let text = message["content"].as_str().filter(|text| !text.is_empty()).map(|text| {
        let content = [json!({"type": "output_text", "text": text, "annotations": []})];
        json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant", "status": "completed", "content": content})
    });
    let calls = list(&message["tool_calls"]).map(|call| {
        let (name, arguments) = (&call["function"]["name"], &call["function"]["arguments"]);
        json!({"type": "function_call", "id": call["id"], "call_id": call["id"], "name": name, "arguments": arguments, "status": "completed"})
    });
    let (was_cut, count) =
        (choice["finish_reason"] == "length", |count: &Value| count.as_u64().unwrap_or(0));
    json!({
        "id": format!("resp_{id}"),
        "object": "response",
        "created_at": count(&reply["created"]),
        "model": reply["model"],
        "status": if was_cut { "incomplete" } else { "completed" },
        "incomplete_details": was_cut.then(|| json!({"reason": "max_output_tokens"})),
        "output": chain(text, calls).collect_vec(),
        "parallel_tool_calls": true,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": count(&usage["prompt_tokens"]),
            "input_tokens_details": {
                "cached_tokens": count(&usage["prompt_tokens_details"]["cached_tokens"]),
                "cache_write_tokens": count(&usage["prompt_tokens_details"]["cache_write_tokens"]),
            },
            "output_tokens": count(&usage["completion_tokens"]),
            "output_tokens_details": {"reasoning_tokens": count(&usage["completion_tokens_details"]["reasoning_tokens"])},
            "total_tokens": count(&usage["prompt_tokens"]).saturating_add(count(&usage["completion_tokens"])),
        },
    })
}

/// A whole response, as the events of a streamed one.
pub(super) fn events(response: &Value) -> String {
    let with = |object: &Value, fields: Value| {
        Value::Object(chain(without_nulls(object.clone()), without_nulls(fields)).collect())
    };
    let begun = with(response, json!({"status": "in_progress", "output": []}));
    let mut events = vec![("created", json!({"response": begun}))];
    for (index, item) in list(&response["output"]).enumerate() {
        let of_item = |fields| with(&json!({"output_index": index, "item_id": item["id"]}), fields);
        let of_part = |fields| with(&of_item(json!({"content_index": 0, "logprobs": []})), fields);
        let (part, arguments) = (&item["content"][0], &item["arguments"]);
        if part.is_null() {
            events.extend([
                (
                    "output_item.added",
                    of_item(json!({"item": with(item, json!({"arguments": ""}))})),
                ),
                ("function_call_arguments.delta", of_item(json!({"delta": arguments}))),
                (
                    "function_call_arguments.done",
                    of_item(json!({"arguments": arguments, "name": item["name"]})),
                ),
            ]);
        } else {
            events.extend([
                ("output_item.added", of_item(json!({"item": with(item, json!({"content": []}))}))),
                ("content_part.added", of_part(json!({"part": with(part, json!({"text": ""}))}))),
                ("output_text.delta", of_part(json!({"delta": part["text"]}))),
                ("output_text.done", of_part(json!({"text": part["text"]}))),
                ("content_part.done", of_part(json!({"part": part}))),
            ]);
        }
        events.push(("output_item.done", of_item(json!({"item": item}))));
    }
    events.push((response["status"].as_str().unwrap_or_default(), json!({"response": response})));
    let event = |(number, (kind, fields)): (usize, (&str, Value))| {
        let data =
            with(&fields, json!({"type": format!("response.{kind}"), "sequence_number": number}));
        format!("event: response.{kind}\ndata: {data}\n\n")
    };
    events.into_iter().enumerate().map(event).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn without_nulls(object: Value) -> Options {
    let Value::Object(mut fields) = object else { return Options::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}
