//! The connection to a program: lines on a socket that it connects to, or requests to its server.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use memsweep_domain::Failure;
use memsweep_domain::bridge::{Program, Start};
use memsweep_domain::input::excerpt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::launch::launch;
use super::listener::check_owner;
use super::output::Output;
use super::process::Process;
use super::{BridgeDirs, Console, failed, off_thread, secret};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// How long to wait for an exiting process and its last output.
const EXIT_TIMEOUT: Duration = Duration::from_millis(100);

static CLOSING: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

pub(super) struct Link {
    transport: Transport,
    requests: u64,
    pub(super) output: Output,
    /// Whether it is memsweep's Python package that answers, which may keep a warm process.
    pub(super) can_reset: bool,
}

#[allow(clippy::large_enum_variant, reason = "there is one for each child")]
enum Transport {
    Lines {
        process: Process,
        listener: TcpListener,
        token: String,
        socket: Option<BufReader<TcpStream>>,
    },
    Http {
        client: reqwest::Client,
        url: String,
    },
}

impl Link {
    /// Starts the program in `state`, with more `variables`. All that it needs goes in `folder`.
    pub(super) async fn start(
        program: &Program,
        dirs: &BridgeDirs,
        (folder, state): (&Path, &Path),
        variables: Vec<(&'static str, String)>,
        name: &str,
    ) -> Result<Self, Failure> {
        let mut output = Output::new(program);
        let can_reset = cfg!(target_os = "linux") && matches!(program.start, Start::Module { .. });
        if let Start::Url(url) = &program.start {
            check_owner(url)?;
            // Plain HTTP on loopback needs no certificates, and must meet no proxy.
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
            let client = client
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .map_err(Failure::internal)?;
            let transport = Transport::Http { client, url: url.clone() };
            return Ok(Self { transport, requests: 0, output, can_reset });
        }
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(Failure::internal)?;
        let (address, token) = (listener.local_addr().map_err(Failure::internal)?, secret());
        let own =
            [("MEMSWEEP_BRIDGE", address.to_string()), ("MEMSWEEP_BRIDGE_TOKEN", token.clone())];
        let (program, dirs, folder, state) =
            (program.clone(), dirs.clone(), folder.to_owned(), state.to_owned());
        // A program that only describes itself has no name yet, and nothing to show.
        let pipe = match dirs.console {
            Console::Attached => None,
            _ if name.is_empty() => Some(output.capture(name, Console::Captured)),
            console => Some(output.capture(name, console)),
        };
        let pipe = pipe.transpose().map_err(Failure::internal)?;
        let process = off_thread(move || {
            let mut command = launch(&program, &dirs, &folder)?;
            command.current_dir(state).envs(variables).envs(own);
            let name = command.get_program().display().to_string();
            Process::start(command, &folder, pipe)
                .map_err(|error| failed(format!("cannot start `{name}`: {error}")))
        })
        .await?;
        let transport = Transport::Lines { process, listener, token, socket: None };
        Ok(Self { transport, requests: 0, output, can_reset })
    }

    /// Sends a request, and gives its result. Whoever calls sets the time limit.
    pub(super) async fn ask(&mut self, mut request: Value) -> Result<Value, Failure> {
        self.requests += 1;
        request["id"] = self.requests.into();
        let reply = match &mut self.transport {
            Transport::Http { client, url } => post(client, url, &request).await?,
            Transport::Lines { process, listener, token, socket } => {
                let exchange = async {
                    let socket = match socket {
                        Some(socket) => socket,
                        None => socket.insert(accept(listener, token).await?),
                    };
                    socket.write_all(format!("{request}\n").as_bytes()).await?;
                    line(socket).await
                };
                let reply = tokio::select! {
                    reply = exchange => reply.ok().filter(|line| !line.is_empty()),
                    // A reply may be on its way from a process that has just ended.
                    () = async { process.ended().await; sleep(EXIT_TIMEOUT).await } => None,
                };
                match reply {
                    Some(line) => line,
                    None => return Err(gone(process).await),
                }
            }
        };
        self.result(&reply)
    }

    fn result(&self, reply: &[u8]) -> Result<Value, Failure> {
        let id = self.requests;
        if reply.len() > MAX_REPLY_BYTES {
            return Err(failed("its reply is larger than 64 MB"));
        }
        let mut message: Value = serde_json::from_slice(reply).unwrap_or_default();
        match (message["id"] == id, &message["error"], &message["result"]) {
            (true, Value::String(error), _) => Err(failed(error)),
            (true, Value::Null, Value::Object(_)) => Ok(message["result"].take()),
            _ => {
                let sent = excerpt(self.output.hide(&String::from_utf8_lossy(reply)).trim(), 200);
                Err(failed(format!(
                    "it sent {sent:?}, and no object with `id` {id} and a `result` or an `error`"
                )))
            }
        }
    }

    /// Adds the program's last output to a failure, with secrets redacted.
    pub(super) async fn explain(&self, Failure { reason, detail }: Failure) -> Failure {
        // Redact first: truncating could leave part of a secret unrecognised.
        let mut detail = excerpt(&self.output.hide(&detail), 1000);
        if let Transport::Lines { .. } = &self.transport {
            sleep(EXIT_TIMEOUT).await;
            let printed = self.output.last_lines();
            detail.extend((!printed.is_empty()).then(|| format!("\nIt last printed:\n{printed}")));
        }
        Failure { reason, detail }
    }

    /// Has the process that held the memory exit, and gives it a moment for that. Says whether a warm
    /// one is left, which can open another.
    pub(super) async fn reset(&mut self) -> bool {
        let reset = async {
            if self.can_reset && self.ask(json!({"op": "reset"})).await.is_ok() {
                return true;
            }
            if let Transport::Lines { process, socket, .. } = &mut self.transport {
                *socket = None;
                process.ended().await;
            }
            false
        };
        self.can_reset = timeout(30 * EXIT_TIMEOUT, reset).await.unwrap_or(false);
        self.can_reset
    }

    /// Tells a server to let go of a memory, without waiting. A process is ended instead.
    ///
    /// `folder` is kept until then, since a `close` that cannot save would not stop its helpers.
    pub(super) fn abandon(&self, mut request: Value, folder: Arc<TempDir>) {
        if let (Transport::Http { client, url }, Ok(runtime)) =
            (&self.transport, tokio::runtime::Handle::try_current())
        {
            request["id"] = (self.requests + 1).into();
            let (client, url) = (client.clone(), url.clone());
            let close = async move {
                let _ = timeout(100 * EXIT_TIMEOUT, post(&client, &url, &request)).await;
                drop(folder);
            };
            CLOSING.spawn_on(close, &runtime);
        }
    }
}

/// Waits until servers have closed the memories that were dropped, and so stopped their helpers.
pub async fn finish_closing() {
    CLOSING.close();
    CLOSING.wait().await;
}

/// Accepts the first connection that sends the token. Any local process can connect.
async fn accept(listener: &TcpListener, token: &str) -> std::io::Result<BufReader<TcpStream>> {
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let mut socket = BufReader::new(socket);
        let Ok(Ok(hello)) = timeout(100 * EXIT_TIMEOUT, line(&mut socket)).await else { continue };
        let hello: Value = serde_json::from_slice(&hello).unwrap_or_default();
        if hello["token"].as_str().unwrap_or_default().as_bytes().ct_eq(token.as_bytes()).into() {
            return Ok(socket);
        }
    }
}

