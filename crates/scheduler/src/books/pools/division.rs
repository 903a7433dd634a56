//! Dividing the cluster among the tree of pools, level by level, and only where something has changed.

use std::{collections::BTreeSet, mem};

use keirin_model::{Duration, Resource, Resources, Time};

use super::{
    entitlement::{Claimant, divide},
    meter::Calendar,
    pool::Pool,
    shares::Shares,
};
use crate::ids::{PoolId, ROOT};

/// In a tree of up to this many pools, entitlements follow every change at once.
const FEW_POOLS: usize = 16;
/// In a larger one they lag by at most this, which is too short for users to see.
const LONGEST_STALE: Duration = Duration(100);
/// Levels that only launches have changed may lag by this much there. They only start waits that take minutes.
const LONGEST_STALE_LEVELS: Duration = Duration::seconds(10);

/// A pool's past use counts as if it held this many times its average, on top of what it does hold. So the past decides
/// between pools whose use has differed by more than a hundredth of the cluster, and the present between the others.
const WEIGHT_OF_PAST: f64 = 100.0;
/// In a large tree, the past use of a pool that has not changed is read again this many times in each half-life.
const READINGS_A_HALF_LIFE: u64 = 5000;

/// What a new division has changed.
pub(crate) struct Redivision {
    entitled: Vec<PoolId>,
    rescaled: Vec<PoolId>,
    is_resized: bool,
}

impl Redivision {
    pub(super) fn new(entitled: Vec<PoolId>, rescaled: Vec<PoolId>, is_resized: bool) -> Self {
        Self { entitled, rescaled, is_resized }
    }

    /// The pools whose wants or entitlements may have changed.
    pub(crate) fn entitled(&self) -> &[PoolId] {
        &self.entitled
    }

    /// The pools whose levels are worked out differently from now on.
    pub(crate) fn rescaled(&self) -> &[PoolId] {
        &self.rescaled
    }

    /// Whether the cluster has grown or shrunk.
    pub(crate) fn is_resized(&self) -> bool {
        self.is_resized
    }
}

/// All that dividing needs of a pool. Pools themselves are large, and going through them would miss the cache.
#[derive(Clone, Default)]
struct Stake {
    want: Resources,
    /// How many of its own tasks wait.
    tasks: u64,
    floor: Resources,
    weights: Resources,
    /// What its past use counts as.
    debt: [f64; Resource::ALL.len()],
    given: Resources,
    is_stale: bool,
}

#[derive(Clone, Default)]
pub(super) struct Division {
    /// By pool.
    stakes: Vec<Stake>,
    shares: Shares,
    /// The pools whose stakes are out of date.
    stale: Vec<PoolId>,
    /// How often a pool's wants have changed since the last division, and when that was.
    changes: usize,
    divided_at: Time,
    /// When the past use of every pool was last read.
    read_at: Time,
}

impl Division {
    pub(super) fn shares(&self) -> &Shares {
        &self.shares
    }

    pub(super) fn mark_stale(&mut self, pools: &[Pool], leaf: PoolId) {
        let mut next = Some(leaf);
        while let Some(id) = next.filter(|id| !mem::replace(&mut self.stakes[id.index()].is_stale, true)) {
            self.stale.push(id);
            next = pools[id.index()].parent;
        }
    }

    pub(super) fn note_new_wants(&mut self, pools: &[Pool], leaf: PoolId) {
        self.mark_stale(pools, leaf);
        self.changes = self.changes.saturating_add(1);
    }

    pub(super) fn add_pool(&mut self, pools: &[Pool], leaf: PoolId) {
        self.stakes.resize_with(pools.len(), Stake::default);
        self.shares.resize(pools.len());
        self.note_new_wants(pools, leaf);
    }

    pub(super) fn start_afresh(&mut self, pools: &[Pool]) {
        self.stakes.resize_with(pools.len(), Stake::default);
        self.shares.resize(pools.len());
        for id in 0..pools.len() {
            self.mark_stale(pools, PoolId::at(id));
        }
        self.changes = usize::MAX;
    }

    pub(super) fn due(&self, pools: usize, is_resized: bool, is_undivided: bool) -> Option<Time> {
        const NOW: Time = Time(i64::MIN);
        let soon = self.divided_at + LONGEST_STALE;
        match self.changes {
            _ if is_resized && pools <= FEW_POOLS => Some(NOW),
            // A launch changes no entitlement, but it does raise its pool's level.
            0 if !is_resized && (self.stale.is_empty() || is_undivided) => None,
            0 if !is_resized && pools > FEW_POOLS => Some(self.divided_at + LONGEST_STALE_LEVELS),
            0 if !is_resized => Some(soon),
            // A large tree waits for several changes to each pool, so a change costs the same in any tree.
            changes if changes >= (pools / FEW_POOLS).pow(2).min(4 * pools) => Some(NOW),
            _ => Some(soon),
        }
    }

