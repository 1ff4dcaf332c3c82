//! Opening a store: the lock, the file, and transactions.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
use std::io::Write;
use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::format::{self, APPLICATION_ID, FIRST_VERSION, VERSION};
use crate::{Error, Result};

const LEDGER_FILE: &str = "ledger.sqlite";
pub(crate) const LOCK_FILE: &str = "lock";
const STATEMENT_CACHE: usize = 128;

#[derive(Debug)]
pub struct Ledger {
    pub(crate) connection: Connection,
    folder: PathBuf,
    /// Held by the writer. The system lets go of it however the process ends.
    lock: Option<File>,
}

impl Ledger {
    /// Opens a store as its only writer, creating it if need be.
    pub fn write(folder: &Path) -> Result<Self> {
        Self::try_write(folder)?.ok_or_else(|| Self::in_use(folder).into())
    }

    pub fn in_use(folder: &Path) -> BadInput {
        let error = BadInput::new("the store is in use by another run").at(folder.display());
        error.hint("wait for it to end, or choose another folder with --store")
    }

    /// `None` if the store has a writer.
    pub fn try_write(folder: &Path) -> Result<Option<Self>> {
        let Some(lock) = lock(folder)? else { return Ok(None) };
        if !Self::file(folder).try_exists()? {
            create(folder)?;
        }
        let connection = open(folder, OpenFlags::default())?;
        // FULL, because a commit that a power cut undid would be paid for again. A long log, because a page
        // that is written many times in it is copied to the file once.
        connection.execute_batch(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL; PRAGMA cache_size = -32000;
             PRAGMA wal_autocheckpoint = 8000",
        )?;
        let ledger = Self { connection, folder: folder.to_owned(), lock: Some(lock) };
        ledger.upgrade().map(|()| Some(ledger))
    }

    /// Opens a store for reading, as it is at this moment, even while a sweep runs in it.
    pub fn read(folder: &Path) -> Result<Self> {
        if !Self::file(folder).is_file() {
            let error = BadInput::new("there is no store here").at(folder.display());
            return Err(error.hint("run a sweep first, or name its store with --store").into());
        }
        let connection = open(folder, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // A transaction takes its snapshot at its first read.
        connection.execute_batch("BEGIN; PRAGMA schema_version")?;
        let ledger = Self { connection, folder: folder.to_owned(), lock: None };
        ledger.read_as_upgraded().map(|()| ledger)
    }

    /// Opens a store for reading, or if there is none yet, an empty one that is kept nowhere.
    pub fn read_or_empty(folder: &Path) -> Result<Self> {
        if folder.join(LEDGER_FILE).exists() {
            return Self::read(folder);
        }
        Ok(Self { folder: folder.to_owned(), ..Self::scratch()? })
    }

    /// An empty ledger that is kept nowhere. What outgrows its cache goes to a nameless file.
    pub fn scratch() -> Result<Self> {
        let connection = Connection::open("")?;
        connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE);
        connection.execute_batch("PRAGMA cache_size = -32000")?;
        format::create_tables(&connection)?;
        Ok(Self { connection, folder: PathBuf::new(), lock: None })
    }

    pub fn create_folder(folder: &Path) -> std::io::Result<()> {
        if folder.is_dir() {
            return Ok(());
        }
        fs::create_dir_all(folder)?;
        // A store can grow to gigabytes, and is often made inside a repository.
        fs::write(folder.join(".gitignore"), "*\n")
    }

    /// The one file that holds all of a store, once no process has it open.
    pub fn file(folder: &Path) -> PathBuf {
        folder.join(LEDGER_FILE)
    }

    pub(crate) fn log_file(folder: &Path) -> PathBuf {
        folder.join(format!("{LEDGER_FILE}-wal"))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether any process is writing the store. One that was killed leaves its sweep marked as running.
    pub fn has_writer(&self) -> bool {
        File::open(self.folder.join(LOCK_FILE)).map_or_else(
            |error| error.kind() != std::io::ErrorKind::NotFound,
            |file| file.try_lock_shared().is_err(),
        )
    }

    /// Tells other processes where this writer can be reached, for as long as it has the lock.
    pub fn announce(&self, address: &str) -> Result<()> {
        Ok(self.lock.iter().try_for_each(|mut file| file.write_all(address.as_bytes()))?)
    }

    /// What the store's writer has announced, if it has a writer.
    pub fn writer_address(folder: &Path) -> Option<String> {
        let file = File::open(folder.join(LOCK_FILE)).ok()?;
        file.try_lock_shared().err()?;
        std::io::read_to_string(file).ok().filter(|address| !address.is_empty())
    }

    pub fn begin(&self) -> Result<()> {
        // Takes the lock now, when it can be waited for. After a read, another program's write would fail it.
        self.execute("BEGIN IMMEDIATE", []).map(drop)
    }

    pub fn commit(&self) -> Result<()> {
        self.execute("COMMIT", []).map(drop)
    }

    /// Makes some writes, within a group or alone, and undoes them all if they end in an error.
    pub fn atomically<T>(&self, writes: impl FnOnce() -> Result<T>) -> Result<T> {
        self.connection.execute_batch("SAVEPOINT whole")?;
        let outcome = writes();
        let end =
            if outcome.is_ok() { "RELEASE whole" } else { "ROLLBACK TO whole; RELEASE whole" };
        match (outcome, self.connection.execute_batch(end)) {
            // A full disk undoes them itself, and is the cause that matters.
            (Err(cause @ Error::Sqlite(_)), _) => Err(cause),
            (_, Err(error)) => Err(error.into()),
            (outcome, Ok(())) => outcome,
        }
    }
}

fn lock(folder: &Path) -> Result<Option<File>> {
    let file = open_lock_file(folder, LOCK_FILE)?;
    // `has_writer` holds the lock for an instant.
    let retry = |_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        file.try_lock()
    };
    match file.try_lock().or_else(retry).or_else(retry) {
        Ok(()) => Ok(file.set_len(0).map(|()| Some(file))?),
        Err(TryLockError::Error(error)) => Err(unusable(folder, &error).into()),
        Err(TryLockError::WouldBlock) => Ok(None),
    }
}

