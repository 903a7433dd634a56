//! The lines that are in one state, in the order of their pools and then of their ranks.

use std::collections::BTreeSet;

use keirin_model::JobId;

use crate::{
    ids::{LineId, PoolId},
    terms::{Rank, Standing},
};

/// A line's place among its pool's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) is_unholdable: bool,
    pub(super) first: Rank,
    pub(super) line: LineId,
}

/// A pool's place among the pools, which is that of its first line. Between equals, the older job goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    is_unholdable: bool,
    standing: Standing,
    job: JobId,
    pool: PoolId,
}

#[derive(Default)]
struct PoolLines {
    entries: BTreeSet<Entry>,
    place: Option<Place>,
    is_stale: bool,
}

#[derive(Default)]
pub(super) struct Tier {
    /// By pool.
    pools: Vec<PoolLines>,
    len: usize,
    order: BTreeSet<Place>,
    /// Pools whose place is out of date. It is worked out only when the order is next asked for.
    stale: Vec<PoolId>,
}

impl Tier {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn set(&mut self, pool: PoolId, entry: Entry, is_in: bool) {
        if self.pools.len() <= pool.index() {
            self.pools.resize_with(pool.index() + 1, PoolLines::default);
        }
        let entries = &mut self.pools[pool.index()].entries;
        if is_in {
            self.len += usize::from(entries.insert(entry));
        } else {
            self.len -= usize::from(entries.remove(&entry));
        }
        self.mark_stale(pool);
    }

    /// The pool's standing may have changed.
    pub(super) fn reorder(&mut self, pool: PoolId) {
        if self.pools.get(pool.index()).is_some_and(|lines| lines.place.is_some()) {
            self.mark_stale(pool);
        }
    }

    fn mark_stale(&mut self, pool: PoolId) {
        if !std::mem::replace(&mut self.pools[pool.index()].is_stale, true) {
            self.stale.push(pool);
        }
    }

    pub(super) fn sort(&mut self, standing: impl Fn(LineId) -> Standing) {
        for pool in self.stale.drain(..) {
            let lines = &mut self.pools[pool.index()];
            let place = lines.entries.first().map(|&Entry { is_unholdable, first, line }| Place {
                is_unholdable,
                standing: standing(line),
                job: first.job,
                pool,
            });
            lines.is_stale = false;
            let before = std::mem::replace(&mut lines.place, place);
            if before != place {
                if let Some(before) = before {
                    self.order.remove(&before);
                }
                self.order.extend(place);
            }
        }
    }

    pub(super) fn of(&self, pool: PoolId) -> impl Iterator<Item = LineId> {
        self.pools.get(pool.index()).into_iter().flat_map(|lines| &lines.entries).map(|entry| entry.line)
    }

    /// As of the last [`sort`](Self::sort).
    pub(super) fn in_order(&self) -> impl Iterator<Item = LineId> {
        self.order.iter().flat_map(|place| self.of(place.pool))
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry> {
        self.pools.iter().flat_map(|lines| &lines.entries).copied()
    }
}
