//! Bundles and backups. Each gets its name only once it is complete and has been read back, so a
//! request that fails or is dropped leaves nothing.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use memsweep_bundle::Verification;
use memsweep_proto::{upload, v1};
use memsweep_store::Ledger;
use tonic::{Response, Streaming};

use crate::client::{Client, Target};
use crate::error::{Error, Result};

const PARTIAL_PREFIX: &str = ".partial-";

impl Client {
    /// Writes a revision to a new file. Returns what verifying it found, and its size in bytes.
    pub async fn bundle(&self, sweep: &str, out: &Path) -> Result<(Verification, u64)> {
        let unwritable = |error| cannot_write(out, &error);
        let create =
            |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
        let folder = out.parent().unwrap_or(out);
        let partial = tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(folder, create);
        let partial = partial.map_err(unwritable)?;
        let file = partial.as_file().try_clone().map_err(unwritable)?;
        download(self.grpc().bundle(v1::SweepRef { sweep: sweep.into() }).await?, &file).await?;
        let verification = off_thread(move || {
            file.sync_all()?;
            memsweep_bundle::verify(&file)
        });
        let verification = verification.await?;
        let file = partial.persist_noclobber(out).map_err(|refused| unwritable(refused.error))?;
        Ok((verification, file.metadata().map_err(unwritable)?.len()))
    }

    /// Adds a verified bundle's sweep, under `name` if one is given. Returns it as `NAME@NUMBER`.
    pub async fn seed(
        &self,
        mut file: File,
        verified: Verification,
        name: Option<String>,
    ) -> Result<String> {
        // The service cannot trust its clients, so it would copy and verify the file again.
        if let Target::Store(store) = self.target().clone() {
            return off_thread(move || {
                memsweep_bundle::Unpacked::new(&file, &verified, name.as_deref())?
                    .seed(&Ledger::write(&store)?)
            })
            .await;
        }
        file.rewind().map_err(Error::other)?;
        let bundle = Some(upload(&mut self.grpc(), file).await?);
        Ok(self.grpc().seed(v1::SeedRequest { bundle, name }).await?.into_inner().sweep)
    }

    /// Reads the whole store, and fails if any of it is damaged.
    pub async fn check(&self) -> Result<()> {
        Ok(self.grpc().check(v1::Empty {}).await.map(drop)?)
    }

    /// Copies the store, or one sweep of it, into a new folder. Returns the copy's size in bytes. One with damaged blobs
    /// gets another name, and is an error.
    pub async fn backup(&self, sweep: Option<String>, folder: &Path) -> Result<u64> {
        let unwritable = |error| cannot_write(folder, &error);
        // Absolute, since SQLite would take a name that begins with `file:` for a URI.
        let destination = std::path::absolute(folder).map_err(unwritable)?;
        let parent = destination.parent().unwrap_or(&destination);
        fs::create_dir_all(parent).map_err(unwritable)?;
        let partial = tempfile::Builder::new().prefix(PARTIAL_PREFIX).tempdir_in(parent);
        let partial = partial.map_err(unwritable)?;
        let (copy, file) = (partial.path().to_owned(), Ledger::file(partial.path()));
        // The service stages its copy in the store's folder, which here may be read-only or full.
        if let Target::Store(store) = self.target().clone() {
            let copy = copy.clone();
            off_thread(move || {
                memsweep_planner::backup(&Ledger::read(&store)?, sweep.as_deref(), &copy)
            })
            .await?;
        } else {
            let failed = |error| match error {
                Error::Other(cause) => Error::Other(format!("no backup was written: {cause}")),
                bad @ Error::BadInput(_) => bad,
            };
            let chunks =
                self.grpc().backup(v1::SweepRef { sweep: sweep.unwrap_or_default() }).await;
            let chunks = chunks.map_err(|status| failed(status.into()))?;
            let file = File::create(&file).map_err(unwritable)?;
            download(chunks, &file).await.map_err(failed)?;
        }
        let checked = off_thread(move || {
            let ledger = Ledger::read(&copy)?;
            ledger.check_file().map(|()| ledger.check_blobs().err())
        });
        // When a disk is failing, a copy that has all but a few blobs is worth having.
        let damage = checked.await?;
        let kept = destination.with_added_extension(if damage.is_some() { "damaged" } else { "" });
        let keep = || {
            File::options().write(true).open(&file)?.sync_all()?;
            let bytes = file.metadata()?.len();
            fs::rename(partial.path(), &kept).map(|()| bytes)
        };
        let bytes = keep().map_err(|error| cannot_write(&kept, &error))?;
        let damaged =
            |why| Error::Other(format!("the copy is kept as {}, since {why}", kept.display()));
        damage.map(damaged).map_or(Ok(bytes), Err)
    }
}

async fn download(chunks: Response<Streaming<v1::Chunk>>, mut file: &File) -> Result<()> {
    let mut chunks = chunks.into_inner();
    while let Some(chunk) = chunks.message().await? {
        file.write_all(&chunk.data).map_err(memsweep_store::Error::from)?;
    }
    Ok(())
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> memsweep_store::Result<T> + Send + 'static,
) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(Error::other)??)
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::Other(format!("cannot write {}: {error}", path.display()))
}
