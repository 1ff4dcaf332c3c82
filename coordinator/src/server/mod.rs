//! Turns gRPC requests into commands for the writer, or reads the store beside it.

mod checks;
mod commands;
pub(crate) mod network;
pub(crate) mod service;
pub(crate) mod transfer;
mod uploads;
mod work;
