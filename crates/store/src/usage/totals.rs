//! Folding recent runs into totals for each week, day and hour.
//!
//! A year is then read from about 50 rows for each owner and pool, with days and hours only at its two ends.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{
    accounts::Account,
    recent::RecentRuns,
    span::{Amounts, DAY, HOUR, Period, Span, WEEK, share, steps},
};
use crate::{
    Result, Store,
    sql::{Row, Sql, Value},
    tables::{USAGE_HOURS, USAGE_TOTALS},
};

/// The lengths of time that there are totals for. Each divides the one before.
pub(super) const LENGTHS: [i64; 3] = [WEEK, DAY, HOUR];
/// At least this many of the newest runs stay as they are, so that a report can cut them at any millisecond. Every
/// report reads them all.
const KEPT_RECENT: i64 = 10_000;
/// Folding waits for this many more, since runs that are folded together share their writes.
const LEAST_FOLDED: i64 = 10_000;
/// One step reads no further once it has this many runs, or this many rows to write while commits wait.
const MOST_FOLDED: i64 = 200_000;
const MOST_WRITTEN: usize = 8000;
const ROWS_READ_AT_ONCE: u64 = 8;

/// Which of an account's totals a part of a run goes into.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Slot {
    length: i64,
    start: i64,
    /// The runs began before it and lasted to its end, so any part of it has its exact share of them.
    is_whole: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// How many runs began within the slot.
    pub(super) started: f64,
    /// How many began before it.
    pub(super) carried: f64,
    pub(super) amounts: Amounts,
}

impl Tally {
    /// From the columns of `usage_totals` that begin at `first`.
    pub(super) fn read(row: &dyn Row, first: usize) -> Result<Self> {
        let mut amounts = [0.0; 8];
        for (column, amount) in (first + 2..).zip(&mut amounts) {
            *amount = row.real(column)?;
        }
        Ok(Self { started: row.real(first)?, carried: row.real(first + 1)?, amounts: Amounts::from_array(amounts) })
    }

    fn add(&mut self, other: &Self) {
        self.started += other.started;
        self.carried += other.carried;
        self.amounts += other.amounts;
    }
}

/// The key of `usage_totals`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey<'a> {
    label: &'a str,
    slot: Slot,
    owner: &'a str,
    pool: &'a str,
    value: &'a str,
}

/// What some consecutive rows of `recent_usage` add to the totals.
#[derive(Default)]
struct Fold {
    first_id: i64,
    last_id: i64,
    tallies: FxHashMap<Account, FxHashMap<Slot, Tally>>,
    /// The most rows that the tallies make.
    rows: usize,
    /// By their starts: the rows of `usage_hours`.
    hours: BTreeMap<i64, Period>,
}

fn widen(hours: &mut BTreeMap<i64, Period>, hour: i64, part: Period) {
    let busy = hours.entry(hour).or_insert(part.clone());
    *busy = busy.start.min(part.start)..busy.end.max(part.end);
}

/// Visits each slot that this part of a run is in, with the part that it has. A long run has few, since a week or a day
/// that it lasts through is not divided further.
fn visit_slots(run: &Period, part: &Period, lengths: &[i64], visit: &mut impl FnMut(Slot, &Period)) {
    let Some((&length, shorter)) = lengths.split_first() else { return };
    for step in steps(part, length) {
        let is_whole = run.start < step.start && step.end <= run.end;
        let part = part.start.max(step.start)..part.end.min(step.end);
        visit(Slot { length, start: step.start, is_whole }, &part);
        if !is_whole {
            visit_slots(run, &part, shorter, visit);
        }
    }
}

impl Fold {
    /// `None` if there are too few recent runs.
    fn read(db: &dyn Sql) -> Result<Option<Self>> {
        let first_id = db.number("SELECT coalesce(min(id), 0) FROM recent_usage", &[])?;
        let foldable = db.number("SELECT coalesce(max(id), 0) FROM recent_usage", &[])? - KEPT_RECENT;
        if foldable - first_id < LEAST_FOLDED {
            return Ok(None);
        }
        let mut fold = Self { first_id, ..Self::default() };
        while !fold.is_full() {
            let sql = "SELECT id, runs FROM recent_usage WHERE id > ? AND id <= ? ORDER BY id LIMIT ?";
            let before = fold.last_id;
            db.each(sql, &[before.into(), foldable.into(), ROWS_READ_AT_ONCE.into()], &mut |row| {
                if !fold.is_full() {
                    for (account, spans) in row.json::<RecentRuns>(1)? {
                        fold.add(account, &spans);
                    }
                    fold.last_id = row.number(0)?;
                }
                Ok(())
            })?;
            if fold.last_id == before {
                break;
            }
        }
        fold.include_stored_hours(db)?;
        Ok(Some(fold))
    }

