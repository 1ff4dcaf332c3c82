//! Ctrl-C and SIGTERM.

use memsweep_client::Error;

#[cfg(unix)]
type Listeners = (tokio::signal::unix::Signal, tokio::signal::unix::Signal);
#[cfg(windows)]
type Listeners = (tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak);

/// Once something listens, these signals no longer end the process.
pub(crate) struct Signals(Option<Listeners>);

impl Signals {
    pub(crate) fn listen() -> Result<Self, Error> {
        #[cfg(unix)]
        let (interrupt, terminate) = {
            use tokio::signal::unix::{SignalKind, signal};
            (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
        };
        #[cfg(windows)]
        let (interrupt, terminate) =
            (tokio::signal::windows::ctrl_c(), tokio::signal::windows::ctrl_break());
        Ok(Self(Some((interrupt.map_err(Error::other)?, terminate.map_err(Error::other)?))))
    }

    /// If `wanted` is false, a signal still ends the process, and [`Self::next`] never resolves.
    pub(crate) fn listen_if(wanted: bool) -> Result<Self, Error> {
        if wanted { Self::listen() } else { Ok(Self(None)) }
    }

    pub(crate) async fn next(&mut self) {
        let Some((interrupt, terminate)) = &mut self.0 else { return std::future::pending().await };
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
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

/// Makes a write past `ulimit -f` return an error, instead of killing the process.
pub(crate) fn survive_file_size_limit() {
    // SIGXFSZ. Its handler stays for as long as the process lives.
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::from_raw(25)));
}
