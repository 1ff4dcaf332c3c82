//! Reading a data file whole, the limits on that, and the values that files have in common.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use memsweep_domain::{BadInput, input};
use serde::de::{self, DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// The largest file or record that is held in memory. The largest real one has under 10 MB.
pub(super) const MAX_MEGABYTES: u64 = 256;
/// Real files nest under 10 deep.
const MAX_DEPTH: usize = 64;

/// Reads a JSON file. An error gives its line, column and path of keys.
pub(crate) fn read<T: DeserializeOwned>(file: &Path) -> Result<T, BadInput> {
    let bytes = read_bytes(file).map_err(|error| unreadable(file, &error))?;
    let text = input::decode(&bytes).map_err(|error| error.at(file.display()))?;
    let text = input::mend_surrogates(&text);
    let at = |(line, column)| format!("{}:{line}:{column}", file.display());
    check_depth(&text).map_err(|(position, error)| error.at(at(position)))?;
    serde_json::from_str(&text)
        .map_err(|error| explain::<T>(&text, &error).at(at((error.line(), error.column().max(1)))))
}

/// Names a value in a file, for a fault that shows only after the file was read.
pub(crate) fn place(file: &Path, path: impl std::fmt::Display) -> String {
    format!("{} at {path}", file.display())
}

/// For `deserialize_with`: reads a word in any letter case as its lower-case form.
pub(crate) fn any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::deserialize(non_blank(deserializer)?.trim().to_lowercase().into_deserializer())
}

/// The word that [`any_case`] reads as this case of an enum.
pub(crate) fn word(case: impl Serialize) -> String {
    serde_json::json!(case).as_str().unwrap_or_default().to_owned()
}

/// For `deserialize_with`: reads text that must not be blank.
pub(crate) fn non_blank<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.trim().is_empty() { Err(de::Error::custom("the text is empty")) } else { Ok(text) }
}

/// Non-blank text, or a number as text: files give years, counts and ids both ways. A list of
/// just one is read as that one.
pub(crate) struct Scalar(pub(crate) String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Number(number) => Ok(Self(number.to_string())),
            Value::String(text) => {
                non_blank(text.into_deserializer()).map(|text| Self(text.trim().to_owned()))
            }
            Value::Array(mut list) if list.len() == 1 => {
                Self::deserialize(list.remove(0)).map_err(de::Error::custom)
            }
            _ => Err(de::Error::custom("expected text or a number")),
        }
    }
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> BadInput {
    BadInput::new(format!("cannot be read: {error}")).at(path.display())
}

pub(super) fn open(file: &Path) -> io::Result<File> {
    // Asked before opening, because opening a named pipe blocks.
    if !fs::metadata(file)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(file)
}

pub(super) fn read_bytes(file: &Path) -> io::Result<Vec<u8>> {
    let file = open(file)?;
    let metadata = file.metadata()?;
    if metadata.len() > MAX_MEGABYTES << 20 {
        return Err(io::Error::other(format!("it is larger than {MAX_MEGABYTES} MB")));
    }
    let mut bytes = Vec::with_capacity(metadata.len().try_into().unwrap_or(0));
    file.take(MAX_MEGABYTES << 20).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Refuses a text that nests too deep, with the line and column where it does.
pub(super) fn check_depth(text: &str) -> Result<(), ((usize, usize), BadInput)> {
    let error = || BadInput::new(format!("the JSON nests more than {MAX_DEPTH} levels deep"));
    too_deep(text).map_or(Ok(()), |offset| Err((input::position(text, offset), error())))
}

/// The offset of the first bracket past the limit. Serde's own limit passes over ignored fields.
fn too_deep(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let (mut offset, mut depth, mut in_string) = (0, 0_usize, false);
    while offset < bytes.len() {
        if in_string {
            offset += memchr::memchr2(b'"', b'\\', &bytes[offset..])?;
        }
        match (bytes[offset], in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => offset += 1,
            (b'[' | b'{', false) if depth == MAX_DEPTH => return Some(offset),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        offset += 1;
    }
    None
}

/// Rewords serde's error for users. Tracking the path is slow, so only a bad file pays for it.
pub(super) fn explain<T: DeserializeOwned>(text: &str, error: &serde_json::Error) -> BadInput {
    if error.is_eof() {
        let cause =
            if text.trim().is_empty() { "the file is empty" } else { "the JSON is cut off" };
        return BadInput::new(cause).hint("copy or download the file again");
    }
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    if error.is_syntax() {
        return BadInput::new(format!("not valid JSON: {message}"));
    }
    let fault = input::from_serde(message);
    match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text)) {
        Err(tracked) if tracked.path().iter().next().is_some() => {
            let path = input::excerpt(&tracked.path().to_string(), 200);
            BadInput { cause: format!("{path}: {}", fault.cause), ..fault }
        }
        _ => fault,
    }
}
