//! Taking a model's reasoning and chat-format tokens out of its reply.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Tags that hold reasoning, as in `<think>`, `<seed:think>`, `<|think|>`, `[THINK]` and `◁think▷`.
const TAG: &str = "(?:[a-z]+[:_]|ant)?(?:think|thinking|thoughts?|reasoning|reflection|analysis\
    |scratchpad|monologue)(?:[:_-](?:process|content|opensource))?";

/// How other formats open and close their reasoning.
const MARKS: [[&str; 2]; 10] = [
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
    // Apertus
    [r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"],
    // Apriel
    ["^here are my reasoning steps:", r"\[begin final response\]"],
    // Ollama's command line
    [r"^thinking\.\.\.\n", r"\.\.\.done thinking\."],
    // Granite
    ["^here is my thought process:", "(?m-i:^Here is my response:)"],
];

const QUOTES: [char; 4] = ['"', '“', '”', '`'];

static OPENING: LazyLock<Regex> = LazyLock::new(|| marks("", 0));
static CLOSING: LazyLock<Regex> = LazyLock::new(|| marks("/", 1));

/// Blocks whose closing mark is ordinary text elsewhere: a chat page's `<details>`, and a code fence.
static ENCLOSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r#"(?is)^(?:<details type="reasoning".*?</details>|```{TAG}\n.*?\n```)"#))
});
/// A token has no space inside, unlike code such as `f <| x |> g`.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"<\|start\|>(?i:assistant|user|system|developer)";
    let end = r"<turn\|>|<end_of_turn>|\[END FINAL RESPONSE\]";
    pattern(&format!(r"{start}|<[|｜]\S*?[|｜]>|{end}"))
});

fn marks(slash: &str, side: usize) -> Regex {
    let others = MARKS.map(|pair| pair[side]).join("|");
    let tag = format!(r#"[<◁]\|?{slash}\|? ?{TAG}(?: [a-z]+="[^"]*")* ?\|?[>▷]"#);
    pattern(&format!(r"(?i){tag}|\[{slash}(?:think|thinking|thought|(?-i:REASONING))\]|{others}"))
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
    let mut text = ENCLOSED.replace(reply.trim(), "").trim().to_owned();
    while let Some(Range { start, end }) = reasoning(&text) {
        text = [&text[..start], &text[end..]].concat().trim().to_owned();
    }
    let message = text.split_once("<|end|>").map_or(&*text, |(message, _)| message);
    TOKEN.replace_all(message, "").trim().to_owned()
}

/// The first block of reasoning. Marks that a sentence only names or quotes are ordinary text.
fn reasoning(text: &str) -> Option<Range<usize>> {
    let line_before = |at: usize| after_last(&text[..at], "\n");
    let is_quoted = |at: usize| {
        let line_after = text[at..].lines().next().unwrap_or_default();
        line_before(at).matches(QUOTES).count() % 2 == 1 && line_after.contains(QUOTES)
    };
    // Some chat templates put the opening mark in the prompt.
    let unopened = &text[..OPENING.find(text).map_or(text.len(), |mark| mark.start())];
    if let Some(closing) = CLOSING.find_iter(unopened).find(|mark| !is_quoted(mark.start())) {
        return Some(0..closing.end());
    }
    OPENING.find_iter(text).find_map(|opening| {
        let closing = CLOSING.find_at(text, opening.end());
        let is_block = line_before(opening.start()).trim().is_empty()
            || closing.is_some_and(|closing| {
                let has_prose = text[opening.end()..closing.start()].trim().contains([' ', '\n']);
                !is_quoted(opening.start()) && (has_prose || closing.end() == text.len())
            });
        is_block.then(|| opening.start()..closing.map_or(text.len(), |closing| closing.end()))
    })
}

fn after_last<'a>(text: &'a str, mark: &str) -> &'a str {
    text.rsplit_once(mark).map_or(text, |(_, rest)| rest)
}
