use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::BadInput;

/// A BLAKE3 hash that names a job, a call or a blob by what went into it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub [u8; 32]);

impl Key {
    /// Hashes a value as JSON. `kind` keeps equal values of different meaning apart.
    pub fn of(kind: &str, value: &impl Serialize) -> Self {
        Self::of_bytes(&serde_json::to_vec(&(kind, value)).expect("plain data serializes"))
    }

    pub fn random() -> Self {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the system gives random numbers");
        Self(bytes)
    }

    /// Hashes bytes as they are: the name of a blob.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// The same for content that may not fit in memory.
    pub fn of_reader(content: impl std::io::Read) -> std::io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(content)?.finalize().into()))
    }
}

impl fmt::Display for Key {
    /// Hexadecimal. A precision, as in `{key:.12}`, shortens it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

impl FromStr for Key {
    type Err = BadInput;

    fn from_str(hex: &str) -> Result<Self, BadInput> {
        let hash = blake3::Hash::from_hex(hex).map_err(|error| BadInput::new(error.to_string()))?;
        Ok(Self(hash.into()))
    }
}

impl TryFrom<&[u8]> for Key {
    type Error = std::array::TryFromSliceError;

    fn try_from(bytes: &[u8]) -> Result<Self, Self::Error> {
        bytes.try_into().map(Self)
    }
}

crate::serde_as_text!(Key);

/// Leaves a field out of the JSON while it has its default, so that adding a field changes no key.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
