//! Reading what models reply. A verdict is never guessed from a substring: "cannot" holds a "no".

use serde::Deserialize;
use serde_json::Value;

/// An answer without its reasoning and chat-format tokens. Empty if it held nothing else.
pub fn clean_answer(reply: &str) -> String {
    let text = after_last(without_thoughts(reply), "<|channel|>final<|message|>");
    let text = text.split_once("<|end|>").map_or(text, |(message, _)| message);
    after_last(&without_tokens(text), "FINAL ANSWER:").trim().to_owned()
}

/// Trims a reply and drops a leading `<think>` block. One that never closes leaves nothing, and one
/// may lack its opening, which some chat templates put in the prompt.
pub(crate) fn without_thoughts(reply: &str) -> &str {
    let reply = reply.trim();
    let opened = reply.starts_with("<think>");
    match reply.split_once("</think>") {
        Some((thoughts, said)) if opened || !thoughts.contains("<think>") => said.trim(),
        None if opened => "",
        _ => reply,
    }
}

fn after_last<'a>(text: &'a str, mark: &str) -> &'a str {
    text.rsplit_once(mark).map_or(text, |(_, rest)| rest)
}

/// Deletes every `<|token|>`, and the role that follows a `<|start|>`.
fn without_tokens(text: &str) -> String {
    let mut pieces = text.split("<|");
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once("|>") {
            Some(("start", rest)) => kept.push_str(without_role(rest)),
            // With a space inside it is more likely code, as in `f <| x |> g`.
            Some((token, rest)) if !token.contains(char::is_whitespace) => kept.push_str(rest),
            _ => kept.extend(["<|", piece]),
        }
    }
    kept
}

fn without_role(text: &str) -> &str {
    let after = |role: &str| {
        let (head, rest) = text.split_at_checked(role.len())?;
        head.eq_ignore_ascii_case(role).then_some(rest)
    };
    ["assistant", "user", "system", "developer"].into_iter().find_map(after).unwrap_or(text)
}

/// Reads YES or NO alone on the first line, or `{"answer": "yes"}`.
pub fn leading_verdict(reply: &str) -> Option<bool> {
    let reply = without_thoughts(reply);
    answer_object(reply).or_else(|| {
        // An explanation may follow, but not the opposite verdict.
        let mut lines = reply.lines().map(bare_word);
        let verdict = lines.next()??;
        lines.flatten().all(|later| later == verdict).then_some(verdict)
    })
}

/// Reads a text that is just "yes" or "no", give or take punctuation and emphasis.
pub(crate) fn bare_word(text: &str) -> Option<bool> {
    yes_or_no(text.trim_matches(|c: char| c.is_whitespace() || "*_`\"'.,:;!".contains(c)))
}

/// Reads `{"answer": "yes"}`, as the whole reply or in a leading code fence.
pub(crate) fn answer_object(reply: &str) -> Option<bool> {
    #[derive(Deserialize)]
    struct Object {
        answer: String,
        #[serde(default = "zero")]
        confidence: Value,
    }
    fn zero() -> Value {
        0.into()
    }

    let fenced = reply.strip_prefix("```");
    let body = fenced.map_or(reply, |tagged| tagged.trim_start_matches(char::is_alphabetic));
    let (Object { answer, confidence }, rest) = leading_object(body.trim_start())?;
    let ends = rest.is_empty() || (fenced.is_some() && rest.trim_start().starts_with("```"));
    // Memora's reference throws out a vote whose confidence is no number.
    let numeric = confidence.is_number()
        || confidence.as_str().is_some_and(|text| text.trim().parse::<f64>().is_ok());
    yes_or_no(answer.trim()).filter(|_| ends && numeric)
}

/// The JSON object with which a text starts, and what follows it.
pub(crate) fn leading_object<'a, T: Deserialize<'a>>(text: &'a str) -> Option<(T, &'a str)> {
    // Serde would also take an array for a struct.
    text.strip_prefix('{')?;
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let object = values.next()?.ok()?;
    Some((object, &text[values.byte_offset()..]))
}

fn yes_or_no(word: &str) -> Option<bool> {
    let yes = word.eq_ignore_ascii_case("yes");
    (yes || word.eq_ignore_ascii_case("no")).then_some(yes)
}
