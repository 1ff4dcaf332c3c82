//! The Unix socket through which a user's processes reach the one that has a store.
//!
//! It is in a private temporary folder, since a store's own path may be too long for a socket.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use futures::stream;
use memsweep_coordinator::Service;
use memsweep_store::Ledger;
use tempfile::TempDir;
use tokio::io::{copy_bidirectional, duplex};
use tokio::net::UnixListener;
use tokio::task::JoinSet;
use tonic::transport::{Channel, Endpoint, Server};

const BUFFER_BYTES: usize = 64 << 10;

pub(crate) struct Listener {
    socket: UnixListener,
    folder: TempDir,
}

impl Listener {
    pub(crate) fn bind(ledger: &Ledger) -> memsweep_store::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("memsweep-").permissions(private).tempdir()?;
        let path = std::path::absolute(folder.path().join("socket"))?;
        let socket = UnixListener::bind(&path)?;
        ledger.announce(&path.to_string_lossy()).map(|()| Self { socket, folder })
    }

    /// Dropping this closes every connection, which tells the other processes to take over.
    pub(crate) async fn serve(self, service: Service) {
        let Self { socket, folder: _folder } = self;
        // The server's own tasks would outlive it, so each connection passes through one of ours.
        let incoming = stream::unfold((socket, JoinSet::new()), |(socket, mut relays)| async {
            let (mut outer, _) = socket.accept().await.ok()?;
            let (mut inner, served) = duplex(BUFFER_BYTES);
            while relays.try_join_next().is_some() {}
            relays.spawn(async move { copy_bidirectional(&mut outer, &mut inner).await });
            Some((io::Result::Ok(served), (socket, relays)))
        });
        let _ = Server::builder().serve_with_incoming(service.into_server(), incoming).await;
    }
}

/// `None` unless the store's writer has a socket and is this user's, since it tells workers what to run.
pub(crate) async fn connect(store: &Path) -> Option<Channel> {
    let path = Ledger::writer_address(store)?;
    fs::symlink_metadata(&path)
        .ok()
        .filter(|it| it.uid() == rustix::process::geteuid().as_raw())?;
    Endpoint::try_from(format!("unix://{path}")).ok()?.connect().await.ok()
}
