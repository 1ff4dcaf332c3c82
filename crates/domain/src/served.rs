//! Whether the names that replies give for their model mean one model.

use wildmatch::WildMatch;

/// Words that say how a model is stored or sold, and not which it is.
const IGNORED_WORDS: [&str; 3] = ["free", "gguf", "latest"];

/// Whether two names are one model's. A name that matches one of the user's `aliases` is.
pub fn is_same_model(a: &str, b: &str, aliases: &[String]) -> bool {
    let is_alias = |name| aliases.iter().any(|alias| WildMatch::new(alias).matches(name));
    a == b || is_alias(a) || is_alias(b) || {
        let (a, b) = (Name::parse(a), Name::parse(b));
        // Open models that are trained again get four digits: `deepseek-r1-0528` is not `deepseek-r1`.
        let is_retrained = [&a, &b].iter().any(|name| name.snapshot.len() == 4);
        a.matches(&b) && (a.snapshot == b.snapshot || !is_retrained)
    }
}

/// Whether a reply names the model that was asked for, or a snapshot of it.
pub fn is_model_asked_for(asked: &str, served: &str) -> bool {
    Name::parse(asked).matches(&Name::parse(served))
}

/// `openai/GPT-4o-mini-2024-07-18` has the path `/openai`, the words `gpt`, `mini` and `o`, the
/// number 4 and the snapshot 20240718.
struct Name {
    path: String,
    /// Sorted, since `claude-4.5-haiku` is `claude-haiku-4-5`.
    words: Vec<String>,
    numbers: Vec<String>,
    snapshot: String,
}

impl Name {
    fn parse(name: &str) -> Self {
        let name = name.trim().to_lowercase().replace('\\', "/");
        let (path, id) = name.rsplit_once('/').unwrap_or(("", &name));
        let runs = |is_part: fn(char) -> bool| {
            id.split(move |c| !is_part(c)).filter(|run| !run.is_empty()).map(str::to_owned)
        };
        let mut words: Vec<_> =
            runs(char::is_alphabetic).filter(|it| !IGNORED_WORDS.contains(&it.as_str())).collect();
        words.sort();
        let mut numbers: Vec<_> = runs(char::is_numeric).collect();
        let dated = |at: &usize| is_snapshot(id, &numbers[*at..]);
        let snapshot = numbers.split_off((0..numbers.len()).find(dated).unwrap_or(numbers.len()));
        let path = if path.is_empty() { String::new() } else { format!("/{path}") };
        Self { path, words, numbers, snapshot: snapshot.concat() }
    }

    /// Either may leave out its path or its snapshot.
    fn matches(&self, other: &Self) -> bool {
        let snapshots = [&self.snapshot, &other.snapshot];
        (&self.words, &self.numbers) == (&other.words, &other.numbers)
            && (self.path.ends_with(&other.path) || other.path.ends_with(&self.path))
            && (snapshots[0] == snapshots[1] || snapshots.iter().any(|it| it.is_empty()))
    }
}

/// Whether an id ends in these numbers as a date or a release: `2024-07-18`, `20251001`, `0613` or `001`.
fn is_snapshot(id: &str, numbers: &[String]) -> bool {
    let lengths: Vec<_> = numbers.iter().map(String::len).collect();
    let is_padded = numbers[0].starts_with('0');
    (matches!(lengths[..], [4, 2, 2] | [8]) || (matches!(lengths[..], [3 | 4]) && is_padded))
        && id.ends_with(&numbers.join("-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_spelling_is_the_same_model() {
        for [a, b] in [
            ["gpt-4o-mini", "openai/GPT-4o-mini-2024-07-18"],
            ["anthropic/claude-4.5-haiku-20251001", "claude-haiku-4-5"],
            ["models/gemini-2.5-flash", "gemini-2.5-flash-001"],
            ["llama3.2", "llama3.2:latest"],
            ["/srv/models/Qwen3-8B.gguf", "models/qwen3_8b"],
        ] {
            assert!(is_same_model(a, b, &[]) && is_same_model(b, a, &[]), "{a}");
        }
    }

    #[test]
    fn another_size_version_snapshot_or_file_is_not() {
        for [a, b] in [
            ["gpt-4o-mini", "gpt-4o"],
            ["gpt-4.5", "gpt-5.4"],
            ["gpt-4o-2024-05-13", "gpt-4o-2024-08-06"],
            ["deepseek-r1", "deepseek-r1-0528"],
            ["smollm2-135m", "smollm2-360m"],
            ["qwen3-8b-q4_k_m.gguf", "qwen3-8b-q8_0.gguf"],
            ["checkpoint", "checkpoint-1000"],
            ["/runs/a/model.gguf", "/runs/b/model.gguf"],
            ["模型甲", "模型乙"],
        ] {
            assert!(!is_same_model(a, b, &[]), "{a}");
            assert!(is_same_model(a, b, &[b.into()]) && is_same_model(a, b, &["*".into()]));
        }
    }
}
