//! A folder as one tar archive, and back. It holds files and folders and nothing else, so no
//! snapshot can read or write anything outside its folder.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Error, Read, Seek};
use std::path::{Component, Path};
use std::time::{Duration, SystemTime};

use memsweep_domain::Key;
use tar::{Archive, Builder, EntryType, Header};
use walkdir::WalkDir;

use super::fingerprint::has_extension;

const MAX_BYTES: u64 = 2 << 30;
/// The clock that stamps files may move only this often.
const CLOCK_TICK: Duration = Duration::from_millis(12);

/// Gives a nameless file. It keeps the times of files, by which some systems tell what they have indexed.
pub(super) fn pack(folder: &Path) -> io::Result<File> {
    let (mut archive, mut room) = (Builder::new(BufWriter::new(tempfile::tempfile()?)), MAX_BYTES);
    for entry in WalkDir::new(folder).min_depth(1).follow_root_links(false).sort_by_file_name() {
        let entry = entry?;
        let (name, about) = (
            entry.path().strip_prefix(folder).map_err(Error::other)?,
            fs::symlink_metadata(entry.path())?,
        );
        if about.is_symlink() {
            return Err(Error::other(format!(
                "`{}` is a link, and only files and folders are copied",
                name.display()
            )));
        }
        let mut header = Header::new_gnu();
        header.set_metadata(&about);
        // A socket or a pipe holds nothing.
        if about.is_dir() {
            archive.append_data(&mut header, name, io::empty())?;
        } else if about.is_file() {
            room = room
                .checked_sub(about.len())
                .ok_or_else(|| Error::other("it is larger than 2 GB"))?;
            // If the file changes meanwhile, the entry still has the size that its header states.
            let content = File::open(entry.path())?.chain(io::repeat(0)).take(about.len());
            archive.append_data(&mut header, name, content)?;
        }
    }
    Ok(archive.into_inner()?.into_inner()?)
}

pub(super) fn unpack(mut snapshot: impl Read + Seek, folder: &Path) -> io::Result<()> {
    snapshot.rewind()?;
    for entry in Archive::new(BufReader::new(snapshot)).entries()? {
        let mut entry = entry?;
        let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        let stays_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
        if !stays_inside || ![EntryType::Regular, EntryType::Directory].contains(&kind) {
            return Err(Error::other(format!(
                "`{}` is no file or folder inside it",
                name.display()
            )));
        }
        let path = folder.join(name);
        if kind.is_dir() {
            fs::create_dir_all(path)?;
            continue;
        }
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut file = File::create_new(path)?;
        io::copy(&mut entry, &mut file)?;
        let modified =
            SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime()?));
        modified.map_or(Ok(()), |time| file.set_modified(time))?;
    }
    Ok(())
}

/// A hash of the names, sizes and times of a folder's files, which changes when one is written.
pub(super) fn listing(folder: &Path) -> Key {
    Key::of("listing", &files(folder).collect::<Vec<_>>())
}

/// The same hash, taken after a clock tick, so that the next write gets a later timestamp.
pub(super) fn settled_listing(folder: &Path) -> Key {
    if files(folder)
        .any(|(.., time)| time.is_some_and(|it| it.elapsed().is_ok_and(|age| age < CLOCK_TICK)))
    {
        std::thread::sleep(CLOCK_TICK);
    }
    listing(folder)
}

/// Databases write to their locks and shared memory when they are only read.
fn files(folder: &Path) -> impl Iterator<Item = (String, u64, Option<SystemTime>)> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter_map(|entry| {
        let name = entry.path().to_string_lossy().into_owned();
        let is_incidental = name.ends_with("-shm") || has_extension(entry.path(), &["lock"]);
        let about = entry.metadata().ok().filter(|about| about.is_file() && !is_incidental)?;
        // A time before 1970 cannot be serialized.
        let time = about.modified().ok().filter(|time| *time >= SystemTime::UNIX_EPOCH);
        Some((name, about.len(), time))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_comes_back_as_it_was() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let deep = format!("{}/é.db-wal", "long".repeat(40));
        fs::create_dir_all(from.path().join(&deep).parent().unwrap()).unwrap();
        fs::create_dir(from.path().join("empty")).unwrap();
        fs::write(from.path().join(&deep), [0, 255]).unwrap();
        unpack(pack(from.path()).unwrap(), to.path()).unwrap();
        assert_eq!(fs::read(to.path().join(deep)).unwrap(), [0, 255]);
        assert!(to.path().join("empty").is_dir());
    }

    #[test]
    fn a_snapshot_cannot_write_outside_its_folder() {
        let outer = tempfile::tempdir().unwrap();
        let (inner, outside) = (outer.path().join("inner"), outer.path().join("out"));
        fs::create_dir(&inner).unwrap();
        for (name, kind) in [
            ("../out", EntryType::Regular),
            ("a/../../out", EntryType::Directory),
            (outside.to_str().unwrap(), EntryType::Regular),
            ("link", EntryType::Symlink),
            ("link", EntryType::Link),
            ("pipe", EntryType::Fifo),
        ] {
            let (mut header, mut archive) = (Header::new_old(), Builder::new(Vec::new()));
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_link_name("..").unwrap();
            header.set_size(0);
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
            let error = unpack(io::Cursor::new(archive.into_inner().unwrap()), &inner).unwrap_err();
            assert!(
                error.to_string().ends_with("is no file or folder inside it"),
                "{name}: {error}"
            );
            assert_eq!(WalkDir::new(outer.path()).into_iter().count(), 2, "{name}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn nor_read_outside_it() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("..", folder.path().join("up")).unwrap();
        assert!(pack(folder.path()).unwrap_err().to_string().starts_with("`up` is a link"));
    }
}
