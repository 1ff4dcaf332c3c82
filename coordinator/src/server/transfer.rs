//! Streams a file to a client, without holding it in memory.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use futures::Stream;
use memsweep_proto::CHUNK_BYTES;
use memsweep_proto::v1::Chunk;
use memsweep_store::{Error, Ledger};
use tokio::sync::mpsc;
use tonic::Status;

use crate::writer::status;

/// The store's subfolder that holds backups until they have been sent.
const BACKUPS: &str = "unsent-backups";

struct ChunkWriter(mpsc::Sender<Result<Chunk, Status>>);

impl Write for ChunkWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES)];
        let sent = self.0.blocking_send(Ok(Chunk { data: bytes.to_vec() }));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `write` on a blocking thread, and streams what it writes. A slow client slows it down.
pub(crate) fn send(
    write: impl FnOnce(&mut dyn Write) -> Result<(), Error> + Send + 'static,
) -> impl Stream<Item = Result<Chunk, Status>> {
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, ChunkWriter(sender.clone()));
        if let Err(error) = write(&mut out).and_then(|()| Ok(out.flush()?)) {
            let _ = sender.blocking_send(Err(status(error)));
        }
    });
    futures::stream::poll_fn(move |context| receiver.poll_recv(context))
}

pub(crate) fn backup(
    ledger: &Ledger,
    sweep: Option<&str>,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let backups = ledger.folder().join(BACKUPS);
    let folder = fs::create_dir_all(&backups).and_then(|()| tempfile::tempdir_in(backups))?;
    Ok(io::copy(&mut File::open(memsweep_planner::backup(ledger, sweep, folder.path())?)?, out)
        .map(drop)?)
}

/// Deletes those that a stopped coordinator left. Each is as large as the store.
pub(crate) fn remove_unsent_backups(store: &Path) {
    let _ = fs::remove_dir_all(store.join(BACKUPS));
}
