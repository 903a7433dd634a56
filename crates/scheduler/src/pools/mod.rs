//! The tree of pools, and their books.

mod admission;
mod apply;
mod entitlement;
mod shares;
mod standing;
mod usage;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops,
    sync::Arc,
};

use keirin_model::{Placement, PoolPath, PoolSpec, Resources, Time};

pub(crate) use self::{
    admission::{Cap, CapKind, Capped, Outlook},
    shares::Level,
    standing::{Claim, Standing},
    usage::{Class, Demand, Total, Usage},
};
use crate::{preemption::Grievance, set};

/// A pool's id is higher than its parent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PoolId(pub(crate) u32);

pub(crate) const ROOT: PoolId = PoolId(0);

/// Orders a pool's runs as victims: services last, the lowest priority first, and then the latest, by serial number.
pub(crate) type Seniority = (bool, i32, Reverse<u64>);

#[derive(Clone)]
pub(crate) struct Pool {
    pub(crate) spec: PoolSpec,
    pub(crate) parent: Option<PoolId>,
    pub(crate) children: Vec<PoolId>,
    pub(crate) reservation: Resources,
    pub(crate) limit: Resources,
    /// Its own and its ancestors', from it upwards.
    pub(crate) placements: Vec<Arc<Placement>>,

    /// Of the runs in it or below it.
    pub(crate) usage: Usage,
    /// The part of that whose runs are stopping.
    pub(crate) leaving: Usage,
    /// For tasks that runs were evicted for.
    pub(crate) promised: Usage,
    /// What static pools below it reserve and do not use.
    pub(crate) kept_below: Resources,
    /// The same when nothing runs.
    pub(crate) reserved_below: Resources,
    pub(crate) entitlement: Resources,

    // Only leaves have these.
    pub(crate) jobs: usize,
    pub(crate) demand: Demand,
    /// The part of that which no host welcomes, or which is too large for one of its pools.
    pub(crate) impossible: Demand,
    /// Its preemptible runs that are not stopping.
    pub(crate) evictable: BTreeSet<Seniority>,
    pub(crate) evictable_with_gpus: BTreeSet<Seniority>,
    pub(crate) grievance: Grievance,
    pub(crate) preemptions: u64,
}

impl Pool {
    fn new(spec: PoolSpec, parent: Option<PoolId>) -> Self {
        Self {
            spec,
            parent,
            children: Vec::new(),
            reservation: Resources::ZERO,
            limit: Resources::MAX,
            placements: Vec::new(),
            usage: Usage::default(),
            leaving: Usage::default(),
            promised: Usage::default(),
            kept_below: Resources::ZERO,
            reserved_below: Resources::ZERO,
            entitlement: Resources::ZERO,
            jobs: 0,
            demand: Demand::default(),
            impossible: Demand::default(),
            evictable: BTreeSet::new(),
            evictable_with_gpus: BTreeSet::new(),
            grievance: Grievance::default(),
            preemptions: 0,
        }
    }

    pub(crate) fn set_evictable(&mut self, run: Seniority, holds: Resources, is_evictable: bool) {
        set(&mut self.evictable, run, is_evictable);
        if holds.gpu > 0 {
            set(&mut self.evictable_with_gpus, run, is_evictable);
        }
    }

    /// What others must leave unused for it and the pools below it.
    pub(crate) fn kept(&self) -> Resources {
        if self.spec.is_static { self.kept_below.most(self.reservation - self.usage.all) } else { self.kept_below }
    }

    fn kept_when_idle(&self) -> Resources {
        if self.spec.is_static { self.reserved_below.most(self.reservation) } else { self.reserved_below }
    }

    /// What it will hold once its stopping runs have gone, and the tasks that it was promised room for have come.
    pub(crate) fn usage_soon(&self) -> Usage {
        self.usage - self.leaving + self.promised
    }
}

#[derive(Clone)]
pub(crate) struct Pools {
    /// A deleted pool keeps its place, with no parent.
    all: Vec<Pool>,
    by_path: BTreeMap<PoolPath, PoolId>,
    /// By pool.
    stakes: Vec<entitlement::Stake>,
    pub(crate) shares: shares::Shares,
    /// Those whose stakes are out of date.
    stale: Vec<PoolId>,
    /// How often a pool's wants have changed since entitlements were worked out, and when that was.
    changes: usize,
    refreshed: Time,
}

impl Pools {
    pub(crate) fn new(stored: Vec<PoolSpec>) -> Self {
        let root = Pool::new(PoolSpec::new(PoolPath::root()), None);
        let mut pools = Self {
            all: vec![root],
            by_path: BTreeMap::from([(PoolPath::root(), ROOT)]),
            stakes: Vec::new(),
            shares: Default::default(),
            stale: Vec::new(),
            changes: 0,
            refreshed: Time(0),
        };
        pools.adopt(&keirin_model::PoolTree::new(std::iter::once(PoolSpec::new(PoolPath::default())).chain(stored)));
        pools
    }

    pub(crate) fn find(&self, path: &PoolPath) -> Option<PoolId> {
        self.by_path.get(path).copied()
    }

    /// With the root, and each after its parent.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (PoolId, &Pool)> {
        let all = self.all.iter().enumerate().map(|(id, pool)| (PoolId(id as u32), pool));
        all.filter(|&(id, pool)| id == ROOT || pool.parent.is_some())
    }

    /// Whether `/default` is the only one.
    pub(crate) fn is_undivided(&self) -> bool {
        self.by_path.len() == 2
    }

    /// The pool itself, and each above it up to the root.
    pub(crate) fn lineage(&self, id: PoolId) -> impl Iterator<Item = PoolId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// Changes the books of a leaf and of each pool above it.
    pub(crate) fn book(&mut self, leaf: PoolId, change: impl Fn(&mut Pool)) {
        let (mut next, mut kept) = (Some(leaf), (Resources::ZERO, Resources::ZERO));
        while let Some(id) = next {
            let pool = &mut self[id];
            let before = pool.kept();
            if kept.0 != kept.1 {
                pool.kept_below = pool.kept_below - kept.0 + kept.1;
            }
            change(pool);
            (next, kept) = (pool.parent, (before, pool.kept()));
        }
    }

    pub(crate) fn mark_stale(&mut self, leaf: PoolId) {
        let mut next = Some(leaf);
        while let Some(id) = next.filter(|id| !std::mem::replace(&mut self.stakes[id.0 as usize].is_stale, true)) {
            self.stale.push(id);
            next = self[id].parent;
        }
    }

    fn mark_all_stale(&mut self) {
        self.stakes.resize_with(self.all.len(), Default::default);
        self.shares.resize(self.all.len());
        (0..self.all.len() as u32).for_each(|id| self.mark_stale(PoolId(id)));
    }

    pub(crate) fn wants_changed(&mut self, leaf: PoolId) {
        self.mark_stale(leaf);
        self.changes = self.changes.saturating_add(1);
    }
}

impl ops::Index<PoolId> for Pools {
    type Output = Pool;

    fn index(&self, id: PoolId) -> &Pool {
        &self.all[id.0 as usize]
    }
}

impl ops::IndexMut<PoolId> for Pools {
    fn index_mut(&mut self, id: PoolId) -> &mut Pool {
        &mut self.all[id.0 as usize]
    }
}
