//! One pool.

use std::{collections::BTreeMap, sync::Arc};

use keirin_model::{Duration, FairBy, Placement, PoolPath, PoolSpec, Resources, Time, record::UseReading};

use super::{
    entitlement::part,
    meter::{self, Calendar, LastGang},
};
use crate::{
    ids::PoolId,
    terms::{Demand, Usage},
};

/// What holds for a pool's jobs, by its own keys and by those of the pools above it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    pub(super) is_fair_by_owner: bool,
    min_run: Option<Duration>,
    default_timeout: Option<Duration>,
    max_timeout: Option<Duration>,
}

impl Rules {
    /// Those of a pool with this spec, under a pool with these. The nearest key counts, and the lowest maximum.
    pub(super) fn below(self, spec: &PoolSpec) -> Self {
        let fair_by = spec.per_owner.map(|_| FairBy::Owner).or(spec.fair_by);
        Self {
            is_fair_by_owner: fair_by.map_or(self.is_fair_by_owner, |fair_by| fair_by == FairBy::Owner),
            min_run: spec.min_run.or(self.min_run),
            default_timeout: spec.default_timeout.or(self.default_timeout),
            max_timeout: spec.max_timeout.into_iter().chain(self.max_timeout).min(),
        }
    }

    pub(crate) fn is_fair_by_owner(&self) -> bool {
        self.is_fair_by_owner
    }

    pub(crate) fn min_run(&self) -> Option<Duration> {
        self.min_run
    }

    pub(crate) fn max_timeout(&self) -> Option<Duration> {
        self.max_timeout
    }

    /// For a batch job that gives none.
    pub(crate) fn default_timeout(&self) -> Option<Duration> {
        self.default_timeout.into_iter().chain(self.max_timeout).min()
    }
}

/// Where owners take turns, each has a leaf of its own below the pool, and so is treated as a pool in every way.
#[derive(Clone)]
pub(crate) struct Pool {
    /// Whose leaf it is, if it is one of those. Its spec then has the path of the pool above it.
    pub(super) owner: Option<Arc<str>>,
    /// The owners' leaves among its children.
    pub(super) owners: Arc<BTreeMap<Arc<str>, PoolId>>,
    pub(super) rules: Rules,
    /// As of the last change to what it holds, and when that was last stored.
    pub(super) meter: UseReading,
    pub(super) meter_stored: Option<Time>,
    pub(super) last_gang: LastGang,
    /// The number of the last launch of an owner.
    pub(super) last_turn: u64,
    pub(super) spec: Arc<PoolSpec>,
    pub(super) parent: Option<PoolId>,
    pub(super) children: Vec<PoolId>,
    pub(super) reservation: Resources,
    pub(super) limit: Resources,
    /// It or a pool above it reserves something.
    pub(super) is_under_reservation: bool,
    /// Its own and its ancestors', from it upwards.
    pub(super) placements: Vec<Arc<Placement>>,

    /// Of the runs in it or below it.
    pub(super) usage: Usage,
    /// The part of that whose runs are stopping.
    pub(super) leaving: Usage,
    /// For tasks that runs were evicted for.
    pub(super) promised: Usage,
    /// What static pools below it reserve and do not use.
    pub(super) kept_below: Resources,
    /// The same when nothing runs.
    pub(super) reserved_below: Resources,
    pub(super) entitlement: Resources,

    // Only leaves have these.
    pub(super) jobs: usize,
    pub(super) demand: Demand,
    /// The part of that which no host matches, or which is too large for one of its pools.
    pub(super) impossible: Demand,
    pub(super) preemptions: u64,
}

impl Pool {
    pub(super) fn new(spec: PoolSpec, parent: Option<PoolId>) -> Self {
        Self {
            owner: None,
            owners: Arc::default(),
            rules: Rules::default(),
            meter: UseReading::default(),
            meter_stored: None,
            last_gang: LastGang::default(),
            last_turn: 0,
            spec: Arc::new(spec),
            parent,
            children: Vec::new(),
            reservation: Resources::ZERO,
            limit: Resources::MAX,
            is_under_reservation: false,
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
            preemptions: 0,
        }
    }

    pub(crate) fn spec(&self) -> &PoolSpec {
        &self.spec
    }

    pub(crate) fn path(&self) -> &PoolPath {
        &self.spec.path
    }

    pub(crate) fn children(&self) -> &[PoolId] {
        &self.children
    }

    pub(crate) fn reservation(&self) -> Resources {
        self.reservation
    }

