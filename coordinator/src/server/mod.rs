//! Turns gRPC requests into commands for the writer, or reads the store beside it.

pub(crate) mod backup;
pub(crate) mod checks;
pub(crate) mod network;
pub(crate) mod service;
pub(crate) mod transfer;
pub(crate) mod work;
