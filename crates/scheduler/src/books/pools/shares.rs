//! How much each pool holds for its share. This one measure orders pools in the queue and lets them even out by eviction.
//!
//! Entitlements divide all that the cluster has among all that is asked for. They are too generous where hosts are of no
//! use to those who wait, and too mean beside a pool whose demand cannot run. A *level* depends on neither: it is what a
//! pool holds beyond its reservation, with what its past use counts as, over its weight. Two pools at one level hold in the ratio of their shares.

use keirin_model::{Resource, Resources};

use super::pool::Pool;
use crate::{
    ids::{PoolId, ROOT},
    terms::Level,
};

/// What a share of zero counts as, so that such pools come after all others and still have an order among themselves.
const LEAST_WEIGHT: f64 = 1e-6;

type ByResource = [f64; Resource::ALL.len()];

fn amounts(resources: Resources) -> ByResource {
    Resource::ALL.map(|resource| resources[resource] as f64)
}

/// What is known of one pool.
#[derive(Clone, Copy, Default)]
struct Holding {
    parent: Option<PoolId>,
    held: ByResource,
    /// What its past use counts as.
    debt: ByResource,
    is_owner: bool,
    reserved: ByResource,
    weights: ByResource,
    has_work: bool,
    has_evictable_runs: bool,
}

impl Holding {
    fn excess(&self, resource: usize) -> f64 {
        (self.held[resource] - self.reserved[resource]).max(0.0) + self.debt[resource]
    }
}

/// Turns what a pool holds into a level that can be compared with that of any other pool in the tree.
#[derive(Clone, Copy, Default, PartialEq)]
struct Scale {
    /// What it holds at level zero.
    floor: ByResource,
    /// How much more it holds for each level.
    step: ByResource,
    /// What it counts as holding beside what it does.
    debt: ByResource,
}

impl Scale {
    #[inline]
    fn level(&self, held: Resources, among: Resources) -> Level {
        let of = |resource: Resource| {
            let at = resource as usize;
            (held[resource] as f64 + self.debt[at] - self.floor[at]) / self.step[at]
        };
        Level(among.present().map(of).fold(f64::MIN, f64::max))
    }
}

/// Sums over the children of one pool.
#[derive(Clone, Copy, Default)]
struct Family {
    within_reservations: ByResource,
    excess: ByResource,
    /// The most that any of them holds in excess, over its weight.
    highest: ByResource,
    weights_with_work: ByResource,
    are_owners: bool,
}

impl Family {
    fn add(&mut self, child: &Holding, resources: &[usize]) {
        self.are_owners = child.is_owner;
        for &resource in resources {
            self.within_reservations[resource] += child.held[resource].min(child.reserved[resource]);
            self.excess[resource] += child.excess(resource);
            self.highest[resource] = self.highest[resource].max(child.excess(resource) / child.weights[resource]);
            self.weights_with_work[resource] += if child.has_work { child.weights[resource] } else { 0.0 };
        }
    }

    /// The children's weights together, where each counts only as far as it keeps up with the highest. So the highest is
    /// at its parent's level, and a child whose work cannot run takes nothing from its siblings.
    fn weight(&self, resource: usize) -> f64 {
        if self.excess[resource] > 0.0 {
            self.excess[resource] / self.highest[resource]
        } else {
            self.weights_with_work[resource].max(LEAST_WEIGHT)
        }
    }

    /// The scale of a child with a weight of one, under a parent with this scale. What the parent reserves, and its
    /// children's own reservations leave, is theirs by weight.
    fn scale_of_one(&self, parent: &Scale) -> Scale {
        let unclaimed = |resource: usize| (parent.floor[resource] - self.within_reservations[resource]).max(0.0);
        // Owners go by their dominant resource, so their weights must count the same in each.
        let share_of = |resource: usize| self.excess[resource] / parent.step[resource].max(f64::MIN_POSITIVE);
        let busiest = (0..Resource::ALL.len()).rev().max_by(|&one, &other| share_of(one).total_cmp(&share_of(other)));
        let weight = |resource: usize| self.weight(busiest.filter(|_| self.are_owners).unwrap_or(resource));
        Scale {
            floor: std::array::from_fn(|resource| unclaimed(resource) / weight(resource)),
            step: std::array::from_fn(|resource| parent.step[resource] / weight(resource)),
            debt: ByResource::default(),
        }
    }
}

