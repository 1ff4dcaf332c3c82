//! Ctrl-C, SIGTERM, and the SIGHUP of a terminal that is closed. For the Python package, which has
//! no terminal, the end of stdin takes the place of that.

use std::io;
use std::sync::{LazyLock, OnceLock};

use memsweep_client::Error;
use tokio::sync::watch;

/// How often the process has been asked to stop.
static RECEIVED: LazyLock<watch::Sender<u32>> = LazyLock::new(watch::Sender::default);
static HANDLERS: OnceLock<io::Result<()>> = OnceLock::new();

/// Whether these signals are caught. From then on they no longer end the process.
pub(crate) fn are_caught() -> bool {
    HANDLERS.get().is_some()
}

pub(crate) fn was_interrupted() -> bool {
    *RECEIVED.borrow() > 0
}

pub(crate) struct Signals {
    seen: u32,
}

impl Signals {
    pub(crate) fn listen() -> Result<Self, Error> {
        Self::listen_if(true)
    }

    /// If `wanted` is false, a signal still ends the process, and [`Self::next`] never resolves.
    pub(crate) fn listen_if(wanted: bool) -> Result<Self, Error> {
        if wanted {
            HANDLERS.get_or_init(count_on_own_thread).as_ref().map_err(Error::other)?;
        }
        Ok(Self { seen: 0 })
    }

    pub(crate) async fn next(&mut self) {
        let _ = RECEIVED.subscribe().wait_for(|received| *received > self.seen).await;
        self.seen += 1;
    }

    /// Awaits `work`. A signal drops it, and gives an error with this message.
    pub(crate) async fn interruptible<T>(
        work: impl Future<Output = Result<T, Error>>,
        message: &str,
    ) -> Result<T, Error> {
        let mut signals = Self::listen()?;
        tokio::select! {
            outcome = work => outcome,
            () = signals.next() => Err(Error::other(message)),
        }
    }
}

/// Every other thread may be waiting for a full pipe.
fn count_on_own_thread() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _context = runtime.enter();
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        if !is_hangup_ignored() {
            let mut hangup = signal(SignalKind::hangup())?;
            // The shell and the kernel each send one, so it never counts as a second Ctrl-C.
            runtime.spawn(async move {
                hangup.recv().await;
                hang_up();
            });
        }
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
    if crate::dotenv::env("MEMSWEEP_STOP_ON_EOF").is_some() {
        std::thread::Builder::new()
            .spawn(|| (io::copy(&mut io::stdin(), &mut io::sink()), hang_up()))?;
    }
    let count = async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            RECEIVED.send_modify(|received| *received += 1);
        }
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(count)).map(drop)
}

fn hang_up() {
    RECEIVED.send_modify(|received| *received = 1.max(*received));
}

/// True under `nohup`. A child inherits an ignored signal, and no safe call reports one.
#[cfg(unix)]
fn is_hangup_ignored() -> bool {
    let shell = std::process::Command::new("/bin/sh").args(["-c", "kill -s HUP $$"]).status();
    shell.is_ok_and(|status| status.success())
}

/// Makes a write past `ulimit -f` return an error, instead of killing the process.
pub(crate) fn survive_file_size_limit() {
    // SIGXFSZ. Its handler stays for as long as the process lives.
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::from_raw(25)));
}
