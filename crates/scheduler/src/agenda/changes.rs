//! What each kind of change wakes.

use keirin_model::{EvictFor, Preemption, Time};

use super::{deadlines::RunDeadlines, gains::Gains, queue::Queue, reclaims::Reclaims, timers::Timers, waste::Waste};
use crate::{
    books::{Books, holds::Hold, pools::Redivision},
    ids::{HostId, PoolId},
};

/// Something that has happened in the books.
#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    /// A user has submitted or changed a job.
    JobRequested,
    /// A job has more units ready than it had. If that is only because its last ones were launched, it is no news.
    MoreUnitsReady {
        pool: PoolId,
        by_launch: bool,
        is_new_line: bool,
    },
    /// A job has left one of this pool's lines.
    LineLeft(PoolId),
    /// A line of this pool was tried, and could not start.
    LineSetAside(PoolId),
    /// What this pool holds has changed.
    Holdings(PoolId),
    /// A host may take a task that it could not take before.
    RoomFreed(HostId),
    /// A run with labels has come to a host, where another task may have waited for such a neighbour.
    NeighbourArrived(HostId),
    /// A run has ended, or its task has moved on without it.
    RunGone {
        host: HostId,
        was_evicted: bool,
    },
    /// A run has ended whose host could not be held for its job's next task, as under `max_per_host`.
    HoldsUnbarred,
    /// What a host is has changed, such as its size, its labels or its condition.
    Host(HostId),
    HostForgotten(HostId),
    HoldReleased(&'a Hold),
    /// A service's tasks have changed.
    ServiceTended,
    /// One of a service's runs has come to serve, or ceased to.
    Availability,
    /// The cluster has been divided among the pools again.
    Redivided(&'a Redivision),
    /// Another pool now holds more for its share than this one would with its next unit.
    FellBehind(PoolId),
    /// A pool's wait for evictions is over, or it has more to evict for than one step allows.
    EvictionsDue(PoolId),
    /// A pool that was short of its due has started a unit, and may no longer be.
    LaunchedWhileShort(PoolId),
    /// A budget may have come to a new period.
    BudgetRenewed,
    /// An operator has set or lifted a lock.
    Locks,
    /// Pools' settings have changed, or an engine has connected. Either may let any line start.
    Everything,
}

/// Each part owns its state.
pub(crate) struct Agenda {
    pub(crate) deadlines: RunDeadlines,
    pub(crate) gains: Gains,
    pub(crate) queue: Queue,
    pub(crate) reclaims: Reclaims,
    pub(crate) timers: Timers,
    pub(crate) waste: Waste,
}

impl Agenda {
    pub(crate) fn new(preemption: Preemption) -> Self {
        Self {
            deadlines: RunDeadlines::default(),
            gains: Gains::default(),
            queue: Queue::default(),
            reclaims: Reclaims::new(preemption),
            timers: Timers::default(),
            waste: Waste::default(),
        }
    }

    /// When the next timer or deadline is due.
    pub(crate) fn next_alarm(&self) -> Option<Time> {
        self.deadlines.next().into_iter().chain(self.timers.next()).min()
    }

    #[inline]
    pub(crate) fn note(&mut self, change: Change, books: &Books) {
        match change {
            Change::JobRequested => self.reclaims.start_afresh(),
            Change::MoreUnitsReady { pool, by_launch, is_new_line } => {
                if !by_launch {
                    self.reclaims.reopen();
                }
                if is_new_line {
                    self.reclaims.end_pause(pool);
                }
                self.consider_evicting_for(pool, books);
            }
            Change::LineLeft(pool) | Change::Holdings(pool) => self.queue.reconsider(pool, &books.pools),
            Change::LineSetAside(pool) => {
                // It has left to the next line whatever room its pools have.
                self.queue.reconsider(pool, &books.pools);
                self.consider_evicting_for(pool, books);
            }
            Change::RoomFreed(host) | Change::NeighbourArrived(host) => self.gains.add(host),
            Change::RunGone { host, was_evicted } => {
                // Even with no more room to launch in, a port, a neighbour or a hold may be out of the way.
                self.gains.add(host);
                if !was_evicted {
                    self.reclaims.start_afresh();
                }
            }
            Change::HoldsUnbarred => self.queue.retry_unholdable(),
            Change::Host(host) => {
                self.gains.add(host);
                self.queue.retry_unholdable();
                self.queue.wake_unmatched(books.hosts.edition());
                self.reclaims.start_afresh();
            }
            Change::HostForgotten(host) => self.gains.forget(host),
            Change::HoldReleased(hold) => {
                self.queue.hold_released();
                self.queue.reconsider(hold.pool(), &books.pools);
                self.consider_evicting_for(hold.pool(), books);
                for host in hold.hosts() {
                    self.gains.add(host);
                }
            }
            // In either case the service's budget may allow an eviction now.
            Change::ServiceTended => self.reclaims.reopen(),
            Change::Availability => self.reclaims.retry_blocked(),
            Change::Redivided(redivision) => self.redivided(redivision, books),
            Change::FellBehind(pool) => self.reclaims.consider(pool),
            Change::EvictionsDue(pool) => {
                self.reclaims.timer_rang(pool);
                self.consider_evicting_for(pool, books);
            }
            Change::LaunchedWhileShort(pool) => self.consider_evicting_for(pool, books),
            Change::BudgetRenewed => {
                self.queue.retry_caps();
                self.reclaims.start_afresh();
            }
            Change::Locks => {
                self.queue.wake_all();
                self.reclaims.reopen();
            }
            Change::Everything => {
                self.queue.wake_all();
                self.reclaims.end_pauses();
                self.reclaims.start_afresh();
            }
        }
    }

    /// With only one pool, there is nobody to take anything from but its own lower priorities.
    fn consider_evicting_for(&mut self, pool: PoolId, books: &Books) {
        let has_a_case = match self.reclaims.evict_for() {
            EvictFor::All => !books.pools.is_undivided() || books.pools[pool].spec().preempt_lower,
            EvictFor::Reservations => !books.pools[pool].has_only_its_share(),
            EvictFor::Nothing => false,
        };
        if has_a_case {
            self.reclaims.consider(pool);
        }
    }

    fn redivided(&mut self, redivision: &Redivision, books: &Books) {
        for &pool in redivision.entitled().iter().chain(redivision.rescaled()) {
            self.queue.reorder(pool);
        }
        if redivision.is_resized() {
            self.queue.retry_caps();
        }
        if books.pools.is_undivided() {
            return;
        }
        let may_be_short = |&&id: &&PoolId| {
            let pool = &books.pools[id];
            let due = pool.entitlement() - (pool.usage().all - pool.leaving().all);
            pool.demand().tasks > 0 && (due.cpu > 0 || due.slack > 0 || !pool.has_only_its_share())
        };
        for &pool in redivision.entitled().iter().filter(may_be_short) {
            self.consider_evicting_for(pool, books);
        }
        self.reclaims.retry_blocked();
    }
}
