//! `memsweep bundle`, `verify` and `seed`.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use memsweep_bundle::{self as bundle, Checked, Findings};
use memsweep_domain::BadInput;
use memsweep_domain::input::printable;
use memsweep_proto::{Client, v1};
use memsweep_store::Ledger;

use crate::args::Target;
use crate::outcome::{Error, Exit};
use crate::output::{print, say};
use crate::place::{Found, Place};
use crate::signals::Signals;

const CHUNK_BYTES: u64 = 256 << 10;
const MAX_FAULTS_SHOWN: usize = 20;

#[derive(Args)]
pub(crate) struct Bundle {
    #[command(flatten)]
    target: Target,
    /// The new file, as in weekly.jsonl.gz
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

#[derive(Args)]
pub(crate) struct Verify {
    /// The bundle
    file: PathBuf,
    /// As JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(crate) struct Seed {
    /// The bundle
    file: PathBuf,
    /// What to call its sweep here [default: what the bundle calls it]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    place: Place,
}

/// The file takes its name only once it is whole, and has been read back.
pub(crate) async fn write(Bundle { target, out }: Bundle) -> Result<Exit, Error> {
    if out.symlink_metadata().is_ok() {
        let error = BadInput::new("this exists already").at(out.display());
        return Err(error.hint("name a new file").into());
    }
    let found = target.find().await?;
    let unwritable = |error| Error::Other(format!("cannot write {}: {error}", out.display()));
    let folder = out.parent().unwrap_or(&out);
    let new_file = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
    let partial = tempfile::Builder::new().prefix(".partial-").make_in(folder, new_file);
    let partial = partial.map_err(unwritable)?;
    let (file, mut signals) =
        (partial.as_file().try_clone().map_err(unwritable)?, Signals::listen()?);
    let findings = tokio::select! {
        findings = fill(found, target.sweep, file) => findings?,
        () = signals.next() => return Err(Error::other("stopped, and no bundle was written")),
    };
    let file = partial.persist_noclobber(&out).map_err(|refused| unwritable(refused.error))?;
    let megabytes = file.metadata().map_err(unwritable)?.len() as f64 / 1e6;
    say(format!(
        "Wrote {} ({megabytes:.1} MB).\n{}",
        out.display(),
        describe(&findings).trim_end()
    ));
    Ok(exit(&findings))
}

async fn fill(found: Found, sweep: String, mut file: File) -> Result<Findings, Error> {
    let store = match found {
        Found::Store(store) => Some(store),
        Found::Coordinator(mut client) => {
            let mut chunks =
                client.bundle(v1::SweepRef { sweep: sweep.clone() }).await?.into_inner();
            while let Some(chunk) = chunks.message().await? {
                file.write_all(&chunk.data).map_err(memsweep_store::Error::from)?;
            }
            None
        }
    };
    let pack_and_verify = move || {
        if let Some(store) = store {
            bundle::pack(&Ledger::read(&store)?, &sweep, BufWriter::new(&file))?;
        }
        file.sync_all()?;
        bundle::verify(&file)
    };
    Ok(tokio::task::spawn_blocking(pack_and_verify).await.map_err(Error::other)??)
}

pub(crate) fn verify(Verify { file, json }: &Verify) -> Result<Exit, Error> {
    let (_, findings) = read(file)?;
    if *json {
        print(&(serde_json::to_string_pretty(&findings).map_err(Error::other)? + "\n"))?;
    } else {
        print(&describe(&findings))?;
    }
    Ok(exit(&findings))
}

pub(crate) async fn seed(Seed { file, name, place }: Seed) -> Result<Exit, Error> {
    let (file, findings) = read(&file)?;
    say(describe(&findings).trim_end());
    if findings.fault_count > 0 {
        return Err(Error::other("the bundle does not verify, so nothing was seeded"));
    }
    let seeded = match place.find(None).await? {
        Found::Store(store) => {
            bundle::seed(&Ledger::write(&store)?, &file, &findings, name.as_deref())?
        }
        Found::Coordinator(client) => upload(client, file, name).await?,
    };
    print(&format!("{seeded}\n"))?;
    say("Seeded. `memsweep report`, `compare`, `export`, `show` and `rejudge` take its name.");
    Ok(Exit::Done)
}

/// If reading fails on the way, the coordinator finds the bundle cut short.
async fn upload(mut client: Client, mut file: File, name: Option<String>) -> Result<String, Error> {
    file.rewind().map_err(Error::other)?;
    let parts = std::iter::from_fn(move || {
        let mut data = Vec::new();
        let bytes = (&file).take(CHUNK_BYTES).read_to_end(&mut data).ok()?;
        (bytes > 0).then(|| v1::SeedRequest { data, name: name.clone() })
    });
    Ok(client.seed(futures::stream::iter(parts)).await?.into_inner().sweep)
}

fn read(path: &Path) -> Result<(File, Findings), Error> {
    let unreadable = |error| BadInput::new(format!("cannot be read: {error}")).at(path.display());
    let file = File::open(path).map_err(unreadable)?;
    match bundle::verify(&file) {
        Ok(findings) => Ok((file, findings)),
        Err(memsweep_store::Error::BadInput(bad)) => Err(bad.at(path.display()).into()),
        Err(error) => Err(error.into()),
    }
}

fn exit(findings: &Findings) -> Exit {
    if findings.fault_count == 0 { Exit::Done } else { Exit::Failed }
}

fn describe(findings: &Findings) -> String {
    let Findings { sweep, revision, memsweep, digest, fault_count, faults, .. } = findings;
    let Checked { cells, contexts, answers, verdicts, calls, scores } = findings.checked;
    let mut lines = vec![
        format!("{sweep}@{revision}, bundled by memsweep {memsweep}"),
        format!("Digest: {digest}"),
        format!(
            "Checked: {cells} cells, {contexts} contexts, {answers} answers, {verdicts} verdicts, \
             {calls} calls, {scores} scores"
        ),
    ];
    lines.extend(findings.unchecked.iter().map(|(what, n)| format!("Not checked: {what} ({n})")));
    lines.extend(faults.iter().take(MAX_FAULTS_SHOWN).map(|fault| format!("FAULT {fault}")));
    lines.push(match fault_count {
        0 => "It verifies: every score and the cost follow from what it holds.".into(),
        1 => "It does not verify: 1 fault.".into(),
        2..=MAX_FAULTS_SHOWN => format!("It does not verify: {fault_count} faults."),
        _ => format!("It does not verify: {fault_count} faults. `verify --json` lists more."),
    });
    if *fault_count > 0 && memsweep != env!("CARGO_PKG_VERSION") {
        lines.push(
            "Prompts and rules can differ between versions: try the one that wrote it.".into(),
        );
    }
    // A stranger's text must not pass for a line of ours.
    lines.iter().map(|line| printable(line).replace('\n', " ") + "\n").collect()
}
