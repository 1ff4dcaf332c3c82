//! Taking a model's reasoning and chat-format tokens out of its reply.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Tags that hold reasoning, as in `<think>`, `<seed:think>`, `[THINK]` and `◁think▷`.
const TAG: &str =
    r"(?:[a-z]+:)?(?:think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad)";

/// How other formats open and close their reasoning.
const MARKS: [[&str; 2]; 7] = [
    // OpenAI's Harmony, with its tokens and as servers that drop them leave it.
    [
        r"(?:<\|start\|>assistant)?<\|channel\|>(?:analysis|commentary)",
        r"<\|channel\|>final(?: ?<\|constrain\|>[a-z]+)?<\|message\|>",
    ],
    [r"^(?-i:(?:assistant)?analysis[A-Z])", "assistantfinal"],
    // Gemma
    [r"<\|channel>thought", r"<channel\|>"],
    ["<unused94>", "<unused95>"],
    // Command
    [r"<\|start_thinking\|>", r"<\|end_thinking\|>"],
    // OpenThinker
    [r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"],
    // Granite
    ["^here is my thought process:", "(?m-i:^Here is my response:)"],
];

static OPENING: LazyLock<Regex> = LazyLock::new(|| marks("", 0));
static CLOSING: LazyLock<Regex> = LazyLock::new(|| marks("/", 1));

fn marks(slash: &str, side: usize) -> Regex {
    let others = MARKS.map(|pair| pair[side]).join("|");
    pattern(&format!(r"(?i)[<◁]{slash}{TAG}[>▷]|\[{slash}think\]|{others}"))
}

pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a tested pattern")
}

/// An answer without its reasoning and chat-format tokens. Empty if it held nothing else.
pub fn clean_answer(reply: &str) -> String {
    after_last(&without_reasoning(reply), "FINAL ANSWER:").trim().to_owned()
}

/// What a reply says to its reader, be it an answer or a verdict.
pub(crate) fn without_reasoning(reply: &str) -> String {
    let mut text = reply.trim().to_owned();
    while let Some(Range { start, end }) = reasoning(&text) {
        text = [&text[..start], &text[end..]].concat().trim().to_owned();
    }
    let message = text.split_once("<|end|>").map_or(&*text, |(message, _)| message);
    without_tokens(message).trim().to_owned()
}

/// The first block of reasoning. Marks within a sentence or a quotation are ordinary text.
fn reasoning(text: &str) -> Option<Range<usize>> {
    let line_before = |at: usize| after_last(&text[..at], "\n");
    // Some chat templates put the opening mark in the prompt.
    let unopened = &text[..OPENING.find(text).map_or(text.len(), |mark| mark.start())];
    let is_unquoted = |at| line_before(at).matches(['"', '“', '”', '`']).count().is_multiple_of(2);
    if let Some(closing) = CLOSING.find_iter(unopened).find(|mark| is_unquoted(mark.start())) {
        return Some(0..closing.end());
    }
    OPENING.find_iter(text).find_map(|opening| {
        let end = CLOSING.find_at(text, opening.end()).map(|closing| closing.end());
        let is_block = line_before(opening.start()).trim().is_empty() || end == Some(text.len());
        is_block.then(|| opening.start()..end.unwrap_or(text.len()))
    })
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
