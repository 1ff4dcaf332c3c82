use std::fs::File;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Only a hung test gets this far, however slow the machine.
const DEADLINE: Duration = Duration::from_mins(5);

/// A child process that is killed when dropped, so that no failing test leaves one behind.
pub struct Process(pub Child);

impl Process {
    /// Starts a command with both of its streams going to the end of a file.
    pub fn start(command: &mut Command, log: &Path) -> std::io::Result<Self> {
        let log = File::options().append(true).create(true).open(log)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn().map(Self)
    }

    /// A real nginx with these `server` blocks and its defaults. Its files and logs are in `folder`.
    pub fn nginx(folder: &Path, servers: &str) -> Self {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|it| format!("{it}_temp_path tmp;"));
        let http = format!("http {{ access_log access.log; {} {servers} }}", temporary.concat());
        let settings = format!("daemon off; master_process off; pid nginx.pid; events {{}} {http}");
        std::fs::write(folder.join("nginx.conf"), settings).expect("a file");
        let mut nginx = Command::new("nginx");
        nginx.args(["-c", "nginx.conf", "-e", "stderr", "-p"]).arg(folder);
        Self::start(&mut nginx, &folder.join("nginx.log")).expect("nginx")
    }

    /// Sends a signal, named as `kill` names it.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().expect("a shell").success());
    }

    /// Waits for it to end.
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process to end", || self.0.try_wait().expect("our own child"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Looks again and again until there is something to see.
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(seen) = look() {
            return seen;
        }
        assert!(began.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A port on loopback for a server that has to come back at the same address.
///
/// It is below the range from which the system numbers connections, so that none of those takes it
/// meanwhile, and this process never gives it out twice.
pub fn free_port() -> u16 {
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    eventually("a free port", || {
        let offset = std::process::id()
            .wrapping_mul(251)
            .wrapping_add(GIVEN.fetch_add(1, Ordering::Relaxed));
        let port = u16::try_from(20_000 + offset % 12_000).ok()?;
        TcpListener::bind(("127.0.0.1", port)).is_ok().then_some(port)
    })
}
