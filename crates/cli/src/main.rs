//! The `memsweep` binary: it parses and prints. Data goes to stdout, the rest to stderr.

mod args;
mod commands;
mod default_store;
mod direct_meter;
mod dotenv;
mod download;
mod estimate;
mod execute;
mod exit;
mod libraries;
mod notify;
mod output;
mod progress;
mod redis;
#[cfg(test)]
mod reference;
mod reports;
mod signals;
mod sweep;
mod system_flags;
mod target;
mod telemetry;

use std::path::Path;
use std::process::ExitCode;

use memsweep_client::Error;

use crate::commands::Command;
use crate::exit::Exit;

/// With the system's allocator, an eighth of a call's CPU time goes to allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    #[cfg(unix)]
    if let Some(exit) = memsweep_systems::bridge::supervise_if_asked() {
        return exit;
    }
    start().unwrap_or_else(|error| exit::print_error(&error)).into()
}

/// `.env` files are read before any thread exists, since they change the environment.
fn start() -> Result<Exit, Error> {
    let mut dotenv = dotenv::Loader::new();
    dotenv.load(Path::new(""))?;
    let mut command = Command::parse();
    if let Some(folder) = command.sweep_file().and_then(Path::parent)
        && folder.canonicalize().is_ok_and(|folder| Some(folder) != std::env::current_dir().ok())
    {
        dotenv.load(folder)?;
    }
    dotenv.finish();
    // These commands write public files, which a container often reads as another user.
    if !matches!(command, Command::Data(_) | Command::Systems { .. } | Command::Init { .. }) {
        make_new_files_private();
    }
    // gRPC and Redis use the process's default TLS provider. This fails only if one is installed.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs only a C compiler"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let runtime = tokio::runtime::Runtime::new().map_err(Error::other)?;
    let exit = runtime.block_on(async {
        signals::survive_file_size_limit();
        let exit = Box::pin(command.run()).await;
        notify::finish().await;
        exit
    });
    telemetry::finish();
    // Tasks that are still running were abandoned on purpose, and the store is already durable.
    runtime.shutdown_background();
    exit
}

/// Whatever this process or a child of it creates may hold a user's conversations.
fn make_new_files_private() {
    #[cfg(unix)]
    rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
}
