//! Which pools may be owed room, since when, and what keeps evictions from going on for ever.

use std::{collections::BTreeSet, mem};

use keirin_model::{Duration, EvictFor, Preemption, Time};
use rustc_hash::FxHashSet;

use crate::ids::{PoolId, Serial};

/// A borrower waits this many preemption delays, with no task started, before runs are evicted for it. Where tasks come
/// and go, the queue evens pools out by itself and loses no work.
const BORROWERS_DELAYS: u64 = 10;
/// After the room that was made for a pool went to others, it waits this long, and twice as long each time in a row.
const FIRST_BACKOFF: Duration = Duration::minutes(1);
const LONGEST_BACKOFF: Duration = Duration::minutes(10);
/// A search for victims that found none is repeated no sooner than this.
const RETRY: Duration = Duration::seconds(1);
/// How many runs all pools together may look at in vain in a millisecond. It keeps that to a small part of a core.
const VAIN_EFFORT: u64 = 10;
/// Where a pool is due no more than its share, each search in vain doubles the pause before the next, up to this. The
/// queue serves it first meanwhile.
const LONGEST_PAUSE: Duration = Duration::minutes(10);
/// While runs come and go, such searches are quick ones, but for one in this many.
const THOROUGH_EVERY: u32 = 16;

/// A pool's wait for what it is due.
#[derive(Clone, Copy, Default)]
struct Shortfall {
    /// Since when it has had a line with a case for evictions other than that it is behind in its share.
    since: Option<Time>,
    /// Since when it has been a borrower that holds less for its share than others, and has started nothing unaided.
    behind_since: Option<Time>,
    not_before: Time,
    /// How often in a row the room that was made for it went to others.
    setbacks: u32,
    /// When its lines were last looked at.
    looked: Option<Time>,
    /// A search for victims has failed since `since`.
    is_unmet: bool,
    /// How many searches in a row, for no more than its share, have found no victims, and until when there is no other.
    vain_searches: u32,
    paused_until: Time,
    /// How many inputs there had been at the last of those.
    inputs_seen: u64,
    /// Its timer is set for the end of that pause, and it has no other case, so its lines need no look before.
    sits_out_pause: bool,
}

/// What a look at a pool's lines has found.
#[derive(Clone, Copy, Default)]
pub(crate) struct Verdict {
    /// One of them has a case for evictions other than that the pool is behind in its share.
    pub(crate) is_short: bool,
    /// That case is the pool's reservation or its entitlement.
    pub(crate) is_due: bool,
    /// One of them has no other case than that the pool is behind in its share.
    pub(crate) is_behind: bool,
}

pub(crate) struct Reclaims {
    policy: Preemption,
    /// By pool.
    shortfalls: Vec<Shortfall>,
    /// How many of those have a `since`.
    short_pools: u64,
    to_consider: BTreeSet<PoolId>,
    /// Pools that no eviction would help until something changes.
    blocked: BTreeSet<PoolId>,
    /// Runs that others were evicted for since the last input. They are not evicted in turn, so evictions stop.
    preemptors: FxHashSet<Serial>,
    /// How many of those were evicted all the same, since a third pool came to share what two had divided.
    preemptors_evicted: usize,
    /// Pools that are due room by reservation or entitlement, and may yet find victims. Borrowers wait for them, or
    /// they would take what these are about to take back.
    pressing: BTreeSet<PoolId>,
    /// All that was due has been done or found impossible, and nothing has happened since but reviews of holds.
    is_closed: bool,
    /// How often something has happened that evictions did not bring about.
    inputs: u64,
}

impl Reclaims {
    pub(super) fn new(policy: Preemption) -> Self {
        Self {
            policy,
            shortfalls: Vec::new(),
            short_pools: 0,
            to_consider: BTreeSet::new(),
            blocked: BTreeSet::new(),
            preemptors: FxHashSet::default(),
            preemptors_evicted: 0,
            pressing: BTreeSet::new(),
            is_closed: false,
            inputs: 0,
        }
    }

    pub(crate) fn evict_for(&self) -> EvictFor {
        self.policy.evict_for.unwrap_or_default()
    }

    fn shortfall(&self, pool: PoolId) -> Shortfall {
        self.shortfalls.get(pool.index()).copied().unwrap_or_default()
    }

    fn shortfall_mut(&mut self, pool: PoolId) -> &mut Shortfall {
        if self.shortfalls.len() <= pool.index() {
            self.shortfalls.resize(pool.index() + 1, Shortfall::default());
        }
        &mut self.shortfalls[pool.index()]
    }

    pub(super) fn consider(&mut self, pool: PoolId) {
        if !self.sits_out_pause(pool) {
            self.to_consider.insert(pool);
        }
    }

