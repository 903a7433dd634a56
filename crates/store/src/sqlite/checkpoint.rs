//! Copying the log into the database while commits go on, so that the log can be used again from its start.
//!
//! Left to itself, SQLite does that within a commit, which then waits for thousands of writes and for three syncs. But
//! it starts the log again only if a checkpoint has caught up with the writer, which a busy writer never allows. So
//! most pages are copied beside the writer, and the writer waits only for those that it added meanwhile.

use rusqlite::{Connection, config::DbConfig, ffi};

use super::Sqlite;
use crate::{Result, StoreError, sql::lock};

/// A shorter log is left as it is. This is SQLite's own default, about 4 MB.
const LEAST_PAGES: i64 = 1000;
/// At this length a commit does it after all. That bounds the log where nobody calls `checkpoint`, or it falls behind.
pub(super) const MOST_PAGES: i64 = 16_000;
/// The writer is stopped once no more than this is left to copy, or after this many passes.
const PAGES_WHILE_STOPPED: i64 = 300;
const MOST_PASSES: usize = 4;

/// How many pages of the log are not yet in the database. It is 0 if another checkpoint is at work.
fn pages_left(connection: &Connection) -> rusqlite::Result<i64> {
    connection.query_row("PRAGMA wal_checkpoint(NOOP)", [], |row| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?))
}

impl Sqlite {
    pub(super) fn copy_log(&self) -> Result<()> {
        self.require_not_lost()?;
        let mut checkpointer = lock(&self.checkpointer);
        let connection = match &mut *checkpointer {
            Some(connection) => connection,
            none => none.insert(self.connect_beside_writer()?),
        };
        if pages_left(connection)? < LEAST_PAGES {
            return Ok(());
        }
        {
            let mut writer = lock(&self.writer);
            self.require_intact(&writer)?;
            writer.is_checkpointing = true;
        }
        let nearly_done = self.catch_up(connection);
        let mut writer = lock(&self.writer);
        let done = nearly_done.and_then(|()| self.copy_pages(connection));
        if self.lost.get().is_some() {
            // On closing, SQLite would take the pages for copied, and delete the log.
            writer.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        }
        writer.lengths.database = self.files.lengths().unwrap_or(writer.lengths).database;
        writer.is_checkpointing = false;
        done
    }

    fn catch_up(&self, connection: &Connection) -> Result<()> {
        for _ in 0..MOST_PASSES {
            self.copy_pages(connection)?;
            // SQLite syncs the database only in the pass that catches up, and the writer would wait for all of that.
            self.files.sync_database().map_err(|error| self.lose_copied_pages(error))?;
            if pages_left(connection)? <= PAGES_WHILE_STOPPED {
                break;
            }
        }
        Ok(())
    }

    /// It leaves the pages that a reader still needs as they were, and waits for nobody.
    fn copy_pages(&self, connection: &Connection) -> Result<()> {
        connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())).map_err(|error| {
            match error.sqlite_extended_error_code() {
                Some(ffi::SQLITE_IOERR_FSYNC) => self.lose_copied_pages(error),
                _ => error.into(),
            }
        })
    }

    /// After a failed sync, pages that SQLite counts as copied may never reach the disk, and it would not copy them
    /// again. The log still has them, and whoever opens the store next copies all of it.
    fn lose_copied_pages(&self, cause: impl std::fmt::Display) -> StoreError {
        let fix = "nothing is lost; check that its disk works, run `keirin server stop`, and start the server again";
        self.lost.get_or_init(|| StoreError(format!("a sync failed ({cause}); {fix}"))).clone()
    }
}
