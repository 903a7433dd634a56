//! The runs that ended last. Each has its own times and its account, so it needs nothing of its job.

use keirin_model::record::{Changes, RunRecord};

use super::{
    accounts::{Account, Accounts, Version, version_of},
    span::Span,
};
use crate::{
    Result,
    sql::{Sql, Value},
};

/// A row is folded into the totals whole, so this bounds one step of that.
const RUNS_A_ROW: usize = 2000;

/// The JSON of a row of `recent_usage`.
pub(super) type RecentRuns = Vec<(Account, Vec<Span>)>;

/// Counts the runs that these batches end. The scheduler gives a run's end once, and a commit applies whole or not at all.
pub(crate) fn record_ends(db: &dyn Sql, accounts: &mut Accounts, batches: &[Changes]) -> Result<()> {
    for changes in batches {
        accounts.learn(changes);
    }
    append(db, accounts, batches.iter().flat_map(|changes| &changes.runs))?;
    for (job, progress) in batches.iter().flat_map(|changes| &changes.progress) {
        if progress.state.has_ended() {
            accounts.forget(*job);
        }
    }
    Ok(())
}

/// Appends those of these runs that have ended.
pub(super) fn append<'a>(
    db: &dyn Sql,
    accounts: &mut Accounts,
    runs: impl Iterator<Item = &'a RunRecord>,
) -> Result<()> {
    let mut spans: Vec<(Version, Span)> =
        runs.filter_map(|run| Some((version_of(run), Span::of_ended(run)?))).collect();
    spans.sort_by_key(|&(version, _)| version);
    let same_version = |one: &(Version, Span), next: &(Version, Span)| one.0 == next.0;
    let ended_jobs = accounts.fetch(db, spans.chunk_by(same_version).map(|spans| spans[0].0))?;
    for spans in spans.chunks(RUNS_A_ROW) {
        let row: Vec<(&Account, Vec<Span>)> = spans
            .chunk_by(same_version)
            .map(|spans| (accounts.get(spans[0].0), spans.iter().map(|&(_, span)| span).collect()))
            .collect();
        let sql = "INSERT INTO recent_usage SELECT coalesce(max(id), 0) + ?, ? FROM recent_usage";
        db.run(sql, &[(spans.len() as u64).into(), Value::json(&row)])?;
    }
    for job in ended_jobs {
        accounts.forget(job);
    }
    Ok(())
}
