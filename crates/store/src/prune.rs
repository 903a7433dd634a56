//! Forgetting old history, a little at a time, so that commits are never held up for long.

use keirin_model::{JobId, Time};

use crate::{
    Result, Store,
    sql::{Sql, Value},
};

const ROWS_AT_ONCE: u64 = 5000;
const JOBS_AT_ONCE: u64 = 200;

/// What is kept. An ended job goes as soon as any of these leaves it out.
#[derive(Clone, Copy)]
pub struct Cutoff {
    /// What ended at this time or later.
    pub since: Time,
    /// This many ended jobs.
    pub jobs: u64,
    /// The history since this many runs ago.
    pub runs: u64,
}

impl Cutoff {
    /// The serial number of the latest run that is too long ago.
    fn last_old_run(self, db: &dyn Sql) -> Result<Value<'static>> {
        Ok(db.number("SELECT last_run FROM cluster", &[])?.saturating_sub_unsigned(self.runs).into())
    }
}

impl Store {
    /// The ended jobs that are to go, oldest first.
    pub fn outdated_jobs(&self, cutoff: Cutoff) -> Result<Vec<JobId>> {
        self.read(|db| {
            let surplus = (db.number("SELECT count(*) FROM job_progress WHERE finished > 0", &[])? as u64)
                .saturating_sub(cutoff.jobs);
            let select =
                "SELECT job FROM job_progress WHERE finished > 0 AND job NOT IN (SELECT job FROM runs WHERE live = 2)";
            let id = |row: &dyn crate::sql::Row| Ok(JobId(row.number(0)? as u64));
            let oldest_kept =
                "SELECT finished FROM job_progress WHERE finished >= ? AND last_run > ? ORDER BY finished LIMIT 1";
            let kept_from = Some(db.number(oldest_kept, &[cutoff.since.0.max(1).into(), cutoff.last_old_run(db)?])?)
                .filter(|&from| from > 0)
                .unwrap_or(i64::MAX);
            let old = db.all(&format!("{select} AND finished < ? ORDER BY finished, job"), &[kept_from.into()], id)?;
            if old.len() as u64 >= surplus {
                Ok(old)
            } else {
                db.all(&format!("{select} ORDER BY finished, job LIMIT ?"), &[surplus.into()], id)
            }
        })
    }

    /// Deletes some of these ended jobs, or a part of the first, and says how many it is done with.
    pub fn forget_jobs(&self, jobs: &[JobId]) -> Result<usize> {
        let done = self.delete_jobs(jobs)?;
        if done == jobs.len() {
            self.shrink();
        }
        Ok(done)
    }

    /// A failure, as on a full disk, must not stop the deleting that makes room. The next sweep tries again.
    fn shrink(&self) {
        let _ = self.database.shrink();
    }

    fn delete_jobs(&self, jobs: &[JobId]) -> Result<usize> {
        self.write(|db| {
            let mut budget = ROWS_AT_ONCE;
            for (done, job) in jobs.iter().map(|job| Value::from(job.0)).enumerate() {
                let job = std::slice::from_ref(&job);
                if done as u64 == JOBS_AT_ONCE {
                    return Ok(done);
                } else if db.number("SELECT finished FROM job_progress WHERE job = ?", job)? == 0 {
                    // It was restarted meanwhile.
                    continue;
                }
                for (table, key) in [("runs", "job, task, serial"), ("events", "id")] {
                    let sql = format!("DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE job = ? LIMIT ?) RETURNING job");
                    budget -= db.all(&sql, &[job[0].clone(), budget.into()], |_| Ok(()))?.len() as u64;
                }
                if budget == 0 {
                    return Ok(done);
                }
                for rows in ["task_ranges WHERE job", "job_progress WHERE job", "job_versions WHERE job", "jobs WHERE id"] {
                    db.run(&format!("DELETE FROM {rows} = ?"), job)?;
                }
            }
            Ok(jobs.len())
        })
    }

    /// Deletes some old events, and some old runs of live jobs other than each task's latest. False if there were none.
    pub fn trim_history(&self, cutoff: Cutoff) -> Result<bool> {
        // Found by a reader, since the writer must not be kept searching.
        let (last_event, runs) = self.read(|db| {
            // A run has about three events.
            let last_surplus = db.number("SELECT last_event FROM cluster", &[])?.saturating_sub_unsigned(cutoff.runs.saturating_mul(4));
            let oldest = db.all("SELECT id, time FROM events ORDER BY id LIMIT ?", &[JOBS_AT_ONCE.into()], |row| Ok((row.number(0)?, row.number(1)?)))?;
            let last_event = oldest.into_iter().take_while(|&(id, time)| id <= last_surplus || time < cutoff.since.0).last();
            let superseded = "SELECT job, task, serial FROM runs WHERE job IN (SELECT job FROM job_progress WHERE finished = 0)
                AND live = 0 AND (serial <= ? OR placed < ?)
                AND EXISTS (SELECT 1 FROM runs AS later WHERE later.job = runs.job AND later.task = runs.task AND later.serial > runs.serial) LIMIT ?";
            let key = |row: &dyn crate::sql::Row| Ok([row.number(0)?, row.number(1)?, row.number(2)?].map(Value::from));
            Ok((last_event, db.all(superseded, &[cutoff.last_old_run(db)?, cutoff.since.0.into(), ROWS_AT_ONCE.into()], key)?))
        })?;
        let is_needed = last_event.is_some() || !runs.is_empty();
        if is_needed {
            self.write(|db| {
                runs.iter()
                    .try_for_each(|key| db.run("DELETE FROM runs WHERE job = ? AND task = ? AND serial = ?", key))?;
                db.run("DELETE FROM events WHERE id <= ?", &[last_event.map_or(0, |(id, _)| id).into()])
            })?;
        } else {
            self.shrink();
        }
        Ok(is_needed)
    }
}
