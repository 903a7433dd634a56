//! One step of scheduling.

use keirin_model::Time;

use super::{LineId, Rank, State};
use crate::{
    Scheduler,
    placement::Seat,
    pools::{Outlook, PoolId},
};

/// A streak takes at most one part in this many of what its pool is still due.
const STREAK_DIVISOR: u64 = 32;
const LONGEST_STREAK: u64 = 32;

impl Scheduler {
    /// When there is next something to try, leaving timers aside.
    pub(crate) fn next_turn(&self) -> Option<Time> {
        let is_pressing = !self.queue.awake.lines.is_empty()
            || !self.queue.loosened.is_empty()
            || !self.queue.impossible_changed.is_empty()
            || !self.hosts.gained.is_empty()
            || self.reclaims.has_work();
        let due = if is_pressing { Some(self.now) } else { self.entitlements_due() };
        due.zip(self.brakes.next_launch()).map(|(due, allowed)| due.max(allowed))
    }

    /// Does one small piece of work. False if there was none.
    pub(crate) fn take_turn(&mut self) -> bool {
        if self.next_turn().is_none_or(|turn| turn > self.now) {
            return false;
        }
        while let Some(pool) = self.queue.impossible_changed.pop_first() {
            self.pools[pool].impossible = self.queue.impossible[&pool];
            self.pools.wants_changed(pool);
        }
        // With one pool there is no order to get right, so its entitlement can wait for a lull.
        let may_wait = self.pools.is_undivided()
            && !self.queue.awake.lines.is_empty()
            && self.hosts.worth.clamped() == self.pools[crate::pools::ROOT].entitlement;
        if !may_wait && self.entitlements_due().is_some_and(|due| due <= self.now) {
            self.update_entitlements();
        }
        while let Some(pool) = self.queue.loosened.pop_first() {
            self.wake_capped(pool);
        }
        let first = self.next_line();
        match (first, self.hosts.gained.first().copied()) {
            (Some(line), _) => self.try_line(line),
            (None, Some(host)) if self.wake_for(host, None) => {}
            (None, Some(host)) => _ = self.hosts.gained.remove(&host),
            (None, None) => self.reclaim_next(),
        }
        true
    }

    /// A large pool starts a few tasks in a row, since going from pool to pool for each would miss the cache each time.
    fn next_line(&mut self) -> Option<LineId> {
        let streak = self.queue.streak.take().filter(|&(line, left)| left > 0 && self.queue.is_first_awake(line));
        self.queue.streak = streak.map(|(line, left)| (line, left - 1)).or_else(|| {
            self.queue.awake.sort(&self.queue.lines, &self.pools);
            let line = self.queue.awake.in_order().next()?;
            let (pool, needs) = (&self.pools[self.queue[line].pool], self.queue[line].unit.usage.all);
            let due =
                needs.present().map(|resource| (pool.entitlement - pool.usage.all)[resource] / needs[resource]).min();
            Some((line, (due.unwrap_or(0) / STREAK_DIVISOR).min(LONGEST_STREAK)))
        });
        self.queue.streak.map(|(line, _)| line)
    }

    fn try_line(&mut self, line: LineId) {
        if let Some(capped) = self.cap_on(line, Outlook::Now) {
            let borrows = self.queue[line].borrows_at(capped.cap, &self.pools);
            self.queue[line].announced = None;
            return self.set_aside(
                line,
                if capped.is_for_good { State::Barred } else { State::Capped { cap: capped.cap, borrows } },
            );
        }
        match self.search(line) {
            Ok(seats) => self.take_seats(line, seats),
            Err(missing) => {
                (self.queue[line].slept_at, self.queue[line].missing) = (self.hosts.gains, missing);
                self.announce_demand(line);
                self.set_aside(
                    line,
                    if self.queue[line].welcomes.are_lacking() {
                        State::Unwelcome
                    } else {
                        State::Asleep { is_hopeless: false }
                    },
                );
            }
        }
    }

    fn set_aside(&mut self, line: LineId, state: State) {
        self.queue.set_state(line, state);
        // It has left to the next whatever room its pools have.
        self.queue.pool_changed(self.queue[line].pool, &self.pools);
        if !matches!(state, State::Asleep { .. }) {
            self.release_backfill_hold(line);
        }
        self.consider_reclaiming(self.queue[line].pool);
    }

    fn take_seats(&mut self, line: LineId, seats: Vec<Seat>) {
        // Sleepers are woken one at a time, so one that goes first may not have seen this room yet.
        let mut hosts: Vec<_> =
            seats.iter().map(|&(host, _)| host).filter(|host| self.hosts.gained.contains(host)).collect();
        hosts.dedup();
        if hosts.into_iter().any(|host| self.wake_for(host, Some(line))) || self.hold_room_against(line, seats[0].0) {
            return;
        }
        let (line, seats) = self.shorter_backfill(line, seats[0].0).unwrap_or((line, seats));
        if self.wait_for_another_host(line, seats[0].0) {
            return;
        }
        if self.brakes.allow_launch(self.now, seats[0].0) {
            self.launch_unit(line, seats);
        } else {
            // The room that it waits with may be given back meanwhile.
            self.queue.announcements += 1;
        }
    }

    /// For after the pools' levels have been worked out again.
    pub(crate) fn shares_changed(&mut self, rescaled: &[PoolId]) {
        for &pool in rescaled {
            self.queue.awake.reconsider(pool);
            self.queue.asleep.reconsider(pool);
        }
        // A pool may have fallen behind another through no change of its own.
        let mut next = self.queue.by_pool.first();
        while let Some(&(pool, _, line)) = next {
            if self.is_behind_in_share(line) {
                self.reclaims.consider_if_content(pool, &self.pools[pool].grievance);
            }
            next = self.queue.by_pool.range((pool, Rank::LAST, LineId(u32::MAX))..).next();
        }
    }

    pub(crate) fn entitlements_changed(&mut self, changed: &[PoolId], is_resized: bool) {
        for &pool in changed {
            self.queue.awake.reconsider(pool);
            self.queue.asleep.reconsider(pool);
        }
        if is_resized {
            // Some caps follow the size of the cluster.
            self.queue.loosened.extend(self.queue.capped.iter().map(|(cap, ..)| cap.pool));
            self.queue.barred.clone().into_iter().for_each(|line| self.queue.set_state(line, State::Awake));
        }
        if !self.pools.is_undivided() {
            let waiting: Vec<_> = changed.iter().copied().filter(|&pool| self.pools[pool].demand.tasks > 0).collect();
            waiting.into_iter().for_each(|pool| self.consider_reclaiming(pool));
            self.retry_stymied();
            self.reconsider_holds();
        }
    }
}
