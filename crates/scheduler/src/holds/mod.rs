//! Room that is kept for one waiting unit: gathered as runs end, or made by evicting some.

mod backfill;
mod forecast;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops,
    sync::Arc,
};

use keirin_model::{
    Duration, Time,
    engine::{Command, Demand},
    record::JobDefinition,
};

pub(crate) use self::{backfill::BACKFILL_DEPTH, forecast::UNKNOWN};
use crate::{
    Scheduler,
    hosts::{HostId, Load},
    placement::{Seat, Shape},
    pools::{Claim, PoolId, Usage},
    queue::LineId,
    timers::Timer,
};

/// Older holds have lower ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HoldId(u64);

#[derive(Clone)]
pub(crate) struct Hold {
    pub(crate) line: LineId,
    job: Arc<JobDefinition>,
    /// One for each task of the unit, in order of index.
    pub(crate) seats: Vec<Seat>,
    pub(crate) is_eviction: bool,
    /// For each of its hosts: which seats are there, and when the timeouts of its runs will have freed them.
    places: BTreeMap<HostId, (Vec<usize>, Time)>,
    ready: BTreeSet<(Time, HostId)>,
    /// Since when the line has had room held for this unit.
    pub(crate) since: Time,
    /// How long that had lasted at the last review.
    waited: Duration,
    review: Option<Time>,
    /// Entitled lines that have waited since before this may pass it.
    amnesty: Option<Time>,
}

impl Hold {
    /// When all of its room will be free, if timeouts say.
    pub(crate) fn start(&self) -> Option<Time> {
        self.ready.last().map(|&(time, _)| time).filter(|&time| time != UNKNOWN)
    }

    pub(crate) fn hosts(&self) -> impl ExactSizeIterator<Item = HostId> {
        self.places.keys().copied()
    }

    pub(crate) fn add_to(&self, load: &mut Load, host: HostId) {
        self.places[&host].0.iter().for_each(|&seat| load.add(Some(&self.job), &self.seats[seat].1));
    }

    /// The same, for a launch now: its tasks are nobody's neighbours yet.
    pub(crate) fn add_room_to(&self, load: &mut Load, host: HostId) {
        self.places[&host].0.iter().for_each(|&seat| load.add(None, &self.seats[seat].1));
    }
}

#[derive(Clone, Default)]
pub(crate) struct Holds {
    all: BTreeMap<HoldId, Hold>,
    last: u64,
    /// Those that evict nothing. They are few.
    backfill: Vec<HoldId>,
    /// Some line was found hopeless while there were holds, which may have been the cause.
    may_dash_hope: bool,
    /// Where the next look at a large cluster's hosts begins.
    cursor: usize,
}

impl Holds {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (HoldId, &Hold)> {
        self.all.iter().map(|(&id, hold)| (id, hold))
    }
}

impl ops::Index<HoldId> for Holds {
    type Output = Hold;

    fn index(&self, id: HoldId) -> &Hold {
        &self.all[&id]
    }
}

impl Scheduler {
    pub(crate) fn add_hold(&mut self, line: LineId, seats: Vec<Seat>, is_eviction: bool, review: Time) -> HoldId {
        self.holds.last += 1;
        let (id, job) = (HoldId(self.holds.last), self.jobs[&self.queue[line].first().job].definition.clone());
        let mut places = BTreeMap::<_, (Vec<_>, _)>::new();
        seats
            .iter()
            .enumerate()
            .for_each(|(seat, &(host, _))| places.entry(host).or_insert((Vec::new(), UNKNOWN)).0.push(seat));
        let hosts: Vec<_> = places.keys().copied().collect();
        let mut hold = Hold {
            line,
            job,
            seats,
            is_eviction,
            places,
            ready: BTreeSet::new(),
            since: self.now,
            waited: Duration::ZERO,
            review: None,
            amnesty: None,
        };
        self.timers.reset(Timer::Hold(id), &mut hold.review, Some(review));
        self.holds.all.insert(id, hold);
        self.queue[line].holds.push(id);
        let (pool, usage) = (self.queue[line].pool, self.queue[line].unit.usage);
        match is_eviction {
            true => self.pools.book(pool, |pool| pool.promised += usage),
            false => self.holds.backfill.push(id),
        }
        for host in hosts {
            self.hosts.update_unnoticed(host, |host| host.holds.push(id));
            self.tell_engine_of_holds(host, 1);
            self.update_readiness(id, host);
        }
        id
    }

    pub(crate) fn release_hold(&mut self, id: HoldId) {
        let Some(mut hold) = self.holds.all.remove(&id) else { return };
        self.timers.reset(Timer::Hold(id), &mut hold.review, None);
        self.holds.backfill.retain(|&other| other != id);
        if std::mem::take(&mut self.holds.may_dash_hope) {
            self.queue.renew_hope();
        }
        let line = &mut self.queue[hold.line];
        line.holds.iter().rposition(|&other| other == id).map(|at| line.holds.swap_remove(at));
        let (pool, usage) = (line.pool, line.unit.usage);
        if hold.is_eviction {
            self.pools.book(pool, |pool| pool.promised -= usage);
        }
        self.consider_reclaiming(pool);
        self.queue.pool_changed(pool, &self.pools);
        for host in hold.hosts() {
            self.hosts.update_unnoticed(host, |host| host.holds.retain(|&other| other != id));
            self.tell_engine_of_holds(host, 0);
            self.hosts.look_again_at(host);
        }
    }

    /// Only its first hold and the end of its last are news, which leave it with `count`.
    fn tell_engine_of_holds(&mut self, host: HostId, count: usize) {
        let host = &self.hosts[host];
        if host.ration.is_some() && host.holds.len() == count {
            self.outbox.command(host.engine, Command::Hold { host: host.name.clone(), is_held: count > 0 });
            // Those that the hold kept off may want what was declined meanwhile.
            if count == 0 && self.engines[host.engine.0].knows_of_demand {
                self.outbox.command(host.engine, Command::Demand(Demand::New));
            }
        }
    }

