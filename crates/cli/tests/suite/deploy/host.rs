//! Containers as local processes. Only their addresses and folders are moved: onto loopback, and
//! into the test's own folder.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use memsweep_testkit::{Process, eventually};

#[derive(Clone, Default)]
pub(super) struct Container {
    /// With the program first.
    pub(super) command: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    /// The ports that it listens on, and those that stand in for them.
    pub(super) ports: BTreeMap<String, u16>,
    /// The folders that it has, and those that stand in for them.
    pub(super) mounts: BTreeMap<String, PathBuf>,
    pub(super) folder: PathBuf,
}

/// For each `name:port` on the containers' network, its port on loopback.
pub(super) type Network = BTreeMap<String, u16>;

impl Container {
    /// A command as it would run inside.
    pub(super) fn exec(&self, network: &Network, words: &[String]) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_memsweep")).parent().unwrap();
        let path = format!("{}:{}", binary.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(&words[0]);
        command.args(words[1..].iter().map(|word| self.moved(network, word)));
        command.current_dir(&self.folder).env_clear().env("PATH", path);
        command.envs(self.env.iter().map(|(name, value)| (name, self.moved(network, value))));
        command
    }

    pub(super) fn start(&self, network: &Network) -> Process {
        Process::start(&mut self.exec(network, &self.command), &self.folder.join("log")).unwrap()
    }

    /// Waits for a check to pass, and fails with the log if the process ends first.
    pub(super) fn until(&self, process: &mut Process, passes: impl Fn() -> bool) {
        eventually("a probe to pass", || {
            let log = std::fs::read_to_string(self.folder.join("log")).unwrap();
            assert!(process.0.try_wait().unwrap().is_none(), "{:?} ended:\n{log}", self.command);
            passes().then_some(())
        });
    }

    fn moved(&self, network: &Network, word: &str) -> String {
        if let Some(port) = self.ports.get(word) {
            return port.to_string();
        }
        let (flag, value) = word.split_at(word.find("=/").map_or(0, |at| at + 1));
        if value.starts_with('/') {
            let inside = |(mount, folder): (&String, &PathBuf)| {
                Some(folder.join(Path::new(value).strip_prefix(mount).ok()?))
            };
            let path = self.mounts.iter().find_map(inside);
            return format!("{flag}{}", path.expect("a path in a volume").display());
        }
        let own = self.ports.iter().map(|(port, local)| (format!("0.0.0.0:{port}"), *local));
        let word = own.chain(network.clone()).fold(word.to_owned(), |word, (address, local)| {
            word.replace(&address, &format!("127.0.0.1:{local}"))
        });
        let word = word.replace("0.0.0.0", "127.0.0.1");
        assert!(!word.contains("://") || word.contains("127.0.0.1:"), "nothing serves {word}");
        word
    }
}

/// The status and the body, if anything answers.
pub(super) fn get(port: u16, path: &str) -> Option<(u16, String)> {
    let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").ok()?;
    stream.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.trim().to_owned()))
}
