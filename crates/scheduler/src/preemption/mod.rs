//! Taking back what a pool is due. Runs are evicted only where a waiting unit then fits, and the room is held for it.

mod plan;
mod victims;

use std::{collections::BTreeSet, mem};

use keirin_model::{Duration, EndReason, Time};

pub(crate) use self::plan::Planner;
use crate::{
    Scheduler,
    pools::{Claim, Level, PoolId, ROOT},
    queue::{LineId, State},
    timers::Timer,
};

/// How far down a pool's queue a line is looked for that runs could be evicted for.
const DEPTH: usize = 10_000;
/// For how many different units that is tried in vain, before the rest must wait for those.
const MOST_FAILURES: usize = 64;
const UNITS_A_STEP: usize = 256;
/// How long after its victims should have gone a hold waits for the room to be launched on.
const HOLD_PATIENCE: Duration = Duration::minutes(1);
const RETRY: Duration = Duration::seconds(1);
/// How many runs all pools together may look at in vain in a millisecond.
const VAIN_EFFORT: u64 = 10;
/// With more lines than this, a pool's grievance is looked at only once in each [`RETRY`].
const CROWD: usize = 256;
/// A borrower waits this many preemption delays, with no task started, before runs are evicted for it. Where tasks come
/// and go, the queue evens pools out by itself and loses no work.
const BORROWERS_DELAYS: u64 = 10;
const LONGEST_BACKOFF: Duration = Duration::minutes(10);

/// A pool's wait for what it is due.
#[derive(Clone, Default)]
pub(crate) struct Grievance {
    since: Option<Time>,
    /// Since when it has been a borrower that holds less for its share than others, and has started nothing unaided.
    behind_since: Option<Time>,
    not_before: Time,
    /// How often in a row the room that was made for it went to others.
    setbacks: u32,
    timer: Option<Time>,
    looked: Option<Time>,
    /// A search for victims has failed since it began.
    is_unmet: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Reclaims {
    to_consider: BTreeSet<PoolId>,
    /// Pools that no eviction would help until something changes.
    stymied: BTreeSet<PoolId>,
    /// Runs that others were evicted for since the last input. They are not evicted in turn, so evictions stop.
    winners: BTreeSet<u64>,
    /// How many of those were evicted all the same, since a third pool came to share what two had divided.
    winners_evicted: usize,
    /// Pools that are due room by reservation or entitlement, and may yet find victims. Borrowers wait for them, or
    /// they would take what these are about to take back.
    pressing: BTreeSet<PoolId>,
    /// All that was due has been done or found impossible, and nothing has happened since but reviews of holds.
    is_closed: bool,
}

impl Reclaims {
    pub(crate) fn has_work(&self) -> bool {
        !self.to_consider.is_empty()
    }

    /// A pool that has a grievance already is looked at again anyway.
    pub(crate) fn consider_if_content(&mut self, pool: PoolId, grievance: &Grievance) {
        self.to_consider.extend((grievance.since.is_none() && grievance.behind_since.is_none()).then_some(pool));
    }

