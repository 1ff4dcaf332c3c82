//! Takes a dataset's files out of a repository's tarball.
//!
//! Only regular files are written, under relative names. No link is created and no mode is set, so
//! no entry can escape the folder.

use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use flate2::read::GzDecoder;
use tar::{Archive, Entry, EntryType};

use crate::dataset::Dataset;
use crate::error::AttemptError::{self, Permanent, Transient};
use crate::error::at;

/// Limits on the whole archive, including the files that are skipped.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    bytes: u64,
    entries: usize,
}

pub(crate) const LIMITS: Limits = Limits { bytes: 1 << 30, entries: 250_000 };

/// Writes the data and the licence into `folder`. Returns the commit that the archive names.
pub(crate) fn unpack(
    tarball: &[u8],
    limits: Limits,
    dataset: &Dataset,
    folder: &Path,
) -> Result<String, AttemptError> {
    let mut stream = GzDecoder::new(tarball).take(limits.bytes);
    let commit = write_entries(&mut stream, limits.entries, dataset, folder).and_then(|commit| {
        // Gzip's checksum comes after the last entry.
        io::copy(&mut stream, &mut io::sink()).map_err(broken)?;
        Ok(commit)
    });
    if stream.limit() == 0 {
        return Err(Permanent(format!("it unpacks to over {} MiB", limits.bytes >> 20)));
    }
    commit
}

fn write_entries(
    stream: impl Read,
    max_entries: usize,
    dataset: &Dataset,
    folder: &Path,
) -> Result<String, AttemptError> {
    let (mut by_header, mut by_folder) = (None, None);
    for (index, entry) in Archive::new(stream).entries().map_err(broken)?.enumerate() {
        if index == max_entries {
            return Err(Permanent(format!("it has over {max_entries} entries")));
        }
        let mut entry = entry.map_err(broken)?;
        match entry.header().entry_type() {
            EntryType::XGlobalHeader => by_header = comment(&mut entry).map_err(broken)?,
            EntryType::Regular => {
                let Some((top, path)) = split(&entry.path().map_err(broken)?) else { continue };
                // GitHub names the top folder `{name}-{commit}`.
                by_folder = by_folder.or_else(|| top.rsplit('-').next().map(str::to_owned));
                if let Some(kept) = kept_as(dataset, &path) {
                    write(&mut entry, &folder.join(kept))?;
                }
            }
            _ => {}
        }
    }
    by_header.or(by_folder).ok_or_else(|| Permanent("it holds no files".into()))
}

/// `git archive` puts the commit in the global header's comment.
fn comment(header: &mut Entry<impl Read>) -> io::Result<Option<String>> {
    let fields = header.pax_extensions()?.into_iter().flatten();
    let comment = fields.flatten().find(|field| field.key_bytes() == b"comment");
    Ok(comment.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned()))
}

/// The top folder and the path within it, unless the path is absolute or climbs.
fn split(path: &Path) -> Option<(String, PathBuf)> {
    let mut parts = path.components().filter(|part| *part != Component::CurDir);
    if !parts.clone().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    Some((parts.next()?.as_os_str().to_string_lossy().into_owned(), parts.collect()))
}

/// Where a file of the repository goes in the dataset's folder, if anywhere.
fn kept_as<'a>(dataset: &Dataset, path: &'a Path) -> Option<&'a Path> {
    if path == Path::new("LICENSE") || path == Path::new("LICENSE.txt") {
        return Some(path);
    }
    path.strip_prefix(&dataset.root).ok().filter(|path| dataset.is_data(path))
}

pub(crate) fn write(entry: &mut impl Read, path: &Path) -> Result<(), AttemptError> {
    // Read first, to tell a broken archive from a full disk.
    let mut bytes = Vec::new();
    entry.read_to_end(&mut bytes).map_err(broken)?;
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent).map_err(at(parent))?;
    }
    Ok(fs::write(path, bytes).map_err(at(path))?)
}

/// Transient, because a reply with no `Content-Length` may have been cut off unnoticed.
#[expect(clippy::needless_pass_by_value, reason = "for `map_err`")]
fn broken(error: io::Error) -> AttemptError {
    Transient(format!("it is not a whole .tar.gz archive ({error})"))
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    /// Unpacks three files of half a mebibyte each.
    fn unpack_within(limits: Limits) -> Result<String, String> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for path in ["top-abc/a", "top-abc/b", "top-abc/c"] {
            let mut header = tar::Header::new_ustar();
            header.set_size(1 << 19);
            tar.append_data(&mut header, path, io::repeat(0).take(1 << 19)).unwrap();
        }
        let tarball = tar.into_inner().unwrap().finish().unwrap();
        let folder = tempfile::tempdir().unwrap();
        unpack(&tarball, limits, &crate::datasets()[0], folder.path())
            .map_err(|error| error.at("there").to_string())
    }

    #[test]
    fn an_archive_past_either_limit_is_refused() {
        assert_eq!(unpack_within(Limits { bytes: 2 << 20, entries: 3 }).unwrap(), "abc");
        assert_eq!(
            unpack_within(Limits { bytes: 1 << 20, entries: 3 }).unwrap_err(),
            "cannot use there: it unpacks to over 1 MiB"
        );
        assert_eq!(
            unpack_within(Limits { bytes: 2 << 20, entries: 2 }).unwrap_err(),
            "cannot use there: it has over 2 entries"
        );
    }
}
