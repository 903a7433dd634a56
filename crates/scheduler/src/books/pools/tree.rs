//! Every pool, and the sums that each keeps over the runs below it.

use std::{collections::BTreeMap, ops, sync::Arc};

use keirin_model::{Amounts, Duration, FairBy, Policy, PoolPath, PoolSpec, PoolTree, Resources, Time};

use super::{
    division::{Division, Redivision},
    meter::Calendar,
    pool::Pool,
    shares::Shares,
};
use crate::{
    ids::{PoolId, ROOT},
    refusal::Refusal,
    terms::{Class, Demand, Usage},
};

/// A meter is stored when what its pool holds changes, but no more often than this for each hundred pools. A restart of
/// the server can miscount the use of that long.
const STORED_EVERY: Duration = Duration::seconds(1);

/// A dry run works on a copy of this book. It holds nothing that grows with the number of jobs or runs.
#[derive(Clone)]
pub(crate) struct Pools {
    /// A deleted pool keeps its place, with no parent.
    pub(super) all: Vec<Pool>,
    by_path: Arc<BTreeMap<PoolPath, PoolId>>,
    /// Whether any pool keeps its reservation unused.
    has_static: bool,
    has_reservations: bool,
    has_min_run: bool,
    pub(super) division: Division,
    pub(super) calendar: Calendar,
    /// Those whose meters are to be stored.
    pub(super) unstored: Vec<PoolId>,
}

impl Pools {
    pub(crate) fn new(stored: Vec<PoolSpec>, policy: &Policy, now: Time) -> Self {
        let mut pools = Self {
            all: vec![Pool::new(PoolSpec::new(PoolPath::root()), None)],
            by_path: Arc::new(BTreeMap::from([(PoolPath::root(), ROOT)])),
            has_static: false,
            has_reservations: false,
            has_min_run: false,
            division: Division::default(),
            calendar: Calendar {
                now,
                half_life: policy.fairness.half_life.filter(|&time| time > Duration::ZERO),
                ..Calendar::default()
            },
            unstored: Vec::new(),
        };
        pools.all[ROOT.index()].rules.is_fair_by_owner = policy.fair_by == FairBy::Owner;
        pools.adopt(&PoolTree::new(std::iter::once(PoolSpec::new(PoolPath::default())).chain(stored)));
        pools
    }

    pub(crate) fn find(&self, path: &PoolPath) -> Option<PoolId> {
        self.by_path.get(path).copied()
    }

    /// The pool with this path, if jobs can go in it.
    pub(crate) fn leaf(&self, path: &PoolPath) -> Result<PoolId, Refusal> {
        let id = self.find(path).ok_or_else(|| Refusal::NoSuchPool(path.clone()))?;
        match self[id].children.first().filter(|_| !self[id].takes_jobs()) {
            Some(&child) => Err(Refusal::NotALeaf { pool: path.clone(), child: self[child].path().clone() }),
            None => Ok(id),
        }
    }

    /// With the root, and each after its parent.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (PoolId, &Pool)> {
        let all = self.all.iter().enumerate().map(|(id, pool)| (PoolId::at(id), pool));
        all.filter(|&(id, pool)| id == ROOT || pool.parent.is_some())
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = PoolSpec> {
        self.iter().skip(1).filter(|(_, pool)| pool.owner.is_none()).map(|(_, pool)| pool.spec().clone())
    }

    /// Whether `/default` is the only one that has a path.
    pub(crate) fn has_one_pool(&self) -> bool {
        self.by_path.len() == 2
    }

    /// Whether there is nobody to take turns with: one pool, and no owners in it.
    pub(crate) fn is_undivided(&self) -> bool {
        self.has_one_pool() && self[self[ROOT].children[0]].children.is_empty()
    }

