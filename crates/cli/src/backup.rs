//! `memsweep backup`. The copy takes its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use memsweep_proto::{Client, root_cause, v1};
use memsweep_store::Ledger;

use crate::outcome::Error;
use crate::output::say;
use crate::place::{Found, Place};
use crate::signals::Signals;

pub(crate) async fn command(folder: &Path, place: Place) -> Result<(), Error> {
    if folder.symlink_metadata().is_ok() {
        let error = BadInput::new("this exists already").at(folder.display());
        return Err(error.hint("name a new folder").into());
    }
    let found = place.find(None).await?;
    let unwritable = |error| Error::Other(format!("cannot write {}: {error}", folder.display()));
    // Absolute, since SQLite would take a name that begins with `file:` for a URI.
    let target = std::path::absolute(folder).map_err(unwritable)?;
    let parent = target.parent().unwrap_or(&target);
    fs::create_dir_all(parent).map_err(unwritable)?;
    let partial = tempfile::Builder::new().prefix(".partial-").tempdir_in(parent);
    let partial = partial.map_err(unwritable)?;
    let (file, mut signals) = (Ledger::file(partial.path()), Signals::listen()?);
    tokio::select! {
        copied = copy(found, partial.path().to_owned()) => copied?,
        () = signals.next() => return Err(Error::other("stopped, and no backup was written")),
    }
    let bytes = keep(&file, partial.path(), &target).map_err(unwritable)?;
    let (folder, megabytes) = (folder.display(), bytes as f64 / 1e6);
    say(format!("Wrote {folder} ({megabytes:.1} MB). It is a store: restore it with --store."));
    Ok(())
}

async fn copy(found: Found, folder: PathBuf) -> Result<(), Error> {
    let store = match found {
        Found::Store(store) => Some(store),
        Found::Coordinator(client) => {
            let failed = |cause| Error::Other(format!("no backup was written: {cause}"));
            download(client, &Ledger::file(&folder)).await.map_err(|e| failed(root_cause(&*e)))?;
            None
        }
    };
    let copy_and_check = move || {
        store.map(|store| Ledger::copy(&store, &folder)).transpose()?;
        Ledger::read(&folder)?.check()
    };
    Ok(tokio::task::spawn_blocking(copy_and_check).await.map_err(Error::other)??)
}

async fn download(mut client: Client, file: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let mut chunks = client.backup(v1::Empty {}).await?.into_inner();
    let mut file = File::create(file)?;
    while let Some(chunk) = chunks.message().await? {
        file.write_all(&chunk.data)?;
    }
    Ok(())
}

/// Gives the file's size.
fn keep(file: &Path, partial: &Path, target: &Path) -> io::Result<u64> {
    File::options().write(true).open(file)?.sync_all()?;
    let bytes = file.metadata()?.len();
    fs::rename(partial, target).map(|()| bytes)
}
