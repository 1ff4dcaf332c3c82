//! The spellings of a model's id.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

/// Looks a model up by patterns for ids, in which `*` is any text. An exact one wins, then the longest.
pub fn find_model<'a, T>(patterns: &'a BTreeMap<String, T>, id: &str) -> Option<&'a T> {
    let wanted = bare_name(id);
    let matches = patterns.iter().filter(|(it, _)| WildMatch::new(&spelling(it)).matches(&wanted));
    matches.max_by_key(|(it, _)| (!it.contains('*'), it.len())).map(|(_, found)| found)
}

/// A model's name without its provider, vendor and date, in one spelling.
pub fn bare_name(name: &str) -> String {
    spelling(without_date(name.rsplit('/').next().unwrap_or(name)))
}

/// Anthropic's `claude-haiku-4-5` is OpenRouter's `claude-haiku-4.5`.
pub(crate) fn spelling(id: &str) -> String {
    id.to_lowercase().replace('.', "-")
}

pub(crate) fn without_date(id: &str) -> &str {
    let before = |shape: &str| {
        let (name, suffix) = id.split_at_checked(id.len().checked_sub(shape.len())?)?;
        (suffix.replace(|c: char| c.is_ascii_digit(), "0") == shape).then_some(name)
    };
    before("-0000-00-00").or_else(|| before("-00000000")).unwrap_or(id)
}
