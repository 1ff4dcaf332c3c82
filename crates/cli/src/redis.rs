//! Connects to Redis. No message quotes its address, which may hold the password.

use std::path::Path;

use memsweep_domain::BadInput;
use memsweep_planner::prepare::read_text;
use redis::{Client, ErrorKind, RedisError, TlsCertificates};

/// An unreachable Redis gives a warning, since it may come up later. A wrong password is an error.
pub(crate) async fn open(url: Option<&str>, ca: Option<&Path>) -> Result<Client, BadInput> {
    let url = url.ok_or_else(|| {
        BadInput::new("--redis is needed").hint("as in --redis redis://127.0.0.1:6379")
    })?;
    let client = client(url, ca)?;
    if let Err(error) = ping(&client).await {
        check_password(&error)?;
        tracing::warn!("waiting for Redis: {error}");
    }
    Ok(client)
}

pub(crate) async fn ping(client: &Client) -> Result<(), RedisError> {
    redis::cmd("PING").exec_async(&mut client.get_multiplexed_async_connection().await?).await
}

pub(crate) fn client(url: &str, ca: Option<&Path>) -> Result<Client, BadInput> {
    let client = match ca.map(read_text).transpose()? {
        Some(pem) => {
            let certificates = TlsCertificates { client_tls: None, root_cert: Some(pem.into()) };
            Client::build_with_tls(url.trim(), certificates)
        }
        None => Client::open(url.trim()),
    };
    client.map_err(|error| {
        let error = BadInput::new(error.to_string()).at("--redis");
        error.hint("write it as redis://HOST:6379, or rediss:// for TLS")
    })
}

pub(crate) fn check_password(error: &RedisError) -> Result<(), BadInput> {
    if error.kind() == ErrorKind::AuthenticationFailed || error.code() == Some("NOAUTH") {
        let error = BadInput::new("Redis wants another password").at("--redis");
        return Err(error.hint("write it as redis://:PASSWORD@HOST:6379"));
    }
    Ok(())
}
