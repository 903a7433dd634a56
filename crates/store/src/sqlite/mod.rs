//! The store in one SQLite file, in WAL mode.
//!
//! Commits do not sync. `sync` syncs the log through a handle of its own, which is all that
//! `synchronous = FULL` would add, so that the next commit need not wait for the disk.

mod checkpoint;
mod files;
mod shrink;
mod statements;

use std::{
    fmt::Display,
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock},
    thread,
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use self::files::{Files, Lengths};
use crate::{
    NEWER_RELEASE, Result, StoreError,
    sql::{Access, Database, Sql, lock},
};

refinery::embed_migrations!("migrations/sqlite");

/// Between two steps of shrinking, so that a commit that waits for the writer gets it.
const SHRINK_PAUSE: Duration = Duration::from_millis(1);

/// The log's file is cut back to this when it starts again. Writing over it is cheaper than making it longer.
const KEPT_LOG_BYTES: u64 = 32 << 20;
/// A larger cache is slower, since SQLite walks all of it at the end of most commits that split a page.
const CACHE_KIB: i64 = 16 << 10;
/// More than the writer has, so that none is prepared twice.
const STATEMENTS_KEPT: usize = 64;

pub(crate) struct Sqlite {
    path: PathBuf,
    index: LogIndex,
    /// Before the writer, so that the writer closes last and folds the log into the database.
    idle_readers: Mutex<Vec<Connection>>,
    /// Held during each checkpoint, and taken before the writer.
    checkpointer: Mutex<Option<Connection>>,
    writer: Mutex<Writer>,
    /// After the connections, since closing its handle to the database drops their locks on that file.
    files: Files,
    /// Why the store is of no more use, once its files were taken away and what they held has been saved, or the
    /// sync of a checkpoint has failed.
    lost: OnceLock<StoreError>,
    /// Also held during each sync, because the kernel tells only one of two that run at once about a failure.
    sync_has_failed: Mutex<bool>,
}

struct Writer {
    connection: Connection,
    /// As its last write left them.
    lengths: Lengths,
    /// The database's length changes meanwhile, with no write of its own.
    is_checkpointing: bool,
}

/// Where SQLite keeps its index of the log.
#[derive(Clone, Copy)]
enum LogIndex {
    /// In the file `-shm`, which lets other programs read the store meanwhile.
    Shared,
    /// In memory, which takes no room on the disk and locks other programs out.
    Private,
}

impl LogIndex {
    fn connect(self, path: &Path) -> rusqlite::Result<Connection> {
        let vfs = match self {
            Self::Shared => "unix",
            Self::Private => "unix-excl",
        };
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags_and_vfs(path, flags, vfs)?;
        // The first read opens the log and its index.
        connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        Ok(connection)
    }
}

/// Even to read a store, SQLite has to write a shared index, and a full disk has no room for that.
fn connect_writer(path: &Path) -> rusqlite::Result<(Connection, LogIndex)> {
    match LogIndex::Shared.connect(path) {
        Err(error) if matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)) => {
            Ok((LogIndex::Private.connect(path)?, LogIndex::Private))
        }
        connected => Ok((connected?, LogIndex::Shared)),
    }
}

