//! Sends a copy of the store. It is made in the store's folder, and never blocks the writer.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use futures::Stream;
use memsweep_proto::v1::Chunk;
use memsweep_store::Ledger;
use tonic::Status;

use crate::server::transfer;

/// The subfolder that holds copies until they have been sent.
const COPIES: &str = "unsent-backups";

/// Deletes the copies that a stopped coordinator left. Each is as large as the store.
pub(crate) fn remove_leftovers(store: &Path) {
    let _ = fs::remove_dir_all(store.join(COPIES));
}

pub(crate) fn stream(store: PathBuf) -> impl Stream<Item = Result<Chunk, Status>> {
    let failed = |error| Status::aborted(format!("no backup: {error}"));
    transfer::send(move |out| copy(&store, out).map_err(failed))
}

fn copy(store: &Path, out: &mut dyn Write) -> io::Result<()> {
    fs::create_dir_all(store.join(COPIES))?;
    let folder = tempfile::tempdir_in(store.join(COPIES))?;
    let mut copy = File::open(Ledger::copy(store, folder.path()).map_err(io::Error::other)?)?;
    io::copy(&mut copy, out).map(drop)
}
