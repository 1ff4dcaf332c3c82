//! The service on a port: the token, TLS, health and reflection.

use std::time::Duration;

use futures::{FutureExt, TryStreamExt};
use memsweep_domain::{BadInput, Key};
use memsweep_proto::v1::coordinator_server::CoordinatorServer;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::time::sleep;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Request, Status};

use super::service::Service;

/// How often a quiet connection is pinged, and how long it has to answer. A dead worker's waiting
/// calls leave their lines when its connection is closed.
const KEEP_ALIVE: Option<Duration> = Some(Duration::from_secs(10));
/// Accepting fails at once for as long as no file descriptor is free.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Serves until dropped. Every method but health demands the token.
pub fn serve(
    coordinator: Service,
    listener: TcpListener,
    token: &str,
    tls: Option<Identity>,
) -> Result<impl Future<Output = Result<(), tonic::transport::Error>> + use<>, BadInput> {
    let mut server =
        Server::builder().http2_keepalive_interval(KEEP_ALIVE).http2_keepalive_timeout(KEEP_ALIVE);
    if let Some(identity) = tls {
        server = server.tls_config(ServerTlsConfig::new().identity(identity)).map_err(|error| {
            BadInput::new(format!(
                "the TLS certificate and key cannot be used: {}",
                memsweep_proto::root_cause(&error)
            ))
        })?;
    }

    let guard = guard(token);
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(memsweep_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (health, health_service) = tonic_health::server::health_reporter();
    let router = server
        .add_service(health_service)
        .add_service(InterceptedService::new(coordinator.into_server(), guard))
        .add_service(InterceptedService::new(
            reflection().build_v1().expect("our own contract"),
            guard,
        ))
        .add_service(InterceptedService::new(
            reflection().build_v1alpha().expect("our own contract"),
            guard,
        ));
    Ok(async move {
        health.set_serving::<CoordinatorServer<Service>>().await;
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let pause = |error| sleep(ACCEPT_RETRY).map(|()| Err::<_, std::io::Error>(error));
        router.serve_with_incoming(incoming.or_else(pause)).await
    })
}

/// Compares hashes, in constant time, so that not even the token's length can be timed.
fn guard(token: &str) -> impl Fn(Request<()>) -> Result<Request<()>, Status> + Copy + use<> {
    let expected = Key::of_bytes(format!("Bearer {token}").as_bytes());
    move |request| {
        let given =
            request.metadata().get("authorization").map_or(&[][..], |value| value.as_bytes());
        if expected.0.ct_eq(&Key::of_bytes(given).0).into() {
            return Ok(request);
        }
        Err(Status::unauthenticated(
            "the coordinator refused the token; set MEMSWEEP_TOKEN to the cluster's",
        ))
    }
}
