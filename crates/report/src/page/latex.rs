//! Blocks for a paper: each table as a float, and everything else as comments.

use std::fmt::Write;

use itertools::Itertools;
use memsweep_domain::input::printable;

use super::{Block, Cell};

/// A float cannot break across pages.
const MAX_ROWS: usize = 36;

/// `warnings` go in every caption, since a float is read without the comments round it.
pub(crate) fn write(blocks: Vec<Block>, warnings: &[String]) -> String {
    let mut page = "% Needs \\usepackage{booktabs,graphicx}\n".to_owned();
    let (mut caption, mut floats, mut under_heading) = (String::new(), 0, 0);
    // Escaped even here: TeX reads `^^M` as the end of a line.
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
                    let part = if under_heading > 1 {
                        format!(", part {under_heading}")
                    } else {
                        String::new()
                    };
                    let has_intervals =
                        body.iter().flatten().any(|cell| cell.aside.starts_with('['));
                    let brackets = has_intervals.then_some("Brackets are 95% intervals.");
                    let remarks = brackets.into_iter().chain(warnings.iter().map(String::as_str));
                    let caption = format!("{caption}{part}. {}", remarks.format(" "));
                    page += &table(caption.trim_end(), floats, &rows[0], body);
                }
            }
        }
    }
    page
}

fn table(caption: &str, number: usize, header: &[Cell], body: &[Vec<Cell>]) -> String {
    let row = |cells: &[Cell]| format!("    {} \\\\\n", cells.iter().map(cell).join(" & "));
    let mut table = "\\begin{table}[htbp]\n  \\centering\\small\n".to_owned();
    let _ =
        writeln!(table, "  \\caption{{{}}}\n  \\label{{tab:memsweep-{number}}}", escape(caption));
    table += "  \\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n";
    let _ = writeln!(table, "  \\begin{{tabular}}{{l{}}}", "r".repeat(header.len() - 1));
    let body = body.iter().map(|cells| row(cells)).join("");
    table
        + "    \\toprule\n"
        + &row(header)
        + "    \\midrule\n"
        + &body
        + "    \\bottomrule\n  \\end{tabular}}\n\\end{table}\n"
}

fn cell(Cell { text, aside }: &Cell) -> String {
    let indent = if text.starts_with(' ') { "\\quad " } else { "" };
    let aside = if aside.is_empty() {
        String::new()
    } else {
        format!(" {{\\scriptsize {}}}", escape(aside))
    };
    format!("{indent}{}{aside}", escape(text.trim_start()))
}

/// Keeps text from becoming commands, options of the command before it, or ligatures.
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
