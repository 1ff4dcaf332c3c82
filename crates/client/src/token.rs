//! The cluster's token: the one that was given, or else this user's own, from a private file.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use etcetera::BaseStrategy;
use memsweep_domain::{BadInput, Key};

/// Checks a token, and trims the newline that a secrets file leaves on it. Empty means `None`.
pub fn parse(token: Option<&str>, place: &str) -> Result<Option<String>, BadInput> {
    let token = token.map(str::trim).filter(|token| !token.is_empty());
    if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(BadInput::new("a token is made of ASCII letters, digits and signs").at(place));
    }
    Ok(token.map(str::to_owned))
}

/// The token that this user's processes share on this machine. The first to start creates it.
pub fn load_or_create() -> Result<String, BadInput> {
    let unusable = |cause: String| BadInput::new(cause).hint("set MEMSWEEP_TOKEN");
    let home = etcetera::choose_base_strategy()
        .map_err(|_| unusable("there is no home folder to keep a token in".into()))?;
    let folder = home.data_dir().join("memsweep");
    let file = folder.join("token");
    let read = || {
        if !file.exists() {
            create(&folder, &file)?;
        }
        check_private(&file).and_then(|()| fs::read_to_string(&file))
    };
    let token = read().map_err(|error| unusable(error.to_string()).at(file.display()))?;
    parse(Some(&token), &file.display().to_string())?
        .ok_or_else(|| unusable("it is empty".into()).at(file.display()))
}

fn create(folder: &Path, file: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(new, "{}", Key::random())?;
    new.as_file().sync_all()?;
    match new.persist_noclobber(file) {
        Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => Err(refused.error),
        _ => Ok(()),
    }
}

fn check_private(file: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o077 != 0 {
        return Err(io::Error::other(
            "other users can read this token; delete it to get a new one",
        ));
    }
    Ok(())
}
