//! Large values, compressed and stored once by the hash of their content.

use std::cell::RefCell;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use memsweep_domain::{BadInput, Key};
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;
use zstd::bulk::Compressor;
use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, ResetDirective};

use crate::sql::key;
use crate::{Error, Ledger, Result};

/// Twice the largest state of a bridged system.
const MAX_BLOB_BYTES: u64 = 4 << 30;
/// Keeps every row far below SQLite's limit on one value.
const PART_BYTES: usize = 1 << 20;
const ZSTD_LEVEL: i32 = 1;
const PARTS: &str = "SELECT bytes FROM blobs WHERE hash = ? ORDER BY part";
const ALTERED: &str = "does not have its hash";

thread_local! {
    /// Reused, since creating a zstd context takes longer than compressing a small blob.
    static PACKER: RefCell<Compressor<'static>> =
        Compressor::new(ZSTD_LEVEL).expect("the level is a valid one").into();
    static UNPACKER: RefCell<DCtx<'static>> = RefCell::default();
}

/// A small value in its stored form. Packing and unpacking need no ledger, so they need not hold it up.
#[derive(Debug)]
pub struct Blob {
    hash: Key,
    packed: Vec<u8>,
}

impl Blob {
    pub fn pack(content: &[u8]) -> Self {
        let packed = PACKER.with_borrow_mut(|packer| packer.compress(content));
        Self { hash: Key::of_bytes(content), packed: packed.expect("memory is all it needs") }
    }

    /// The content, if it is whole and no larger than this.
    pub fn unpack_within(&self, max_bytes: usize) -> Option<Vec<u8>> {
        let mut content = Vec::with_capacity(max_bytes);
        UNPACKER.with_borrow_mut(|zstd| zstd.decompress(&mut content, &self.packed)).ok()?;
        (Key::of_bytes(&content) == self.hash).then_some(content)
    }
}

/// A value of any size in its stored form. A large one waits in a nameless file.
pub struct Upload {
    hash: Key,
    packed: SpooledTempFile,
}

impl Upload {
    pub fn pack(store: &Path, mut content: impl Read + Seek) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        if hasher.update_reader(content.by_ref().take(MAX_BLOB_BYTES + 1))?.count() > MAX_BLOB_BYTES
        {
            return Err(BadInput::new("a history or a memory is larger than 4 GB").into());
        }
        let mut zstd =
            zstd::Encoder::new(tempfile::spooled_tempfile_in(PART_BYTES, store), ZSTD_LEVEL)?;
        content.rewind()?;
        io::copy(&mut content, &mut zstd)?;
        let mut packed = zstd.finish()?;
        packed.rewind()?;
        Ok(Self { hash: Key(hasher.finalize().into()), packed })
    }
}

impl Ledger {
    pub fn put_blob(&self, blob: &Blob) -> Result<Key> {
        self.put_parts(blob.hash, blob.packed.as_slice())
    }

    pub fn put_upload(&self, upload: Upload) -> Result<Key> {
        self.put_parts(upload.hash, upload.packed)
    }

    /// Takes the blobs of a scratch ledger.
    pub fn copy_blobs(&self, from: &Self) -> Result<()> {
        from.blob_sizes()?.into_iter().try_for_each(|(hash, _)| {
            let parts: Vec<Vec<u8>> = from.all(PARTS, [hash.0], |row| row.get(0))?;
            self.put_parts(hash, parts.concat().as_slice()).map(drop)
        })
    }

    /// Writes only the parts that differ from those stored, and so replaces a damaged blob.
    fn put_parts(&self, hash: Key, mut packed: impl Read) -> Result<Key> {
        let (mut part, mut bytes) = (0, Vec::new());
        while packed.by_ref().take(PART_BYTES as u64).read_to_end(&mut bytes)? > 0 {
            let sql = "INSERT INTO blobs VALUES (?1, ?2, ?3)
                       ON CONFLICT DO UPDATE SET bytes = ?3 WHERE bytes != ?3";
            self.execute(sql, (hash.0, part, &bytes))?;
            bytes.clear();
            part += 1;
        }
        self.execute("DELETE FROM blobs WHERE hash = ? AND part >= ?", (hash.0, part)).map(|_| hash)
    }

