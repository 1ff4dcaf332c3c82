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
const CALL_KEYS: [&str; 2] = ["tool_calls", "function_call"];
const USERS: [&str; 3] = ["user", "human", "user_agent"];
const ASSISTANTS: [&str; 6] = ["assistant", "ai", "model", "bot", "gpt", "ai_agent"];
const OTHERS: [&str; 5] = ["system", "developer", "tool", "function", "ipython"];

/// Its turn, or `None` if nothing was said in it.
#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(super) struct Message(pub(super) Option<Turn>);

impl TryFrom<Map<String, Value>> for Message {
    type Error = String;

    fn try_from(fields: Map<String, Value>) -> Result<Self, String> {
        let first =
            |keys: &[&str]| keys.iter().find_map(|key| fields.get(*key).filter(|it| !it.is_null()));
        let role = first(&ROLE_KEYS).ok_or("missing key `role`")?;
        let name = fields.get("name").or(role.get("name")).and_then(Value::as_str);
        let role = role.get("role").unwrap_or(role).as_str().ok_or("its `role` is not text")?;
        let speaker = match &*role.trim().to_lowercase() {
            role if USERS.contains(&role) => Speaker::User,
            role if ASSISTANTS.contains(&role) => Speaker::Assistant,
            role if OTHERS.contains(&role) => return Ok(Self(None)),
            _ => {
                let known = [USERS[0], ASSISTANTS[0], OTHERS[0], OTHERS[2]];
                return Err(input::unknown("role", role, &known).inline());
            }
        };
        let may_be_silent =
            CONTENT_KEYS.iter().chain(&CALL_KEYS).any(|key| fields.contains_key(*key));
        let texts = match first(&CONTENT_KEYS).or(first(&["refusal"])) {
            Some(content) => texts(content)?,
            None if may_be_silent => Vec::new(),
            None => return Err("missing key `content`".into()),
        };
        let name = name.map(str::trim).filter(|name| !name.is_empty());
        let text = name.map(|name| format!("{name}: ")).unwrap_or_default() + &texts.join("\n");
        Ok(Self((!texts.is_empty()).then_some(Turn { speaker, text })))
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
            let is_text = kind.map(|it| it.ends_with("text") || it == "refusal");
            if is_text == Some(false) || content["thought"] == true {
                return Ok(Vec::new());
            }
            let mut keys = CONTENT_KEYS.iter().chain(&["refusal"]);
            match keys.find_map(|key| part.get(*key)) {
                Some(inner) => texts(inner),
                // Gemini's parts have no type, and hold a call or a file under a key of its own.
                None if is_text.is_none() && part.values().any(Value::is_object) => Ok(Vec::new()),
                None => Err("a part of its content has no `text`".into()),
            }
        }
        Value::Null | Value::Bool(_) => Err("its content is not text".into()),
    }
}
