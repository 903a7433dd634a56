//! The advisory lock that makes a server the leader, and taking it from a leader that has fallen silent.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::session::Session;
use crate::{Result, StoreError};

const TAKE_LOCK: &str = "SELECT pg_try_advisory_lock(1801808242)::int";
const HOLDER: &str = "pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND objid = 1801808242 AND granted AND datname = current_database()";
/// The database has been waiting on it for three seconds.
const IS_SILENT: &str = "wait_event_type = 'Client' AND state_change < now() - interval '3 seconds'";
/// A session is known by when it began, since a process id can come again after a restart.
const ID: &str = "(extract(epoch FROM backend_start) * 1000000)::bigint";
/// A working database ends a session within milliseconds of being told to.
const END_PATIENCE: Duration = Duration::from_secs(3);
const END_POLL: Duration = Duration::from_millis(20);

pub(super) fn take_lock(session: &Session) -> Result<bool> {
    Ok(session.ask(TAKE_LOCK)? == 1)
}

pub(super) fn id_of(session: &Session) -> Result<i64> {
    session.ask(&format!("SELECT {ID} FROM pg_stat_activity WHERE pid = pg_backend_pid()"))
}

/// Takes the lock, unless a live leader has it. `former` is the session through which this server last led, or 0.
///
/// It fails if the lock stays with a session that no server leads through, since nobody leads then.
pub(super) fn contend(session: &Session, former: i64) -> Result<bool> {
    if take_lock(session)? {
        return Ok(true);
    }
    let dead = session.ask(&format!("SELECT {ID} FROM {HOLDER} AND ({IS_SILENT} OR {ID} = {former})"))?;
    if dead == 0 {
        return Ok(false);
    }
    let end_it = format!("SELECT pid, pg_terminate_backend(pid) FROM {HOLDER} AND {ID} = {dead}");
    let deadline = Instant::now() + END_PATIENCE;
    while let process @ 1.. = session.ask(&end_it)? {
        if Instant::now() > deadline {
            return Err(StoreError(format!(
                "no server leads, because the database's process {process} has the last leader's lock and does not end; \
                 see whether the database or its disk is frozen, or restart it"
            )));
        }
        thread::sleep(END_POLL);
    }
    take_lock(session)
}
