use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, eventually, free_port};

/// A real `redis-server` on loopback, which keeps nothing when it is killed.
pub struct Redis {
    port: u16,
    flags: Vec<String>,
    folder: TempDir,
    process: Option<Process>,
}

impl Redis {
    /// Starts one with these flags.
    pub fn start(flags: &[&str]) -> Self {
        let flags = flags.iter().map(ToString::to_string).collect();
        let folder = tempfile::tempdir().expect("a folder");
        let mut redis = Self { port: free_port(), flags, folder, process: None };
        redis.restart();
        redis
    }

    /// Its address.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Its process's id, unless it has been killed.
    pub fn id(&self) -> Option<u32> {
        self.process.as_ref().map(|process| process.0.id())
    }

    /// Kills it.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it again, empty, at the same address.
    pub fn restart(&mut self) {
        self.kill();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", ""]);
        command.args(&self.flags).current_dir(&self.folder);
        let log = self.folder.path().join("log");
        let process =
            self.process.insert(Process::start(&mut command, &log).expect("redis-server"));
        eventually("Redis to listen", || {
            let ended = process.0.try_wait().expect("our own child").is_some();
            assert!(!ended, "{}", std::fs::read_to_string(&log).unwrap_or_default());
            TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
    }

    /// Sends one command, and gives the first line of the reply.
    pub fn say(&self, command: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).expect("Redis listens");
        write!(stream, "{command}\r\n").expect("a request");
        BufReader::new(stream).lines().next().and_then(Result::ok).expect("a reply")
    }
}
