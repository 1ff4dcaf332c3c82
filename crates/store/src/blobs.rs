//! Large values, compressed and stored once by the hash of their content.

use std::cell::RefCell;

use memsweep_domain::Key;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::get_frame_content_size;

use crate::sql::key;
use crate::{Error, Ledger, Result};

/// Keeps every row far below SQLite's limit on one value.
const PART_BYTES: usize = 1 << 20;
const ZSTD_LEVEL: i32 = 1;

thread_local! {
    /// Reused, since creating a zstd context takes longer than compressing a small blob.
    static PACKER: RefCell<Compressor<'static>> =
        Compressor::new(ZSTD_LEVEL).expect("the level is a valid one").into();
    static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A value in its stored form. Packing and unpacking need no ledger, so they need not hold it up.
#[derive(Debug)]
pub struct Blob {
    hash: Key,
    packed: Vec<u8>,
}

impl Blob {
    /// Hashes and compresses.
    pub fn pack(content: &[u8]) -> Self {
        let packed = PACKER.with_borrow_mut(|packer| packer.compress(content));
        Self { hash: Key::of_bytes(content), packed: packed.expect("memory is all it needs") }
    }

    /// The content, checked against its hash.
    pub fn unpack(&self) -> Result<Vec<u8>> {
        // A damaged frame may state any size, so a large one is not allocated up front.
        let streamed = || self.checked(zstd::decode_all(self.packed.as_slice()).ok()?);
        (self.unpack_within(PART_BYTES).or_else(streamed))
            .ok_or_else(|| Error::Damaged(format!("blob {} has been altered", self.hash)))
    }

    /// The content, if it is whole and no larger than this.
    pub fn unpack_within(&self, most_bytes: usize) -> Option<Vec<u8>> {
        let stated = get_frame_content_size(&self.packed).ok()??;
        let size = usize::try_from(stated).ok().filter(|size| *size <= most_bytes)?;
        let content = UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(&self.packed, size));
        self.checked(content.ok()?)
    }

    fn checked(&self, content: Vec<u8>) -> Option<Vec<u8>> {
        (Key::of_bytes(&content) == self.hash).then_some(content)
    }
}

impl Ledger {
    pub fn put_blob(&self, blob: &Blob) -> Result<Key> {
        if !self.has_blob(blob.hash)? {
            for (part, bytes) in blob.packed.chunks(PART_BYTES).enumerate() {
                self.execute("INSERT INTO blobs VALUES (?, ?, ?)", (blob.hash.0, part, bytes))?;
            }
        }
        Ok(blob.hash)
    }

    pub fn has_blob(&self, hash: Key) -> Result<bool> {
        Ok(self.first("SELECT 1 FROM blobs WHERE hash = ?", [hash.0], |_| Ok(()))?.is_some())
    }

    pub fn blob(&self, hash: Key) -> Result<Option<Blob>> {
        let sql = "SELECT bytes FROM blobs WHERE hash = ? ORDER BY part";
        let parts: Vec<Vec<u8>> = self.all(sql, [hash.0], |row| row.get(0))?;
        Ok((!parts.is_empty()).then(|| Blob { hash, packed: parts.concat() }))
    }

    /// A blob, if it is stored and takes less room than this.
    pub fn small_blob(&self, hash: Key, most_bytes: usize) -> Result<Option<Blob>> {
        let sql = "SELECT bytes FROM blobs WHERE hash = ? AND part = 0 AND length(bytes) < ?";
        self.first(sql, (hash.0, most_bytes.min(PART_BYTES)), |row| {
            Ok(Blob { hash, packed: row.get(0)? })
        })
    }

    /// Every blob's hash, and its size as stored.
    pub fn blob_sizes(&self) -> Result<Vec<(Key, u64)>> {
        let sql = "SELECT hash, sum(length(bytes)) FROM blobs GROUP BY hash";
        self.all(sql, [], |row| Ok((key(row, 0)?, row.get(1)?)))
    }

    /// Deletes blobs, and gives their room back to the disk.
    pub fn delete_blobs(&self, hashes: impl IntoIterator<Item = Key>) -> Result<()> {
        for hash in hashes {
            self.execute("DELETE FROM blobs WHERE hash = ?", [hash.0])?;
        }
        // It frees a page for each row that is read.
        self.all("PRAGMA incremental_vacuum", [], |_| Ok(())).map(drop)
    }

    /// Reads a blob of JSON that something else in the ledger names.
    pub fn document<T: DeserializeOwned>(&self, hash: Key) -> Result<T> {
        let damaged = |what| Error::Damaged(format!("blob {hash} {what}"));
        let blob = self.blob(hash)?.ok_or_else(|| damaged("is missing".to_owned()))?;
        serde_json::from_slice(&blob.unpack()?)
            .map_err(|error| damaged(format!("cannot be read: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_of_many_parts_comes_back_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::write(folder.path()).unwrap();
        let noise: Vec<u8> =
            (0..80_000u32).flat_map(|n| Key::of_bytes(&n.to_le_bytes()).0).collect();
        let hash = ledger.put_blob(&Blob::pack(&noise)).unwrap();
        ledger.put_blob(&Blob::pack(&noise)).unwrap();
        assert_eq!(ledger.blob(hash).unwrap().unwrap().unpack().unwrap(), noise);

        assert!(ledger.small_blob(hash, usize::MAX).unwrap().is_none());

        assert_eq!(ledger.execute("DELETE FROM blobs WHERE part = 1", []).unwrap(), 1);
        assert!(matches!(ledger.blob(hash).unwrap().unwrap().unpack(), Err(Error::Damaged(_))));
    }

    #[test]
    fn a_blob_that_packs_small_may_still_be_too_large_to_unpack() {
        let ledger = Ledger::scratch().unwrap();
        let hash = ledger.put_blob(&Blob::pack(&[7; 1000])).unwrap();
        let blob = ledger.small_blob(hash, 100).unwrap().unwrap();
        assert_eq!(blob.unpack_within(999), None);
        assert_eq!(blob.unpack_within(1000), Some(vec![7; 1000]));
        assert_eq!(Blob { hash: Key([0; 32]), ..blob }.unpack_within(1000), None);
    }
}
