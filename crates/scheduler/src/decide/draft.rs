//! What a plan in the making takes as done. The books never see it.
//!
//! Seats that are tried out are in a [`HostsDraft`](crate::books::hosts::HostsDraft), which knows the hosts' insides.

use keirin_model::JobId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    books::{jobs::Job, pools::Pools, runs::Run},
    ids::{PoolId, Serial},
    terms::{Domains, Usage},
};

/// The runs that a plan means to evict. They count as leaving their pools, so that each further victim is judged by what
/// its pool would have left.
#[derive(Default)]
pub(super) struct Victims {
    /// In the order in which they were first chosen, with those that have been spared since.
    chosen: Vec<Serial>,
    doomed: FxHashSet<Serial>,
    leaving: FxHashMap<PoolId, Usage>,
    by_job: FxHashMap<JobId, usize>,
}

impl Victims {
    pub(super) fn has(&self, run: Serial) -> bool {
        self.doomed.contains(&run)
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = Serial> {
        self.chosen.iter().copied().filter(|&run| self.has(run))
    }

    pub(super) fn leaving(&self, pool: PoolId) -> Option<&Usage> {
        self.leaving.get(&pool)
    }

    pub(super) fn of_job(&self, job: JobId) -> usize {
        self.by_job.get(&job).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, run: &Run, pools: &Pools) {
        if !self.has(run.serial()) {
            self.chosen.push(run.serial());
            self.set_doomed(run, true, pools);
        }
    }

    /// Spares a victim, or dooms it again.
    pub(super) fn set_doomed(&mut self, run: &Run, is_doomed: bool, pools: &Pools) {
        let has_changed = if is_doomed { self.doomed.insert(run.serial()) } else { self.doomed.remove(&run.serial()) };
        let Some(charge) = run.charge().filter(|_| has_changed) else { return };
        let of_job = self.by_job.entry(run.task().job).or_default();
        *of_job = if is_doomed { *of_job + 1 } else { *of_job - 1 };
        for pool in pools.lineage(charge.pool) {
            let leaving = self.leaving.entry(pool).or_default();
            if is_doomed {
                leaving.add_runs(&run.resources(), charge.class, 1);
            } else {
                leaving.take_runs(&run.resources(), charge.class, 1);
            }
        }
    }
}

/// A dry run's job, which is in no book, and what has been done for it so far.
pub(super) struct Trial {
    pub(super) job: Job,
    /// Its tasks that have been seated, by the label that it spreads over.
    pub(super) domains: Domains,
    /// The runs that would have been evicted for those.
    pub(super) evicted: Victims,
}
