//! The real binary, run as a user would run it. Every provider is on loopback.

#![allow(clippy::unwrap_used, reason = "a test's helpers may fail the test")]

mod ablations;
mod backup;
mod bad_input;
mod bridge;
mod browser;
mod bundles;
mod cluster;
mod comparing;
mod damage;
mod datasets;
mod default_store;
mod deploy;
mod doctor;
mod everyday;
mod failures;
mod fairness;
mod generating;
mod hosted;
mod importing;
mod labelling;
mod local_store;
mod models;
mod money;
mod notifying;
mod outages;
mod page;
mod papers;
mod paying_once;
mod planning;
mod private;
mod processes;
mod project;
mod providers;
mod real_data;
mod released;
mod replies;
mod sdk_types;
mod served;
mod size;
mod stand_in;
mod telemetry;
mod upgrading;
mod validating;
mod windows;
