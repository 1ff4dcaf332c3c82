//! `memsweep validate`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use memsweep_benchmarks::{Fault, Shortcut, Validation, find, recognize, validate};
use memsweep_client::Error;
use memsweep_domain::BadInput;
use memsweep_domain::input::{excerpt, printable};
use memsweep_generate::{Counts, counts_on_card};
use serde_json::json;

use crate::args::Downloads;
use crate::download;
use crate::exit::Exit;
use crate::output::{print, print_json, table};

const FORMAT_VERSION: u32 = 1;
/// The most faults of each kind that are printed. `--json` lists them all.
const MAX_SHOWN: usize = 5;

#[derive(Args)]
pub(crate) struct ValidateArgs {
    /// The data, in its benchmark's layout [default: that benchmark's pinned download]
    #[arg(required_unless_present = "benchmark")]
    path: Option<PathBuf>,
    /// The benchmark that the data belongs to [default: detected from its layout]
    #[arg(long)]
    benchmark: Option<String>,
    /// As JSON, with every fault
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    downloads: Downloads,
}

pub(crate) async fn command(args: ValidateArgs) -> Result<Exit, Error> {
    let named =
        args.benchmark.as_deref().map(find).transpose().map_err(|error| error.at("--benchmark"))?;
    let path = if let Some(path) = args.path {
        path
    } else {
        let name = named.map(|benchmark| benchmark.about().name).unwrap_or_default();
        let pinned = memsweep_data::datasets_of(name).next();
        let no_download =
            || BadInput::new(format!("`{name}` has no download")).hint("name its file or folder");
        download::folder_of(pinned.ok_or_else(no_download)?, &args.downloads).await?
    };
    let mut validation = validate(named.map_or_else(|| recognize(&path), Ok)?, &path)?;
    let Validation { histories, sessions, questions, .. } = validation;
    let found = Counts { histories, sessions, questions };
    if let Some(made) = counts_on_card(&path).filter(|made| *made != found) {
        let detail = format!("the set was made with {}", size(&made));
        validation.faults.push(Fault { kind: "wrong_count", history: "card.json".into(), detail });
    }
    if args.json {
        let mut json = json!(validation);
        json["format_version"] = FORMAT_VERSION.into();
        print_json(&json)?;
    } else {
        print(&printable(&(describe(&validation, &found) + &shortcuts(&validation.shortcuts))))?;
    }
    Ok(if validation.faults.is_empty() { Exit::Done } else { Exit::Failed })
}

/// As in "1 history, 9 sessions and 5 questions".
pub(crate) fn size(&Counts { histories, sessions, questions }: &Counts) -> String {
    let count = |number, one, many| format!("{number} {}", if number == 1 { one } else { many });
    let (histories, sessions) =
        (count(histories, "history", "histories"), count(sessions, "session", "sessions"));
    format!("{histories}, {sessions} and {}", count(questions, "question", "questions"))
}

/// A table after a blank line, or nothing if no test applies.
pub(crate) fn shortcuts(shortcuts: &[Shortcut]) -> String {
    let row = |Shortcut { rule, target, n, accuracy, chance, cues }: &Shortcut| {
        let [accuracy, chance] = [accuracy, chance].map(|percent| format!("{percent:.1}"));
        [(*rule).to_owned(), (*target).to_owned(), n.to_string(), accuracy, chance, cues.join(", ")]
    };
    let header = ["Shortcut", "For the", "n", "Accuracy", "Chance", "Cues"];
    table(header, shortcuts.iter().map(row)).map(|table| format!("\n{table}")).unwrap_or_default()
}

fn describe(Validation { benchmark, faults, .. }: &Validation, counts: &Counts) -> String {
    let found = match faults.len() {
        0 => "no faults".to_owned(),
        count => format!("faults: {count}"),
    };
    let mut lines = vec![format!("{benchmark}: {}; {found}", size(counts))];
    let by_kind = faults.iter().into_group_map_by(|fault| fault.kind);
    for (kind, faults) in BTreeMap::from_iter(by_kind) {
        lines.push(format!("\n{kind}: {}", faults.len()));
        let shown = faults.iter().take(MAX_SHOWN);
        lines.extend(shown.map(|fault| {
            format!("  {}: {}", fault.history, excerpt(&fault.detail, 400).replace('\n', " "))
        }));
        if faults.len() > MAX_SHOWN {
            lines.push(format!("  and {} more, which --json lists", faults.len() - MAX_SHOWN));
        }
    }
    lines.join("\n") + "\n"
}