fn configure_writer(writer: &Connection) -> rusqlite::Result<()> {
    writer.set_prepared_statement_cache_capacity(STATEMENTS_KEPT);
    writer.pragma_update(None, "journal_mode", "WAL")?;
    writer.pragma_update(None, "synchronous", "NORMAL")?;
    writer.pragma_update(None, "journal_size_limit", KEPT_LOG_BYTES)?;
    writer.pragma_update(None, "wal_autocheckpoint", checkpoint::MOST_PAGES)?;
    writer.pragma_update(None, "cache_size", -CACHE_KIB)?;
    // A statement of many rows keeps the pages that it changes, to undo them. Otherwise those would go to a file.
    writer.pragma_update(None, "temp_store", "MEMORY")
}

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let failed = |error: &dyn Display| StoreError(format!("cannot open the store {}: {error}", path.display()));
        files::require_no_rescued_copy(path).map_err(|error| failed(&error))?;
        // It holds submitters' environments. SQLite gives its other files the same mode.
        File::options().create(true).append(true).mode(0o600).open(path).map_err(|error| failed(&error))?;
        let (mut writer, index) = connect_writer(path).map_err(|error| failed(&StoreError::from(error)))?;
        // Before anything is written to it. A new one has no such table.
        let format =
            writer.query_row("SELECT max(version) FROM refinery_schema_history", [], |row| row.get(0)).unwrap_or(0);
        if migrations::runner().get_migrations().iter().all(|known| known.version() < format) {
            return Err(failed(&NEWER_RELEASE));
        } else if format == 0 {
            writer.execute_batch(shrink::ENABLE).map_err(|error| failed(&StoreError::from(error)))?;
        }
        configure_writer(&writer).map_err(|error| failed(&StoreError::from(error)))?;
        migrations::runner().run(&mut writer).map_err(|error| failed(&error))?;
        let files = Files::open(Path::new(writer.path().unwrap_or_default())).map_err(|error| failed(&error))?;
        let lengths = files.lengths().map_err(|error| failed(&error))?;
        Ok(Self {
            path: path.to_owned(),
            index,
            idle_readers: Mutex::default(),
            checkpointer: Mutex::default(),
            writer: Mutex::new(Writer { connection: writer, lengths, is_checkpointing: false }),
            files,
            lost: OnceLock::new(),
            sync_has_failed: Mutex::default(),
        })
    }

    fn explain(&self, doing: &str, error: StoreError) -> StoreError {
        StoreError(format!("cannot {doing} the store {}: {error}", self.path.display()))
    }

    fn read(&self, query: &mut dyn FnMut(&dyn Sql) -> Result<()>) -> Result<()> {
        self.require_not_lost()?;
        let idle = lock(&self.idle_readers).pop();
        let reader = idle.map_or_else(|| self.connect_reader(), Ok)?;
        in_transaction(&reader, query).map(|()| lock(&self.idle_readers).push(reader))
    }

    fn connect_reader(&self) -> Result<Connection> {
        // It is not opened read-only, since such a connection would give up the lock that a private index relies on.
        let reader = self.connect_beside_writer()?;
        reader.execute_batch("PRAGMA query_only = ON")?;
        Ok(reader)
    }

    fn connect_beside_writer(&self) -> Result<Connection> {
        // It goes by the path, where there may be another store by now.
        self.require_in_place()?;
        Ok(self.index.connect(&self.path)?)
    }

    /// For work that folds the log, which would fail while a checkpoint is under way.
    fn with_writer_alone<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let _no_checkpoint = lock(&self.checkpointer);
        self.with_writer(work)
    }

    fn with_writer<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut writer = lock(&self.writer);
        self.require_intact(&writer)?;
        let done = work(&writer.connection);
        // If the files went meanwhile, the sync that follows finds that out.
        writer.lengths = self.files.lengths().unwrap_or(writer.lengths);
        done
    }

    fn require_not_lost(&self) -> Result<()> {
        self.lost.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails if a file was removed or replaced. While they are in place, this does not wait for the writer.
    fn require_in_place(&self) -> Result<()> {
        self.require_not_lost()?;
        if self.files.lengths().is_ok() { Ok(()) } else { self.require_intact(&lock(&self.writer)) }
    }

    /// Also fails if another program has written over a file. Either way, it saves what the writer can still read.
    fn require_intact(&self, writer: &Writer) -> Result<()> {
        self.require_not_lost()?;
        let Err(damage) = self.files.require_unchanged(writer.lengths, writer.is_checkpointing) else { return Ok(()) };
        match self.files.rescue(&writer.connection, &damage) {
            Ok(fix) => Err(self.lost.get_or_init(|| StoreError(format!("{damage}; {fix}"))).clone()),
            Err(cause) => Err(StoreError(format!(
                "{damage}, and what the store held cannot be saved: {cause}; mend that while this server runs, \
                 or else end it with `keirin server stop` and restore a backup"
            ))),
        }
    }

    fn sync_log(&self) -> Result<()> {
        let mut has_failed = lock(&self.sync_has_failed);
        if *has_failed {
            // Linux marks the pages of a failed sync as written, so the next would succeed without them.
            self.with_writer_alone(fold_log)?;
        }
        let synced = self.files.sync_log();
        *has_failed = synced.is_err();
        synced.map_err(|error| StoreError(format!("{error}; check that its disk works and is not full")))?;
        // A commit to a file that has no name any more would end with this process.
        self.require_in_place()
    }
}