/// Every pool's scale, as of the last [`rescale`](Self::rescale).
#[derive(Clone, Default)]
pub(crate) struct Shares {
    /// By pool, as are the scales.
    holdings: Vec<Holding>,
    scales: Vec<Scale>,
    /// In each resource, the highest level of any pool that has runs which may be evicted.
    highest: ByResource,
}

impl Shares {
    pub(super) fn resize(&mut self, pools: usize) {
        self.holdings.resize(pools, Holding::default());
        self.scales.resize(pools, Scale { step: [1.0; _], ..Scale::default() });
    }

    /// Takes in a pool that has changed. It counts from the next [`rescale`](Self::rescale).
    pub(super) fn note(&mut self, id: PoolId, pool: &Pool, debt: ByResource, has_work: bool, has_evictable_runs: bool) {
        self.holdings[id.index()] = Holding {
            parent: pool.parent,
            held: amounts(pool.usage.all),
            debt,
            is_owner: pool.owner.is_some(),
            reserved: amounts(pool.reservation),
            weights: amounts(pool.spec.share.weights()).map(|weight| weight.max(LEAST_WEIGHT)),
            has_work,
            has_evictable_runs,
        };
    }

    /// Gives the pools whose scales have changed.
    pub(super) fn rescale(&mut self, capacity: Resources) -> Vec<PoolId> {
        // Nobody holds what the cluster has none of.
        let resources: Vec<_> = capacity.present().map(|resource| resource as usize).collect();
        let parents = self.holdings.iter().filter_map(|holding| holding.parent).max().unwrap_or(ROOT);
        let mut families = vec![Family::default(); parents.index() + 1];
        for holding in &self.holdings {
            if let Some(parent) = holding.parent.filter(|&parent| parent != ROOT) {
                families[parent.index()].add(holding, &resources);
            }
        }
        let (capacity, mut changed) = (amounts(capacity), Vec::with_capacity(self.holdings.len()));
        // For each parent: the scale of a child with a weight of one and no reservation.
        let mut per_weight = vec![None; families.len()];
        per_weight[ROOT.index()] = Some(Scale { step: capacity, ..Scale::default() });
        self.highest = [f64::MIN; _];
        // A pool's id is higher than its parent's, so the parent's scale is ready first.
        for (id, holding) in self.holdings.iter().enumerate() {
            let Some(parent) = holding.parent.map(PoolId::index) else { continue };
            let unit = per_weight[parent].get_or_insert_with(|| families[parent].scale_of_one(&self.scales[parent]));
            let (scale, mut has_changed) = (&mut self.scales[id], false);
            for &resource in &resources {
                let floor = holding.reserved[resource] + holding.weights[resource] * unit.floor[resource];
                let step = holding.weights[resource] * unit.step[resource];
                let debt = holding.debt[resource];
                has_changed |=
                    (floor, step, debt) != (scale.floor[resource], scale.step[resource], scale.debt[resource]);
                (scale.floor[resource], scale.step[resource], scale.debt[resource]) = (floor, step, debt);
                if holding.has_evictable_runs {
                    self.highest[resource] = self.highest[resource].max((holding.held[resource] + debt - floor) / step);
                }
            }
            if has_changed {
                changed.push(PoolId::at(id));
            }
        }
        changed
    }

    /// The pool's level if it held this, in the resources that `among` has.
    pub(crate) fn level(&self, pool: PoolId, held: Resources, among: Resources) -> Level {
        self.scales[pool.index()].level(held, among)
    }

    /// The same, with its past use left out.
    pub(crate) fn present_level(&self, pool: PoolId, held: Resources, among: Resources) -> Level {
        Scale { debt: ByResource::default(), ..self.scales[pool.index()] }.level(held, among)
    }

    /// No pool that has runs to evict is above this, in the resources that `among` has.
    pub(crate) fn highest(&self, among: Resources) -> Level {
        Level(among.present().map(|resource| self.highest[resource as usize]).fold(f64::MIN, f64::max))
    }
}
