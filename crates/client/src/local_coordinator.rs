//! The coordinator of a store on this machine, in whichever process has the store's lock.
//!
//! The first run starts it, and later ones join it through a socket. When its process ends, one of
//! those starts the next. To the workers that is a coordinator's restart, and no reply is lost.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use memsweep_coordinator::{Options, Service};
use memsweep_planner::Ceilings;
use memsweep_proto::Client as GrpcClient;
use memsweep_queue::InProcess;
use memsweep_store::Ledger;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::Channel;
use tower::{ServiceExt, service_fn};

use crate::error::{Error, Result};
use crate::socket;

/// A local worker's leases end with its process. They must not expire under Ctrl-Z.
const LEASE: Duration = Duration::from_hours(24 * 365);
/// How long the process that has the lock may take to open its socket, or to let go.
const JOIN_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct LocalCoordinator {
    store: PathBuf,
    route: Mutex<Option<Route>>,
    /// How the one in this process ended, or why it could not start.
    ended: watch::Sender<Option<Result<()>>>,
    stop: CancellationToken,
}

#[derive(Clone)]
enum Route {
    Own(Arc<Service>),
    Joined(Channel),
}

impl LocalCoordinator {
    /// One that this process starts, now or later, runs until `stop` is cancelled.
    pub(crate) async fn join_or_start(store: &Path, stop: CancellationToken) -> Result<Arc<Self>> {
        let (route, ended) = (Mutex::new(None), watch::Sender::new(None));
        let this = Self { store: store.into(), route, ended, stop };
        let deadline = Instant::now() + JOIN_TIMEOUT;
        while this.route().await?.is_none() {
            if Instant::now() > deadline {
                return Err(Ledger::in_use(store).into());
            }
            sleep(RETRY_INTERVAL).await;
        }
        Ok(Arc::new(this))
    }

    pub(crate) fn client(self: Arc<Self>) -> GrpcClient {
        memsweep_proto::client(service_fn(move |request| Arc::clone(&self).send(request)), None)
    }

    /// Never resolves while the coordinator is another process's.
    pub(crate) async fn ended(&self) -> Result<()> {
        let mut ended = self.ended.subscribe();
        let ended = ended.wait_for(Option::is_some).await.map_err(Error::other)?;
        ended.clone().unwrap_or(Ok(()))
    }

    pub(crate) async fn stop(&self) -> Result<()> {
        self.stop.cancel();
        let is_own = matches!(*self.route.lock().await, Some(Route::Own(_)));
        if is_own { self.ended().await } else { Ok(()) }
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, Status> {
        let route = self.route().await.unwrap_or_else(|error| {
            self.ended.send_replace(Some(Err(error)));
            None
        });
        match route {
            None => Err(Status::unavailable("another process has the store")),
            Some(Route::Own(service)) => {
                let Ok(response) = Service::clone(&service).into_server().oneshot(request).await;
                Ok(response)
            }
            Some(Route::Joined(channel)) => {
                let response = channel.oneshot(request).await;
                if response.is_err() {
                    self.route.lock().await.take_if(|route| matches!(route, Route::Joined(_)));
                }
                response.map_err(|_| Status::unavailable("the run that had the store has ended"))
            }
        }
    }

    /// `None` if another process has the lock, and cannot be joined.
    async fn route(&self) -> Result<Option<Route>> {
        let mut route = self.route.lock().await;
        if route.is_none() && !self.stop.is_cancelled() {
            *route = match socket::connect(&self.store).await {
                Some(channel) => Some(Route::Joined(channel)),
                None => {
                    Ledger::try_write(&self.store)?.map(|ledger| self.start(ledger)).transpose()?
                }
            };
        }
        Ok(route.clone())
    }

    fn start(&self, ledger: Ledger) -> Result<Route> {
        // A run needs no socket of its own, so it goes on where none can be made.
        let listener = socket::Listener::bind(&ledger).ok();
        let options =
            Options { lease: LEASE, is_local: true, ceilings: Ceilings::default(), meters: None };
        let (queue, stop) = (Arc::new(InProcess::default()), self.stop.clone().cancelled_owned());
        let (service, work) = memsweep_coordinator::start(ledger, queue, options, stop)?;
        let (served, ended) = (service.clone(), self.ended.clone());
        let serve = async {
            if let Some(listener) = listener {
                listener.serve(served).await;
            }
            std::future::pending().await
        };
        let running = tokio::spawn(async {
            tokio::select! { outcome = work => outcome, never = serve => never }
        });
        tokio::spawn(async move {
            let outcome = running.await.map_err(Error::other).and_then(|outcome| Ok(outcome?));
            ended.send_replace(Some(outcome));
        });
        Ok(Route::Own(Arc::new(service)))
    }
}
