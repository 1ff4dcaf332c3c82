//! Format strings as Python's `str.format` reads them: `{name}` is a placeholder, and `{{` a brace.

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Placeholder(&'a str),
}

/// A brace that opens or closes nothing is text.
pub(crate) fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let placeholder =
            || rest.strip_prefix('{')?.split_once('}').filter(|(name, _)| is_name(name));
        let piece;
        (piece, rest) = match rest.find(['{', '}']) {
            _ if rest.is_empty() => return None,
            None => (Piece::Text(rest), ""),
            Some(0) if rest.starts_with("{{") || rest.starts_with("}}") => {
                (Piece::Text(&rest[..1]), &rest[2..])
            }
            Some(0) if let Some((name, after)) = placeholder() => (Piece::Placeholder(name), after),
            Some(brace) => (Piece::Text(&rest[..brace.max(1)]), &rest[brace.max(1)..]),
        };
        Some(piece)
    })
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_single_braces_is_a_placeholder() {
        let shown = |piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Placeholder(name) => format!("<{name}>"),
        };
        let read = pieces("é{a}{{b}} {{{c}}} {} {d e} }{").map(shown);
        assert_eq!(read.collect::<String>(), "é<a>{b} {<c>} {} {d e} }{");
    }
}
