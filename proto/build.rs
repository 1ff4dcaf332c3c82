//! Compiles the contract with `protox`, so that building needs no `protoc`.

use std::path::PathBuf;

use protox::prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=memsweep");
    let descriptors = protox::compile(["memsweep/v1/coordinator.proto"], ["."])?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;

    // `status --json` and `plan --json` print messages as they are.
    let builder = tonic_prost_build::configure()
        .build_transport(false)
        .type_attribute(".", "#[derive(serde::Serialize)]")
        // The ledger keeps each revision's last progress, which later versions must still read.
        .type_attribute(".memsweep.v1.Progress", "#[derive(serde::Deserialize)] #[serde(default)]")
        .type_attribute(
            ".memsweep.v1.StageProgress",
            "#[derive(serde::Deserialize)] #[serde(default)]",
        )
        .type_attribute(".memsweep.v1.Spending", "#[derive(serde::Deserialize)] #[serde(default)]")
        .field_attribute(".memsweep.v1.Progress.estimate", "#[serde(skip)]");
    Ok(builder.compile_fds(descriptors)?)
}
