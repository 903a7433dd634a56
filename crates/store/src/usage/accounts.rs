//! Whom a run counts for.

use std::collections::BTreeMap;

use keirin_model::{
    JobId,
    record::{Changes, RunRecord},
};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    sql::{Sql, Value},
};

/// Each label of a job adds rows to the totals, which are kept for good.
const MOST_LABELS: usize = 32;
/// In bytes as they are stored. Together they stay below the 2,704 that PostgreSQL takes in one entry of an index.
const LONGEST_NAME: usize = 128;
const LONGEST_VALUE: usize = 256;
const LONGEST_POOL: usize = 2048;
/// How many jobs one statement asks for.
const JOBS_AT_ONCE: usize = 32;

/// The start of a text that is longer than `most` bytes once it is escaped to ASCII, and otherwise all of it.
fn shortened(text: &str, most: usize) -> String {
    let mut bytes = 0;
    for (position, character) in text.char_indices() {
        bytes += match character {
            '"' | '\\' => 2,
            ' '..='~' => 1,
            _ => character.len_utf16() * r"\u0000".len(),
        };
        if bytes > most {
            return format!("{}...", &text[..position]);
        }
    }
    text.to_owned()
}

/// An owner or a label's key, as usage has it.
pub(super) fn short_name(name: &str) -> String {
    shortened(name, LONGEST_NAME)
}

/// Its JSON form is part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Account {
    pub(super) owner: String,
    pub(super) pool: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) labels: BTreeMap<String, String>,
}

impl Account {
    fn new(owner: &str, pool: &str, labels: &BTreeMap<String, String>) -> Self {
        let labels = labels.iter().take(MOST_LABELS);
        Self {
            owner: short_name(owner),
            pool: shortened(pool, LONGEST_POOL),
            labels: labels.map(|(key, value)| (short_name(key), shortened(value, LONGEST_VALUE))).collect(),
        }
    }
}

/// All that is needed of a stored `JobSpec`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PartOfSpec {
    pool: Option<String>,
    labels: BTreeMap<String, String>,
}

/// One version of a job.
pub(super) type Version = (JobId, u32);

pub(super) fn version_of(run: &RunRecord) -> Version {
    (run.id.task.job, run.version)
}

/// The accounts of some versions of jobs. The leader keeps those of live jobs, so that a commit need not read them.
#[derive(Default)]
pub(crate) struct Accounts {
    known: BTreeMap<Version, Account>,
    /// For a run that has outlived its job.
    nobody: Account,
}

impl Accounts {
    pub(super) fn get(&self, version: Version) -> &Account {
        self.known.get(&version).unwrap_or(&self.nobody)
    }

    /// Takes note of new jobs. A later version may come from another user than the owner, so it is left to `fetch`.
    pub(super) fn learn(&mut self, changes: &Changes) {
        for job in &changes.jobs {
            self.forget(job.id);
            if job.version == 1 {
                let account = Account::new(&job.submitter.name, &job.spec.pool, &job.spec.labels);
                self.known.insert((job.id, 1), account);
            }
        }
    }

    pub(super) fn forget(&mut self, job: JobId) {
        self.known.extract_if((job, 0)..=(job, u32::MAX), |_, _| true).for_each(drop);
    }

    /// Reads those of these versions that are not known yet, and gives the jobs among them that have ended.
    pub(super) fn fetch(&mut self, db: &dyn Sql, versions: impl Iterator<Item = Version>) -> Result<Vec<JobId>> {
        let mut missing: Vec<_> = versions.filter(|version| !self.known.contains_key(version)).collect();
        missing.sort_unstable();
        missing.dedup();
        let mut ended = Vec::new();
        for versions in missing.chunks(JOBS_AT_ONCE) {
            let sql = format!(
                "SELECT id, one.version, owner, pool, spec, finished FROM jobs
                CROSS JOIN job_versions AS one CROSS JOIN job_progress AS progress
                WHERE id IN ({}) AND one.job = id AND progress.job = id",
                ["?"; JOBS_AT_ONCE].join(", ")
            );
            // Repeating them keeps it to one prepared statement.
            let ids: Vec<Value> = versions.iter().cycle().take(JOBS_AT_ONCE).map(|(job, _)| job.0.into()).collect();
            db.each(&sql, &ids, &mut |row| {
                let version = (JobId(row.number(0)? as u64), row.number(1)? as u32);
                if versions.contains(&version) {
                    // Damage to an old job's row must not fail a commit, or keep a server from starting.
                    let spec: PartOfSpec = row.json(4).unwrap_or_default();
                    let pool = spec.pool.as_deref().unwrap_or(row.text(3)?);
                    self.known.insert(version, Account::new(row.text(2)?, pool, &spec.labels));
                    if row.number(5)? > 0 {
                        ended.push(version.0);
                    }
                }
                Ok(())
            })?;
        }
        Ok(ended)
    }
}
