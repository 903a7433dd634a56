//! The store in a PostgreSQL database, which several servers may share.
//!
//! The leader is whoever holds an advisory lock, and it commits only through the session that holds it. So
//! once the lock has passed to another, the old leader's session is gone, and it can commit nothing.

mod address;
mod lead;
mod parameters;
mod passwords;
mod session;
mod tls;

use std::{
    sync::{
        Mutex,
        atomic::{AtomicI64, Ordering},
    },
    thread,
    time::Duration,
};

use self::{
    address::Address,
    session::{Session, block_on},
};
use crate::{
    NEWER_RELEASE, Result, StoreError,
    sql::{Access, Database, Sql, lock},
};

refinery::embed_migrations!("migrations/postgres");

/// For another server that is creating the tables.
const MIGRATION_TRIES: usize = 100;

pub(crate) struct Postgres {
    address: Address,
    idle_readers: Mutex<Vec<Session>>,
    /// The session that holds the lock, or that asks for it.
    writer: Mutex<Option<(Session, bool)>>,
    /// The id of the session through which this server last led, or 0.
    last_lead: AtomicI64,
}

/// Whether the tables are as this release has them.
fn is_up_to_date(db: &dyn Sql) -> Result<bool> {
    let has_history = db.number("SELECT (to_regclass('refinery_schema_history') IS NOT NULL)::int::bigint", &[])? == 1;
    let format = if has_history {
        db.number("SELECT coalesce(max(version), 0)::bigint FROM refinery_schema_history", &[])?
    } else {
        0
    };
    let latest =
        migrations::runner().get_migrations().iter().map(|known| i64::from(known.version())).max().unwrap_or(0);
    if format > latest { Err(StoreError(NEWER_RELEASE.to_owned())) } else { Ok(format == latest) }
}

impl Postgres {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let store = Self {
            address: Address::parse(url)?,
            idle_readers: Mutex::default(),
            writer: Mutex::default(),
            last_lead: AtomicI64::new(0),
        };
        store.migrate().map_err(|error| store.explain("open", error))?;
        Ok(store)
    }

    fn explain(&self, doing: &str, error: StoreError) -> StoreError {
        StoreError(format!("cannot {doing} the store {}: {error}", self.address))
    }

    /// Only under the leader's lock, so that no older server is writing meanwhile.
    fn migrate(&self) -> Result<()> {
        let mut session = self.address.connect_unshared()?;
        for _ in 0..MIGRATION_TRIES {
            if is_up_to_date(&session)? {
                return Ok(());
            } else if lead::take_lock(&session)? {
                block_on(migrations::runner().run_async(&mut session.client))
                    .map_err(|error| StoreError(error.to_string()))?;
                return <dyn Sql>::run(&session, "SELECT pg_advisory_unlock_all()", &[]);
            }
            thread::sleep(Duration::from_millis(100));
        }
        Err(StoreError(
            "its format must be brought up to date, and an older server leads; stop that one first".to_owned(),
        ))
    }

    fn use_reader(&self, begin: &str, work: &mut dyn FnMut(&dyn Sql) -> Result<()>) -> Result<()> {
        let idle = std::iter::from_fn(|| lock(&self.idle_readers).pop()).find(|reader| !reader.client.is_closed());
        let reader = idle.map_or_else(|| self.address.connect(), Ok)?;
        let done = reader.transact(begin, work);
        match done {
            Ok(()) => lock(&self.idle_readers).push(reader),
            // The others go to the same host, and each would fail a caller in its turn.
            Err(_) => lock(&self.idle_readers).clear(),
        }
        done
    }

    fn try_to_lead(&self, writer: Option<(Session, bool)>) -> Result<(Session, bool)> {
        let session = match writer {
            Some((session, true)) => return Ok((session, true)),
            Some((session, false)) => session,
            None => self.address.connect_unshared()?,
        };
        if !lead::contend(&session, self.last_lead.load(Ordering::Relaxed))? {
            return Ok((session, false));
        }
        self.last_lead.store(lead::id_of(&session)?, Ordering::Relaxed);
        // Readers from before a failover may be on a host that has become a standby, and lags.
        lock(&self.idle_readers).clear();
        let leads = is_up_to_date(&session)?;
        Ok((session, leads))
    }
}

impl Database for Postgres {
    fn transact(&self, access: Access, work: &mut dyn FnMut(&dyn Sql) -> Result<()>) -> Result<()> {
        let done = match access {
            Access::Read => {
                return self
                    .use_reader("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", work)
                    .map_err(|error| self.explain("read", error));
            }
            Access::Anyone => self.use_reader("BEGIN", work),
            Access::Leader => {
                let mut writer = lock(&self.writer);
                // A session that fails is dropped, and the lock with it.
                let leading = writer
                    .take_if(|(_, leads)| *leads)
                    .ok_or_else(|| StoreError("this server no longer leads".to_owned()));
                leading.and_then(|(session, leads)| {
                    session.transact("BEGIN", work).map(|()| *writer = Some((session, leads)))
                })
            }
        };
        done.map_err(|error| self.explain("write to", error))
    }

    /// Each commit has.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn lead(&self) -> Result<bool> {
        let mut writer = lock(&self.writer);
        let next = self.try_to_lead(writer.take()).map_err(|error| self.explain("reach", error))?;
        Ok(writer.insert(next).1)
    }

    fn resign(&self) {
        lock(&self.writer).take();
    }
}
