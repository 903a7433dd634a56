//! What pools count.
//!
//! Sums in the books are exact. Taking more from one than it has means that the books are wrong, so it panics, and the
//! server reloads the scheduler from the store. The `+` and `-` of [`Usage`] are for estimates, and saturate.

use std::ops;

use keirin_model::{JobKind, Resource, Resources};

use crate::ids::PoolId;

const WRONG_SUM: &str = "more is taken from a sum in the books than was added to it";

/// Adds to a sum of what runs hold.
#[inline]
pub(crate) fn add_held(sum: &mut Resources, amount: &Resources) {
    *sum = Resources::from_fn(|resource| sum[resource].wrapping_add(amount[resource]));
}

/// Takes from such a sum. Bytes are let wrap, since hosts may claim to have more of them together than 64 bits hold.
#[inline]
pub(crate) fn take_held(sum: &mut Resources, amount: &Resources) {
    assert!(amount.cpu <= sum.cpu && amount.gpu <= sum.gpu && amount.slack <= sum.slack, "{WRONG_SUM}");
    *sum = Resources::from_fn(|resource| sum[resource].wrapping_sub(amount[resource]));
}

/// The kinds of work that have limits of their own within a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Class {
    /// Not preemptible.
    pub(crate) is_protected: bool,
    pub(crate) is_controller: bool,
    pub(crate) is_revocable: bool,
}

/// How a run counts in its pool.
#[derive(Clone, Copy)]
pub(crate) struct Charge {
    pub(crate) pool: PoolId,
    pub(crate) class: Class,
    pub(crate) priority: i32,
    pub(crate) kind: JobKind,
    /// If it is evicted, so is the rest of its gang.
    pub(crate) is_in_gang: bool,
}

impl Charge {
    pub(crate) fn is_evictable(&self) -> bool {
        !self.class.is_protected && self.kind != JobKind::Daemon
    }
}

/// What some runs hold: all of them, and those of each class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Usage {
    pub(crate) all: Resources,
    pub(crate) protected: Resources,
    pub(crate) controllers: Resources,
    pub(crate) revocable: Resources,
    pub(crate) runs: u64,
}

impl Usage {
    pub(crate) fn new(each: Resources, class: Class, runs: u64) -> Self {
        let all = each.times(runs);
        let only = |applies| if applies { all } else { Resources::ZERO };
        Self {
            all,
            protected: only(class.is_protected),
            controllers: only(class.is_controller),
            revocable: only(class.is_revocable),
            runs,
        }
    }

    /// Books runs of one class that hold this together.
    #[inline]
    pub(crate) fn add_runs(&mut self, held: &Resources, class: Class, runs: u64) {
        self.for_class(class, |sum| add_held(sum, held));
        self.runs += runs;
    }

    #[inline]
    pub(crate) fn take_runs(&mut self, held: &Resources, class: Class, runs: u64) {
        self.for_class(class, |sum| take_held(sum, held));
        self.runs = self.runs.checked_sub(runs).expect(WRONG_SUM);
        assert!(self.runs > 0 || self.all == Resources::ZERO, "a sum in the books outlasts its runs");
    }

    #[inline]
    fn for_class(&mut self, class: Class, change: impl Fn(&mut Resources)) {
        change(&mut self.all);
        if class.is_protected {
            change(&mut self.protected);
        }
        if class.is_controller {
            change(&mut self.controllers);
        }
        if class.is_revocable {
            change(&mut self.revocable);
        }
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        self.for_each_with(other, add_held);
        self.runs += other.runs;
    }

    pub(crate) fn take_all(&mut self, other: &Self) {
        self.for_each_with(other, take_held);
        self.runs = self.runs.checked_sub(other.runs).expect(WRONG_SUM);
    }

    #[inline]
    fn for_each_with(&mut self, other: &Self, change: impl Fn(&mut Resources, &Resources)) {
        change(&mut self.all, &other.all);
        change(&mut self.protected, &other.protected);
        change(&mut self.controllers, &other.controllers);
        change(&mut self.revocable, &other.revocable);
    }
}

impl ops::Add for Usage {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.for_each_with(&other, |sum, amount| *sum += *amount);
        Self { runs: self.runs.saturating_add(other.runs), ..self }
    }
}

impl ops::Sub for Usage {
    type Output = Self;

    fn sub(mut self, other: Self) -> Self {
        self.for_each_with(&other, |sum, amount| *sum -= *amount);
        Self { runs: self.runs.saturating_sub(other.runs), ..self }
    }
}

/// A sum that stays exact past what [`Resources`] can hold, so that it can be taken apart again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Total([u128; Resource::ALL.len()]);

impl Total {
    pub(crate) fn new(each: Resources, count: u64) -> Self {
        Self(Resource::ALL.map(|resource| u128::from(each[resource]) * u128::from(count)))
    }

    pub(crate) fn clamped(self) -> Resources {
        Resources::from_fn(|resource| self.0[resource as usize].try_into().unwrap_or(u64::MAX))
    }
}

impl From<Resources> for Total {
    fn from(resources: Resources) -> Self {
        Self::new(resources, 1)
    }
}

impl ops::Add for Total {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|resource| self.0[resource] + other.0[resource]))
    }
}

impl ops::Sub for Total {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|resource| self.0[resource].checked_sub(other.0[resource]).expect(WRONG_SUM)))
    }
}

/// What waiting tasks would hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    pub(crate) firm: Total,
    pub(crate) revocable: Total,
    pub(crate) tasks: u64,
}

impl Demand {
    /// Of `count` units that each cost this.
    pub(crate) fn new(each: &Usage, count: u64) -> Self {
        Self {
            firm: Total::new(each.all - each.revocable, count),
            revocable: Total::new(each.revocable, count),
            tasks: each.runs * count,
        }
    }

    /// What it has more than `other`, which need not be a part of it.
    pub(crate) fn beyond(&self, other: &Self) -> Self {
        let beyond = |ours: &Total, theirs: &Total| {
            Total(std::array::from_fn(|resource| ours.0[resource].saturating_sub(theirs.0[resource])))
        };
        Self {
            firm: beyond(&self.firm, &other.firm),
            revocable: beyond(&self.revocable, &other.revocable),
            tasks: self.tasks.saturating_sub(other.tasks),
        }
    }
}

impl ops::Add for Demand {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            firm: self.firm + other.firm,
            revocable: self.revocable + other.revocable,
            tasks: self.tasks + other.tasks,
        }
    }
}

impl ops::Sub for Demand {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let tasks = self.tasks.checked_sub(other.tasks).expect(WRONG_SUM);
        Self { firm: self.firm - other.firm, revocable: self.revocable - other.revocable, tasks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "more is taken from a sum"]
    fn taking_back_more_than_was_booked_stops_the_scheduler() {
        let mut usage = Usage::default();
        usage.add_runs(&Resources { cpu: 1000, ..Resources::ZERO }, Class::default(), 1);
        usage.take_runs(&Resources { cpu: 2000, ..Resources::ZERO }, Class::default(), 1);
    }
}
