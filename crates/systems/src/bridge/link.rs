//! The way to a program: lines on a socket that it connects to, or requests to its own server.

use std::path::Path;
use std::time::Duration;

use memsweep_domain::Failure;
use memsweep_domain::bridge::{Program, Start};
use memsweep_domain::input::excerpt;
use serde_json::Value;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::launch::{Launch, launch};
use super::process::{Process, last_lines};
use super::{Site, failed, off_thread, secret};

const MOST_REPLY_BYTES: usize = 64 << 20;
/// For a process that is on its way out, and for what it printed on the way.
const GRACE: Duration = Duration::from_millis(100);

pub(super) struct Link {
    way: Way,
    requests: u64,
}

#[allow(clippy::large_enum_variant, reason = "there is one for each child")]
enum Way {
    Lines {
        process: Process,
        listener: TcpListener,
        token: String,
        socket: Option<BufReader<TcpStream>>,
        secrets: Vec<String>,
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
        site: &Site,
        (folder, state): (&Path, &Path),
        variables: Vec<(&'static str, String)>,
    ) -> Result<Self, Failure> {
        if let Start::Url(url) = &program.start {
            // Plain HTTP on loopback needs no certificates, and must meet no proxy.
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
            let client = client
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .map_err(Failure::internal)?;
            return Ok(Self { way: Way::Http { client, url: url.clone() }, requests: 0 });
        }
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(Failure::internal)?;
        let (address, token) = (listener.local_addr().map_err(Failure::internal)?, secret());
        let own =
            [("MEMSWEEP_BRIDGE", address.to_string()), ("MEMSWEEP_BRIDGE_TOKEN", token.clone())];
        let (program, site, folder, state) =
            (program.clone(), site.clone(), folder.to_owned(), state.to_owned());
        let (process, secrets) = off_thread(move || {
            let Launch { mut command, secrets } = launch(&program, &site, &folder)?;
            command.current_dir(state).envs(variables).envs(own);
            let name = command.get_program().display().to_string();
            let process = Process::start(command, &folder);
            Ok((
                process.map_err(|error| failed(format!("cannot start `{name}`: {error}")))?,
                secrets,
            ))
        })
        .await?;
        Ok(Self {
            way: Way::Lines { process, listener, token, socket: None, secrets },
            requests: 0,
        })
    }

    /// Sends a request, and gives its result. Whoever calls sets the time limit.
    pub(super) async fn ask(&mut self, mut request: Value) -> Result<Value, Failure> {
        self.requests += 1;
        request["id"] = self.requests.into();
        let reply = match &mut self.way {
            Way::Http { client, url } => post(client, url, &request).await?,
            Way::Lines { process, listener, token, socket, .. } => {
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
                    () = async { process.ended().await; sleep(GRACE).await } => None,
                };
                match reply {
                    Some(line) => line,
                    None => return Err(gone(process).await),
                }
            }
        };
        result(&reply, self.requests)
    }

    /// Adds what the program last printed, and takes out what it was trusted with.
    pub(super) async fn explain(&self, Failure { reason, mut detail }: Failure) -> Failure {
        if let Way::Lines { process, secrets, .. } = &self.way {
            sleep(GRACE).await;
            let hide =
                |text: String| secrets.iter().fold(text, |text, it| text.replace(it, "[hidden]"));
            let printed =
                last_lines(hide(String::from_utf8_lossy(&process.printed()).into()).as_bytes());
            detail = excerpt(&hide(detail), 1000);
            detail.extend((!printed.is_empty()).then(|| format!("\nIt last printed:\n{printed}")));
        }
        Failure { reason, detail }
    }

    /// Hangs up, and gives a process a moment to write its last and go.
    pub(super) async fn hang_up(&mut self) {
        if let Way::Lines { process, socket, .. } = &mut self.way {
            *socket = None;
            let _ = timeout(30 * GRACE, process.ended()).await;
        }
    }

    /// Tells a server to let go of a memory, without waiting. A process is ended instead.
    pub(super) fn abandon(&self, mut request: Value) {
        if let (Way::Http { client, url }, Ok(runtime)) =
            (&self.way, tokio::runtime::Handle::try_current())
        {
            request["id"] = (self.requests + 1).into();
            let (client, url) = (client.clone(), url.clone());
            runtime.spawn(async move { timeout(100 * GRACE, post(&client, &url, &request)).await });
        }
    }
}

/// Waits for whoever knows the token. Any process on the machine can connect.
async fn accept(listener: &TcpListener, token: &str) -> std::io::Result<BufReader<TcpStream>> {
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let mut socket = BufReader::new(socket);
        let Ok(Ok(hello)) = timeout(100 * GRACE, line(&mut socket)).await else { continue };
        let hello: Value = serde_json::from_slice(&hello).unwrap_or_default();
        if hello["token"].as_str().unwrap_or_default().as_bytes().ct_eq(token.as_bytes()).into() {
            return Ok(socket);
        }
    }
}

async fn line(socket: &mut BufReader<TcpStream>) -> std::io::Result<Vec<u8>> {
    let mut line = Vec::new();
    socket.take(MOST_REPLY_BYTES as u64 + 1).read_until(b'\n', &mut line).await.map(|_| line)
}

async fn gone(process: &mut Process) -> Failure {
    match timeout(10 * GRACE, process.ended()).await {
        Ok(Some(status)) => failed(format!("it ended ({status})")),
        _ => failed("it hung up"),
    }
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
        response.chunk().await.map_err(broken)?.filter(|_| body.len() <= MOST_REPLY_BYTES)
    {
        body.extend(chunk);
    }
    Ok(body)
}

fn result(reply: &[u8], id: u64) -> Result<Value, Failure> {
    if reply.len() > MOST_REPLY_BYTES {
        return Err(failed("its reply is larger than 64 MB"));
    }
    let mut message: Value = serde_json::from_slice(reply).unwrap_or_default();
    match (message["id"] == id, &message["error"], &message["result"]) {
        (true, Value::String(error), _) => Err(failed(error)),
        (true, Value::Null, Value::Object(_)) => Ok(message["result"].take()),
        _ => {
            let sent = excerpt(String::from_utf8_lossy(reply).trim(), 200);
            Err(failed(format!(
                "it sent {sent:?}, and no object with `id` {id} and a `result` or an `error`"
            )))
        }
    }
}
