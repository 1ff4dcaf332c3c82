//! The folder that a set goes in. Nothing of the set shows there until all of it is written, and
//! nothing that was there is touched.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use memsweep_domain::{BadInput, Result};
use serde_json::Value;
use tempfile::TempDir;

use crate::card::{Card, Counts};
use crate::recipe::Error;

const CARD: &str = "card.json";
const SHEET: &str = "review.csv";
const UNFINISHED: &str = ".unfinished-";

/// A path within the set, and what goes there.
pub(crate) type File = (String, Value);

/// Refuses a folder that holds anything but hidden files.
pub fn check_free(out: &Path) -> Result<()> {
    let is_hidden = |name: &OsString| name.as_encoded_bytes().starts_with(b".");
    let cause = match names_in(out) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) => format!("cannot use this as a folder: {error}"),
        Ok(names) if names.iter().all(is_hidden) => return Ok(()),
        Ok(_) => "the folder is not empty".to_owned(),
    };
    Err(BadInput::new(cause).at(out.display()).hint("name a new folder with --out"))
}

/// What a set held when it was made, if it has a card that says so.
pub fn counts_on_card(set: &Path) -> Option<Counts> {
    let mut card: Value = serde_json::from_slice(&fs::read(set.join(CARD)).ok()?).ok()?;
    serde_json::from_value(card.get_mut("counts")?.take()).ok()
}

/// A hidden folder within the final one, which goes when this is dropped.
pub(crate) struct Staging {
    hidden: TempDir,
    out: PathBuf,
}

impl Staging {
    pub(crate) fn open(out: &Path) -> Result<Self> {
        check_free(out)?;
        let hidden =
            fs::create_dir_all(out).and_then(|()| TempDir::with_prefix_in(UNFINISHED, out));
        let unwritable =
            |error| BadInput::new(format!("cannot write here: {error}")).at(out.display());
        Ok(Self { hidden: hidden.map_err(unwritable)?, out: out.to_owned() })
    }

    pub(crate) fn path(&self) -> &Path {
        self.hidden.path()
    }

    pub(crate) fn write(&self, files: impl IntoIterator<Item = File>) -> io::Result<()> {
        for (name, mut content) in files {
            let path = self.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(self.path()))?;
            // Otherwise the order would depend on which features of serde_json a build has.
            content.sort_all_objects();
            fs::write(path, format!("{content:#}\n"))?;
        }
        Ok(())
    }

    /// Moves it all into view. The card comes last, so a set that has one is whole.
    pub(crate) fn finish(self, sheet: &str, card: &Card) -> Result<(), Error> {
        fs::write(self.path().join(SHEET), sheet)?;
        self.write([(CARD.to_owned(), card.json.clone())])?;
        // Hours may have passed since it was last looked at.
        check_free(&self.out)?;
        let mut names = names_in(self.path())?;
        names.sort_by_key(|name| name == CARD);
        for name in names {
            fs::rename(self.path().join(&name), self.out.join(name))?;
        }
        // Its own, and any that a killed run left: some loaders look in hidden folders too.
        for name in names_in(&self.out)? {
            if name.as_encoded_bytes().starts_with(UNFINISHED.as_bytes()) {
                fs::remove_dir_all(self.out.join(name))?;
            }
        }
        Ok(())
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}