async fn line(socket: &mut BufReader<TcpStream>) -> std::io::Result<Vec<u8>> {
    let mut line = Vec::new();
    socket.take(MAX_REPLY_BYTES as u64 + 1).read_until(b'\n', &mut line).await.map(|_| line)
}

async fn gone(process: &mut Process) -> Failure {
    let outcome = timeout(10 * EXIT_TIMEOUT, process.ended()).await;
    failed(outcome.unwrap_or_else(|_| "it hung up".into()))
}

async fn post(client: &reqwest::Client, url: &str, request: &Value) -> Result<Vec<u8>, Failure> {
    let broken = |error: reqwest::Error| {
        let root =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
        failed(format!(
            "no reply from {url}: {}",
            root.map(ToString::to_string).unwrap_or_default()
        ))
    };
    let sent =
        client.post(url).header("content-type", "application/json").body(request.to_string());
    let (mut response, mut body) = (sent.send().await.map_err(broken)?, Vec::new());
    while let Some(chunk) =
        response.chunk().await.map_err(broken)?.filter(|_| body.len() <= MAX_REPLY_BYTES)
    {
        body.extend(chunk);
    }
    Ok(body)
}

pub(super) fn read<T: DeserializeOwned>(result: Value) -> Result<T, Failure> {
    serde_path_to_error::deserialize(result)
        .map_err(|error| failed(format!("its result cannot be read: {error}")))
}