/// Creates the file and its folder if need be.
pub(crate) fn open_lock_file(folder: &Path, name: &str) -> Result<File, BadInput> {
    let open =
        |()| File::options().write(true).create(true).truncate(false).open(folder.join(name));
    Ledger::create_folder(folder).and_then(open).map_err(|error| unusable(folder, &error))
}

pub(crate) fn unusable(folder: &Path, cause: &std::io::Error) -> BadInput {
    let is_denied = matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem);
    let hint = "let this user write it: in Kubernetes, check the pod's fsGroup, and `chown` a volume \
                that ignores it, as hostPath and NFS do";
    let error =
        BadInput::new(format!("cannot use this folder as a store: {cause}")).at(folder.display());
    if is_denied { error.hint(hint) } else { error }
}

/// A ledger that everyone can read becomes its owner's alone. One that is shared with a group stays so.
fn hide_from_other_users(folder: &Path) {
    #[cfg(unix)]
    for ending in ["", "-wal", "-shm"] {
        use std::os::unix::fs::PermissionsExt;
        let file = folder.join(format!("{LEDGER_FILE}{ending}"));
        let mode = file.metadata().map_or(0, |metadata| metadata.permissions().mode());
        if mode & 0o007 != 0 {
            // This fails only for someone else's file, or on a disk that has no permissions.
            let _ = fs::set_permissions(file, fs::Permissions::from_mode(mode & 0o700));
        }
    }
}

/// The file gets its name only once it has its tables, so an empty ledger is never a new one.
fn create(folder: &Path) -> Result<()> {
    let new = folder.join("new.sqlite");
    // The log of a ledger that has been deleted would be taken for this one's.
    for leftover in [&new, &Ledger::log_file(folder)] {
        let _ = fs::remove_file(leftover);
    }
    let connection = Connection::open(&new)?;
    format::create_tables(&connection)?;
    connection.execute_batch("COMMIT; PRAGMA journal_mode = WAL")?;
    drop(connection);
    Ok(fs::rename(new, Ledger::file(folder))?)
}

/// Refuses a file that is not a ledger of our format.
fn open(folder: &Path, flags: OpenFlags) -> Result<Connection> {
    let file = Ledger::file(folder);
    let refused = |cause: String| BadInput::new(cause).at(file.display());
    // Before SQLite sees it, since that would delete the log beside it.
    if file.metadata()?.len() == 0 {
        let error = refused("the ledger is empty, so all that the store held has been lost".into());
        return Err(error
            .hint("restore a backup, or delete this file to start a new store")
            .into());
    }
    let connection = Connection::open_with_flags(&file, flags)?;
    connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE);
    let header = connection.query_row(
        "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version",
        [],
        |row| <(i64, usize)>::try_from(row),
    );
    match header {
        Ok((APPLICATION_ID, FIRST_VERSION..=VERSION)) => {
            hide_from_other_users(folder);
            Ok(connection)
        }
        Ok((APPLICATION_ID, version)) if version > VERSION => {
            let cause =
                format!("the store has format {version}; this memsweep reads up to {VERSION}");
            Err(refused(cause).hint("upgrade memsweep").into())
        }
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => {
            Err(error.into())
        }
        _ => Err(refused("this is not a memsweep ledger".into()).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(opened: Result<Ledger>) -> String {
        match opened {
            Err(Error::BadInput(error)) => error.cause,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_store_has_one_writer_and_any_number_of_readers() {
        let folder = tempfile::tempdir().unwrap();
        let writer = Ledger::write(folder.path()).unwrap();
        assert_eq!(refusal(Ledger::write(folder.path())), "the store is in use by another run");
        Ledger::read(folder.path()).unwrap();
        drop(writer);
        Ledger::write(folder.path()).unwrap();
    }

    #[test]
    fn writes_that_end_in_an_error_leave_nothing() {
        let ledger = Ledger::scratch().unwrap();
        let add = |name: &str| ledger.execute("INSERT INTO sweeps (name) VALUES (?)", [name]);
        ledger.atomically(|| add("kept")).unwrap();
        let refused =
            ledger.atomically(|| add("undone").and(Err::<(), _>(BadInput::new("no").into())));
        assert!(matches!(refused, Err(Error::BadInput(_))));
        assert_eq!(ledger.sweeps().unwrap(), ["kept"]);
    }

    #[test]
    fn a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        Ledger::write(folder.path()).unwrap().execute("PRAGMA user_version = 99", []).unwrap();
        assert!(refusal(Ledger::write(folder.path())).contains("format 99"));
        assert!(refusal(Ledger::read(folder.path())).contains("format 99"));
    }

    #[test]
    fn someone_elses_file_is_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(LEDGER_FILE);
        Connection::open(&file).unwrap().execute_batch("CREATE TABLE theirs (x)").unwrap();
        for content in [fs::read(&file).unwrap(), b"a note, and no database at all".repeat(9)] {
            fs::write(&file, &content).unwrap();
            assert_eq!(refusal(Ledger::write(folder.path())), "this is not a memsweep ledger");
            assert_eq!(fs::read(&file).unwrap(), content);
        }
    }
}
