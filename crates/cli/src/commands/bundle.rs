//! `memsweep bundle`, `verify`, `seed` and `backup`, which take results out of a store and back in.

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::Args;
use memsweep_bundle::{self as bundle, Checked, Verification};
use memsweep_client::Error;
use memsweep_domain::BadInput;
use memsweep_domain::input::printable;

use crate::exit::Exit;
use crate::output::{print, print_json, say};
use crate::signals::Signals;
use crate::target::{RevisionArgs, TargetArgs};

const MAX_FAULTS_SHOWN: usize = 20;

#[derive(Args)]
pub(crate) struct BundleArgs {
    #[command(flatten)]
    revision: RevisionArgs,
    /// The new file, as in weekly.jsonl.gz
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// The bundle
    file: PathBuf,
    /// As JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(crate) struct SeedArgs {
    /// The bundle
    file: PathBuf,
    /// What to call its sweep here [default: what the bundle calls it]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
}

pub(crate) async fn write(BundleArgs { revision, out }: BundleArgs) -> Result<Exit, Error> {
    check_new(&out, "file")?;
    let client = revision.connect().await?;
    let writing = client.bundle(&revision.sweep, &out);
    let (verification, bytes) =
        Signals::interruptible(writing, "stopped, and no bundle was written").await?;
    let (out, megabytes, found) = (out.display(), bytes as f64 / 1e6, describe(&verification));
    say(format!("Wrote {out} ({megabytes:.1} MB).\n{}", found.trim_end()));
    Ok(exit(&verification))
}

pub(crate) fn verify(VerifyArgs { file, json }: &VerifyArgs) -> Result<Exit, Error> {
    let (_, verification) = read(file)?;
    if *json { print_json(&verification) } else { print(&describe(&verification)) }?;
    Ok(exit(&verification))
}

pub(crate) async fn seed(SeedArgs { file, name, target }: SeedArgs) -> Result<Exit, Error> {
    let (file, verification) = read(&file)?;
    say(describe(&verification).trim_end());
    if verification.fault_count > 0 {
        return Err(Error::other("the bundle does not verify, so nothing was seeded"));
    }
    let seeded = target.connect(None).await?.seed(file, verification, name).await?;
    print(&format!("{seeded}\n"))?;
    say("Seeded. `memsweep report`, `compare`, `export`, `show` and `rejudge` take its name.");
    Ok(Exit::Done)
}

fn read(path: &Path) -> Result<(File, Verification), Error> {
    let unreadable = |error| BadInput::new(format!("cannot be read: {error}")).at(path.display());
    let file = File::open(path).map_err(unreadable)?;
    match bundle::verify(&file) {
        Ok(verification) => Ok((file, verification)),
        Err(memsweep_store::Error::BadInput(bad)) => Err(bad.at(path.display()).into()),
        Err(error) => Err(error.into()),
    }
}

fn exit(verification: &Verification) -> Exit {
    match verification.fault_count {
        0 if verification.verified => Exit::Done,
        0 => Exit::Unscored,
        _ => Exit::Failed,
    }
}

fn describe(verification: &Verification) -> String {
    let Verification { sweep, revision, memsweep, digest, fault_count, faults, .. } = verification;
    let Checked { cells, contexts, answers, verdicts, calls, scores } = verification.checked;
    let mut lines = vec![
        format!("{sweep}@{revision}, bundled by memsweep {memsweep}"),
        format!("Digest: {digest}"),
        format!(
            "Checked: {cells} cells, {contexts} contexts, {answers} answers, {verdicts} verdicts, \
             {calls} calls, {scores} scores"
        ),
    ];
    let unchecked = verification.unchecked.iter();
    lines.extend(unchecked.map(|(what, n)| format!("Not checked: {what} ({n})")));
    lines.extend(faults.iter().take(MAX_FAULTS_SHOWN).map(|fault| format!("FAULT {fault}")));
    lines.push(match fault_count {
        0 if !verification.verified => {
            "It is not verified: it names other rules, so use the version that wrote it.".into()
        }
        0 => "It verifies: every score and the cost follow from what it holds.".into(),
        1 => "It does not verify: 1 fault.".into(),
        2..=MAX_FAULTS_SHOWN => format!("It does not verify: {fault_count} faults."),
        _ => format!("It does not verify: {fault_count} faults. `verify --json` lists more."),
    });
    // Text from the bundle must not be able to forge a line of this output.
    lines.iter().map(|line| printable(line).replace('\n', " ") + "\n").collect()
}

pub(crate) async fn backup(
    folder: &Path,
    sweep: Option<String>,
    target: TargetArgs,
) -> Result<(), Error> {
    check_new(folder, "folder")?;
    let client = target.connect(sweep.as_deref()).await?;
    let backup =
        Signals::interruptible(client.backup(sweep, folder), "stopped, and no backup was written");
    let (folder, megabytes) = (folder.display(), backup.await? as f64 / 1e6);
    say(format!("Wrote {folder} ({megabytes:.1} MB). It is a store: restore it with --store."));
    Ok(())
}

fn check_new(path: &Path, kind: &str) -> Result<(), BadInput> {
    let error = BadInput::new("this exists already").hint(format!("name a new {kind}"));
    if path.symlink_metadata().is_ok() { Err(error.at(path.display())) } else { Ok(()) }
}
