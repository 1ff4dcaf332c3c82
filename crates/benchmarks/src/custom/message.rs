//! A message of a chat log, as apps and model APIs write it.
//!
//! Only what people and the assistant said to each other is kept. Instructions, tool calls and their
//! results, reasoning and attachments are no part of the conversation.

use memsweep_domain::history::{Speaker, Turn};
use memsweep_domain::input;
use serde::Deserialize;
use serde_json::{Map, Value};

const ROLE_KEYS: [&str; 5] = ["role", "sender", "from", "author", "type"];
const CONTENT_KEYS: [&str; 4] = ["content", "parts", "text", "value"];
/// A message with one of these needs no content.
const INSTEAD_OF_CONTENT: [&str; 3] = ["tool_calls", "function_call", "refusal"];
const USERS: [&str; 3] = ["user", "human", "user_agent"];
const ASSISTANTS: [&str; 6] = ["assistant", "ai", "model", "bot", "gpt", "ai_agent"];
const OTHERS: [&str; 7] =
    ["system", "developer", "tool", "function", "ipython", "observation", "reasoning"];
/// How the names of a tool's other messages end, as in `function_call_output`.
const TOOL_ENDINGS: [&str; 5] = ["_call", "_use", "_output", "_result", "_response"];
/// The kinds of part that hold what was said.
const SPOKEN: [&str; 6] =
    ["text", "input_text", "output_text", "multimodal_text", "audio_transcription", "refusal"];

/// Its turn, or `None` if nothing was said in it.
#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(super) struct Message(pub(super) Option<Turn>);

impl TryFrom<Map<String, Value>> for Message {
    type Error = String;

    fn try_from(mut fields: Map<String, Value>) -> Result<Self, String> {
        // LangChain keeps all but the type under `data`.
        if !fields.contains_key("role")
            && let Some(Value::Object(data)) = fields.remove("data")
        {
            fields.extend(data);
        }
        let first =
            |keys: &[&str]| keys.iter().find_map(|key| fields.get(*key).filter(|it| !it.is_null()));
        let role = first(&ROLE_KEYS).ok_or("missing key `role`")?;
        let name = fields.get("name").or(role.get("name")).and_then(Value::as_str);
        let role = role.get("role").unwrap_or(role).as_str().ok_or("its `role` is not text")?;
        // LibreChat gives a model's own name as the sender.
        let is_user = first(&["isCreatedByUser"]).and_then(Value::as_bool);
        let speaker = match &*role.trim().to_lowercase() {
            role if is_user.unwrap_or(USERS.contains(&role)) => Speaker::User,
            role if OTHERS.contains(&role) || TOOL_ENDINGS.iter().any(|it| role.ends_with(it)) => {
                return Ok(Self(None));
            }
            role if is_user.is_some() || ASSISTANTS.contains(&role) => Speaker::Assistant,
            _ => {
                let known = [USERS[0], ASSISTANTS[0], OTHERS[0], OTHERS[2]];
                return Err(input::unknown("role", role, &known).inline());
            }
        };
        if !CONTENT_KEYS.iter().chain(&INSTEAD_OF_CONTENT).any(|key| fields.contains_key(*key)) {
            return Err("missing key `content`".into());
        }
        // Some apps write both `content` and `text`, and leave one of them empty.
        let mut said = Vec::new();
        for content in CONTENT_KEYS.iter().chain(&["refusal"]).filter_map(|key| first(&[key])) {
            if said.iter().all(String::is_empty) {
                said = texts(content)?;
            }
        }
        let name = name.map(str::trim).filter(|name| !name.is_empty());
        let text = name.map(|name| format!("{name}: ")).unwrap_or_default() + &said.join("\n");
        Ok(Self((!said.is_empty()).then_some(Turn { speaker, text })))
    }
}

/// The texts of a content, which is text, a part, or a list of either.
fn texts(content: &Value) -> Result<Vec<String>, String> {
    match content {
        Value::String(text) => Ok(vec![text.clone()]),
        Value::Number(number) => Ok(vec![number.to_string()]),
        Value::Array(parts) => {
            parts.iter().map(texts).collect::<Result<Vec<_>, _>>().map(|all| all.concat())
        }
        Value::Object(part) => {
            let kind = part.get("type").or(part.get("content_type")).and_then(Value::as_str);
            let is_text = kind.map(|it| SPOKEN.contains(&&*it.to_lowercase()));
            if is_text == Some(false) || content["thought"] == true {
                return Ok(Vec::new());
            }
            let mut keys = CONTENT_KEYS.iter().chain(&["refusal"]);
            match keys.find_map(|key| part.get(*key)) {
                Some(Value::Null) => Ok(Vec::new()),
                Some(inner) => texts(inner),
                // Gemini's parts have no type, and hold a call or a file under a key of its own.
                None if is_text.is_none() && part.values().any(Value::is_object) => Ok(Vec::new()),
                None => Err("a part of its content has no `text`".into()),
            }
        }
        Value::Null | Value::Bool(_) => Err("its content is not text".into()),
    }
}
