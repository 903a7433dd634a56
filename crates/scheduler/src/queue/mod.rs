//! Jobs that have a task ready to start, and whose turn it is.
//!
//! Jobs whose next tasks are alike form a line. A line is awake until it is tried. If it finds no room it
//! sleeps until a host that could take it gains some, and if its pool is full, until that pool has room.

mod demand;
mod sleepers;
mod tier;
mod turn;
mod waking;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops,
    sync::Arc,
};

use keirin_model::{Duration, JobId, Time};

use self::{sleepers::Sleepers, tier::Tier};
use crate::{
    holds::HoldId,
    hosts::HostId,
    placement::{Unit, Welcomes},
    pools::{Cap, Claim, Demand, PoolId, Pools},
    set,
};

const STARVING_AFTER: Duration = Duration::minutes(5);

/// A job's place in its pool: higher priority first, then earlier arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) priority: Reverse<i32>,
    pub(crate) job: JobId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LineId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Awake,
    /// It found no room. If it is hopeless, no room can be held for it either.
    Asleep {
        is_hopeless: bool,
    },
    /// One of its pools is full.
    Capped {
        cap: Cap,
        borrows: bool,
    },
    /// It is too large for one of its pools.
    Barred,
    /// No host has the labels that it asks for.
    Unwelcome,
}

#[derive(Clone)]
pub(crate) struct Line {
    pub(crate) pool: PoolId,
    pub(crate) unit: Arc<Unit>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) welcomes: Welcomes,
    /// The host at which its last search in order of hosts ended.
    pub(crate) cursor: std::cell::Cell<u32>,
    /// The last search for a way to seat its gang reached its limit.
    pub(crate) gave_up: std::cell::Cell<bool>,
    /// Never empty.
    pub(crate) jobs: BTreeSet<Rank>,
    /// How many units its jobs could start.
    pub(crate) units: u64,
    pub(crate) state: State,
    /// Hosts' gains up to this one were no use to it.
    slept_at: u64,
    /// Hosts must gain this many seats before it is worth waking.
    missing: u32,
    /// The last gain that was taken off that.
    counted: (HostId, u64),
    /// When it last started a unit, or else was formed.
    pub(crate) since: Time,
    /// Each is for one of its units.
    pub(crate) holds: Vec<HoldId>,
    /// The round of announcements in which engines were told of it.
    announced: Option<u64>,
}

impl Line {
    pub(crate) fn first(&self) -> Rank {
        *self.jobs.first().expect("a line goes with its last job")
    }

    /// At a cap that several pools share, those that have their entitlement already go last.
    fn borrows_at(&self, cap: Cap, pools: &Pools) -> bool {
        let pool = &pools[self.pool];
        cap.pool != self.pool && pool.usage.all[cap.resource] >= pool.entitlement[cap.resource]
    }

    /// Whether it has waited long while its pool has less than its entitlement.
    pub(crate) fn is_starving(&self, pools: &Pools, now: Time) -> bool {
        let pool = &pools[self.pool];
        now - self.since >= STARVING_AFTER
            && self.unit.needs.present().all(|resource| pool.usage.all[resource] < pool.entitlement[resource])
    }

    pub(crate) fn claim(&self, pools: &Pools, now: Time) -> Claim {
        let claim = pools[self.pool].claim(pools[self.pool].usage.all, self.unit.usage.all);
        if self.is_starving(pools, now) { claim.min(Claim::Short) } else { claim }
    }
}

type LineKey = (PoolId, Option<Duration>, Arc<Unit>);

#[derive(Clone, Default)]
pub(crate) struct Queue {
    lines: Vec<Option<Line>>,
    unused: Vec<LineId>,
    by_key: BTreeMap<LineKey, LineId>,
    /// Each pool's lines, whatever their state.
    by_pool: BTreeSet<(PoolId, Rank, LineId)>,

