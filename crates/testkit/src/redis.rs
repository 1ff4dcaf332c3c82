use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, eventually, free_port};

/// The manual, which has the rights that a user of Redis needs.
const MANUAL: &str = include_str!("../../../docs/guides/cluster.md");

/// A real `redis-server` on loopback, which keeps no key when it is killed.
pub struct Redis {
    port: u16,
    flags: Vec<String>,
    /// What its URL has before the host.
    login: &'static str,
    folder: TempDir,
    process: Option<Process>,
}

impl Redis {
    /// Starts one with these flags.
    pub fn start(flags: &[&str]) -> Self {
        let flags = flags.iter().map(ToString::to_string).collect();
        let folder = tempfile::tempdir().expect("a folder");
        let mut redis = Self { port: free_port(), flags, login: "", folder, process: None };
        redis.restart();
        redis
    }

    /// One whose URL names a user with only the documented rights. It is in cluster mode, with all
    /// slots, if `TEST_REDIS_CLUSTER` is set.
    pub fn managed() -> Self {
        if std::env::var_os("TEST_REDIS_CLUSTER").is_none() {
            return Self::with_documented_rights(&[]);
        }
        let redis = Self::cluster_node();
        redis.say("CLUSTER ADDSLOTSRANGE 0 16383");
        redis.wait_for_cluster();
        redis
    }

    /// A node in cluster mode, as yet with no slot.
    pub fn cluster_node() -> Self {
        Self::with_documented_rights(&[
            "--cluster-enabled",
            "yes",
            "--cluster-port",
            &free_port().to_string(),
        ])
    }

    /// Joins two nodes that have all slots between them.
    pub fn meet(&self, other: &Self) {
        let bus =
            other.flags.iter().skip_while(|flag| *flag != "--cluster-port").nth(1).expect("a node");
        self.say(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", other.port));
        self.wait_for_cluster();
        other.wait_for_cluster();
    }

    fn wait_for_cluster(&self) {
        eventually("the cluster", || {
            (!self.say("EXISTS any").contains("CLUSTERDOWN")).then_some(())
        });
    }

    fn with_documented_rights(flags: &[&str]) -> Self {
        let (_, rights) =
            MANUAL.split_once("ACL SETUSER memsweep on >PASSWORD").expect("the manual's rights");
        let rights = rights.lines().next().unwrap_or_default().split_whitespace();
        let user = ["--user", "memsweep", "on", ">secret"].into_iter().chain(rights);
        let flags: Vec<_> = flags.iter().copied().chain(user).collect();
        Self { login: "memsweep:secret@", ..Self::start(&flags) }
    }

    /// Its URL.
    pub fn url(&self) -> String {
        format!("redis://{}{}", self.login, self.address())
    }

    /// Its host and port.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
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
