//! Each set is replayed from its files alone, by code that shares nothing with the generator.

#![allow(clippy::unwrap_used, reason = "a test's helpers may fail the test")]

mod atlas;
mod difficulty;
mod memora;
mod seeds;
mod set;
mod subtlememory;
