//! Blobs that a store need not have yet. Past a size they move to a temporary file, which has no
//! name, and so is gone however the process ends.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use memsweep_domain::{BadInput, Key};
use memsweep_proto::to_json;
use memsweep_store::{Error, Ledger};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;

/// Most datasets fit, and so need no folder that can be written.
const MAX_BYTES_IN_MEMORY: usize = 96 << 20;

/// Documents by hash. Clones share one file, which only grows.
#[derive(Clone)]
pub struct Blobs {
    spool: Arc<Mutex<SpooledTempFile>>,
    /// Where each starts in the spool, and its length.
    spans: HashMap<Key, (u64, usize)>,
}

impl Default for Blobs {
    fn default() -> Self {
        Self::with_memory_limit(MAX_BYTES_IN_MEMORY)
    }
}

impl Blobs {
    fn with_memory_limit(max_bytes: usize) -> Self {
        Self { spool: Arc::new(SpooledTempFile::new(max_bytes).into()), spans: HashMap::new() }
    }

    pub fn hashes(&self) -> impl Iterator<Item = &Key> {
        self.spans.keys()
    }

    /// Keeps a document as JSON, and gives its hash.
    pub(crate) fn put(&mut self, document: &impl Serialize) -> Result<Key, BadInput> {
        let json = to_json(document).into_bytes();
        let hash = Key::of_bytes(&json);
        if !self.spans.contains_key(&hash) {
            let mut spool = self.spool.lock().unwrap_or_else(PoisonError::into_inner);
            let start = spool.seek(SeekFrom::End(0)).map_err(unusable)?;
            spool.write_all(&json).map_err(unusable)?;
            self.spans.insert(hash, (start, json.len()));
        }
        Ok(hash)
    }

    pub fn get(&self, hash: Key) -> Result<Option<Vec<u8>>, BadInput> {
        let Some(&(start, length)) = self.spans.get(&hash) else { return Ok(None) };
        let mut spool = self.spool.lock().unwrap_or_else(PoisonError::into_inner);
        let mut json = vec![0; length];
        spool.seek(SeekFrom::Start(start)).map_err(unusable)?;
        spool.read_exact(&mut json).map_err(unusable)?;
        Ok(Some(json))
    }

    /// From here, or else from the ledger.
    pub(crate) fn or_stored<T: DeserializeOwned>(
        &self,
        ledger: &Ledger,
        hash: Key,
    ) -> Result<T, Error> {
        self.document(hash)?.map_or_else(|| ledger.document(hash), Ok)
    }

    pub(crate) fn document<T: DeserializeOwned>(&self, hash: Key) -> Result<Option<T>, BadInput> {
        self.get(hash)?.map(|json| serde_json::from_slice(&json).map_err(unusable)).transpose()
    }
}

fn unusable(error: impl Display) -> BadInput {
    BadInput::new(format!("cannot hold a copy of the data: {error}"))
        .at(std::env::temp_dir().display())
        .hint("set TMPDIR to a folder with as much room as the data takes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_come_back_the_same_from_memory_and_from_disk() {
        let (mut blobs, mut kept) = (Blobs::with_memory_limit(100), Vec::new());
        for length in [30, 40, 30, 200, 5] {
            let text = "x".repeat(length);
            kept.push((blobs.put(&text).unwrap(), text));
            assert_eq!(blobs.spool.lock().unwrap().is_rolled(), kept.len() > 3);
            for (hash, text) in kept.iter().rev() {
                assert_eq!(blobs.document::<String>(*hash).unwrap().as_ref(), Some(text));
            }
        }
        assert_eq!(blobs.hashes().count(), 4);
        assert_eq!(blobs.get(Key::of_bytes(b"absent")), Ok(None));
    }
}
