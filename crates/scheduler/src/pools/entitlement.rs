//! Each pool's fair part: reservations first, and the rest by weighted max-min fairness, level by level.

use std::collections::BTreeSet;

use keirin_model::{Duration, Resource, Resources, Time};

use super::{Pool, PoolId, Pools, ROOT};
use crate::Scheduler;

/// In a tree of up to this many pools, entitlements follow every change at once.
const FEW_POOLS: usize = 16;
const LONGEST_STALE: Duration = Duration(100);

impl Pool {
    /// The most that its revocable work may hold. CPU that is revocable has no limit.
    pub(crate) fn slack_limit(&self) -> Resources {
        Resources {
            cpu: 0,
            slack: u64::MAX,
            ..Resources::from_fn(|resource| self.spec.slack_limit.of(self.reservation[resource]))
        }
    }

    /// What a leaf's firm and revocable work hold and wait for, as far as it could run.
    pub(super) fn wants(&self) -> (Resources, Resources) {
        let demand = self.demand - self.impossible;
        let vacancies = self.spec.max_running.map_or(u64::MAX, |most| u64::from(most).saturating_sub(self.usage.runs));
        let startable = |waiting: Resources| match vacancies {
            0 => Resources::ZERO,
            _ if vacancies >= demand.tasks => waiting,
            // The next tasks may be larger than the average, and must not be denied the reservation for that.
            _ => Resources::from_fn(|resource| part(waiting[resource], vacancies, demand.tasks.into()))
                .most(waiting.least(self.reservation - self.usage.all)),
        };
        let firm = self.usage.all - self.usage.revocable + startable(demand.firm.clamped());
        (firm, (self.usage.revocable + startable(demand.revocable.clamped())).least(self.slack_limit()))
    }
}

/// One child's part in the division of one resource.
struct Claimant {
    id: usize,
    /// What it gets first.
    floor: u64,
    /// What it wants beyond that.
    rest: u64,
    weight: u64,
}

fn part(amount: u64, of: u64, whole: u128) -> u64 {
    (u128::from(amount) * u128::from(of) / whole) as u64
}

/// Gives each its floor and a share of the rest, and leaves the outcome in `floor`.
fn divide(amount: u64, claimants: &mut [Claimant]) {
    let floors: u128 = claimants.iter().map(|claimant| u128::from(claimant.floor)).sum();
    let Some(mut left) = u128::from(amount).checked_sub(floors).map(|left| left as u64) else {
        // Hosts were lost, so that not even the reservations can be met.
        return claimants.iter_mut().for_each(|claimant| claimant.floor = part(amount, claimant.floor, floors));
    };

    // Those that are sated soonest come first, and those with no share last.
    let thirst =
        |claimant: &Claimant| (claimant.weight == 0, (claimant.rest as f64 / claimant.weight.max(1) as f64).to_bits());
    claimants.sort_by_cached_key(thirst);
    let (weighted, unweighted) = claimants.split_at_mut(claimants.partition_point(|claimant| claimant.weight > 0));
    for group in [weighted, unweighted] {
        let mut weights: u128 = group.iter().map(|claimant| u128::from(claimant.weight.max(1))).sum();
        for claimant in group {
            let given = claimant.rest.min(part(left, claimant.weight.max(1), weights));
            claimant.floor += given;
            (left, weights) = (left - given, weights - u128::from(claimant.weight.max(1)));
        }
    }
}

/// All that dividing needs of a pool. Pools themselves are large, and going through them would miss the cache.
#[derive(Clone, Default)]
pub(super) struct Stake {
    want: Resources,
    floor: Resources,
    weights: Resources,
    given: Resources,
    pub(super) is_stale: bool,
}

impl Pools {
    /// Works only on what follows from the pools that are stale. Gives those whose figures may have changed.
    fn entitle(&mut self, capacity: Resources) -> Vec<PoolId> {
        (self[ROOT].reservation, self[ROOT].entitlement, self.stakes[0].given) = (capacity, capacity, capacity);
        if self.is_undivided() {
            let only = self[ROOT].children[0];
            self[only].reservation =
                self[only].spec.reservation.or(Resources { slack: 0, ..capacity }).least(self[only].limit);
            self.recount_kept();
            self.mark_stale(only);
        }
        let mut changed = std::mem::take(&mut self.stale);
        changed.sort_unstable();
        // Wants go from the leaves up, so that a parent asks for no more than its children can use.
        changed.iter().rev().for_each(|&id| self.restake(id));
        let mut parents: BTreeSet<_> =
            changed.iter().copied().filter(|&id| !self[id].children.is_empty()).chain([ROOT]).collect();
        while let Some(parent) = parents.pop_first() {
            for (child, given) in self.divide_among_children(parent) {
                if std::mem::replace(&mut self.stakes[child.0 as usize].given, given) != given {
                    self[child].entitlement = given;
                    parents.extend((!self[child].children.is_empty()).then_some(child));
                    changed.push(child);
                }
            }
        }
        changed
    }