    /// Something has happened that may call for evictions.
    pub(crate) fn reopen(&mut self) {
        if mem::take(&mut self.is_closed) {
            self.to_consider.extend(mem::take(&mut self.stymied));
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn set_pressing(&mut self, pool: PoolId, is_pressing: bool) {
        if is_pressing {
            self.pressing.insert(pool);
        } else if self.pressing.remove(&pool) && self.pressing.is_empty() {
            self.to_consider.extend(mem::take(&mut self.stymied));
        }
    }
}

/// What a line may evict.
#[derive(Clone, Copy)]
pub(crate) struct Grounds {
    /// With what its pool holds once evictions are over.
    pub(crate) claim: Claim,
    /// The nearest pool, its own or one above it, whose reservation has room for it.
    pub(crate) reserved_by: Option<PoolId>,
    /// Lower priorities in its own pool.
    pub(crate) outranks: bool,
    /// Revocable work in its own pool, which has only what firm work leaves.
    displaces_revocable: bool,
    /// Its pool's level with the unit, if another pool may be above that.
    level: Option<Level>,
}

impl Grounds {
    /// Whether its pool is due the room by its reservation or its entitlement.
    fn is_due(&self) -> bool {
        self.claim <= Claim::Entitled || self.reserved_by.is_some()
    }

    /// Whether it is a borrower whose only case is that others hold more for their shares.
    pub(crate) fn is_only_behind(&self) -> bool {
        !(self.is_due() || self.outranks || self.displaces_revocable)
    }
}

impl Scheduler {
    /// Something happened that the scheduler did not bring about by evicting.
    pub(crate) fn note_input(&mut self) {
        self.reclaims.winners.clear();
        self.reclaims.winners_evicted = 0;
        self.reclaims.reopen();
        self.retry_stymied();
    }

    /// An overdue hold is about to move, and will again at doubling intervals. Each move may let a task in or change
    /// which victims would do. If that could start evictions, they would come hours after anything that users saw.
    pub(crate) fn close_reclaims_if_at_rest(&mut self) {
        let root = &self.pools[ROOT];
        self.reclaims.is_closed |= !self.reclaims.has_work()
            && root.promised.runs + root.leaving.runs == 0
            && self.pools.iter().all(|(_, pool)| pool.grievance.timer.is_none());
    }

    pub(crate) fn retry_stymied(&mut self) {
        self.reclaims.to_consider.extend(mem::take(&mut self.reclaims.stymied));
    }

    pub(crate) fn consider_reclaiming(&mut self, pool: PoolId) {
        if !self.pools.is_undivided() || self.pools[pool].spec.preempt_lower {
            self.reclaims.to_consider.insert(pool);
        }
    }

    /// A unit has started, which is the `winner` of an eviction if it has these serial numbers.
    pub(crate) fn note_launch(&mut self, pool: PoolId, winner: Option<std::ops::RangeInclusive<u64>>) {
        if let Some(serials) = winner {
            self.reclaims.winners.extend(serials);
            self.pools[pool].grievance.setbacks = 0;
        } else if let Some(since) = &mut self.pools[pool].grievance.behind_since {
            *since = self.now;
        }
        if self.pools[pool].grievance.since.is_some() {
            self.consider_reclaiming(pool);
        }
    }

    pub(crate) fn eviction_bore_no_fruit(&mut self, pool: PoolId) {
        let grievance = &mut self.pools[pool].grievance;
        if grievance.not_before <= self.now {
            grievance.not_before = self.now + HOLD_PATIENCE.doubled(grievance.setbacks, LONGEST_BACKOFF);
            grievance.setbacks += 1;
        }
    }

    /// `None` if the line has no unit left that anything could be evicted for.
    pub(crate) fn grounds(&self, id: LineId) -> Option<Grounds> {
        let line = &self.queue[id];
        let (pool, needs) = (&self.pools[line.pool], line.unit.usage);
        let planned = if self.has_evicted_for(id) { line.holds.len() as u64 } else { 0 };
        (!matches!(line.state, State::Barred | State::Unwelcome)
            && line.units > planned
            && !self.waits_behind_own_pools_hold(id))
        .then_some(())?;
        let held = pool.usage_soon();
        let claim = if self.pools.is_undivided() { Claim::Borrowing } else { pool.claim(held.all, needs.all) };
        let outranks = pool.spec.preempt_lower
            && [false, true]
                .into_iter()
                .filter_map(|is_service| {
                    pool.evictable.range((is_service, i32::MIN, std::cmp::Reverse(u64::MAX))..).next()
                })
                .any(|&(_, priority, _)| priority < line.first().priority.0);
        let displaces_revocable = held.revocable != Default::default()
            && needs.revocable == Default::default()
            && pool.claim(held.all - held.revocable, needs.all) <= Claim::Entitled;
        let has_room = |&above: &PoolId| {
            above != ROOT && self.pools[above].is_reserved(self.pools[above].usage_soon().all + needs.all, needs.all)
        };
        let reserved_by = self.pools.lineage(line.pool).find(has_room).filter(|_| !self.pools.is_undivided());
        let level =
            self.is_behind_in_share(id).then(|| self.pools.shares.level(line.pool, held.all + needs.all, needs.all));
        let grounds = Grounds { claim, reserved_by, outranks, displaces_revocable, level };
        (level.is_some() || !grounds.is_only_behind()).then_some(grounds)
    }

    /// Whether some pool would still be above the line's own, once that had one more unit.
    pub(crate) fn is_behind_in_share(&self, id: LineId) -> bool {
        let (line, shares) = (&self.queue[id], &self.pools.shares);
        let (held, needs) = (self.pools[line.pool].usage_soon().all, line.unit.usage.all);
        let is_at_own_cap = matches!(line.state, State::Capped { cap, .. } if cap.pool == line.pool);
        !self.pools.is_undivided()
            && !is_at_own_cap
            && shares.level(line.pool, held + needs, needs) < shares.highest(needs)
    }

    /// From when on runs may be evicted for this pool.
    pub(crate) fn evictions_from(&self, pool: PoolId) -> Time {
        let grievance = &self.pools[pool].grievance;
        (grievance.since.unwrap_or(self.now) + self.preemption.delay).max(grievance.not_before)
    }

    /// The same for a borrower that is only behind in its share.
    pub(crate) fn evening_out_from(&self, pool: PoolId) -> Time {
        let (grievance, delay) =
            (&self.pools[pool].grievance, self.preemption.delay.0.saturating_mul(BORROWERS_DELAYS));
        (grievance.behind_since.unwrap_or(self.now) + Duration(delay)).max(grievance.not_before)
    }

    pub(crate) fn evictions_on(&self, pool: PoolId, grounds: Grounds) -> Time {
        if grounds.is_only_behind() { self.evening_out_from(pool) } else { self.evictions_from(pool) }
    }

    pub(crate) fn reclaim_next(&mut self) {
        let Some(pool) = self.reclaims.to_consider.pop_first() else { return };
        if self.reclaims.is_closed {
            self.reclaims.stymied.insert(pool);
            return;
        }
        if let Some(again) = self.pools[pool]
            .grievance
            .looked
            .map(|looked| looked + RETRY)
            .filter(|&again| again > self.now && self.queue.len() > CROWD && self.pools[pool].promised.runs == 0)
        {
            let timer = &mut self.pools[pool].grievance.timer;
            return if timer.is_none_or(|due| due > again) {
                self.timers.reset(Timer::Reclaim(pool), timer, Some(again))
            };
        }
        self.pools[pool].grievance.looked = Some(self.now);
        let (mut is_aggrieved, mut is_due, mut is_behind) = (false, false, false);
        for grounds in self.queue.lines_of(pool).take(DEPTH).filter_map(|line| self.grounds(line)) {
            is_behind |= grounds.is_only_behind();
            is_aggrieved |= !grounds.is_only_behind();
            is_due = grounds.is_due();
            if is_aggrieved {
                break;
            }
        }
        // Its next tasks must not wait out the delay again while the first are still being made room for.
        let is_being_served = self.pools[pool].promised.runs > 0;
        let grievance = &mut self.pools[pool].grievance;
        let carry_on = |since: Option<Time>, holds: bool| {
            if holds { since.or(Some(self.now)) } else { since.filter(|_| is_being_served) }
        };
        grievance.since = carry_on(grievance.since, is_aggrieved);
        // The search for grounds may have stopped short of a line that is only behind.
        grievance.behind_since = carry_on(grievance.behind_since, is_behind || is_aggrieved && grievance.is_unmet);
        grievance.is_unmet &= is_aggrieved;
        self.reclaims.set_pressing(pool, is_due && !grievance.is_unmet);
        let is_behind = is_behind || grievance.is_unmet;
        let dues = [is_aggrieved.then(|| self.evictions_from(pool)), is_behind.then(|| self.evening_out_from(pool))];
        let next = dues.into_iter().flatten().filter(|&due| due > self.now).min();
        self.timers.reset(Timer::Reclaim(pool), &mut self.pools[pool].grievance.timer, next);
        if dues.into_iter().flatten().any(|due| due <= self.now) {
            self.refresh_stale_entitlements();
            self.reclaim(pool);
        }
    }

    fn reclaim(&mut self, pool: PoolId) {
        let (mut budget, mut failed, mut failures) = (UNITS_A_STEP, BTreeSet::new(), 0);
        let (mut effort, mut defers, mut is_unmet) = (0, false, false);
        for line in self.queue.lines_of(pool).take(DEPTH).collect::<Vec<_>>() {
            let unit = self.queue[line].unit.clone();
            if failures >= MOST_FAILURES || failed.contains(&unit) {
                continue;
            }
            let mut planner = Planner::new(line);
            while let Some(grounds) = self.grounds(line) {
                let must_yield = grounds.is_only_behind() && self.reclaims.pressing.iter().any(|&other| other != pool);
                if must_yield || self.evictions_on(pool, grounds) > self.now {
                    defers = true;
                    break;
                }
                let Some((seats, victims)) = planner.next(self, grounds) else {
                    let is_welcome = |host: &crate::hosts::Host| {
                        unit.members[0].0.is_welcome(host, &self.engines[host.engine.0].info).is_ok()
                    };
                    failures += usize::from(self.hosts.iter().any(|(_, host)| is_welcome(host)));
                    failed.insert(unit);
                    effort += planner.effort.get();
                    is_unmet |= !grounds.is_only_behind();
                    break;
                };
                let graces =
                    victims.iter().map(|serial| self.jobs[&self.runs[serial].record.id.task.job].spec().kill_grace);
                let until = self.now + graces.max().unwrap_or_default() + HOLD_PATIENCE;
                let gone = seats.iter().flat_map(|&(host, _)| &self.hosts[host].runs).map(|serial| &self.runs[serial]);
                let gone = gone
                    .filter(|run| run.record.stop.is_some())
                    .map(|run| self.expected_end(run))
                    .filter(|&end| end != crate::holds::UNKNOWN);
                let until = gone.max().map_or(until, |gone| until.max(gone + HOLD_PATIENCE));
                self.release_backfill_hold(line);
                self.add_hold(line, seats, true, until);
                victims.into_iter().for_each(|victim| self.evict(victim, line));
                // With a hold, it is bound by less than before.
                self.queue.set_state(line, State::Awake);
                budget -= 1;
                if budget == 0 {
                    return self.consider_reclaiming(pool);
                }
            }
        }
        if self.evictions_from(pool) <= self.now {
            self.pools[pool].grievance.is_unmet = is_unmet;
            self.reclaims.set_pressing(pool, false);
        }
        if !failed.is_empty() && self.evening_out_from(pool) <= self.now && self.pools[pool].promised.runs == 0 {
            self.pools[pool].grievance.behind_since = Some(self.now);
        }
        if defers {
            self.reclaims.stymied.insert(pool);
        }
        if !failed.is_empty() {
            self.reclaims.to_consider.remove(&pool);
            self.reclaims.stymied.insert(pool);
            let aggrieved = self.pools.iter().filter(|(_, pool)| pool.grievance.since.is_some()).count() as u64;
            self.pools[pool].grievance.not_before =
                self.now + Duration(effort * aggrieved / VAIN_EFFORT).clamp(RETRY, LONGEST_BACKOFF);
        }
    }

    fn evict(&mut self, serial: u64, for_line: LineId) {
        let (job, for_job) = (self.runs[&serial].record.id.task.job, self.queue[for_line].first().job);
        let pool = self.jobs[&job].pool;
        self.pools[pool].preemptions += 1;
        self.reclaims.winners_evicted += usize::from(self.reclaims.winners.contains(&serial));
        self.stop_run(serial, EndReason::Preempted, Some(for_job));
        self.job_changed(job);
    }

    pub(crate) fn reclaim_due(&mut self, pool: PoolId) {
        mem::take(&mut self.pools[pool].grievance.timer);
        self.consider_reclaiming(pool);
    }
}
