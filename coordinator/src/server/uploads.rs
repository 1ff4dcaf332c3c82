//! Joins the parts of uploads. A large one waits in a nameless file.

use std::collections::HashMap;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use memsweep_proto::v1::Part;
use tempfile::SpooledTempFile;
use tonic::Status;

const MAX_BYTES_IN_MEMORY: usize = 8 << 20;
/// After this long with no part, an upload's client is taken to have gone.
const IDLE_TIMEOUT: Duration = Duration::from_mins(5);

/// By id, each with the time of its last part.
type Unfinished = HashMap<Vec<u8>, (SpooledTempFile, Instant)>;

#[derive(Clone)]
pub(crate) struct Uploads {
    folder: PathBuf,
    unfinished: Arc<Mutex<Unfinished>>,
}

impl Uploads {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, unfinished: Arc::default() }
    }

    pub(crate) async fn add(&self, part: Part) -> Result<(), Status> {
        let (id, content) = (part.upload.clone(), self.append(part).await?);
        self.unfinished().insert(id, (content, Instant::now()));
        Ok(())
    }

    /// The whole that a request's part ends, to be read from its start.
    pub(crate) async fn finish(&self, last: Option<Part>) -> Result<SpooledTempFile, Status> {
        let mut content = self.append(last.unwrap_or_default()).await?;
        content.rewind().map_err(unusable).map(|()| content)
    }

    /// The same in memory.
    pub(crate) async fn bytes(&self, last: Option<Part>) -> Result<Vec<u8>, Status> {
        let mut bytes = Vec::new();
        self.finish(last).await?.read_to_end(&mut bytes).map_err(unusable).map(|_| bytes)
    }

    async fn append(&self, Part { upload, offset, data }: Part) -> Result<SpooledTempFile, Status> {
        let new = || tempfile::spooled_tempfile_in(MAX_BYTES_IN_MEMORY, &self.folder);
        let mut content =
            self.unfinished().remove(&upload).map_or_else(new, |(content, _)| content);
        if content.stream_position().map_err(unusable)? != offset {
            // As after a restart. The client sends all of it again.
            return Err(Status::unavailable("the start of an upload is missing"));
        }
        let written =
            tokio::task::spawn_blocking(move || content.write_all(&data).map(|()| content));
        written.await.map_err(unusable)?.map_err(unusable)
    }

    fn unfinished(&self) -> MutexGuard<'_, Unfinished> {
        let mut unfinished = self.unfinished.lock().unwrap_or_else(PoisonError::into_inner);
        unfinished.retain(|_, (_, last_part)| last_part.elapsed() < IDLE_TIMEOUT);
        unfinished
    }
}

pub(crate) fn unusable(error: impl std::fmt::Display) -> Status {
    Status::aborted(format!("an upload cannot be kept: {error}"))
}
