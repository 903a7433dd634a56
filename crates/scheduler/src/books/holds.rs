//! Room that is kept for one waiting unit: gathered as runs end, or made by evicting some.

use std::{
    collections::{BTreeMap, BTreeSet, hash_map::Entry},
    hash::Hash,
    ops,
    sync::Arc,
};

use keirin_model::{Duration, Resources, Time, record::JobDefinition};
use rustc_hash::FxHashMap;

use crate::{
    ids::{HoldId, HostId, LineId, PoolId},
    terms::{Grant, Seat, Unit},
};

/// The end of a run that has no timeout, and so the time at which room behind it comes free.
pub(crate) const UNKNOWN: Time = Time(i64::MAX);

/// How a hold comes by its room.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HoldKind {
    /// It waits for runs to end. Others may use the room meanwhile, if they give it back in time.
    Backfill,
    /// Runs were stopped for it, and nobody else may use the room.
    Eviction,
}

/// A hold's room on one host.
#[derive(Clone)]
struct Place {
    /// Positions in the hold's list of seats.
    seats: Vec<usize>,
    /// When the timeouts of the host's runs will have freed them.
    ready: Time,
}

#[derive(Clone)]
pub(crate) struct Hold {
    kind: HoldKind,
    line: LineId,
    pool: PoolId,
    unit: Arc<Unit>,
    job: Arc<JobDefinition>,
    /// One for each task of the unit, in order of index.
    seats: Vec<Seat>,
    places: BTreeMap<HostId, Place>,
    by_readiness: BTreeSet<(Time, HostId)>,
    /// Since when the line has had room held for this unit.
    since: Time,
    /// How long that had lasted at the last review.
    waited: Duration,
    /// It is waived for entitled lines that have waited since before this.
    waived: Option<Time>,
}

impl Hold {
    pub(crate) fn new(
        kind: HoldKind,
        (line, pool, unit): (LineId, PoolId, Arc<Unit>),
        job: Arc<JobDefinition>,
        seats: Vec<Seat>,
        since: Time,
    ) -> Self {
        let mut places = BTreeMap::new();
        for (position, seat) in seats.iter().enumerate() {
            places.entry(seat.host).or_insert(Place { seats: Vec::new(), ready: UNKNOWN }).seats.push(position);
        }
        let (by_readiness, waited) = (BTreeSet::new(), Duration::ZERO);
        Self { kind, line, pool, unit, job, seats, places, by_readiness, since, waited, waived: None }
    }

    pub(crate) fn is_eviction(&self) -> bool {
        self.kind == HoldKind::Eviction
    }

    pub(crate) fn line(&self) -> LineId {
        self.line
    }

    pub(crate) fn pool(&self) -> PoolId {
        self.pool
    }

    pub(crate) fn unit(&self) -> &Unit {
        &self.unit
    }

    pub(crate) fn job(&self) -> &Arc<JobDefinition> {
        &self.job
    }

    pub(crate) fn seats(&self) -> &[Seat] {
        &self.seats
    }

    pub(crate) fn since(&self) -> Time {
        self.since
    }

    pub(crate) fn waited(&self) -> Duration {
        self.waited
    }

    pub(crate) fn waived(&self) -> Option<Time> {
        self.waived
    }

    /// When all of its room will be free, if timeouts say.
    pub(crate) fn start(&self) -> Option<Time> {
        self.by_readiness.last().map(|&(time, _)| time).filter(|&time| time != UNKNOWN)
    }

    pub(crate) fn hosts(&self) -> impl ExactSizeIterator<Item = HostId> {
        self.places.keys().copied()
    }

    /// Those on which it waits for a run that has no timeout.
    pub(crate) fn hosts_without_forecast(&self) -> impl Iterator<Item = HostId> {
        self.by_readiness.range((UNKNOWN, HostId(0))..).map(|&(_, host)| host)
    }

