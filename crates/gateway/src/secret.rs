use std::fmt;

use memsweep_domain::{BadInput, Key};

/// An API key, which cannot be printed.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// Checks the value of a variable that is to hold a key.
    pub fn new(variable: &str, value: Option<&str>) -> Result<Self, BadInput> {
        match value.unwrap_or_default().trim() {
            "" => Err(BadInput::new(format!("`{variable}` is not set"))),
            key if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Self(key.to_owned())),
            _ => Err(BadInput::new(format!("`{variable}` holds characters that no key has"))),
        }
    }

    /// A salted hash, by which the same key can be known again without being stored.
    pub fn fingerprint(&self, salt: &str) -> Key {
        Key::of("fingerprint", &(salt, &self.0))
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }

    /// Takes the key out of a provider's words, since some quote the key that they refuse.
    pub(crate) fn redact(&self, text: &str) -> String {
        // Local servers take any key, and one like `x` or `none` would be found in every sentence.
        const MIN_KEY_LEN: usize = 8;
        if self.0.len() < MIN_KEY_LEN { text.to_owned() } else { text.replace(&self.0, "[key]") }
    }
}

impl From<&str> for Secret {
    fn from(key: &str) -> Self {
        Self(key.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[key]")
    }
}
