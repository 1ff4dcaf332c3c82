//! Writes blocks as Markdown.

use itertools::Itertools;
use memsweep_domain::input::printable;

use super::blocks::{Block, Cell};

pub(super) fn write(blocks: Vec<Block>) -> String {
    let row = |cells: &Vec<Cell>| {
        format!("| {} |\n", cells.iter().map(|c| escape(&c.plain())).join(" | "))
    };
    let bullet = |item: &String| format!("- {}\n", escape_list_marker(escape(item.trim_start())));
    let write = |(index, block)| match block {
        Block::Heading(heading) => {
            format!("{} {}\n", if index == 0 { "#" } else { "##" }, escape(&heading))
        }
        Block::List(items) => items.iter().map(bullet).join(""),
        Block::Table(rows) => {
            let rule = format!("|:--|{}\n", "--:|".repeat(rows[0].len() - 1));
            row(&rows[0]) + &rule + &rows[1..].iter().map(row).join("")
        }
    };
    blocks.into_iter().enumerate().map(write).join("\n")
}

/// Escapes markup. An underscore inside a word is not markup, so it is left alone.
fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let in_word =
        |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
    let escaped = chars.iter().enumerate().map(|(at, &c)| match c {
        '\n' | '\t' => " ".to_owned(),
        '_' if in_word(at.checked_sub(1)) && in_word(Some(at + 1)) => c.to_string(),
        '<' => "&lt;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '>' | '|' | '#' | '&' | '~' | '$' => format!("\\{c}"),
        _ => c.to_string(),
    });
    escaped.collect()
}

/// Escapes a leading list marker or rule, which would start a nested list.
fn escape_list_marker(mut item: String) -> String {
    let rest = item.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = item.len() - rest.len();
    let numbered = digits > 0 && [". ", ") "].iter().any(|marker| rest.starts_with(marker));
    if numbered || item.starts_with(['-', '+']) {
        item.insert(digits, '\\');
    }
    item
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text_in_markdown() {
        assert_eq!(
            super::escape("a|b\n<img> *x* _y_ top_k [z](u)"),
            r"a\|b &lt;img\> \*x\* \_y\_ top_k \[z\](u)"
        );
        let items = ["- a", "1. b", "0.5 to 1"].map(|item| super::escape_list_marker(item.into()));
        assert_eq!(items, [r"\- a", r"1\. b", "0.5 to 1"]);
    }
}