    pub fn has_blob(&self, hash: Key) -> Result<bool> {
        Ok(self.first("SELECT 1 FROM blobs WHERE hash = ?", [hash.0], |_| Ok(()))?.is_some())
    }

    /// Writes out a blob's content, a piece at a time. Only at the end does it know if that was right.
    pub fn read_blob(&self, hash: Key, out: &mut dyn Write) -> Result<()> {
        let damaged = |how| {
            Error::Damaged(format!(
                "blob {hash:.12} {how}; to replace it, `run` the sweep's file or `seed` its bundle again"
            ))
        };
        let mut statement = self.connection.prepare_cached(PARTS)?;
        let (mut parts, mut hasher) = (statement.query([hash.0])?, blake3::Hasher::new());
        let mut piece = Vec::with_capacity(DCtx::out_size());
        UNPACKER.with_borrow_mut(|zstd| -> Result<()> {
            let _ = zstd.reset(ResetDirective::SessionOnly);
            while let Some(part) = parts.next()? {
                let mut input = InBuffer::around(part.get_ref(0)?.as_blob().unwrap_or_default());
                while input.pos < input.src.len() || piece.len() == piece.capacity() {
                    piece.clear();
                    zstd.decompress_stream(&mut OutBuffer::around(&mut piece), &mut input)
                        .map_err(|_| damaged(ALTERED))?;
                    hasher.update(&piece);
                    out.write_all(&piece)?;
                }
            }
            Ok(())
        })?;
        if hasher.finalize() == hash.0 {
            return Ok(());
        }
        Err(damaged(if self.has_blob(hash)? { ALTERED } else { "is missing" }))
    }

    /// Those that are missing or altered.
    pub fn damaged_blobs(&self, hashes: impl IntoIterator<Item = Key>) -> Result<Vec<Key>> {
        let damaged = |hash| match self.read_blob(hash, &mut io::sink()) {
            Err(Error::Damaged(_)) => Some(Ok(hash)),
            outcome => outcome.err().map(Err),
        };
        hashes.into_iter().filter_map(damaged).collect()
    }

    /// A blob, if it is stored and takes less room than this.
    pub fn small_blob(&self, hash: Key, max_bytes: usize) -> Result<Option<Blob>> {
        let sql = "SELECT CAST(bytes AS BLOB) FROM blobs WHERE hash = ? AND part = 0 AND length(bytes) < ?";
        self.first(sql, (hash.0, max_bytes.min(PART_BYTES)), |row| {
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
        let mut json = Vec::new();
        self.read_blob(hash, &mut json)?;
        serde_json::from_slice(&json)
            .map_err(|error| Error::Damaged(format!("blob {hash} cannot be read: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_of_many_parts_is_known_to_be_damaged_and_is_mended_by_an_upload() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::write(folder.path()).unwrap();
        let noise: Vec<u8> =
            (0..81_920u32).flat_map(|n| Key::of_bytes(&n.to_le_bytes()).0).collect();
        let hash = ledger.put_blob(&Blob::pack(&noise)).unwrap();
        assert!(ledger.small_blob(hash, usize::MAX).unwrap().is_none());
        for damage in [
            "DELETE FROM blobs WHERE part = 1",
            "DELETE FROM blobs WHERE part = 2",
            "UPDATE blobs SET bytes = zeroblob(length(bytes)) WHERE part = 1",
            "UPDATE blobs SET part = 5 WHERE part = 0",
        ] {
            assert_eq!(ledger.execute(damage, []).unwrap(), 1);
            assert_eq!(ledger.damaged_blobs([hash]).unwrap(), [hash], "{damage}");

            ledger
                .put_upload(Upload::pack(folder.path(), io::Cursor::new(&noise)).unwrap())
                .unwrap();
            let mut content = Vec::new();
            ledger.read_blob(hash, &mut content).unwrap();
            assert!(content == noise, "{damage}");
        }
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
