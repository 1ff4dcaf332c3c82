//! Sending a copy of the store, which is made beside it and never holds up the writer.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use futures::Stream;
use memsweep_proto::v1::Chunk;
use memsweep_store::Ledger;
use tokio::sync::mpsc;
use tonic::Status;

const CHUNK_BYTES: u64 = 1 << 20;
/// Where in the store's folder the copies are, until they have been sent.
const COPIES: &str = "unsent-backups";

type Sender = mpsc::Sender<Result<Chunk, Status>>;

/// Each that a stopped coordinator left is as large as the store.
pub(crate) fn remove_leftovers(store: &Path) {
    let _ = fs::remove_dir_all(store.join(COPIES));
}

pub(crate) fn stream(store: PathBuf) -> impl Stream<Item = Result<Chunk, Status>> {
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        if let Err(error) = send(&store, &sender) {
            let _ = sender.blocking_send(Err(Status::aborted(format!("no backup: {error}"))));
        }
    });
    futures::stream::poll_fn(move |context| receiver.poll_recv(context))
}

fn send(store: &Path, sender: &Sender) -> io::Result<()> {
    fs::create_dir_all(store.join(COPIES))?;
    let folder = tempfile::tempdir_in(store.join(COPIES))?;
    let mut copy = File::open(Ledger::copy(store, folder.path()).map_err(io::Error::other)?)?;
    loop {
        let mut data = Vec::new();
        let is_whole = copy.by_ref().take(CHUNK_BYTES).read_to_end(&mut data)? == 0;
        if is_whole || sender.blocking_send(Ok(Chunk { data })).is_err() {
            return Ok(());
        }
    }
}
