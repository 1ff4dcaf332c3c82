//! A bundle on its way from or to a coordinator. Neither is ever in memory whole.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use futures::Stream;
use memsweep_proto::v1::{Chunk, SeedRequest};
use memsweep_store::Ledger;
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use crate::writer::status;

const CHUNK_BYTES: usize = 256 << 10;

struct Chunks(mpsc::Sender<Result<Chunk, Status>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Chunk { data: bytes.to_vec() }));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Reads through a connection of its own, as a report does.
pub(crate) fn send(store: PathBuf, sweep: String) -> impl Stream<Item = Result<Chunk, Status>> {
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let out = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender.clone()));
        if let Err(error) =
            Ledger::read(&store).and_then(|it| memsweep_bundle::pack(&it, &sweep, out))
        {
            let _ = sender.blocking_send(Err(status(error)));
        }
    });
    futures::stream::poll_fn(move |context| receiver.poll_recv(context))
}

/// Gives a file that goes when it is closed, and the name that was asked for.
pub(crate) async fn receive(
    store: &Path,
    mut parts: Streaming<SeedRequest>,
) -> Result<(File, Option<String>), Status> {
    let unwritable = |error| Status::aborted(format!("the bundle cannot be kept: {error}"));
    let (mut file, mut name) = (tempfile::tempfile_in(store).map_err(unwritable)?, None);
    while let Some(part) = parts.message().await? {
        file.write_all(&part.data).map_err(unwritable)?;
        name = name.or(part.name);
    }
    Ok((file, name))
}
