//! Reading a file of many records, of which only a few are in memory at a time.
//!
//! They may be one JSON array, or follow one another as in JSON Lines.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Decoder, DecoderResult, UTF_8};
use memsweep_domain::{BadInput, input};
use serde::de::DeserializeOwned;

use super::json::{self, MAX_MEGABYTES, unreadable};

/// The least that is read at once.
const CHUNK_BYTES: u64 = 1 << 16;

/// Calls `take` for each record, with the place where it starts. That place is added to any
/// error from `take`. A file with no record is refused.
pub fn each<T: DeserializeOwned>(
    file: &Path,
    mut take: impl FnMut(&str, T) -> Result<(), BadInput>,
) -> Result<(), BadInput> {
    let mut buffer = Buffer::open(file)?;
    let in_array = buffer.skip('[')?;
    if buffer.peek()?.is_none_or(|next| in_array && next == ']') {
        return Err(BadInput::new("the file holds no records").at(file.display()));
    }
    loop {
        let place = buffer.place((1, 1));
        take(&place, buffer.record()?).map_err(|error| error.at(place))?;
        let has_more = if in_array { buffer.skip(',')? } else { buffer.peek()?.is_some() };
        if !has_more {
            break;
        }
        buffer.peek()?;
    }
    let is_closed = !in_array || buffer.skip(']')?;
    let cause = match (is_closed, buffer.peek()?) {
        (true, None) => return Ok(()),
        (true, Some(_)) => "not valid JSON: trailing characters",
        (false, None) => "the JSON is cut off",
        (false, Some(_)) => "not valid JSON: expected `,` or `]`",
    };
    Err(BadInput::new(cause).at(buffer.place((1, 1))))
}

/// The part of a file's text that has been read and is still needed.
struct Buffer<'a> {
    path: &'a Path,
    file: File,
    /// `None` once the file has ended.
    decoder: Option<Decoder>,
    text: String,
    /// How much of `text` has been consumed.
    start: usize,
    /// The line and column of `start` in the file. As in serde's errors, a column counts bytes.
    position: (usize, usize),
    longest_record: usize,
}

impl<'a> Buffer<'a> {
    fn open(path: &'a Path) -> Result<Self, BadInput> {
        Ok(Self {
            path,
            file: json::open(path).map_err(|error| unreadable(path, &error))?,
            decoder: Some(UTF_8.new_decoder()),
            text: String::new(),
            start: 0,
            position: (1, 1),
            longest_record: 0,
        })
    }

    fn rest(&self) -> &str {
        &self.text[self.start..]
    }

    /// The next character, once white space has been passed over.
    fn peek(&mut self) -> Result<Option<char>, BadInput> {
        loop {
            self.advance(self.rest().len() - self.rest().trim_start().len());
            if !self.rest().is_empty() || !self.grow()? {
                return Ok(self.rest().chars().next());
            }
        }
    }

    /// Passes over a mark if it is next, and says whether it was.
    fn skip(&mut self, mark: char) -> Result<bool, BadInput> {
        let is_next = self.peek()? == Some(mark);
        self.advance(if is_next { mark.len_utf8() } else { 0 });
        Ok(is_next)
    }

    fn record<T: DeserializeOwned>(&mut self) -> Result<T, BadInput> {
        // A record that runs past the buffer is parsed again. Filling the buffer first makes that rare.
        if self.rest().len() < self.longest_record {
            self.grow()?;
        }
        loop {
            let mut values = serde_json::Deserializer::from_str(self.rest()).into_iter();
            let (outcome, length) = (values.next(), values.byte_offset());
            let error = match outcome {
                Some(Ok(record)) => {
                    json::check_depth(&self.rest()[..length])
                        .map_err(|(position, error)| error.at(self.place(position)))?;
                    self.longest_record = self.longest_record.max(length);
                    self.advance(length);
                    return Ok(record);
                }
                Some(Err(error)) => error,
                None => return Err(BadInput::new("the JSON is cut off").at(self.place((1, 1)))),
            };
            if error.is_syntax()
                && let Cow::Owned(mended) = input::mend_surrogates(self.rest())
            {
                (self.text, self.start) = (mended, 0);
            } else if !error.is_eof() || !self.grow()? {
                let place = self.place((error.line(), error.column().max(1)));
                return Err(json::explain::<T>(self.rest(), &error).at(place));
            }
        }
    }

    /// Doubles the buffer. Returns false if the file has ended.
    fn grow(&mut self) -> Result<bool, BadInput> {
        let Some(mut decoder) = self.decoder.take() else { return Ok(false) };
        self.text.drain(..std::mem::take(&mut self.start));
        let room = (MAX_MEGABYTES << 20).saturating_sub(self.text.len() as u64);
        if room == 0 {
            let error = BadInput::new(format!("the record is larger than {MAX_MEGABYTES} MB"));
            return Err(error.at(self.place((1, 1))));
        }
        let wanted = (self.text.len().max(self.longest_record) as u64).max(CHUNK_BYTES).min(room);
        let mut bytes = Vec::new();
        let read = (&self.file).take(wanted).read_to_end(&mut bytes);
        let is_last = read.map_err(|error| unreadable(self.path, &error))? == 0;

        let needed = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        self.text.reserve(needed.expect("the limit is far below what overflows"));
        let (outcome, _) =
            decoder.decode_to_string_without_replacement(&bytes, &mut self.text, is_last);
        if outcome != DecoderResult::InputEmpty {
            self.advance(self.text.len());
            let cause = format!("the text is not valid {}", decoder.encoding().name());
            return Err(BadInput::new(cause).hint("save the file as UTF-8").at(self.place((1, 1))));
        }
        self.decoder = (!is_last).then_some(decoder);
        Ok(!is_last)
    }

    fn advance(&mut self, length: usize) {
        let passed = &self.rest()[..length];
        let last_line = passed.rfind('\n').map_or(length, |newline| length - newline - 1);
        self.position = self.in_file((passed.matches('\n').count() + 1, last_line + 1));
        self.start += length;
    }

    /// Where in the file a line and column of [`Self::rest`] are.
    fn in_file(&self, (line, column): (usize, usize)) -> (usize, usize) {
        let (first_line, first_column) = self.position;
        (first_line + line - 1, if line == 1 { first_column + column - 1 } else { column })
    }

    fn place(&self, position: (usize, usize)) -> String {
        let (line, column) = self.in_file(position);
        format!("{}:{line}:{column}", self.path.display())
    }
}
