//! The files of the Python package, which the binary holds.

use std::path::Path;
use std::{fs, io};

pub(super) fn file(path: &str) -> &'static str {
    let found = memsweep_python::FILES.iter().find(|(name, _)| *name == path);
    found.unwrap_or_else(|| panic!("bridges.toml names {path}, which a test would have missed")).1
}

pub(super) fn write_package(folder: &Path) -> io::Result<()> {
    for (name, text) in
        memsweep_python::FILES.iter().filter(|(name, _)| name.starts_with("memsweep/"))
    {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap_or(folder))?;
        fs::write(file, text)?;
    }
    Ok(())
}
