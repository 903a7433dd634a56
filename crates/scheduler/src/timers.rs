//! Deadlines, which the scheduler reports instead of sleeping.

use std::collections::BTreeSet;

use keirin_model::Time;

use crate::{holds::HoldId, hosts::HostId, pools::PoolId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// The run with this serial number has been in its state for as long as it may.
    Run(u64),
    /// A host that refused a launch can be tried again.
    HostRested(HostId),
    /// A host whose runs failed at once can be tried again.
    Quarantine(HostId),
    /// A host has left, or has been silent for long enough to be forgotten.
    Absence(HostId),
    /// A service or a schedule has something to do.
    Job(keirin_model::JobId),
    /// A batch task may start again. One that has become needless does no harm.
    Backoff(keirin_model::TaskId),
    /// A host's drain is at its deadline, or a run there was replaced. One that has become needless does no harm.
    Drain(HostId),
    /// A hold is to be reviewed.
    Hold(HoldId),
    /// A pool has waited long enough for runs to be evicted for it.
    Reclaim(PoolId),
    /// Some live jobs and runs are still stored with the offset from before a step of the wall clock.
    Rewrite,
}

#[derive(Clone, Default)]
pub(crate) struct Timers(BTreeSet<(Time, Timer)>);

impl Timers {
    pub(crate) fn set(&mut self, timer: Timer, at: Time) {
        self.0.insert((at, timer));
    }

    /// Moves a timer whose owner remembers, in `slot`, when it is due.
    pub(crate) fn reset(&mut self, timer: Timer, slot: &mut Option<Time>, to: Option<Time>) {
        if let Some(old) = std::mem::replace(slot, to) {
            self.0.remove(&(old, timer));
        }
        self.0.extend(to.map(|at| (at, timer)));
    }

    pub(crate) fn next(&self) -> Option<Time> {
        self.0.first().map(|&(at, _)| at)
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<Timer> {
        self.next().filter(|&at| at <= now)?;
        self.0.pop_first().map(|(_, timer)| timer)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Time, Timer)> {
        self.0.iter().copied()
    }
}