    awake: Tier,
    asleep: Tier,
    sleepers: Sleepers,
    hopeless: BTreeSet<LineId>,
    /// The other sleepers, by how long they have waited.
    hopeful: BTreeSet<(Time, Rank, LineId)>,
    capped: BTreeSet<(Cap, bool, Rank, LineId)>,
    barred: BTreeSet<LineId>,
    unwelcome: BTreeSet<LineId>,
    /// For each pool, what its barred and unwelcome lines ask for, and the pools for which that has changed.
    impossible: BTreeMap<PoolId, Demand>,
    impossible_changed: BTreeSet<PoolId>,
    /// Pools whose caps may have room for the first line that waits at each.
    loosened: BTreeSet<PoolId>,
    announcements: u64,
    /// The line that was tried last, and how many more turns it may have.
    streak: Option<(LineId, u64)>,
}

impl Queue {
    pub(crate) fn join(
        &mut self,
        pool: PoolId,
        unit: Arc<Unit>,
        timeout: Option<Duration>,
        rank: Rank,
        now: Time,
    ) -> LineId {
        let key = (pool, timeout, unit.clone());
        if let Some(&id) = self.by_key.get(&key) {
            if rank > self[id].first() {
                self[id].jobs.insert(rank);
            } else {
                self.change(id, |line| _ = line.jobs.insert(rank));
            }
            return id;
        }
        let id = self.unused.pop().unwrap_or(LineId(self.lines.len() as u32));
        self.lines.resize(self.lines.len().max(id.0 as usize + 1), None);
        let (jobs, state, holds) = (BTreeSet::from([rank]), State::Awake, Vec::new());
        self.lines[id.0 as usize] = Some(Line {
            pool,
            unit,
            timeout,
            welcomes: Welcomes::default(),
            cursor: Default::default(),
            gave_up: Default::default(),
            jobs,
            units: 0,
            state,
            since: now,
            slept_at: 0,
            missing: 0,
            counted: (HostId(0), 0),
            holds,
            announced: None,
        });
        self.by_key.insert(key, id);
        self.file(id, true);
        id
    }

    pub(crate) fn leave(&mut self, id: LineId, rank: Rank) {
        if self[id].jobs.len() > 1 {
            return self.change(id, |line| _ = line.jobs.remove(&rank));
        }
        self.file(id, false);
        if let Some(line) = self.lines[id.0 as usize].take() {
            self.by_key.remove(&(line.pool, line.timeout, line.unit));
            self.unused.push(id);
        }
    }

    pub(crate) fn served(&mut self, id: LineId, now: Time) {
        match self[id].state {
            State::Asleep { .. } => self.change(id, |line| line.since = now),
            _ => self[id].since = now,
        }
    }

    pub(crate) fn set_state(&mut self, id: LineId, state: State) {
        self.file_by_state(id, false);
        self[id].state = state;
        self.file_by_state(id, true);
    }

    pub(crate) fn set_units(&mut self, id: LineId, units: u64) {
        self.count_impossible(id, false);
        self[id].units = units;
        self.count_impossible(id, true);
    }

    fn count_impossible(&mut self, id: LineId, is_in: bool) {
        let line = &self[id];
        if matches!(line.state, State::Barred | State::Unwelcome) {
            let (pool, demand) = (line.pool, Demand::new(&line.unit.usage, line.units));
            let sum = self.impossible.entry(pool).or_default();
            *sum = if is_in { *sum + demand } else { *sum - demand };
            self.impossible_changed.insert(pool);
        }
    }

    fn change(&mut self, id: LineId, change: impl FnOnce(&mut Line)) {
        self.file(id, false);
        change(&mut self[id]);
        self.file(id, true);
    }

    /// Puts a line in, or takes it out of, each index that its state and first job call for.
    fn file(&mut self, id: LineId, is_in: bool) {
        let Some(line) = &self.lines[id.0 as usize] else { return };
        set(&mut self.by_pool, (line.pool, line.first(), id), is_in);
        self.file_by_state(id, is_in);
    }

    fn file_by_state(&mut self, id: LineId, is_in: bool) {
        let Some(line) = &self.lines[id.0 as usize] else { return };
        match line.state {
            State::Awake => self.awake.set(line.pool, (false, line.first(), id), is_in),
            State::Asleep { is_hopeless } => {
                self.asleep.set(line.pool, (is_hopeless, line.first(), id), is_in);
                set(&mut self.hopeless, id, is_in && is_hopeless);
                set(&mut self.hopeful, (line.since, line.first(), id), is_in && !is_hopeless);
                self.sleepers.set(&line.unit, id, is_in);
            }
            State::Capped { cap, borrows } => {
                set(&mut self.capped, (cap, borrows, line.first(), id), is_in);
                self.loosened.insert(cap.pool);
            }
            State::Barred => set(&mut self.barred, id, is_in),
            State::Unwelcome => set(&mut self.unwelcome, id, is_in),
        }
        self.count_impossible(id, is_in);
    }