    pub(crate) fn grants_on(&self, host: HostId) -> impl Iterator<Item = &Grant> {
        self.places[&host].seats.iter().map(|&position| &self.seats[position].grant)
    }

    pub(crate) fn needs_on(&self, host: HostId) -> Resources {
        self.grants_on(host).map(|grant| grant.resources).sum()
    }
}

/// Every hold. This is the only place that says which host and which line has one.
#[derive(Clone, Default)]
pub(crate) struct Holds {
    all: FxHashMap<HoldId, Hold>,
    last: u64,
    /// Those that evict nothing, oldest first. They are few.
    backfill: Vec<HoldId>,
    /// Oldest first.
    on_host: FxHashMap<HostId, Vec<HoldId>>,
    of_line: FxHashMap<LineId, Vec<HoldId>>,
}

impl Holds {
    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// In no particular order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Hold> {
        self.all.values()
    }

    pub(crate) fn backfill(&self) -> &[HoldId] {
        &self.backfill
    }

    pub(crate) fn on(&self, host: HostId) -> &[HoldId] {
        self.on_host.get(&host).map_or(&[], Vec::as_slice)
    }

    /// Each is for one of the line's units. They are all of one kind.
    pub(crate) fn of(&self, line: LineId) -> &[HoldId] {
        self.of_line.get(&line).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn backfill_of(&self, line: LineId) -> Option<HoldId> {
        self.backfill.iter().copied().find(|&hold| self[hold].line == line)
    }

    pub(crate) fn has_evicted_for(&self, line: LineId) -> bool {
        self.of(line).last().is_some_and(|&hold| self[hold].is_eviction())
    }

    pub(crate) fn add(&mut self, hold: Hold) -> HoldId {
        self.last += 1;
        let id = HoldId(self.last);
        if !hold.is_eviction() {
            self.backfill.push(id);
        }
        self.of_line.entry(hold.line).or_default().push(id);
        for host in hold.hosts() {
            self.on_host.entry(host).or_default().push(id);
        }
        self.all.insert(id, hold);
        id
    }

    pub(crate) fn remove(&mut self, id: HoldId) -> Option<Hold> {
        let hold = self.all.remove(&id)?;
        self.backfill.retain(|&other| other != id);
        shorten(&mut self.of_line, hold.line, |holds| {
            if let Some(position) = holds.iter().rposition(|&other| other == id) {
                holds.swap_remove(position);
            }
        });
        for host in hold.hosts() {
            shorten(&mut self.on_host, host, |holds| holds.retain(|&other| other != id));
        }
        Some(hold)
    }

    pub(crate) fn set_readiness(&mut self, id: HoldId, host: HostId, ready: Time) {
        let hold = self.get_mut(id);
        let place = hold.places.get_mut(&host).expect("a hold is asked only about its own hosts");
        hold.by_readiness.remove(&(std::mem::replace(&mut place.ready, ready), host));
        hold.by_readiness.insert((ready, host));
    }

    /// Notes a review, at `now`, of a wait that began at `since`, perhaps with an earlier hold on other hosts.
    pub(crate) fn review(&mut self, id: HoldId, since: Time, now: Time, is_waived: bool) {
        let hold = self.get_mut(id);
        (hold.since, hold.waited, hold.waived) = (since, now - since, is_waived.then_some(now));
    }

    fn get_mut(&mut self, id: HoldId) -> &mut Hold {
        self.all.get_mut(&id).expect("a hold's id goes with it")
    }
}

/// Takes something out of the list under `key`, and leaves no empty list.
fn shorten<K: Hash + Eq>(lists: &mut FxHashMap<K, Vec<HoldId>>, key: K, change: impl FnOnce(&mut Vec<HoldId>)) {
    if let Entry::Occupied(mut list) = lists.entry(key) {
        change(list.get_mut());
        if list.get().is_empty() {
            list.remove();
        }
    }
}

impl ops::Index<HoldId> for Holds {
    type Output = Hold;

    fn index(&self, id: HoldId) -> &Hold {
        &self.all[&id]
    }
}
