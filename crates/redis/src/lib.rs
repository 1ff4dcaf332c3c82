//! Connections to Redis, for the queue and the limiter. They are made when needed, so Redis may come and go.
//!
//! In cluster mode, one hash tag keeps every key in one slot. So it is enough to follow a redirect to
//! the node that has that slot, and to start again from the given address when that node fails.

mod error;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use memsweep_domain::BadInput;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, RedisError, RedisResult, TlsCertificates,
};

use self::error::ENCODING_HINT;
pub use self::error::Error;

/// On top of any time that a command is meant to block.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The key of a `lane` or a `bucket`.
pub fn key(kind: &str, name: &str) -> String {
    format!("memsweep:{kind}:{{memsweep}}:{name}")
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Redis {
    given: Client,
    node: Arc<Mutex<Arc<Node>>>,
}

/// The connections to one server.
struct Node {
    client: Client,
    /// For the commands that do not block.
    shared: tokio::sync::OnceCell<MultiplexedConnection>,
    /// A blocking command borrows one of these. One whose command was abandoned is not put back.
    idle: Mutex<Vec<MultiplexedConnection>>,
}

impl Redis {
    /// `ca` is the PEM of what signed its certificate. No error quotes the address, which may hold a password.
    pub fn new(url: &str, ca: Option<String>) -> Result<Self, BadInput> {
        let (url, rest) = (url.trim(), url.split_once("://").unwrap_or_default().1);
        if rest.rsplit_once('@').is_some_and(|(login, _)| login.contains(['/', '#', '?'])) {
            return Err(BadInput::new("the password has a `/`, `#` or `?`").hint(ENCODING_HINT));
        }
        let given = match ca {
            Some(pem) => Client::build_with_tls(
                url,
                TlsCertificates { client_tls: None, root_cert: Some(pem.into()) },
            ),
            None => Client::open(url),
        };
        let given = given.map_err(|error| {
            BadInput::new(error.to_string())
                .hint("write it as redis://HOST:6379, or rediss:// for TLS")
        })?;
        Ok(Self { node: Mutex::new(Node::new(given.clone())).into(), given })
    }

    pub async fn ping(&self) -> Result<(), Error> {
        self.run(None, async |mut redis| redis::cmd("PING").exec_async(&mut redis).await).await
    }

    /// `blocks_for` is set if the command waits at the server, for up to so long.
    pub async fn run<T, F: Future<Output = RedisResult<T>>>(
        &self,
        blocks_for: Option<Duration>,
        command: impl Fn(MultiplexedConnection) -> F,
    ) -> Result<T, Error> {
        let mut node = Arc::clone(&lock(&self.node));
        let attempts = async {
            let first = node.run(blocks_for.is_some(), &command).await;
            let Some(client) = first.as_ref().err().and_then(|it| self.redirected(it)) else {
                return first;
            };
            node = self.replace(&node, client);
            node.run(blocks_for.is_some(), &command).await
        };
        let error =
            match tokio::time::timeout(blocks_for.unwrap_or_default() + TIMEOUT, attempts).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(error)) => Error::from(error),
                Err(_) => Error::Away("it does not answer".into()),
            };
        // After a failover, the given address may lead to another server.
        if !matches!(error, Error::NoSuchLane) {
            self.replace(&node, self.given.clone());
        }
        Err(error)
    }

    /// A client of the node that a cluster's `MOVED` names.
    fn redirected(&self, error: &RedisError) -> Option<Client> {
        let (address, _) = error.redirect_node().filter(|_| error.code() == Some("MOVED"))?;
        let (new_host, new_port) = address.rsplit_once(':')?;
        let info = self.given.get_connection_info().clone();
        let mut address = info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            *port = new_port.parse().ok()?;
            // With no host, it means the one that was asked.
            if !new_host.is_empty() {
                *host = new_host.into();
            }
        }
        Client::open(info.set_addr(address)).ok()
    }

    /// Gives up a node's connections, unless another command has already. Gives the node in use.
    fn replace(&self, failed: &Arc<Node>, client: Client) -> Arc<Node> {
        let mut node = lock(&self.node);
        if Arc::ptr_eq(&node, failed) {
            *node = Node::new(client);
        }
        Arc::clone(&node)
    }
}

impl Node {
    fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, shared: <_>::default(), idle: Mutex::default() })
    }

    async fn run<T, F: Future<Output = RedisResult<T>>>(
        &self,
        blocks: bool,
        command: impl Fn(MultiplexedConnection) -> F,
    ) -> RedisResult<T> {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connect = || self.client.get_multiplexed_async_connection_with_config(&config);
        if !blocks {
            return command(self.shared.get_or_try_init(connect).await?.clone()).await;
        }
        let borrowed = lock(&self.idle).pop();
        let connection = match borrowed {
            Some(connection) => connection,
            None => connect().await?,
        };
        let reply = command(connection.clone()).await?;
        lock(&self.idle).push(connection);
        Ok(reply)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