    /// The pool itself, and each above it up to the root.
    pub(crate) fn lineage(&self, id: PoolId) -> impl Iterator<Item = PoolId> + Clone {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// Whether `pool` is `ancestor`, or below it.
    pub(crate) fn is_within(&self, pool: PoolId, ancestor: PoolId) -> bool {
        self.lineage(pool).find(|&above| above <= ancestor) == Some(ancestor)
    }

    /// Whether any pool of a divided cluster reserves anything.
    pub(crate) fn has_reservations(&self) -> bool {
        self.has_reservations
    }

    pub(crate) fn has_min_run(&self) -> bool {
        self.has_min_run
    }

    pub(crate) fn shares(&self) -> &Shares {
        self.division.shares()
    }

    /// Takes on the tree's settings, and keeps its own sums. Gives the pools whose jobs must be filed afresh, since their
    /// placements or the way in which owners count has changed.
    pub(crate) fn adopt(&mut self, tree: &PoolTree) -> Vec<PoolId> {
        let mut to_refile = Vec::new();
        for (spec, reservation) in tree.pools().skip(1) {
            let parent = spec.path.parent().and_then(|path| self.find(&path)).unwrap_or(ROOT);
            let id = self.find(&spec.path).unwrap_or(PoolId::at(self.all.len()));
            if id.index() == self.all.len() {
                Arc::make_mut(&mut self.by_path).insert(spec.path.clone(), id);
                self.all.push(Pool::new(spec.clone(), Some(parent)));
                self.all[parent.index()].children.push(id);
            }
            let own = (!spec.placement.is_empty()).then(|| Arc::new(spec.placement.clone()));
            let placements: Vec<_> = own.into_iter().chain(self[parent].placements.iter().cloned()).collect();
            let is_under_reservation = self[parent].is_under_reservation || reservation != Resources::ZERO;
            let rules = self[parent].rules.below(spec);
            let pool = &mut self.all[id.index()];
            if pool.placements != placements || pool.rules.is_fair_by_owner != rules.is_fair_by_owner {
                to_refile.push(id);
            }
            // Use so far is counted by the old budget, and a new period starts the count afresh.
            pool.meter = pool.reading(self.calendar);
            if pool.spec.budget.map(|budget| budget.per) != spec.budget.map(|budget| budget.per) {
                pool.meter.period = Default::default();
                self.unstored.push(id);
            }
            pool.is_under_reservation = is_under_reservation;
            pool.placements = placements;
            pool.rules = rules;
            pool.spec = Arc::new(spec.clone());
            pool.reservation = reservation;
            pool.limit = spec.limit.or(Resources::MAX);
            for &leaf in pool.owners.clone().values() {
                self.follow_pool(leaf, id);
            }
        }
        self.has_min_run = tree.pools().any(|(spec, _)| spec.min_run.is_some());
        self.has_static = tree.pools().any(|(spec, _)| spec.is_static);
        self.has_reservations = tree.pools().skip(1).any(|(_, reservation)| reservation != Resources::ZERO);
        self.recount_kept();
        self.division.start_afresh(&self.all);
        to_refile.sort_unstable();
        to_refile
    }

    /// For a pool that has neither children nor jobs.
    pub(crate) fn delete(&mut self, id: PoolId) {
        let pool = &mut self.all[id.index()];
        Arc::make_mut(&mut self.by_path).remove(pool.path());
        let parent = pool.parent.take().unwrap_or(ROOT);
        self.all[parent.index()].children.retain(|&child| child != id);
        self.unstored.push(id);
        self.adopt(&PoolTree::new(self.specs()));
    }

    /// Gives an owner's leaf the settings that follow from its pool's.
    pub(super) fn follow_pool(&mut self, leaf: PoolId, pool: PoolId) {
        let pool = &self.all[pool.index()];
        let (mut spec, caps) = (PoolSpec::new(pool.path().clone()), pool.spec.per_owner);
        spec.limit = caps.map_or_else(Amounts::default, |caps| caps.limit);
        spec.max_running = caps.and_then(|caps| caps.max_running);
        spec.preempt_lower = pool.spec.preempt_lower;
        let (placements, rules, is_under_reservation) =
            (pool.placements.clone(), pool.rules, pool.is_under_reservation);
        let leaf = &mut self.all[leaf.index()];
        leaf.limit = spec.limit.or(Resources::MAX);
        leaf.spec = Arc::new(spec);
        leaf.placements = placements;
        leaf.rules = rules;
        leaf.is_under_reservation = is_under_reservation;
    }

    fn recount_kept(&mut self) {
        for id in (0..self.all.len()).rev() {
            let children = || self.all[id].children.iter().map(|&child| &self[child]);
            let (kept, reserved) = (children().map(Pool::kept).sum(), children().map(Pool::kept_when_idle).sum());
            (self.all[id].kept_below, self.all[id].reserved_below) = (kept, reserved);
        }
    }

    pub(crate) fn add_job(&mut self, leaf: PoolId) {
        self.all[leaf.index()].jobs += 1;
    }

    pub(crate) fn remove_job(&mut self, leaf: PoolId) {
        self.all[leaf.index()].jobs -= 1;
    }

    /// How many live jobs name this pool.
    pub(crate) fn jobs_in(&self, id: PoolId) -> usize {
        self[id].owners().chain([id]).map(|leaf| self[leaf].jobs).sum()
    }

    pub(crate) fn count_preemption(&mut self, leaf: PoolId) {
        self.all[leaf.index()].preemptions += 1;
    }

    /// Books runs of one class that hold this together.
    pub(crate) fn charge(&mut self, leaf: PoolId, held: &Resources, class: Class, runs: u64) {
        self.book(leaf, |pool| pool.usage.add_runs(held, class, runs));
    }

    /// One of its runs has been told to stop.
    pub(crate) fn note_stopping(&mut self, leaf: PoolId, held: &Resources, class: Class) {
        self.book(leaf, |pool| pool.leaving.add_runs(held, class, 1));
    }

    /// Takes a run off the books.
    pub(crate) fn discharge(&mut self, leaf: PoolId, held: &Resources, class: Class, was_stopping: bool) {
        self.book(leaf, |pool| {
            pool.usage.take_runs(held, class, 1);
            if was_stopping {
                pool.leaving.take_runs(held, class, 1);
            }
        });
        self.division.note_new_wants(&self.all, leaf);
    }

    /// Runs were evicted for a unit that costs this.
    pub(crate) fn promise(&mut self, leaf: PoolId, usage: &Usage) {
        self.book(leaf, |pool| pool.promised.add_all(usage));
    }

    pub(crate) fn end_promise(&mut self, leaf: PoolId, usage: &Usage) {
        self.book(leaf, |pool| pool.promised.take_all(usage));
    }

    /// Changes the sums of a leaf and of each pool above it.
    #[inline]
    fn book(&mut self, leaf: PoolId, change: impl Fn(&mut Pool)) {
        let (mut next, mut kept_before, mut kept_after) = (Some(leaf), Resources::ZERO, Resources::ZERO);
        while let Some(id) = next {
            next = self[id].parent;
            if next.is_some() {
                self.advance_meter(id);
            }
            let pool = &mut self.all[id.index()];
            if !self.has_static {
                change(pool);
                continue;
            }
            let own_before = pool.kept();
            pool.kept_below = pool.kept_below - kept_before + kept_after;
            change(pool);
            (kept_before, kept_after) = (own_before, pool.kept());
        }
    }

    /// For before what the pool holds changes.
    #[inline]
    fn advance_meter(&mut self, id: PoolId) {
        let (pool, now) = (&self.all[id.index()], self.calendar.now);
        if pool.meter.at == now && pool.meter_stored.is_some()
            || self.calendar.half_life.is_none() && pool.spec.budget.is_none()
        {
            return;
        }
        let interval = Duration(STORED_EVERY.0 * self.all.len().div_ceil(100) as u64);
        let pool = &mut self.all[id.index()];
        pool.meter = pool.reading(self.calendar);
        if pool.meter_stored.is_none_or(|stored| now - stored >= interval) {
            pool.meter_stored = Some(now);
            self.unstored.push(id);
        }
    }

    /// One of its jobs waits for `after`, where it waited for `before`. A launch only turns demand into allocation, so
    /// it leaves entitlements as they are.
    pub(crate) fn change_demand(&mut self, leaf: PoolId, before: &Demand, after: &Demand, is_launch: bool) {
        let demand = &mut self.all[leaf.index()].demand;
        *demand = *demand - *before + *after;
        if is_launch {
            self.division.mark_stale(&self.all, leaf);
        } else {
            self.division.note_new_wants(&self.all, leaf);
        }
    }

    /// Says how much of its demand cannot run as things are, and so earns no entitlement.
    pub(crate) fn set_impossible(&mut self, leaf: PoolId, demand: Demand) {
        self.all[leaf.index()].impossible = demand;
        self.division.note_new_wants(&self.all, leaf);
    }

    /// When the cluster is next to be divided, if anything has changed. A time in the past means now.
    pub(crate) fn division_due(&self, capacity: Resources) -> Option<Time> {
        self.division.due(self.all.len(), capacity != self[ROOT].entitlement, self.is_undivided())
    }

    /// Has the next division work everything out afresh.
    pub(crate) fn forget_division(&mut self) {
        self.division.start_afresh(&self.all);
    }

    /// Works out entitlements and levels again, along the branches that have changed.
    pub(crate) fn divide(
        &mut self,
        now: Time,
        capacity: Resources,
        has_evictable: impl Fn(PoolId) -> bool,
    ) -> Redivision {
        let is_resized = capacity != self[ROOT].entitlement;
        (self.all[0].reservation, self.all[0].entitlement) = (capacity, capacity);
        let is_undivided = self.is_undivided();
        if self.has_one_pool() {
            // The only pool reserves whatever the cluster has, unless it says otherwise.
            let only = self[ROOT].children[0];
            let pool = &mut self.all[only.index()];
            pool.reservation = pool.spec.reservation.or(Resources { slack: 0, ..capacity }).least(pool.limit);
            if self.has_static {
                self.recount_kept();
            }
            self.division.mark_stale(&self.all, only);
        }
        let entitled = self.division.entitle(&mut self.all, Calendar { now, ..self.calendar }, has_evictable);
        let rescaled = if is_undivided { Vec::new() } else { self.division.rescale(capacity) };
        Redivision::new(entitled, rescaled, is_resized)
    }
}

impl ops::Index<PoolId> for Pools {
    type Output = Pool;

    #[inline]
    fn index(&self, id: PoolId) -> &Pool {
        &self.all[id.index()]
    }
}
