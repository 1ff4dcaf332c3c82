//! What a program prints, less its secrets.

use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use memsweep_domain::bridge::Program;
use memsweep_domain::input::excerpt;
use memsweep_domain::redact::Redactor;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Console;
use super::launch::passed_variables;

/// Of a job's output, the most that is kept.
const MAX_BYTES: usize = 64 << 10;
const MAX_LINES_SHOWN: usize = 12;
/// Written to the program's own pipe. Once it comes out, so has all that was printed before.
const MARKER: &[u8] = b"\0memsweep\0\n";
const MARKER_TIMEOUT: Duration = Duration::from_secs(1);

/// The last of what was printed for one job.
#[derive(Default)]
pub struct Log(Mutex<String>);

impl Log {
    pub(super) fn push(&self, text: &str) {
        append(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), text);
    }

    pub fn into_text(self) -> String {
        let mut text = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        trim(&mut text);
        text
    }
}

pub(super) struct Output {
    shared: Arc<Shared>,
    /// `None` until there is a program that prints to it.
    pipe: Option<PipeWriter>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    caught_up: Notify,
}

#[derive(Default)]
struct State {
    /// Each line of the worker's variables that it was passed, since output is shown line by line.
    passed: Vec<String>,
    /// Knows the secrets among those, and in its `env`, command and options.
    redactor: Redactor,
    /// Since its memory was opened, and since this was last taken.
    recent: String,
    new: String,
}

impl Output {
    pub(super) fn new(program: &Program) -> Self {
        let mut state = State::default();
        state.redactor.program(&mut program.clone());
        for name in passed_variables(program) {
            let value = std::env::var(&name).unwrap_or_default();
            state.redactor.variable(&name, &value);
            // A short value, such as `1`, is no key, and is found in any text.
            state.passed.extend(value.lines().filter(|line| line.len() >= 8).map(str::to_owned));
        }
        Self { shared: Shared { state: state.into(), ..Shared::default() }.into(), pipe: None }
    }

    /// Gives the pipe for the program to print to. It is drained, so that the program never blocks.
    pub(super) fn capture(&mut self, name: &str, console: Console) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let (shared, name) = (Arc::clone(&self.shared), name.to_owned());
        std::thread::Builder::new()
            .spawn(move || shared.drain(BufReader::new(reader), &name, console))?;
        self.pipe.insert(writer).try_clone()
    }

    /// Forgets the last memory's output, and learns the secrets in the next one's options.
    pub(super) fn begin(&self, options: &str) {
        let mut state = self.shared.lock();
        state.redactor.variable("options", options);
        state.recent.clear();
    }

    /// All that has been printed since this was last called.
    pub(super) async fn take(&self) -> String {
        if self.pipe.as_ref().is_some_and(|mut pipe| pipe.write_all(MARKER).is_ok()) {
            let _ = timeout(MARKER_TIMEOUT, self.shared.caught_up.notified()).await;
        }
        let mut state = self.shared.lock();
        let new = std::mem::take(&mut state.new);
        state.hide(&new)
    }

    pub(super) fn last_lines(&self) -> String {
        let state = self.shared.lock();
        last_lines(state.hide(&state.recent).as_bytes())
    }

    pub(super) fn hide(&self, text: &str) -> String {
        self.shared.lock().hide(text)
    }
}

impl Shared {
    fn drain(&self, mut reader: impl BufRead, name: &str, console: Console) {
        let mut line = Vec::new();
        while let Ok(1..) = reader.by_ref().take(MAX_BYTES as u64).read_until(b'\n', &mut line) {
            let before_marker = line.strip_suffix(MARKER);
            let text = String::from_utf8_lossy(before_marker.unwrap_or(&line));
            append(&mut self.lock().recent, &text);
            append(&mut self.lock().new, &text);
            if let Console::Echoed(echo) = console
                && !text.is_empty()
            {
                let text = self.lock().hide(text.trim_end());
                echo(&format!("[{name}] {text}"));
            }
            if before_marker.is_some() {
                self.caught_up.notify_one();
            }
            line.clear();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn hide(&self, text: &str) -> String {
        let text =
            self.passed.iter().fold(text.to_owned(), |text, it| text.replace(it, "[hidden]"));
        self.redactor.message(&text)
    }
}

/// It is trimmed only now and then, since that moves all of it.
fn append(kept: &mut String, text: &str) {
    kept.push_str(text);
    if kept.len() > 2 * MAX_BYTES {
        trim(kept);
    }
}

/// Drops whole lines if it can, since half of a secret would not be redacted.
fn trim(text: &mut String) {
    if let excess @ 1.. = text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES)) {
        let rest_of_line = text[excess..].trim_end().find('\n').map_or(0, |at| at + 1);
        text.replace_range(..excess + rest_of_line, "[earlier output left out]\n");
    }
}

pub(super) fn last_lines(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(printed);
    let lines = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    lines.tail(MAX_LINES_SHOWN).map(|line| excerpt(line, 300)).join("\n")
}
