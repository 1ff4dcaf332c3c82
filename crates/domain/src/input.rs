//! Reading what people write, and telling them what is wrong with it.

use std::borrow::Cow;
use std::fmt;

/// Something wrong with a file, a flag or the environment. Nothing has been called or stored.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct BadInput {
    /// Where: a flag, a file, or `file:line:column`.
    pub place: Option<String>,
    pub cause: String,
    pub hint: Option<String>,
}

pub type Result<T, E = BadInput> = std::result::Result<T, E>;

impl BadInput {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { place: None, cause: cause.into(), hint: None }
    }

    /// Says where it is, unless code nearer to the fault already has.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.place.get_or_insert_with(|| place.to_string());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// The error with its hint, for where only one string fits.
    pub fn inline(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{self}; {hint}"),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

/// Finds what a user named, in any letter case. If nothing has that name, offers the nearest.
pub fn pick<'a, T>(
    kind: &str,
    given: &str,
    known: &'a [T],
    name_of: impl Fn(&'a T) -> &'a str,
) -> Result<&'a T, BadInput> {
    let folded = given.trim().to_lowercase();
    let exact = known.iter().find(|item| name_of(item) == given);
    exact
        .or_else(|| known.iter().find(|item| name_of(item).to_lowercase() == folded))
        .ok_or_else(|| unknown(kind, given, &known.iter().map(&name_of).collect::<Vec<_>>()))
}

pub fn unknown(kind: &str, given: &str, known: &[&str]) -> BadInput {
    const MAX_LISTED: usize = 12;
    let given = excerpt(given, 80);
    let folded = given.to_lowercase();
    let nearest = known
        .iter()
        .map(|name| (strsim::jaro_winkler(&folded, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.75)
        .min_by(|a, b| b.0.total_cmp(&a.0));
    let hint = match nearest {
        Some((_, name)) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => {
            let listed = known[..known.len().min(MAX_LISTED)].join("`, `");
            let more = if known.len() > MAX_LISTED { " and more" } else { "" };
            format!("choose from `{listed}`{more}")
        }
    };
    BadInput::new(format!("unknown {kind} `{given}`")).hint(hint)
}

/// Rewords what serde says for people who write no Rust. A misspelt key gets the nearest right one.
pub fn from_serde(message: &str) -> BadInput {
    const PLAIN_WORDS: &[(&str, &str)] = &[
        ("missing field", "missing key"),
        ("unknown variant", "unknown value"),
        ("a nonzero u32", "a whole number from 1 to 4 billion"),
        ("a nonzero u64", "a whole number above 0"),
        ("a nonzero usize", "a whole number above 0"),
        ("expected u64", "expected a whole number"),
        ("expected i64", "expected a whole number"),
        ("expected f32", "expected a number"),
        ("expected f64", "expected a number"),
        ("expected a duration", "expected a duration such as \"90s\""),
        ("expected a sequence", "expected a list, or tables headed by double brackets"),
    ];
    let misspelt = message.strip_prefix("unknown field `").and_then(|rest| rest.split_once("`, "));
    if let Some((given, expected)) = misspelt {
        return unknown("key", given, &expected.split('`').skip(1).step_by(2).collect::<Vec<_>>());
    }
    let plain = |message: String, (theirs, ours): &(&str, &str)| message.replace(theirs, ours);
    BadInput::new(PLAIN_WORDS.iter().fold(excerpt(message, 400), plain))
}

/// Reads a file's bytes as text: UTF-8, or what a byte-order mark says.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, BadInput> {
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((encoding_rs::UTF_8, 0));
    let body = &bytes[mark..];
    encoding.decode_without_bom_handling_and_without_replacement(body).ok_or_else(|| {
        let lossy = encoding.decode_without_bom_handling(body).0;
        let (line, _) = position(&lossy, lossy.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        BadInput::new(format!("line {line} is not valid {}", encoding.name()))
            .hint("save the file as UTF-8")
    })
}

/// Replaces each half of a surrogate pair that JSON escapes alone, as where an app has cut an emoji
/// in two, with U+FFFD. Nothing moves, and a pair that the text's end cuts off is left as it is.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        let is_cut_off = || json.len() < at + 12 && !json[at..].contains('"');
        next = at + 2;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => next = at + 12,
            (Some(0xd800..=0xdfff), _) if !is_cut_off() => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
            }
            _ => {}
        }
    }
    mended
}

/// The line and column, both from 1, of a byte offset.
pub fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
}

/// The first `most` characters of a text, with an ellipsis if there were more.
pub fn excerpt(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Spells out the characters that would steer a terminal. Line feeds and tabs stay.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && !matches!(c, '\n' | '\t')) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYSTEMS: [&str; 3] = ["bm25", "full-context", "oracle"];

    fn system(given: &str) -> Result<&'static str, String> {
        pick("system", given, &SYSTEMS, |name| name).copied().map_err(|error| error.inline())
    }

    #[test]
    fn names_match_in_any_case() {
        assert_eq!(system(" BM25"), Ok("bm25"));
    }

    #[test]
    fn a_misspelt_name_gets_the_nearest_or_the_list() {
        assert_eq!(system("bm52").unwrap_err(), "unknown system `bm52`; did you mean `bm25`?");
        assert_eq!(
            system("zzz").unwrap_err(),
            "unknown system `zzz`; choose from `bm25`, `full-context`, `oracle`"
        );
    }

    #[test]
    fn byte_order_marks_are_obeyed() {
        assert_eq!(decode(b"\xef\xbb\xbfhi").unwrap(), "hi");
        assert_eq!(decode(b"\xff\xfeh\0i\0").unwrap(), "hi");
        assert_eq!(decode(b"a\ncaf\xe9").unwrap_err().cause, "line 2 is not valid UTF-8");
    }

    #[test]
    fn only_half_an_emoji_is_replaced() {
        let mended = mend_surrogates(r#""\ud83d\uD83D\ude00 \ude00 \\ud83d \ud83d""#);
        assert_eq!(mended, r#""\ufffd\uD83D\ude00 \ufffd \\ud83d \ufffd""#);
        assert_eq!(mend_surrogates(r#""\ud83d\ude"#), r#""\ud83d\ude"#);
    }

    #[test]
    fn text_cannot_steer_a_terminal() {
        assert_eq!(printable("a\u{1b}[2J\r\u{202e}é\n"), "a\\u{1b}[2J\\r\\u{202e}é\n");
    }
}
