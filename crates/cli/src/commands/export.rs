//! `memsweep export`.

use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};

use clap::{Args, ValueEnum};
use memsweep_client::Error;
use memsweep_domain::BadInput;
use memsweep_report::{Data, ExportedFile, Query, render};

use crate::output::{print, say};
use crate::target::RevisionArgs;

const DEFAULT_VERDICTS: NonZeroUsize = NonZeroUsize::new(100).unwrap();

#[derive(Args)]
pub(crate) struct ExportArgs {
    #[command(flatten)]
    revision: RevisionArgs,
    /// What to write
    #[arg(long, env = "MEMSWEEP_EXPORT_FORMAT", default_value = "jsonl", ignore_case = true)]
    format: Format,
    /// Add each question's gold answer, options, hits, metrics, verdicts, tokens, cost and time
    #[arg(long)]
    full: bool,
    /// How many rows of a sheet to draw [default: 100 verdicts, or all questions]
    #[arg(long, value_name = "N")]
    size: Option<NonZeroUsize>,
    /// The seed of that draw [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The folder for the reference harnesses' files
    #[arg(long, value_name = "DIR", required_if_eq("format", "reference"))]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Every answer and its score
    Jsonl,
    /// A CSV of checks for people to label, drawn across slices and verdicts
    Verdicts,
    /// A CSV of questions for people to answer, which `import` reads back
    Questions,
    /// The result files that each benchmark's own harness would have saved
    Reference,
}

pub(crate) async fn command(args: ExportArgs) -> Result<(), Error> {
    let ExportArgs { revision, format, full, size, seed, out } = args;
    let is_drawn = size.is_some() || seed.is_some();
    let (seed, refuse) = (seed.unwrap_or(0), |cause: &str| Err(BadInput::new(cause).into()));
    let query = match format {
        Format::Jsonl | Format::Reference if is_drawn => {
            return refuse("--size and --seed are for --format verdicts or questions");
        }
        _ if full && !matches!(format, Format::Jsonl) => {
            return refuse("--full is for --format jsonl");
        }
        Format::Reference => Query::Reference,
        _ if out.is_some() => return refuse("--out is for --format reference"),
        Format::Jsonl => Query::Rows { full },
        Format::Verdicts => Query::Verdicts { size: size.unwrap_or(DEFAULT_VERDICTS), seed },
        Format::Questions => Query::Questions { size, seed },
    };
    let mut pages = revision.connect().await?.pages(&revision.sweep, &query).await?;
    while let Some(page) = pages.next().await? {
        match (page, &out) {
            (Data::Files(files), Some(folder)) => write(folder, &files)?,
            (page, _) => print(&render(page, memsweep_domain::Format::Json, false)?)?,
        }
    }
    Ok(())
}

/// Writes nothing if any of the files exists already.
fn write(folder: &Path, files: &[ExportedFile]) -> Result<(), Error> {
    for ExportedFile { path, .. } in files {
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::other(format!("`{}` leads out of the folder", path.display())));
        }
        if folder.join(path).exists() {
            let error = BadInput::new("it exists already").hint("name another folder");
            return Err(error.at(folder.join(path).display()).into());
        }
    }
    for ExportedFile { path, text } in files {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| File::create_new(&path)?.write_all(text.as_bytes()))
            .map_err(|error| Error::other(format!("cannot write {}: {error}", path.display())))?;
    }
    let (count, folder) = (files.len(), folder.display());
    say(format!("Wrote {count} files in {folder}. They leave out any unscored question."));
    Ok(())
}