impl Drop for Sqlite {
    /// This is the last chance to save a store whose files were removed.
    fn drop(&mut self) {
        let _ = self.check_files();
    }
}

/// Writes all that the log holds into the database, syncs that, and empties the log.
fn fold_log(writer: &Connection) -> Result<()> {
    let is_busy: bool = writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    if is_busy { Err(StoreError("a long read keeps its log in use; try again".to_owned())) } else { Ok(()) }
}

/// Reads every page, so it is for a file of unknown origin.
pub(crate) fn require_whole_store(path: &Path) -> Result<()> {
    let connection = Connection::open(path)?;
    let found = connection.query_row("SELECT last_run FROM cluster, refinery_schema_history", [], |_| Ok(()));
    found.map_err(|error| StoreError(format!("it is not a store of Keirin's, or not a whole one ({error})")))?;
    let verdict = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0));
    match verdict.unwrap_or_else(|error| error.to_string()).as_str() {
        "ok" => Ok(()),
        fault => Err(StoreError(format!("it is damaged ({}); use another backup", fault.replace('\n', " ")))),
    }
}

fn in_transaction(connection: &Connection, work: &mut dyn FnMut(&dyn Sql) -> Result<()>) -> Result<()> {
    let transaction = connection.unchecked_transaction()?;
    work(&*transaction)?;
    Ok(transaction.commit()?)
}

impl Database for Sqlite {
    fn transact(&self, access: Access, work: &mut dyn FnMut(&dyn Sql) -> Result<()>) -> Result<()> {
        if access == Access::Read {
            return self.read(work).map_err(|error| self.explain("read", error));
        }
        self.with_writer(|writer| in_transaction(writer, work)).map_err(|error| self.explain("write to", error))
    }

    fn sync(&self) -> Result<()> {
        self.sync_log().map_err(|error| self.explain("sync", error))
    }

    fn fold_log(&self) -> Result<()> {
        self.with_writer_alone(fold_log).map_err(|error| self.explain("write to", error))
    }

    fn checkpoint(&self) -> Result<()> {
        self.copy_log().map_err(|error| self.explain("write to", error))
    }

    fn check_files(&self) -> Result<()> {
        // A writer that is busy has just looked for itself.
        let intact = self.writer.try_lock().map_or(Ok(()), |writer| self.require_intact(&writer));
        intact.and_then(|()| self.require_in_place()).map_err(|error| self.explain("write to", error))
    }

    fn shrink(&self) -> Result<()> {
        if self.with_writer(shrink::is_worthwhile)? {
            while self.with_writer(shrink::step)? {
                thread::sleep(SHRINK_PAUSE);
            }
        }
        self.with_writer_alone(|writer| shrink::truncate(writer, self.files.lengths()?.database))
    }

    fn drop_caches(&self) {
        lock(&self.idle_readers).clear();
        lock(&self.checkpointer).take();
        _ = lock(&self.writer).connection.execute_batch("PRAGMA shrink_memory");
    }

    fn is_shared(&self) -> bool {
        false
    }

    /// The lock on its home has settled that.
    fn lead(&self) -> Result<bool> {
        Ok(true)
    }

    fn resign(&self) {}
}
