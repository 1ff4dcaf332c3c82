//! The `memsweep` binary: it parses, wires and prints. Data goes to stdout, the rest to stderr.

mod args;
mod backup;
mod bundle;
mod clean;
mod default_store;
mod doctor;
mod dotenv;
mod embedded;
mod estimate;
mod export;
mod fetch;
mod generate;
mod import;
mod init;
mod outcome;
mod output;
mod place;
mod plan;
mod presets;
mod probes;
mod progress;
mod read;
mod redis;
mod rejudge;
mod remote;
mod run;
mod serve;
mod settings;
mod signals;
mod status;
mod sweep;
mod systems;
mod telemetry;
mod token;
mod validate;

use std::path::Path;
use std::process::ExitCode;

use crate::args::{Command, DataCommand, SystemsCommand};
use crate::outcome::{Error, Exit};

/// The system's allocator takes an eighth of a call's CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    start().unwrap_or_else(|error| error.print()).into()
}

/// `.env` files are read before any thread exists, since they change the environment.
fn start() -> Result<Exit, Error> {
    let mut dotenv = dotenv::Loader::new();
    dotenv.load(Path::new(""))?;
    let mut command = args::parse();
    let file = match &mut command {
        Command::Rejudge(args) => args.providers.as_deref(),
        Command::Generate(args) => args.providers(),
        command => command.subject().and_then(|subject| subject.file.as_deref()),
    };
    if let Some(folder) = file.and_then(Path::parent)
        && folder.canonicalize().is_ok_and(|folder| Some(folder) != std::env::current_dir().ok())
    {
        dotenv.load(folder)?;
    }
    dotenv.finish();
    // What these write is public, and is often for a container that another user runs.
    if !matches!(command, Command::Data(_) | Command::Systems { .. } | Command::Init { .. }) {
        make_new_files_private();
    }
    // gRPC and Redis take their TLS from the process. This fails only if it has been done.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs only a C compiler"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let runtime = tokio::runtime::Runtime::new().map_err(Error::other)?;
    let exit = runtime.block_on(dispatch(command));
    telemetry::finish();
    // Whatever is still running was abandoned on purpose, and the store needs no goodbye.
    runtime.shutdown_background();
    exit
}

/// Whatever this process or a child of it creates may hold a user's conversations.
fn make_new_files_private() {
    #[cfg(unix)]
    rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
}

async fn dispatch(command: Command) -> Result<Exit, Error> {
    signals::survive_file_size_limit();
    match command {
        Command::Run(args) => return run::run(*args).await,
        Command::Import(flags) => return import::command(*flags).await,
        Command::Watch(target) => return remote::watch(target).await,
        Command::Compare(args) => return read::compare(args).await,
        Command::Clean(args) => return clean::command(args).await,
        Command::Plan(args) => return plan::command(*args).await,
        Command::Doctor(args) => return doctor::command(*args).await,
        Command::Bundle(args) => return bundle::write(args).await,
        Command::Verify(args) => return bundle::verify(&args),
        Command::Seed(args) => return bundle::seed(args).await,
        Command::Rejudge(args) => return rejudge::command(*args).await,
        Command::Generate(args) => return generate::command(*args).await,
        Command::Validate(args) => return validate::command(args).await,
        Command::Retry { target, detach, budget } => {
            return remote::retry(target, detach, budget.run_budget).await;
        }
        Command::Cancel(target) => remote::cancel(target).await,
        Command::Backup { folder, place } => backup::command(&folder, place).await,
        Command::Init { file } => init::write(&file),
        Command::Report(args) => read::report(args).await,
        Command::Export(flags) => export::command(flags).await,
        Command::Presets { name } => presets::command(name.as_deref()),
        Command::Show(args) => read::show(args).await,
        Command::Status { sweep, place, json } => status::command(sweep, place, json).await,
        Command::Systems { json, command: None } => systems::list(json),
        Command::Systems { command: Some(SystemsCommand::Prepare { names }), .. } => {
            systems::prepare(&names).await
        }
        Command::Data(DataCommand::Fetch { names, data }) => fetch::command(&names, &data).await,
        Command::Coordinator(flags) => serve::coordinator(flags).await,
        Command::Worker(flags) => serve::worker(flags).await,
    }
    .map(|()| Exit::Done)
}
