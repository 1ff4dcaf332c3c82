//! Work that may take the CPU for long.

use memsweep_domain::Failure;

/// Runs CPU-bound work on a blocking thread, so that heartbeats and replies do not wait for it.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::internal)?
}

pub(crate) fn parse<T: serde::de::DeserializeOwned>(blob: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(blob).map_err(Failure::internal)
}
