//! One web page with two sources: a server that only reads, or data within the same file.
//!
//! - `page` puts the files of `assets/` together.
//! - `api` answers under `/api/v1`, from a `cache`, once a request has passed `access`.

mod access;
mod api;
mod cache;
mod page;

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::routing::get;
use memsweep_client::Client;
use tokio::net::TcpListener;

pub use crate::access::Access;
pub use crate::page::single_file;

/// Serves until it is dropped.
pub async fn serve(listener: TcpListener, client: Client, access: Access) -> std::io::Result<()> {
    let routes = api::routes(client).route("/", get(async || page::live()));
    axum::serve(listener, routes.layer(from_fn_with_state(Arc::new(access), access::check))).await
}
