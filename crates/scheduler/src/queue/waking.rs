//! Waking the one line that should have what has come free.

use std::collections::BTreeSet;

use keirin_model::Resource;

use super::{LineId, Rank, State};
use crate::{
    Scheduler,
    holds::BACKFILL_DEPTH,
    hosts::HostId,
    placement::Unit,
    pools::{Cap, CapKind, Outlook, PoolId},
};

/// With more sleepers than this that could fit, it may be quicker to go through the pools in order.
const MOST_COMPARED: usize = 16;

impl Scheduler {
    /// Whether `one` gets room that both could use.
    pub(crate) fn goes_before(&self, one: LineId, other: LineId) -> bool {
        let (one, other) = (&self.queue[one], &self.queue[other]);
        let place = |line: &super::Line| (self.pools.standing(line.pool, line.unit.usage.all), line.first().job);
        if one.pool == other.pool { one.first() < other.first() } else { place(one) < place(other) }
    }

    /// Wakes the first sleeper that could use this host, unless `rival` goes before it. False if none was woken.
    pub(super) fn wake_for(&mut self, host: HostId, rival: Option<LineId>) -> bool {
        loop {
            let Some(line) =
                self.first_sleeper_for(host).filter(|&line| rival.is_none_or(|rival| self.goes_before(line, rival)))
            else {
                return false;
            };
            // Trying a gang costs its size, so it sleeps on until enough may have come free.
            let (room, least) = (self.hosts[host].room().unwrap_or_default(), self.queue[line].unit.least);
            let seats = least.present().map(|resource| room[resource] / least[resource]).min().unwrap_or(u64::MAX);
            let sleeper = &mut self.queue[line];
            if u64::from(sleeper.missing) <= seats {
                self.queue.set_state(line, State::Awake);
                return true;
            }
            sleeper.missing -= seats as u32;
            sleeper.counted = (host, self.hosts[host].gained_at);
        }
    }

    /// Either few sleepers fit the host, or one of the first in order does. So both ways are tried, further each time.
    fn first_sleeper_for(&mut self, id: HostId) -> Option<LineId> {
        let mut most = MOST_COMPARED;
        loop {
            let few: Vec<_> = self.sleepers_that_fit(id)?.take(most + 1).collect();
            if few.len() <= most {
                let usable = few.into_iter().filter(|&line| self.could_use(line, id));
                return usable.reduce(|one, other| if self.goes_before(one, other) { one } else { other });
            }
            self.queue.asleep.sort(&self.queue.lines, &self.pools);
            let holds = &self.hosts[id].holds;
            let holders = holds.iter().map(|&hold| self.holds[hold].line);
            let first = holders
                .filter(|&line| matches!(self.queue[line].state, State::Asleep { .. }))
                .chain(self.queue.asleep.in_order().take(if holds.is_empty() { 4 * most } else { BACKFILL_DEPTH }))
                .find(|&line| self.could_use(line, id));
            if first.is_some() || !holds.is_empty() {
                return first;
            }
            most *= 4;
        }
    }

    fn sleepers_that_fit(&self, id: HostId) -> Option<impl Iterator<Item = LineId>> {
        let host = &self.hosts[id];
        let fits = |(unit, _): &(&Unit, _)| {
            unit.members.iter().any(|(shape, _)| self.fit_despite_holds(shape, host).is_some())
        };
        Some(self.queue.sleepers.within(host, host.room()?).filter(fits).flat_map(|(_, lines)| lines).copied())
    }

    fn could_use(&self, line: LineId, id: HostId) -> bool {
        let (sleeper, host) = (&self.queue[line], &self.hosts[id]);
        sleeper.slept_at < host.gained_at
            && sleeper.counted != (id, host.gained_at)
            && sleeper.unit.least.fits(&self.hosts.index.vacancy(id).room)
            && sleeper.unit.members.iter().any(|(shape, _)| self.fit(line, shape, id).is_some())
    }

    /// Of the lines that found no room, have none held for them and could have: the one that has
    /// starved longest, the first of all, and the first in this pool.
    pub(crate) fn candidates_for_hold(&mut self, pool: PoolId) -> Vec<LineId> {
        self.queue.asleep.sort(&self.queue.lines, &self.pools);
        let queue = &self.queue;
        let has_none = |&line: &LineId| queue[line].holds.is_empty();
        let mut oldest = queue
            .hopeful
            .iter()
            .take_while(|&&(since, ..)| self.now - since >= super::STARVING_AFTER)
            .map(|&(.., line)| line)
            .filter(has_none)
            .take(4 * MOST_COMPARED);
        let starving = oldest.find(|&line| queue[line].is_starving(&self.pools, self.now));
        let own = queue.asleep.of(pool).map(|(.., line)| line).find(has_none);
        let mut lines: Vec<_> = [starving, queue.asleep.in_order().find(has_none), own].into_iter().flatten().collect();
        // Within its pool, the one that starves may not be the first.
        if let Some(first) =
            starving.and_then(|line| queue.asleep.of(queue[line].pool).map(|(.., line)| line).find(has_none))
        {
            lines[0] = first;
        }
        lines.retain(|&line| queue[line].state == State::Asleep { is_hopeless: false });
        lines.dedup();
        lines
    }

    /// Wakes the first line at each of the pool's caps, if that cap no longer stops it. The next follows when it has gone.
    pub(super) fn wake_capped(&mut self, pool: PoolId) {
        let first_cap = Cap { pool, kind: CapKind::MaxRunning, resource: Resource::Cpu };
        let mut next = self.queue.capped.range((first_cap, false, Rank::FIRST, LineId(0))..).next();
        let mut woken = BTreeSet::new();
        while let Some(&(cap, borrows, _, line)) = next.filter(|(cap, ..)| cap.pool == pool) {
            let is_misfiled = self.queue[line].borrows_at(cap, &self.pools) != borrows;
            woken.extend(
                (is_misfiled || self.cap_on(line, Outlook::Now).is_none_or(|capped| capped.cap != cap)).then_some(line),
            );
            next = self.queue.capped.range((cap, borrows, Rank::LAST, LineId(u32::MAX))..).next();
        }
        woken.into_iter().for_each(|line| self.queue.set_state(line, State::Awake));
        // Or all the rest would be woken too, only to find the room taken.
        self.queue.loosened.remove(&pool);
    }
}
