//! Compiles the contract with `protox`, so that building needs no `protoc`.

use std::path::PathBuf;

use protox::prost::Message;

/// The messages that `status --json` and `plan --json` print.
const AS_JSON: &[&str] = &[
    "StatusReply",
    "SweepStatus",
    "Progress",
    "StageProgress",
    "Parked",
    "LaneStatus",
    "WorkerStatus",
    "Spending",
    "Estimate",
    "EstimateLine",
    "Bottleneck",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=memsweep");
    let descriptors = protox::compile(["memsweep/v1/coordinator.proto"], ["."])?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;

    let mut builder = tonic_prost_build::configure().build_transport(false);
    for message in AS_JSON {
        builder = builder
            .type_attribute(format!(".memsweep.v1.{message}"), "#[derive(serde::Serialize)]");
    }
    builder = builder.field_attribute(".memsweep.v1.Progress.estimate", "#[serde(skip)]");
    Ok(builder.compile_fds(descriptors)?)
}