    fn is_full(&self) -> bool {
        self.rows >= MOST_WRITTEN || self.last_id - self.first_id >= MOST_FOLDED
    }

    fn add(&mut self, account: Account, spans: &[Span]) {
        let rows_a_slot = 1 + account.labels.len();
        let tallies = self.tallies.entry(account).or_default();
        let slots_before = tallies.len();
        for span in spans {
            let (run, amounts) = (span.period(), span.amounts());
            visit_slots(&run, &run, &LENGTHS, &mut |slot, part| {
                let started = f64::from(run.start >= slot.start);
                let amounts = amounts.times(share(&run, &(slot.start..slot.start + slot.length)));
                tallies.entry(slot).or_default().add(&Tally { started, carried: 1.0 - started, amounts });
                if slot.length == HOUR && !slot.is_whole {
                    widen(&mut self.hours, slot.start, part.start..part.end.max(part.start + 1));
                }
            });
        }
        self.rows += (tallies.len() - slots_before) * rows_a_slot;
    }

    fn include_stored_hours(&mut self, db: &dyn Sql) -> Result<()> {
        let (Some(&first), Some(&last)) = (self.hours.keys().next(), self.hours.keys().next_back()) else {
            return Ok(());
        };
        for (hour, busy) in busy_parts(db, &(first..last + HOUR))? {
            if self.hours.contains_key(&hour) {
                widen(&mut self.hours, hour, busy);
            }
        }
        Ok(())
    }

    /// The values of the rows to add to `usage_totals`.
    fn totals(&self) -> Vec<Value<'_>> {
        let mut rows = BTreeMap::<RowKey, Tally>::new();
        for (Account { owner, pool, labels }, tallies) in &self.tallies {
            let labels = labels.iter().map(|(label, value)| (label.as_str(), value.as_str()));
            for (label, value) in labels.chain([("", "")]) {
                for (&slot, tally) in tallies {
                    rows.entry(RowKey { label, slot, owner, pool, value }).or_default().add(tally);
                }
            }
        }
        let mut values = Vec::new();
        for (RowKey { label, slot, owner, pool, value }, tally) in rows {
            values.extend([
                Value::json(&label),
                slot.length.into(),
                slot.start.into(),
                u32::from(slot.is_whole).into(),
            ]);
            values.extend([Value::json(&owner), pool.into(), Value::json(&value)]);
            values.extend([tally.started, tally.carried].into_iter().chain(tally.amounts.to_array()).map(Value::Real));
        }
        values
    }
}

/// The rows of `usage_hours` for the hours that begin within this period.
pub(super) fn busy_parts(db: &dyn Sql, period: &Period) -> Result<BTreeMap<i64, Period>> {
    let sql = "SELECT start, first, past FROM usage_hours WHERE start >= ? AND start < ?";
    let read = |row: &dyn Row| Ok((row.number(0)?, row.number(1)?..row.number(2)?));
    Ok(db.all(sql, &[period.start.into(), period.end.into()], read)?.into_iter().collect())
}

impl Store {
    /// Moves some of the older recent runs into the totals, which keeps reports fast. False if there was too little to do.
    pub fn fold_usage(&self) -> Result<bool> {
        // A reader does the sums, since commits wait for the writer.
        let Some(fold) = self.read(Fold::read)? else { return Ok(false) };
        let totals = fold.totals();
        let hours: Vec<Value> =
            fold.hours.iter().flat_map(|(&hour, busy)| [hour, busy.start, busy.end]).map(Value::from).collect();
        self.write(|db| {
            // Another server may have led, and folded them, since they were read.
            if db.number("SELECT coalesce(min(id), 0) FROM recent_usage", &[])? == fold.first_id {
                db.run("DELETE FROM recent_usage WHERE id <= ?", &[fold.last_id.into()])?;
                db.put(&USAGE_TOTALS, &totals)?;
                db.put(&USAGE_HOURS, &hours)?;
            }
            Ok(true)
        })
    }
}