    /// Has every line tried again, and engines told again of those that find no room.
    pub(crate) fn wake_all(&mut self) {
        self.announcements += 1;
        self.ids().collect::<Vec<_>>().into_iter().for_each(|id| self.set_state(id, State::Awake));
    }

    /// Hosts' labels may have changed, so that those that no host welcomed may have one.
    pub(crate) fn wake_unwelcome(&mut self) {
        while let Some(&id) = self.unwelcome.first() {
            self.set_state(id, State::Awake);
        }
    }

    /// Hosts have changed, so that room may be found to hold for any line.
    pub(crate) fn renew_hope(&mut self) {
        while let Some(&id) = self.hopeless.first() {
            self.set_state(id, State::Asleep { is_hopeless: false });
        }
    }

    /// What a pool holds has changed, and with it its place in the order.
    pub(crate) fn pool_changed(&mut self, pool: PoolId, pools: &Pools) {
        self.awake.reconsider(pool);
        self.asleep.reconsider(pool);
        if !self.capped.is_empty() {
            self.loosened.extend(pools.lineage(pool));
        }
    }

    /// Whether a line that goes before this one waits at this cap.
    pub(crate) fn is_behind_at(&self, cap: Cap, id: LineId, pools: &Pools) -> bool {
        let place = (self[id].borrows_at(cap, pools), self[id].first());
        self.first_at(cap).is_some_and(|(borrows, first)| first != id && (borrows, self[first].first()) < place)
    }

    pub(crate) fn first_at(&self, cap: Cap) -> Option<(bool, LineId)> {
        let &(found, borrows, _, id) = self.capped.range((cap, false, Rank::FIRST, LineId(0))..).next()?;
        (found == cap).then_some((borrows, id))
    }

    fn is_first_awake(&self, id: LineId) -> bool {
        self.lines[id.0 as usize]
            .as_ref()
            .is_some_and(|line| self.awake.of(line.pool).next().is_some_and(|(.., first)| first == id))
    }

    pub(crate) fn len(&self) -> usize {
        self.by_pool.len()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = LineId> {
        self.by_pool.iter().map(|&(.., id)| id)
    }

    /// In their order within the pool.
    pub(crate) fn lines_of(&self, pool: PoolId) -> impl Iterator<Item = LineId> {
        self.by_pool
            .range((pool, Rank::FIRST, LineId(0))..)
            .take_while(move |&&(other, ..)| other == pool)
            .map(|&(.., id)| id)
    }

    /// Whether the indexes are what the lines call for.
    pub(crate) fn is_consistent(&self) -> bool {
        let mut again = Self { lines: self.lines.clone(), ..Self::default() };
        (0..self.lines.len() as u32).for_each(|id| again.file(LineId(id), true));
        (&again.by_pool, &again.sleepers, &again.hopeless, &again.capped, &again.barred)
            == (&self.by_pool, &self.sleepers, &self.hopeless, &self.capped, &self.barred)
            && self.impossible.iter().all(|(pool, &sum)| again.impossible.get(pool).copied().unwrap_or_default() == sum)
            && (&again.hopeful, &again.unwelcome) == (&self.hopeful, &self.unwelcome)
            && (&again.awake.lines, &again.asleep.lines, self.by_key.len())
                == (&self.awake.lines, &self.asleep.lines, self.by_pool.len())
    }
}

impl Rank {
    const FIRST: Self = Self { priority: Reverse(i32::MAX), job: JobId(0) };
    const LAST: Self = Self { priority: Reverse(i32::MIN), job: JobId(u64::MAX) };
}

impl ops::Index<LineId> for Queue {
    type Output = Line;

    fn index(&self, id: LineId) -> &Line {
        self.lines[id.0 as usize].as_ref().expect("a line's id goes with it")
    }
}

impl ops::IndexMut<LineId> for Queue {
    fn index_mut(&mut self, id: LineId) -> &mut Line {
        self.lines[id.0 as usize].as_mut().expect("a line's id goes with it")
    }
}
