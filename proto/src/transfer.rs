//! Content of any size, to and from the coordinator.

use std::io::{Read, Write};

use memsweep_domain::Key;
use tonic::Status;

use crate::v1::{BlobRef, Chunk, Part};
use crate::{CHUNK_BYTES, Client};

/// Sends all but the last part of some content, and gives that part for a request to carry.
pub async fn upload(client: &mut Client, mut content: impl Read) -> Result<Part, Status> {
    let (upload, mut offset) = (Key::random().0, 0);
    loop {
        let mut part = Part { upload: upload.into(), offset, data: Vec::new() };
        let read = content.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut part.data);
        if read.map_err(|why| Status::aborted(format!("cannot read an upload: {why}")))?
            < CHUNK_BYTES
        {
            return Ok(part);
        }
        client.put_part(part).await?;
        offset += CHUNK_BYTES as u64;
    }
}

pub async fn put_blob(mut client: Client, hash: Key, content: impl Read) -> Result<(), Status> {
    let last = upload(&mut client, content).await?;
    let stored = client.put_blob(last).await?.into_inner();
    check_hash(hash, crate::key(&stored.hash)?)
}

/// Gives `out` back with the blob's content written to it.
pub async fn get_blob<W: Write>(mut client: Client, hash: Key, mut out: W) -> Result<W, Status> {
    let mut chunks = client.get_blob(BlobRef { hash: hash.0.to_vec() }).await?.into_inner();
    let mut hasher = blake3::Hasher::new();
    while let Some(Chunk { data }) = chunks.message().await? {
        hasher.update(&data);
        out.write_all(&data)
            .map_err(|why| Status::aborted(format!("cannot keep a blob: {why}")))?;
    }
    check_hash(hash, Key(hasher.finalize().into())).map(|()| out)
}

fn check_hash(sent: Key, received: Key) -> Result<(), Status> {
    if sent == received { Ok(()) } else { Err(Status::unavailable("a blob did not arrive whole")) }
}
