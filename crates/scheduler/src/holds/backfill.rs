//! Holding room for the first job that does not fit, and choosing who may use it meanwhile.

use keirin_model::Duration;

use super::HoldId;
use crate::{
    Scheduler,
    hosts::HostId,
    placement::Seat,
    pools::{Claim, Outlook},
    queue::{LineId, State},
    timers::Timer,
};

/// A hold is reviewed when it has lasted this long, and then each time that it has lasted twice as long.
const FIRST_REVIEW: Duration = Duration::seconds(10);
const LAST_REVIEW: Duration = Duration::minutes(60 * 24 * 60);
/// A hold with no forecast may wait for a run that never ends. From this age on it tries other
/// hosts at each review, and lets the next line have a hold too.
const OVERDUE: Duration = Duration::minutes(10);
/// From this age on, one for more than its pool's share lets in, at each review, what other pools are entitled to.
const AMNESTY_AFTER: Duration = Duration::minutes(60);
const MOST_HOLDS: usize = 8;
/// A hold with more hosts than this follows changes of entitlement only at its reviews.
const FEW_HOSTS: usize = 64;
/// How far down a pool's queue a shorter job is looked for.
pub(crate) const BACKFILL_DEPTH: usize = 1000;

impl Scheduler {
    /// `line` is about to pass whatever sleeps, on `host`. True if room was held first, so that it must look again.
    pub(crate) fn hold_room_against(&mut self, line: LineId, host: HostId) -> bool {
        let candidates = self.candidates_for_hold(self.queue[line].pool);
        candidates.into_iter().any(|blocked| self.is_put_off_by(blocked, line, host) && self.hold_room_for(blocked))
    }

    fn is_put_off_by(&self, blocked: LineId, line: LineId, host: HostId) -> bool {
        let sleeper = &self.queue[blocked];
        let merely_comes_later =
            || !sleeper.unit.is_gang && self.fit(blocked, &sleeper.unit.members[0].0, host).is_some();
        let has_no_claim =
            || sleeper.claim(&self.pools, self.now) == Claim::Borrowing && !self.goes_before(blocked, line);
        // Within its entitlement it has its turn as soon as its pool's level is the lowest, however long that takes.
        // Room that it got out of turn would only be taken back by an eviction.
        let is_in_line = || sleeper.claim(&self.pools, self.now) <= Claim::Entitled && merely_comes_later();
        self.would_bind(blocked, line)
            && (sleeper.is_starving(&self.pools, self.now) && !is_in_line() || !merely_comes_later() && !has_no_claim())
    }

    /// False if others have all the holds that there may be.
    fn hold_room_for(&mut self, blocked: LineId) -> bool {
        let holds = || self.holds.backfill.iter().map(|&id| (id, &self.holds[id]));
        let allowed =
            (1 + holds().filter(|(_, hold)| hold.waited >= OVERDUE && hold.start().is_none()).count()).min(MOST_HOLDS);
        let is_outranked = |holder: LineId| match self.queue[holder].pool == self.queue[blocked].pool {
            true => self.queue[blocked].first() < self.queue[holder].first(),
            false => !self.would_bind(holder, blocked),
        };
        let displaced = holds().rev().find(|(_, hold)| is_outranked(hold.line)).map(|(id, _)| id);
        if displaced.is_none() && self.holds.backfill.len() >= allowed {
            return false;
        }
        self.holds.cursor += MOST_HOLDS * 4;
        self.refresh_welcomes(blocked);
        match self.plan(blocked, &[]).filter(|_| self.cap_on(blocked, Outlook::Now).is_none()) {
            Some(plan) => {
                displaced.into_iter().for_each(|hold| self.release_hold(hold));
                self.add_hold(blocked, plan.seats, false, self.now + FIRST_REVIEW);
            }
            // It is set aside in the right way when it is tried.
            None if self.cap_on(blocked, Outlook::Now).is_some() => self.queue.set_state(blocked, State::Awake),
            None => {
                self.holds.may_dash_hope |= !self.holds.all.is_empty();
                self.queue.set_state(blocked, State::Asleep { is_hopeless: true });
            }
        }
        true
    }

    /// Of the pool's jobs that could fill the gap before a hold on `host`, the shortest does. It has the
    /// most to gain, and gives the room back soonest.
    pub(crate) fn shorter_backfill(&mut self, line: LineId, host: HostId) -> Option<(LineId, Vec<Seat>)> {
        self.hosts[host].holds.iter().find(|&&hold| !self.holds[hold].is_eviction && self.binds(hold, line))?;
        let own = &self.queue[line];
        let length = |line: LineId| self.queue[line].timeout.unwrap_or(Duration(u64::MAX));
        let peers = self.queue.lines_of(own.pool).take(BACKFILL_DEPTH).filter(|&other| {
            let peer = &self.queue[other];
            length(other) < length(line)
                && peer.first().priority == own.first().priority
                && !peer.unit.is_gang
                && self.fit(other, &peer.unit.members[0].0, host).is_some()
                && self.cap_on(other, Outlook::Now).is_none()
        });
        let shortest = peers.min_by_key(|&peer| length(peer)).filter(|_| own.holds.is_empty())?;
        Some((shortest, self.search(shortest).ok()?))
    }

    /// If runs were evicted for it, it would take what its pool leaves unused for an earlier job.
    pub(crate) fn waits_behind_own_pools_hold(&self, line: LineId) -> bool {
        let mut holds = self.holds.backfill.iter().map(|&id| (id, &self.holds[id]));
        holds.any(|(id, hold)| {
            self.queue[hold.line].pool == self.queue[line].pool && self.binds(id, line) && hold.start().is_some()
        })
    }

    pub(crate) fn release_backfill_hold(&mut self, line: LineId) {
        if let Some(&hold) = self.holds.backfill.iter().find(|&&hold| self.holds[hold].line == line) {
            self.release_hold(hold);
        }
    }

    /// Whom a hold binds follows from the pools' entitlements.
    pub(crate) fn reconsider_holds(&mut self) {
        let small =
            self.holds.backfill.iter().map(|&hold| self.holds[hold].hosts()).filter(|hosts| hosts.len() <= FEW_HOSTS);
        small.flatten().collect::<Vec<_>>().into_iter().for_each(|host| self.hosts.look_again_at(host));
    }

    pub(super) fn review_backfill_hold(&mut self, mut id: HoldId) {
        let (line, since) = (self.holds[id].line, self.holds[id].since);
        let waited = self.now - since;
        if waited >= OVERDUE && self.holds[id].start().is_none() {
            self.close_reclaims_if_at_rest();
            let stuck =
                self.holds[id].ready.iter().filter(|&&(ready, _)| ready == super::UNKNOWN).map(|&(_, host)| host);
            let stuck: Vec<_> = stuck.take(FEW_HOSTS).collect();
            self.release_hold(id);
            let Some(plan) = self.plan(line, &stuck) else { return };
            id = self.add_hold(line, plan.seats, false, self.now);
        }
        let Some(hold) = self.holds.all.get_mut(&id) else { return };
        (hold.since, hold.waited) = (since, waited);
        hold.amnesty = (waited >= AMNESTY_AFTER && hold.start().is_none()).then_some(self.now);
        self.timers.reset(Timer::Hold(id), &mut hold.review, (waited < LAST_REVIEW).then_some(self.now + waited));
        for host in hold.hosts().collect::<Vec<_>>() {
            self.update_readiness(id, host);
            self.hosts.look_again_at(host);
        }
    }
}
