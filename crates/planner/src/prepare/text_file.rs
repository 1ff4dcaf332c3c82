//! Reading the text files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use memsweep_domain::{BadInput, Result, input};

/// The limit for a sweep file or a prompt. Real ones have a few kilobytes.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads a sweep file or a prompt, however it was saved.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| BadInput::new(format!("cannot be read: {error}")))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(BadInput::new("is larger than the limit of 1 MB"));
        }
        Ok(input::decode(&bytes)?.replace("\r\n", "\n"))
    };
    read().map_err(|error| error.at(path.display()))
}
