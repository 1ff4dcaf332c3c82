//! Writes blocks as LaTeX: each table as a float, and everything else as comments.

use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::input::{self, printable};

use super::blocks::{Block, Cell};

/// A float cannot break across pages.
const MAX_LINES: usize = 36;
/// More would be shrunk past reading. This is for a table with a name, whose columns stand alone.
const MAX_COLUMNS: usize = 5;

/// The start of a LaTeX file, and then its floats with the comments between them.
#[derive(Default)]
pub(super) struct Document {
    /// Each part's text. A float has the end of its label too.
    parts: Vec<(Option<String>, String)>,
    numbered: usize,
}

impl Document {
    /// `warnings` go in every caption, since a paper's readers do not see the comments. Floats are
    /// numbered, unless their blocks have a `name`.
    pub(super) fn add(&mut self, blocks: Vec<Block>, warnings: &[String], name: Option<&str>) {
        let (mut caption, mut under_heading) = (String::new(), 0);
        // Comments are escaped too: TeX reads `^^M` as the end of a line.
        let comment = |text: &str| format!("% {}\n", escape(text));
        for block in blocks {
            match block {
                Block::Heading(heading) => {
                    self.parts.push((None, format!("\n{}", comment(&heading))));
                    (caption, under_heading) = (heading, 0);
                }
                Block::List(items) => self.parts.extend(items.iter().map(|it| (None, comment(it)))),
                Block::Table(rows) => {
                    for rows in split(&rows, name.map_or(usize::MAX, |_| MAX_COLUMNS)) {
                        let body = &rows[1..];
                        under_heading += 1;
                        let part = (under_heading > 1).then(|| format!(", part {under_heading}"));
                        let has_intervals =
                            body.iter().flatten().any(|cell| cell.detail.starts_with('['));
                        let brackets = has_intervals.then_some("Brackets are 95% intervals.");
                        let notes = brackets.into_iter().chain(warnings.iter().map(String::as_str));
                        let caption =
                            format!("{caption}{}. {}", part.unwrap_or_default(), notes.format(" "));
                        self.numbered += usize::from(name.is_none());
                        let label = match name {
                            Some(name) if under_heading > 1 => format!("{name}-{under_heading}"),
                            _ => name.map_or(self.numbered.to_string(), str::to_owned),
                        };
                        let float = table(caption.trim_end(), &label, &rows[0], body);
                        self.parts.push((Some(label), float));
                    }
                }
            }
        }
    }

    /// All of it, or `only` the float whose label ends so, with its other parts.
    pub(super) fn write(&self, only: Option<&str>) -> Result<String, BadInput> {
        let floats = self
            .parts
            .iter()
            .filter_map(|(label, text)| Some((label.as_deref()?, text)))
            .collect_vec();
        let body = match only {
            Some(only) => {
                let (only, _) = input::pick("table", only, &floats, |(label, _)| label)?;
                let is_part =
                    |label: &str| label == *only || label.starts_with(&format!("{only}-"));
                floats.iter().filter(|(label, _)| is_part(label)).map(|(_, text)| text).join("")
            }
            None => self.parts.iter().map(|(_, text)| text).join(""),
        };
        Ok(format!("% Needs \\usepackage{{booktabs,graphicx}}\n{body}"))
    }
}

/// Tables that each fit a page, and have the header and the first column.
fn split(rows: &[Vec<Cell>], max_columns: usize) -> Vec<Vec<Vec<Cell>>> {
    let lines = rows.iter().flatten().map(|cell| 1 + cell.below.len()).max().unwrap_or(1);
    let starts = (1..rows[0].len().max(2)).step_by(max_columns);
    let part = |(start, body): (usize, &[Vec<Cell>])| {
        let cut = |row: &Vec<Cell>| {
            row.iter().take(1).chain(row.iter().skip(start).take(max_columns)).cloned().collect()
        };
        rows[..1].iter().chain(body).map(cut).collect()
    };
    starts.cartesian_product(rows[1..].chunks(MAX_LINES / lines)).map(part).collect()
}

fn table(caption: &str, label: &str, header: &[Cell], body: &[Vec<Cell>]) -> String {
    let row = |cells: &[Cell]| format!("    {} \\\\\n", cells.iter().map(cell).join(" & "));
    let (caption, columns) = (escape(caption), "r".repeat(header.len() - 1));
    let (header, body) = (row(header), body.iter().map(|cells| row(cells)).join(""));
    format!(
        "\\begin{{table}}[htbp]\n  \\centering\\small\n  \\caption{{{caption}}}\n  \\label{{tab:memsweep-{label}}}\\smallskip\n  \
         \\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{%\n  \
         \\begin{{tabular}}{{l{columns}}}\n    \\toprule\n{header}    \\midrule\n{body}    \
         \\bottomrule\n  \\end{{tabular}}}}\n\\end{{table}}\n"
    )
}

fn cell(Cell { text, detail, below, is_bold }: &Cell) -> String {
    let indent = if text.starts_with(' ') { "\\quad " } else { "" };
    let small = |text: &str| format!(" {{\\scriptsize {}}}", escape(text));
    let detail = if detail.is_empty() { String::new() } else { small(detail) };
    let text = escape(text.trim_start());
    let text = if *is_bold { format!("\\textbf{{{text}}}") } else { text };
    if below.is_empty() {
        return format!("{indent}{text}{detail}");
    }
    // Side by side, they would make a table so wide that it is shrunk past reading.
    let below = below.iter().map(|line| small(line)).format(" \\\\");
    format!("\\begin{{tabular}}[t]{{@{{}}r@{{}}}}{text}{detail} \\\\{below}\\end{{tabular}}")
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
            '†' => "$^\\dagger$".to_owned(),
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
