//! Giving the pages that retention has freed back to the disk, a little at a time.

use std::time::Duration;

use rusqlite::Connection;

use crate::Result;

/// It takes effect on a new file, or with the next `VACUUM`.
pub(super) const ENABLE: &str = "PRAGMA auto_vacuum = INCREMENTAL";
/// Less than this, or than a quarter of the file, is left for new rows to use.
const LEAST_FREE: u64 = 1 << 20;
const PAGES_A_STEP: u64 = 1000;
/// A file that was made without `ENABLE` shrinks only by being written anew, while commits wait. So that is put off
/// until it holds no more than this.
const MOST_REWRITTEN: u64 = 64 << 20;
/// Rusqlite's own.
const USUAL_BUSY_TIMEOUT: Duration = Duration::from_secs(5);

fn pragma(writer: &Connection, name: &str) -> Result<u64> {
    Ok(writer.pragma_query_value(None, name, |row| row.get(0))?)
}

fn bytes_of(writer: &Connection, pages: &str) -> Result<u64> {
    Ok(pragma(writer, pages)? * pragma(writer, "page_size")?)
}

fn is_enabled(writer: &Connection) -> Result<bool> {
    Ok(pragma(writer, "auto_vacuum")? != 0)
}

pub(super) fn is_worthwhile(writer: &Connection) -> Result<bool> {
    let (free, all) = (bytes_of(writer, "freelist_count")?, bytes_of(writer, "page_count")?);
    Ok(free >= LEAST_FREE.max(all / 4) && (is_enabled(writer)? || all - free <= MOST_REWRITTEN))
}

/// False once there is no more to do.
pub(super) fn step(writer: &Connection) -> Result<bool> {
    if !is_enabled(writer)? {
        writer.execute_batch(&format!("{ENABLE}; VACUUM"))?;
        return Ok(false);
    }
    // It frees one page for each row that is read from it.
    writer.pragma(None, "incremental_vacuum", PAGES_A_STEP, |_| Ok(()))?;
    Ok(pragma(writer, "freelist_count")? > 0)
}

/// The file itself gets shorter only when the log is folded into it.
pub(super) fn truncate(writer: &Connection, length: u64) -> Result<()> {
    if length <= bytes_of(writer, "page_count")? {
        return Ok(());
    }
    // To wait for a long read, such as a backup, would hold up the commits.
    writer.busy_timeout(Duration::ZERO)?;
    let folded = super::fold_log(writer);
    writer.busy_timeout(USUAL_BUSY_TIMEOUT)?;
    folded
}
