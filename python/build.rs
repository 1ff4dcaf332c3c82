//! Lists the files that `lib.rs` holds.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use walkdir::WalkDir;

fn main() -> Result<(), Box<dyn Error>> {
    let mut files = String::new();
    for folder in ["memsweep", "locks"] {
        println!("cargo::rerun-if-changed={folder}");
        let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
        let is_made =
            |name: &str| name.starts_with('.') || ["__pycache__", "node_modules"].contains(&name);
        for entry in entries.filter_entry(|entry| !is_made(&entry.file_name().to_string_lossy())) {
            let path = entry?.into_path();
            if path.is_file() {
                let name = path.to_string_lossy().replace('\\', "/");
                writeln!(
                    files,
                    r#"({name:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {name:?}))),"#
                )?;
            }
        }
    }
    let list = Path::new(&std::env::var("OUT_DIR")?).join("files.rs");
    Ok(std::fs::write(list, format!("&[{files}]"))?)
}