    pub(crate) fn sits_out_pause(&self, pool: PoolId) -> bool {
        self.shortfalls.get(pool.index()).is_some_and(|shortfall| shortfall.sits_out_pause)
    }

    /// For a pool whose timer is set for the end of its pause.
    pub(crate) fn sit_out_pause(&mut self, pool: PoolId) {
        self.shortfall_mut(pool).sits_out_pause = true;
    }

    pub(super) fn timer_rang(&mut self, pool: PoolId) {
        self.shortfall_mut(pool).sits_out_pause = false;
    }

    /// Earlier failures say nothing about what the pool waits for now.
    pub(super) fn end_pause(&mut self, pool: PoolId) {
        let shortfall = self.shortfall_mut(pool);
        (shortfall.vain_searches, shortfall.paused_until, shortfall.sits_out_pause) = (0, Time(0), false);
        shortfall.looked = None;
    }

    pub(super) fn end_pauses(&mut self) {
        for pool in 0..self.shortfalls.len() {
            self.end_pause(PoolId::at(pool));
        }
    }

    /// Until when no victims are looked for on the grounds of the pool's share.
    pub(crate) fn paused_until(&self, pool: PoolId) -> Time {
        self.shortfalls.get(pool.index()).map_or(Time(0), |shortfall| shortfall.paused_until)
    }

    /// Whether the next search on those grounds must try every host. It must once the cluster is at rest, since nothing
    /// else will then even the pools out.
    pub(crate) fn needs_thorough_search(&self, pool: PoolId) -> bool {
        let Shortfall { vain_searches, inputs_seen, .. } = self.shortfall(pool);
        vain_searches > 0 && (inputs_seen == self.inputs || vain_searches.is_multiple_of(THOROUGH_EVERY))
    }

    /// A search on those grounds has found no victims. One may be old enough to be taken at `ripening`.
    pub(crate) fn pause(&mut self, pool: PoolId, ripening: Option<Time>, now: Time) {
        let (first, inputs) = (self.policy.delay.max(RETRY), self.inputs);
        let shortfall = self.shortfall_mut(pool);
        shortfall.paused_until = now + first.doubled(shortfall.vain_searches, LONGEST_PAUSE);
        if let Some(ripening) = ripening {
            shortfall.paused_until = shortfall.paused_until.min(ripening.max(now + first));
        }
        shortfall.vain_searches += 1;
        shortfall.inputs_seen = inputs;
    }

    /// A pool that is not content is looked at again anyway.
    pub(crate) fn is_content(&self, pool: PoolId) -> bool {
        self.shortfalls
            .get(pool.index())
            .is_none_or(|shortfall| shortfall.since.is_none() && shortfall.behind_since.is_none())
    }

    pub(super) fn retry_blocked(&mut self) {
        if !self.blocked.is_empty() {
            self.to_consider.extend(mem::take(&mut self.blocked));
        }
    }

    /// Something has happened that may call for evictions.
    pub(super) fn reopen(&mut self) {
        if mem::take(&mut self.is_closed) {
            self.retry_blocked();
        }
    }

    /// Something has happened that the scheduler did not bring about by evicting.
    pub(super) fn start_afresh(&mut self) {
        if !self.preemptors.is_empty() {
            self.preemptors = FxHashSet::default();
        }
        (self.preemptors_evicted, self.is_closed) = (0, false);
        self.inputs += 1;
        self.retry_blocked();
    }

    /// No more runs are evicted until something new happens.
    pub(crate) fn close(&mut self) {
        self.is_closed = true;
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.to_consider.is_empty()
    }

    /// The next pool whose lines are to be looked at. While evictions are closed, it is put aside instead.
    pub(crate) fn pop(&mut self) -> Option<PoolId> {
        let pool = self.to_consider.pop_first()?;
        if self.is_closed {
            self.blocked.insert(pool);
        }
        (!self.is_closed).then_some(pool)
    }

    /// From when on it is worth looking at the pool's lines again, where there are many. No time is promised for a
    /// mere share, so for that the wait is a whole preemption delay.
    pub(crate) fn next_look(&self, pool: PoolId, has_only_its_share: bool) -> Option<Time> {
        let interval = if has_only_its_share { self.policy.delay.max(RETRY) } else { RETRY };
        self.shortfalls.get(pool.index())?.looked.map(|looked| looked + interval)
    }

