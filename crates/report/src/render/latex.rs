//! Writes blocks as LaTeX: each table as a float, and everything else as comments.

use itertools::Itertools;
use memsweep_domain::input::printable;

use super::blocks::{Block, Cell};

/// A float cannot break across pages.
const MAX_ROWS: usize = 36;

/// `warnings` go in every caption, since a paper's readers do not see the comments.
pub(super) fn write(blocks: Vec<Block>, warnings: &[String]) -> String {
    let mut page = "% Needs \\usepackage{booktabs,graphicx}\n".to_owned();
    let (mut caption, mut floats, mut under_heading) = (String::new(), 0, 0);
    // Comments are escaped too: TeX reads `^^M` as the end of a line.
    let comment = |text: &str| format!("% {}\n", escape(text));
    for block in blocks {
        match block {
            Block::Heading(heading) => {
                page = page + "\n" + &comment(&heading);
                (caption, under_heading) = (heading, 0);
            }
            Block::List(items) => page.extend(items.iter().map(|item| comment(item))),
            Block::Table(rows) => {
                for body in rows[1..].chunks(MAX_ROWS) {
                    (floats, under_heading) = (floats + 1, under_heading + 1);
                    let part = (under_heading > 1).then(|| format!(", part {under_heading}"));
                    let part = part.unwrap_or_default();
                    let has_intervals =
                        body.iter().flatten().any(|cell| cell.detail.starts_with('['));
                    let brackets = has_intervals.then_some("Brackets are 95% intervals.");
                    let notes = brackets.into_iter().chain(warnings.iter().map(String::as_str));
                    let caption = format!("{caption}{part}. {}", notes.format(" "));
                    page += &table(caption.trim_end(), floats, &rows[0], body);
                }
            }
        }
    }
    page
}

fn table(caption: &str, number: usize, header: &[Cell], body: &[Vec<Cell>]) -> String {
    let row = |cells: &[Cell]| format!("    {} \\\\\n", cells.iter().map(cell).join(" & "));
    let (caption, columns) = (escape(caption), "r".repeat(header.len() - 1));
    let (header, body) = (row(header), body.iter().map(|cells| row(cells)).join(""));
    format!(
        "\\begin{{table}}[htbp]\n  \\centering\\small\n  \\caption{{{caption}}}\n  \\label{{tab:memsweep-{number}}}\n  \
         \\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{%\n  \
         \\begin{{tabular}}{{l{columns}}}\n    \\toprule\n{header}    \\midrule\n{body}    \
         \\bottomrule\n  \\end{{tabular}}}}\n\\end{{table}}\n"
    )
}

fn cell(Cell { text, detail }: &Cell) -> String {
    let indent = if text.starts_with(' ') { "\\quad " } else { "" };
    let detail = (!detail.is_empty()).then(|| format!(" {{\\scriptsize {}}}", escape(detail)));
    format!("{indent}{}{}", escape(text.trim_start()), detail.unwrap_or_default())
}

/// Escapes anything that TeX would read as a command, an optional argument or a ligature.
fn escape(text: &str) -> String {
    let chars = printable(text).chars().collect_vec();
    let escaped = chars.iter().enumerate().map(|(at, &c)| {
        let (before, next) = (at.checked_sub(1).map(|at| chars[at]), chars.get(at + 1).copied());
        match c {
            '\n' | '\t' => " ".to_owned(),
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{c}"),
            '\\' => "\\textbackslash{}".to_owned(),
            '^' => "\\textasciicircum{}".to_owned(),
            '~' => "\\textasciitilde{}".to_owned(),
            '<' => "\\textless{}".to_owned(),
            '>' => "\\textgreater{}".to_owned(),
            '|' => "\\textbar{}".to_owned(),
            '`' => "\\textasciigrave{}".to_owned(),
            '"' => "\\texttt{\"}".to_owned(),
            '[' | '(' | '*' if at == 0 => format!("{{{c}}}"),
            '-' | '\'' | ',' if next == Some(c) => format!("{c}{{}}"),
            '-' if next.is_some_and(|c| c.is_ascii_digit())
                && before.is_none_or(|c| " [".contains(c)) =>
            {
                "$-$".to_owned()
            }
            _ => c.to_string(),
        }
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use super::escape;

    #[test]
    fn text_stays_text_in_latex() {
        assert_eq!(
            escape("[a] \\input{x} 5% $_&#^^M~\nK>1 a--b"),
            r"{[}a] \textbackslash{}input\{x\} 5\% \$\_\&\#\textasciicircum{}\textasciicircum{}M\textasciitilde{} K\textgreater{}1 a-{}-b"
        );
        assert_eq!(escape("-1.5 [-3, 2] gpt-4"), "$-$1.5 [$-$3, 2] gpt-4");
    }
}