    fn restake(&mut self, id: PoolId) {
        let pool = &self.all[id.0 as usize];
        let want = match pool.wants() {
            (firm, revocable) if pool.children.is_empty() => firm + revocable,
            _ => pool.children.iter().map(|child| self.stakes[child.0 as usize].want).sum(),
        };
        self.shares.note(id, pool, want != Resources::ZERO);
        self.stakes[id.0 as usize] = Stake {
            want: if pool.spec.is_static { want.most(pool.reservation) } else { want }.least(pool.limit),
            // Revocable CPU has no reservations. What is allocated is kept.
            floor: Resources { slack: pool.usage.all.slack, ..pool.reservation },
            weights: pool.spec.share.weights(),
            given: self.stakes[id.0 as usize].given,
            is_stale: false,
        };
    }

    fn divide_among_children(&self, parent: PoolId) -> Vec<(PoolId, Resources)> {
        let (children, amounts) = (&self[parent].children, self.stakes[parent.0 as usize].given);
        let stakes = || children.iter().map(|child| &self.stakes[child.0 as usize]);
        let (mut parts, wanted): (Vec<_>, Resources) = (
            children.iter().copied().zip(stakes().map(|stake| stake.want)).collect(),
            stakes().map(|stake| stake.want).sum(),
        );
        for resource in Resource::ALL
            .into_iter()
            .filter(|&resource| wanted[resource] > amounts[resource] || wanted[resource] == u64::MAX)
        {
            let claimant = |(id, stake): (usize, &Stake)| {
                let floor = stake.floor[resource].min(stake.want[resource]);
                Claimant { id, floor, rest: stake.want[resource] - floor, weight: stake.weights[resource] }
            };
            let mut claimants: Vec<_> =
                stakes().enumerate().filter(|(_, stake)| stake.want[resource] > 0).map(claimant).collect();
            divide(amounts[resource], &mut claimants);
            claimants.iter().for_each(|claimant| parts[claimant.id].1[resource] = claimant.floor);
        }
        parts
    }
}

impl Scheduler {
    /// Works out every pool's entitlement from what there is and what is wanted now.
    pub fn refresh_entitlements(&mut self) {
        self.pools.mark_all_stale();
        self.update_entitlements();
    }

    pub(crate) fn update_entitlements(&mut self) {
        let capacity = self.hosts.worth.clamped();
        let is_resized = capacity != self.pools[ROOT].entitlement;
        let changed = self.pools.entitle(capacity);
        (self.pools.changes, self.pools.refreshed) = (0, self.now);
        self.entitlements_changed(&changed, is_resized);
        if !self.pools.is_undivided() {
            let rescaled = self.pools.shares.rescale(capacity);
            self.shares_changed(&rescaled);
        }
    }

    /// When they are next to be worked out, if anything has changed.
    pub(crate) fn entitlements_due(&self) -> Option<Time> {
        let pools = &self.pools;
        match pools.changes {
            _ if self.hosts.worth.clamped() != pools[ROOT].entitlement && pools.all.len() <= FEW_POOLS => {
                Some(self.now)
            }
            // A launch changes no entitlement, but it does raise its pool's level.
            0 if self.hosts.worth.clamped() == pools[ROOT].entitlement => {
                (!pools.stale.is_empty() && !pools.is_undivided()).then(|| pools.refreshed + LONGEST_STALE)
            }
            // A large tree waits for several changes to each pool, so a change costs the same in any tree.
            changes if changes >= (pools.all.len() / FEW_POOLS).pow(2).min(4 * pools.all.len()) => Some(self.now),
            _ => Some(pools.refreshed + LONGEST_STALE),
        }
    }

    pub(crate) fn refresh_stale_entitlements(&mut self) {
        if self.entitlements_due().is_some() {
            self.update_entitlements();
        }
    }
}
