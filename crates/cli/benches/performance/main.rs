//! What memsweep itself costs, with real processes against the provider simulator.
//!
//! Times are ratios within one run. Name scenarios to run them alone. It needs Linux, for `/proc`.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark reports, or fails")]

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/suite/browser.rs"]
mod browser;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/suite/cluster/harness.rs"]
mod harness;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/suite/project.rs"]
mod project;

mod limits;
mod load;
mod overhead;
mod page;
mod real_data;
mod usage;
mod workload;

const SCENARIOS: &[(&str, fn())] = &[
    ("overhead", overhead::side_by_side),
    ("in-flight", load::in_flight),
    ("providers", load::three_providers),
    ("memora", real_data::memora),
    ("rerun", real_data::rerun),
    ("million", load::million_jobs),
    ("page", page::large_sweep),
    ("workers", load::many_workers),
    ("limits", limits::one_limit),
    ("scaling", limits::scaling),
];

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names: Vec<_> = SCENARIOS.iter().map(|(name, _)| *name).collect();
    assert!(named.iter().all(|name| names.contains(&&**name)), "the scenarios are {names:?}");
    for (name, scenario) in SCENARIOS {
        if named.is_empty() || named.iter().any(|it| it == name) {
            println!("\n{name}");
            scenario();
        }
    }
}
