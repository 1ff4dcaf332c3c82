//! Without Unix sockets, a store has one run at a time.

use std::io::{Error, ErrorKind};
use std::path::Path;

use memsweep_coordinator::Service;
use memsweep_store::Ledger;
use tonic::transport::Channel;

pub(crate) enum Listener {}

impl Listener {
    pub(crate) fn bind(_: &Ledger) -> memsweep_store::Result<Self> {
        Err(Error::from(ErrorKind::Unsupported).into())
    }

    pub(crate) async fn serve(self, _: Service) {}
}

pub(crate) async fn connect(_: &Path) -> Option<Channel> {
    None
}
