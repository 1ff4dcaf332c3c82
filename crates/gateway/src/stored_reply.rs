//! Replies as the ledger stores them, which is the same for every wire format.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Completion {
    /// Its text. Never empty, and cut off only if that was allowed.
    pub text: String,
    pub served_by: Option<String>,
}

pub(crate) trait StoredReply: Sized {
    fn to_bytes(&self) -> Vec<u8>;
    fn from_bytes(bytes: &[u8]) -> Option<Self>;
}

impl StoredReply for Completion {
    fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data serializes")
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}

/// Vectors of one length: that length, then their numbers, all little-endian. A fifth of the JSON.
impl StoredReply for Vec<Vec<f32>> {
    fn to_bytes(&self) -> Vec<u8> {
        let length = self.first().map_or(0, Vec::len) as u64;
        let numbers = self.iter().flatten().flat_map(|number| number.to_le_bytes());
        length.to_le_bytes().into_iter().chain(numbers).collect()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (length, numbers) = bytes.split_first_chunk()?;
        let length = usize::try_from(u64::from_le_bytes(*length)).ok().filter(|n| *n > 0)?;
        let vectors = numbers.as_chunks().0.chunks(length);
        Some(
            vectors
                .map(|vector| vector.iter().copied().map(f32::from_le_bytes).collect())
                .collect(),
        )
    }
}
