use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Process;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/provider_sim.py");

/// A strict provider that counts what it serves and bills, independently of memsweep.
///
/// Its replies are canned. A model named `judge-yes`, `judge-no`, `judge-garbage` or `empty` does
/// as its name says, and any other gives a hash of its prompt.
pub struct Simulator {
    /// Its base URL.
    pub url: String,
    _process: Process,
}

impl Simulator {
    /// Starts it with these flags.
    pub fn start(flags: &str) -> Self {
        let mut python = Command::new("python3");
        python.arg(SCRIPT).args(flags.split_whitespace());
        let mut process = Process(python.stdout(Stdio::piped()).spawn().expect("python3"));
        let mut lines = BufReader::new(process.0.stdout.take().expect("a pipe")).lines();
        let url = lines.next().and_then(Result::ok).expect("the simulator prints its address");
        Self { url, _process: process }
    }

    /// What it has served and refused.
    pub fn books(&self) -> Value {
        self.ask("GET /stats", "")
    }

    /// Has requests fail as the script's `Incident` with these fields says.
    pub fn incident(&self, fields: &Value) {
        self.ask("POST /incidents", &fields.to_string());
    }

    fn ask(&self, target: &str, body: &str) -> Value {
        let address = self.url.trim_start_matches("http://").trim_end_matches("/v1");
        let mut stream = TcpStream::connect(address).expect("the simulator listens");
        write!(stream, "{target} HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .expect("a request");
        let mut reply = BufReader::new(stream);
        reply.by_ref().lines().map_while(Result::ok).find(String::is_empty);
        let mut values = serde_json::Deserializer::from_reader(reply).into_iter();
        values.next().and_then(Result::ok).expect("a reply in JSON")
    }

    /// One count from its books.
    pub fn count(&self, name: &str) -> u64 {
        self.books()[name].as_u64().expect("a count that it keeps")
    }
}