    /// Takes in a look at the pool's lines, and gives the times from which runs may be evicted for them. While room is
    /// being made for it, its next tasks do not wait out the delay again.
    pub(crate) fn record(
        &mut self,
        pool: PoolId,
        verdict: Verdict,
        is_being_served: bool,
        now: Time,
    ) -> [Option<Time>; 2] {
        let Verdict { is_short, is_due, is_behind } = verdict;
        let carry_on = |since: Option<Time>, holds: bool| {
            if holds { since.or(Some(now)) } else { since.filter(|_| is_being_served) }
        };
        let shortfall = self.shortfall_mut(pool);
        let was_short = shortfall.since.is_some();
        shortfall.looked = Some(now);
        shortfall.since = carry_on(shortfall.since, is_short);
        // The look may have stopped short of a line that is only behind.
        shortfall.behind_since = carry_on(shortfall.behind_since, is_behind || is_short && shortfall.is_unmet);
        shortfall.is_unmet &= is_short;
        let Shortfall { since, is_unmet, .. } = *shortfall;
        self.short_pools = self.short_pools + u64::from(since.is_some()) - u64::from(was_short);
        self.set_pressing(pool, is_due && !is_unmet);
        [
            is_short.then(|| self.evictions_from(pool, now)),
            (is_behind || is_unmet).then(|| self.evening_out_from(pool, now)),
        ]
    }

    fn set_pressing(&mut self, pool: PoolId, is_pressing: bool) {
        if is_pressing {
            self.pressing.insert(pool);
        } else if self.pressing.remove(&pool) && self.pressing.is_empty() {
            self.retry_blocked();
        }
    }

    /// Whether some other pool is about to take back what it is due.
    pub(crate) fn is_another_pressing(&self, pool: PoolId) -> bool {
        self.pressing.iter().any(|&other| other != pool)
    }

    /// From when on runs may be evicted for this pool.
    pub(crate) fn evictions_from(&self, pool: PoolId, now: Time) -> Time {
        let shortfall = self.shortfall(pool);
        (shortfall.since.unwrap_or(now) + self.policy.delay).max(shortfall.not_before)
    }

    /// The same for a borrower that is only behind in its share.
    pub(crate) fn evening_out_from(&self, pool: PoolId, now: Time) -> Time {
        let (shortfall, delay) = (self.shortfall(pool), Duration(self.policy.delay.0.saturating_mul(BORROWERS_DELAYS)));
        (shortfall.behind_since.unwrap_or(now) + delay).max(shortfall.not_before)
    }

    /// All of the pool's lines have been tried. `is_unmet` if one with more of a case than its share found no victims.
    pub(crate) fn finish_round(&mut self, pool: PoolId, is_unmet: bool, now: Time) {
        if self.evictions_from(pool, now) <= now {
            self.shortfall_mut(pool).is_unmet = is_unmet;
            self.set_pressing(pool, false);
        }
    }

    /// Some of its lines must wait for a time, or for another pool.
    pub(crate) fn defer(&mut self, pool: PoolId) {
        self.blocked.insert(pool);
    }

    /// Searches for victims have looked at this many runs in vain. The more that was, the later they are tried again.
    pub(crate) fn note_vain_search(&mut self, pool: PoolId, effort: u64, is_being_served: bool, now: Time) {
        if self.evening_out_from(pool, now) <= now && !is_being_served {
            self.shortfall_mut(pool).behind_since = Some(now);
        }
        self.to_consider.remove(&pool);
        self.blocked.insert(pool);
        let pause = Duration(effort * self.short_pools / VAIN_EFFORT).clamp(RETRY, LONGEST_BACKOFF);
        self.shortfall_mut(pool).not_before = now + pause;
    }

    /// The room that was made for the pool was not launched on in time.
    pub(crate) fn note_setback(&mut self, pool: PoolId, now: Time) {
        let shortfall = self.shortfall_mut(pool);
        if shortfall.not_before <= now {
            shortfall.not_before = now + FIRST_BACKOFF.doubled(shortfall.setbacks, LONGEST_BACKOFF);
            shortfall.setbacks += 1;
        }
    }

    /// These runs of the pool have been launched. True if the pool is short, which it may no longer be.
    pub(crate) fn note_launch(
        &mut self,
        pool: PoolId,
        runs: impl Iterator<Item = Serial>,
        was_evicted_for: bool,
        now: Time,
    ) -> bool {
        if was_evicted_for {
            self.preemptors.extend(runs);
            self.shortfall_mut(pool).setbacks = 0;
        } else if let Some(since) = &mut self.shortfall_mut(pool).behind_since {
            *since = now;
        }
        self.shortfall(pool).since.is_some()
    }

    pub(crate) fn note_eviction(&mut self, victim: Serial) {
        self.preemptors_evicted += usize::from(self.is_preemptor(victim));
    }

    pub(crate) fn is_preemptor(&self, run: Serial) -> bool {
        self.preemptors.contains(&run)
    }

    pub(crate) fn preemptors_evicted(&self) -> usize {
        self.preemptors_evicted
    }
}
