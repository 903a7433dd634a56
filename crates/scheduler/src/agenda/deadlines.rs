//! When runs will have been in their states for as long as they may.
//!
//! Nearly every deadline is dropped before it is due, and runs that start together have the same one. So a deadline is a
//! count and a list, and a run that drops it only lowers the count.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, hash_map::Entry},
};

use keirin_model::Time;
use rustc_hash::FxHashMap;

use crate::{books::runs::Runs, ids::Serial};

#[derive(Default)]
struct Deadline {
    /// How many runs have it.
    runs: usize,
    /// Those, among others that have had it.
    serials: BinaryHeap<Reverse<Serial>>,
}

#[derive(Default)]
pub(crate) struct RunDeadlines {
    by_time: FxHashMap<i64, Deadline>,
    times: BTreeSet<Time>,
}

impl RunDeadlines {
    /// The run's own record of its deadline has changed from `before` to `after`.
    pub(crate) fn move_run(&mut self, serial: Serial, before: Option<Time>, after: Option<Time>) {
        if before == after {
            return;
        }
        if let Some(time) = before
            && let Entry::Occupied(mut deadline) = self.by_time.entry(time.0)
        {
            deadline.get_mut().runs -= 1;
            if deadline.get().runs == 0 {
                deadline.remove();
                self.times.remove(&time);
            }
        }
        if let Some(time) = after {
            let deadline = self.by_time.entry(time.0).or_default();
            if deadline.runs == 0 {
                self.times.insert(time);
            }
            deadline.runs += 1;
            deadline.serials.push(Reverse(serial));
        }
    }

    pub(crate) fn next(&self) -> Option<Time> {
        self.times.first().copied()
    }

    /// The earliest run that has the first deadline. The caller takes that deadline from it.
    pub(crate) fn pop_first(&mut self, runs: &Runs) -> Option<Serial> {
        let time = self.next()?;
        let serials = &mut self.by_time.get_mut(&time.0)?.serials;
        let mut each = std::iter::from_fn(|| serials.pop().map(|Reverse(serial)| serial));
        each.find(|&serial| runs.get(serial).is_some_and(|run| run.deadline() == Some(time)))
    }

    /// Whether it has just the deadlines that the runs have.
    pub(crate) fn matches(&self, runs: &Runs) -> bool {
        let wanted: BTreeSet<_> = runs.iter().filter_map(|run| Some((run.deadline()?.0, run.serial()))).collect();
        let listed = |(&time, deadline): (&i64, &Deadline)| {
            let serials: BTreeSet<_> = deadline.serials.iter().map(|&Reverse(serial)| serial).collect();
            serials.into_iter().filter(|&serial| wanted.contains(&(time, serial))).count() == deadline.runs
        };
        self.by_time.iter().all(listed)
            && self.by_time.values().map(|deadline| deadline.runs).sum::<usize>() == wanted.len()
            && self.times.len() == self.by_time.len()
    }
}