    /// Divides the root's entitlement. Gives the pools whose figures may have changed.
    pub(super) fn entitle(
        &mut self,
        pools: &mut [Pool],
        calendar: Calendar,
        has_evictable: impl Fn(PoolId) -> bool,
    ) -> Vec<PoolId> {
        let is_past_stale = |half_life: Duration| {
            pools.len() <= 4 * FEW_POOLS || (calendar.now - self.read_at).0 >= half_life.0 / READINGS_A_HALF_LIFE
        };
        if calendar.now != self.read_at && calendar.half_life.is_some_and(is_past_stale) {
            self.start_afresh(pools);
            self.read_at = calendar.now;
        }
        (self.changes, self.divided_at) = (0, calendar.now);
        self.stakes[ROOT.index()].given = pools[ROOT.index()].entitlement;
        let mut changed = mem::take(&mut self.stale);
        changed.sort_unstable();
        // Wants go from the leaves up, so that a parent asks for no more than its children can use.
        for &id in changed.iter().rev() {
            self.restake(id, &pools[id.index()], has_evictable(id), calendar);
        }
        let mut parents: BTreeSet<_> =
            changed.iter().copied().filter(|id| !pools[id.index()].children.is_empty()).chain([ROOT]).collect();
        while let Some(parent) = parents.pop_first() {
            for (child, given) in self.divide_among(&pools[parent.index()].children, self.stakes[parent.index()].given)
            {
                if mem::replace(&mut self.stakes[child.index()].given, given) != given {
                    pools[child.index()].entitlement = given;
                    parents.extend((!pools[child.index()].children.is_empty()).then_some(child));
                    changed.push(child);
                }
            }
        }
        changed
    }

    /// Gives the pools whose scales have changed.
    pub(super) fn rescale(&mut self, capacity: Resources) -> Vec<PoolId> {
        self.shares.rescale(capacity)
    }

    fn restake(&mut self, id: PoolId, pool: &Pool, has_evictable_runs: bool, calendar: Calendar) {
        let want = if pool.children.is_empty() {
            let (firm, revocable) = pool.wants();
            firm + revocable
        } else {
            let children = || pool.children.iter().map(|child| &self.stakes[child.index()]);
            pool.startable_by_owners(children().map(|stake| stake.want).sum(), || {
                children().map(|stake| stake.tasks).sum()
            })
        };
        // What it has used of its own reservation is not held against it.
        let debt = calendar.half_life.map_or_else(Default::default, |half_life| {
            let (past, ahead) = (pool.reading(calendar).past, pool.last_gang.half(calendar.now, half_life));
            Resource::ALL.map(|resource| {
                let used = past[resource as usize] + ahead[resource as usize];
                WEIGHT_OF_PAST * (used - pool.reservation[resource] as f64).max(0.0)
            })
        });
        self.shares.note(id, pool, debt, want != Resources::ZERO, has_evictable_runs);
        self.stakes[id.index()] = Stake {
            want: if pool.spec.is_static { want.most(pool.reservation) } else { want }.least(pool.limit),
            tasks: pool.demand.tasks,
            // Revocable CPU has no reservations. What is allocated is kept.
            floor: Resources { slack: pool.usage.all.slack, ..pool.reservation },
            weights: pool.spec.share.weights(),
            debt,
            given: self.stakes[id.index()].given,
            is_stale: false,
        };
    }

    fn divide_among(&self, children: &[PoolId], amounts: Resources) -> Vec<(PoolId, Resources)> {
        let stakes = || children.iter().map(|child| &self.stakes[child.index()]);
        let mut parts: Vec<_> = children.iter().copied().zip(stakes().map(|stake| stake.want)).collect();
        let wanted: Resources = stakes().map(|stake| stake.want).sum();
        let is_scarce = |&resource: &Resource| wanted[resource] > amounts[resource] || wanted[resource] == u64::MAX;
        for resource in Resource::ALL.into_iter().filter(is_scarce) {
            let claimant = |(id, stake): (usize, &Stake)| {
                let floor = stake.floor[resource].min(stake.want[resource]);
                Claimant {
                    id,
                    floor,
                    rest: stake.want[resource] - floor,
                    weight: stake.weights[resource],
                    debt: stake.debt[resource as usize],
                }
            };
            let mut claimants: Vec<_> =
                stakes().enumerate().filter(|(_, stake)| stake.want[resource] > 0).map(claimant).collect();
            divide(amounts[resource], &mut claimants);
            for claimant in claimants {
                parts[claimant.id].1[resource] = claimant.floor;
            }
        }
        parts
    }
}