    /// Lets go of the hold that a unit on `host` stands for, if it has one, and says whether runs were evicted for it.
    pub(crate) fn use_hold(&mut self, line: LineId, host: HostId) -> Option<bool> {
        let here = self.hosts[host].holds.iter().find(|&&hold| self.holds[hold].line == line);
        let id = *here.or(self.queue[line].holds.last())?;
        let was_eviction = self.holds[id].is_eviction;
        self.release_hold(id);
        Some(was_eviction)
    }

    /// A line keeps no more holds than it has units.
    pub(crate) fn trim_holds(&mut self, line: LineId) {
        while let Some(&hold) =
            self.queue[line].holds.last().filter(|_| self.queue[line].holds.len() as u64 > self.queue[line].units)
        {
            self.release_hold(hold);
        }
    }

    /// Lets go of those that the host can no longer meet.
    pub(crate) fn check_holds_on(&mut self, id: HostId) {
        for hold_id in self.hosts[id].holds.clone() {
            let (host, hold) = (&self.hosts[id], &self.holds[hold_id]);
            let needs: keirin_model::Resources =
                hold.places[&id].0.iter().map(|&seat| hold.seats[seat].1.resources).sum();
            let mut shapes = self.queue[hold.line].unit.members.iter();
            match host.is_up()
                && needs.fits(&host.usable())
                && shapes.any(|(shape, _)| shape.is_welcome(host, &self.engines[host.engine.0].info).is_ok())
            {
                true => self.update_readiness(hold_id, id),
                false => self.release_hold(hold_id),
            }
        }
    }

    pub(crate) fn has_evicted_for(&self, line: LineId) -> bool {
        self.queue[line].holds.last().is_some_and(|&hold| self.holds[hold].is_eviction)
    }

    /// Whether `line` must leave alone the room of this hold.
    pub(crate) fn binds(&self, id: HoldId, line: LineId) -> bool {
        let hold = &self.holds[id];
        match self.queue[line].holds.last() {
            _ if hold.line == line => false,
            _ if hold.is_eviction => true,
            Some(&own) if self.holds[own].is_eviction || own < id => false,
            _ if hold.amnesty.is_some_and(|amnesty| self.queue[line].since <= amnesty)
                && self.is_owed_more(line, hold.line) =>
            {
                false
            }
            _ => self.would_bind(hold.line, line),
        }
    }

    fn is_owed_more(&self, one: LineId, other: LineId) -> bool {
        let is_entitled = |line: LineId| self.queue[line].claim(&self.pools, self.now) <= Claim::Entitled;
        self.queue[one].pool != self.queue[other].pool && is_entitled(one) && !is_entitled(other)
    }

    /// Whether `line` must leave alone room that is gathered for `holder`.
    fn would_bind(&self, holder: LineId, line: LineId) -> bool {
        let (holder, line) = (&self.queue[holder], &self.queue[line]);
        if holder.pool == line.pool {
            return holder.first() < line.first();
        }
        match (holder.claim(&self.pools, self.now), line.claim(&self.pools, self.now)) {
            (theirs, Claim::Reserved) => theirs == Claim::Reserved,
            (Claim::Borrowing, ours) => ours == Claim::Borrowing,
            _ => true,
        }
    }

    /// What `line` must leave of this pool's limits, for units that room is being gathered for.
    pub(crate) fn held_under(&self, pool: PoolId, line: LineId) -> Usage {
        let holders = self
            .holds
            .backfill
            .iter()
            .filter(|&&hold| self.binds(hold, line))
            .map(|&hold| &self.queue[self.holds[hold].line]);
        holders
            .filter(|holder| self.pools.lineage(holder.pool).any(|above| above == pool))
            .fold(Usage::default(), |sum, holder| sum + holder.unit.usage)
    }

    /// Whether a run of this line that starts now is over before the hold's room is needed.
    pub(crate) fn ends_before(&self, line: LineId, hold: HoldId) -> bool {
        let hold = &self.holds[hold];
        // With no forecast, a run may be as long as the wait has been, which at most doubles the wait.
        let time_left = hold.start().map_or(hold.waited, |start| start - self.now);
        !hold.is_eviction && self.queue[line].timeout.is_some_and(|timeout| timeout <= time_left)
    }

    /// Whether a task can start on this host without putting off any unit that room is held for there:
    /// it ends before that room is needed, or still fits beside the unit then.
    pub(crate) fn spares_holds(&self, line: LineId, shape: &Shape, id: HostId) -> bool {
        let host = &self.hosts[id];
        let holds = host.holds.iter().filter(|&&hold| self.binds(hold, line) && !self.ends_before(line, hold));
        let holds: Vec<_> = holds.map(|&hold| &self.holds[hold]).collect();
        let Some(then) = holds.iter().map(|hold| hold.start().filter(|_| !hold.is_eviction)).min() else { return true };
        let mut load = self.load_without(id, |run| {
            run.record.stop.is_some() && !run.record.replaced || then.is_some_and(|then| self.expected_end(run) <= then)
        });
        holds.iter().for_each(|hold| hold.add_to(&mut load, id));
        shape.fit_beside(&load, host, &self.engines[host.engine.0].info).is_ok()
    }

    pub(crate) fn hold_review_due(&mut self, id: HoldId) {
        let hold = &self.holds[id];
        if hold.is_eviction {
            self.eviction_bore_no_fruit(self.queue[hold.line].pool);
            self.release_hold(id);
        } else {
            self.review_backfill_hold(id);
        }
    }
}
