//! Counting in the runs that ended before the store kept usage.

use super::{Accounts, recent};
use crate::{
    Result, Store,
    compact::run_reader,
    sql::{Row, Sql, Value},
};

/// Few enough that a standby does not take the leader for silent meanwhile.
const RUNS_AT_ONCE: u64 = 20_000;

fn run_key(row: &dyn Row) -> Result<[Value<'static>; 3]> {
    Ok([row.number(0)?, row.number(1)?, row.number(2)?].map(Value::from))
}

impl Store {
    /// It must be done before any run ends or is deleted. If it is cut short, the next call goes on where it stopped.
    pub(crate) fn count_backlog(&self) -> Result<()> {
        // A store that is full can still say that there is nothing to do.
        if self.read(|db| db.number("SELECT count(*) FROM usage_backlog", &[]))? == 0 {
            return Ok(());
        }
        while self.write(count_some)? {
            while self.fold_usage()? {}
        }
        Ok(())
    }
}

/// False if there were none left.
fn count_some(db: &dyn Sql) -> Result<bool> {
    let Some([job, task, serial]) = db.all("DELETE FROM usage_backlog RETURNING *", &[], run_key)?.pop() else {
        return Ok(false);
    };
    let sql = "SELECT * FROM runs WHERE (job, task, serial) > (?, ?, ?) ORDER BY job, task, serial LIMIT ?";
    let (mut read_run, mut runs, mut last) = (run_reader(), Vec::new(), None);
    db.each(sql, &[job, task, serial, RUNS_AT_ONCE.into()], &mut |row| {
        // One damaged row of history is no reason for a server not to start.
        runs.extend(read_run(row).ok());
        last = Some(run_key(row)?);
        Ok(())
    })?;
    let Some(last) = last else { return Ok(false) };
    recent::append(db, &mut Accounts::default(), runs.iter())?;
    db.run("INSERT INTO usage_backlog VALUES (?, ?, ?)", &last).map(|()| true)
}