    pub(crate) fn limit(&self) -> Resources {
        self.limit
    }

    pub(crate) fn placements(&self) -> &[Arc<Placement>] {
        &self.placements
    }

    pub(crate) fn usage(&self) -> &Usage {
        &self.usage
    }

    pub(crate) fn leaving(&self) -> &Usage {
        &self.leaving
    }

    pub(crate) fn promised(&self) -> &Usage {
        &self.promised
    }

    pub(crate) fn kept_below(&self) -> Resources {
        self.kept_below
    }

    pub(crate) fn reserved_below(&self) -> Resources {
        self.reserved_below
    }

    pub(crate) fn entitlement(&self) -> Resources {
        self.entitlement
    }

    pub(crate) fn jobs(&self) -> usize {
        self.jobs
    }

    pub(crate) fn demand(&self) -> &Demand {
        &self.demand
    }

    pub(crate) fn preemptions(&self) -> u64 {
        self.preemptions
    }

    pub(crate) fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// What to call it in a sentence.
    pub(crate) fn title(&self) -> String {
        match self.owner() {
            None => self.path().to_string(),
            Some("") => format!("the unnamed owner in {}", self.path()),
            Some(owner) => format!("{owner} in {}", self.path()),
        }
    }

    /// Its owners' leaves, by name.
    pub(crate) fn owners(&self) -> impl Iterator<Item = PoolId> {
        self.owners.values().copied()
    }

    /// Whether jobs name it as their pool.
    pub(crate) fn takes_jobs(&self) -> bool {
        self.owner.is_none() && self.children.len() == self.owners.len()
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(crate) fn last_turn(&self) -> u64 {
        self.last_turn
    }

    pub(super) fn reading(&self, calendar: Calendar) -> UseReading {
        meter::read(&self.meter, self.usage.all, self.spec.budget.map(|budget| budget.per), calendar)
    }

    pub(crate) fn is_under_reservation(&self) -> bool {
        self.is_under_reservation
    }

    /// Whether its work could have no other case for evictions than its share.
    pub(crate) fn has_only_its_share(&self) -> bool {
        !self.is_under_reservation && !self.spec.preempt_lower && self.usage.revocable == Resources::ZERO
    }

    /// What others must leave unused for it and the pools below it.
    pub(crate) fn kept(&self) -> Resources {
        if self.spec.is_static { self.kept_below.most(self.reservation - self.usage.all) } else { self.kept_below }
    }

    pub(crate) fn kept_when_idle(&self) -> Resources {
        if self.spec.is_static { self.reserved_below.most(self.reservation) } else { self.reserved_below }
    }

    /// The most that its revocable work may hold. CPU that is revocable has no limit.
    pub(crate) fn slack_limit(&self) -> Resources {
        Resources {
            cpu: 0,
            slack: u64::MAX,
            ..Resources::from_fn(|resource| self.spec.slack_limit.of(self.reservation[resource]))
        }
    }

    /// How much of what this many tasks wait for could start under its `max_running`.
    fn startable(&self, waiting: Resources, tasks: u64) -> Resources {
        match self.spec.max_running.map_or(u64::MAX, |most| u64::from(most).saturating_sub(self.usage.runs)) {
            0 => Resources::ZERO,
            vacancies if vacancies >= tasks => waiting,
            // The next tasks may be larger than the average, and must not be denied the reservation for that.
            vacancies => Resources::from_fn(|resource| part(waiting[resource], vacancies, tasks.into()))
                .most(waiting.least(self.reservation - self.usage.all)),
        }
    }

    /// What its children want together, as far as its `max_running` lets them have it if they are owners.
    pub(super) fn startable_by_owners(&self, want: Resources, tasks: impl Fn() -> u64) -> Resources {
        if self.owners.is_empty() || self.spec.max_running.is_none() {
            return want;
        }
        want.least(self.usage.all + self.startable(want - self.usage.all, tasks()))
    }

    /// What a leaf's firm and revocable work hold and wait for, as far as it could run.
    pub(crate) fn wants(&self) -> (Resources, Resources) {
        let demand = self.demand.beyond(&self.impossible);
        let startable = |waiting| self.startable(waiting, demand.tasks);
        let firm = self.usage.all - self.usage.revocable + startable(demand.firm.clamped());
        let revocable = self.usage.revocable + startable(demand.revocable.clamped());
        (firm, if self.owner.is_some() { revocable } else { revocable.least(self.slack_limit()) })
    }
}
