//! The gRPC contract between clients, the coordinator and workers.
//!
//! `memsweep/v1/coordinator.proto` is the contract. The rest converts between its messages and the
//! domain's types, and makes a [`Client`] that works over any transport.

mod calls;
mod client;
mod fields;
mod pipeline;
mod trace;
mod transfer;
mod version;

pub use client::{Client, client, is_unreachable, retry_while_unreachable, root_cause};
pub use fields::{bad_input, from_json, key, micros, money, refusal, to_json};
pub use pipeline::Pipeline;
pub use trace::{continue_trace, traceparent};
pub use transfer::{get_blob, put_blob, upload};

#[expect(clippy::pedantic, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("memsweep.v1");
}

/// The contract in compiled form, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest message, in bytes. Blobs come in chunks, so this need only fit one model's reply.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// The size of the pieces in which anything large travels, either way.
pub const CHUNK_BYTES: usize = 512 << 10;

/// The largest blob that is sent inline with its job. A larger one needs its own request.
pub const MAX_ENCLOSED_BYTES: usize = 64 << 10;
