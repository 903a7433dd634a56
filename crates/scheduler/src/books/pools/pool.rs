//! One pool.

use std::sync::Arc;

use keirin_model::{Placement, PoolPath, PoolSpec, Resources};

use super::entitlement::part;
use crate::{
    ids::PoolId,
    terms::{Demand, Usage},
};

#[derive(Clone)]
pub(crate) struct Pool {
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

    /// What a leaf's firm and revocable work hold and wait for, as far as it could run.
    pub(crate) fn wants(&self) -> (Resources, Resources) {
        let demand = self.demand.beyond(&self.impossible);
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
