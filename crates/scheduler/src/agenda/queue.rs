//! Every line, filed by what it waits for.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem, ops,
    sync::Arc,
};

use keirin_model::{Duration, JobId, Resource, Time};
use rustc_hash::FxHashMap;

use super::{
    line::{Eligible, Line, LineState},
    sleepers::Sleepers,
    tier::{Entry, Tier},
};
use crate::{
    books::{jobs::Job, pools::Pools},
    ids::{HostId, LineId, PoolId},
    terms::{Cap, CapKind, Demand, PlaceAtCap, Rank, Standing, Unit, set},
};

/// The lines that one job is in.
struct Filing {
    /// Its rank in all of them.
    rank: Rank,
    /// In order of unit: each line, and how many units the job has ready in it. A batch job has only one.
    lines: VecDeque<(LineId, u64)>,
}

#[derive(Default)]
pub(crate) struct Queue {
    lines: Vec<Option<Line>>,
    unused: Vec<LineId>,
    by_key: BTreeMap<(PoolId, Option<Duration>, Arc<Unit>), LineId>,
    /// By pool: its lines, whatever their state.
    by_pool: Vec<BTreeSet<(Rank, LineId)>>,
    by_job: FxHashMap<JobId, Filing>,

    awake: Tier,
    /// The line that was tried last, and how many more turns it may have in a row.
    streak: Option<(LineId, u64)>,

    asleep: Tier,
    sleepers: Sleepers,
    unholdable: BTreeSet<LineId>,
    /// Some of those were found so while there were holds, which may have been the cause.
    are_holds_to_blame: bool,
    /// The other sleepers, by how long they have waited.
    holdable: BTreeSet<(Time, Rank, LineId)>,
    /// How often room has been looked for to hold.
    plans: usize,

    capped: BTreeSet<(Cap, PlaceAtCap, Rank, LineId)>,
    /// Pools whose caps may have room for the first line that waits at each.
    loosened: BTreeSet<PoolId>,

    too_large: BTreeSet<LineId>,
    unmatched: BTreeSet<LineId>,
    /// The edition of the hosts' labels for which those were last woken.
    labels_seen: (u64, u64),
    /// For each pool, what its impossible lines ask for, and the pools for which that has changed.
    impossible: BTreeMap<PoolId, Demand>,
    impossible_changed: BTreeSet<PoolId>,

    /// Engines that ration room are told of each line once in each round.
    announcements: u64,
}

/// Jobs joining and leaving.
impl Queue {
    /// Says how many of this unit the job has ready. Gives its line, which may be gone, and how many it had before.
    pub(crate) fn set_ready(&mut self, job: &Job, unit: &Arc<Unit>, count: u64, now: Time) -> Option<(LineId, u64)> {
        let filing = self.by_job.get(&job.id());
        let rank = filing.map_or_else(|| job.rank(), |filing| filing.rank);
        let found =
            filing.map_or(Err(0), |filing| filing.lines.binary_search_by(|&(line, _)| self[line].unit.cmp(unit)));
        let (line, before) = match filing.zip(found.ok()) {
            Some((filing, at)) if filing.lines[at].1 == count => return None,
            Some((filing, at)) => filing.lines[at],
            None if count == 0 => return None,
            None => (self.join(job, unit, rank, now), 0),
        };
        let filing = self.by_job.entry(job.id()).or_insert_with(|| Filing { rank, lines: VecDeque::with_capacity(1) });
        match found {
            Ok(at) if count > 0 => filing.lines[at].1 = count,
            Ok(_) if filing.lines.len() == 1 => _ = self.by_job.remove(&job.id()),
            Ok(at) => _ = filing.lines.remove(at),
            Err(at) => filing.lines.insert(at, (line, count)),
        }
        self.count_impossible(line, false);
        self.line_mut(line).units = self[line].units - before + count;
        self.count_impossible(line, true);
        if count == 0 {
            self.leave(line, rank);
        }
        Some((line, before))
    }

    fn join(&mut self, job: &Job, unit: &Arc<Unit>, rank: Rank, now: Time) -> LineId {
        let key = (job.pool(), job.spec().timeout, unit.clone());
        if let Some(&id) = self.by_key.get(&key) {
            self.line_mut(id).jobs.insert(rank);
            self.follow_first(id);
            return id;
        }
        let id = self.unused.pop().unwrap_or(LineId::at(self.lines.len()));
        self.lines.resize(self.lines.len().max(id.index() + 1), None);
        self.lines[id.index()] = Some(Line::new(id, job.pool(), unit.clone(), job.spec().timeout, rank, now));
        self.by_key.insert(key, id);
        self.file(id, true);
        id
    }

    fn leave(&mut self, id: LineId, rank: Rank) {
        if self[id].jobs.len() > 1 {
            self.line_mut(id).jobs.remove(&rank);
            return self.follow_first(id);
        }
        self.file(id, false);
        if let Some(line) = self.lines[id.index()].take() {
            self.by_key.remove(&(line.pool, line.timeout, line.unit));
            self.unused.push(id);
        }
    }

    /// A line is filed by its first job, so it moves when that changes.
    fn follow_first(&mut self, id: LineId) {
        if let Some(&first) = self[id].jobs.first().filter(|&&first| first != self[id].first) {
            self.file(id, false);
            self.line_mut(id).first = first;
            self.file(id, true);
        }
    }

    /// Each line that the job is in, with how many units it has ready there.
    pub(crate) fn of_job(&self, job: JobId) -> impl Iterator<Item = (&Line, u64)> {
        self.by_job.get(&job).into_iter().flat_map(|filing| &filing.lines).map(|&(line, units)| (&self[line], units))
    }
}

/// Keeping the indexes true.
impl Queue {
    fn line_mut(&mut self, id: LineId) -> &mut Line {
        self.lines[id.index()].as_mut().expect("a line's id goes with it")
    }

    /// Puts a line in, or takes it out of, each index that its state and first job call for.
    fn file(&mut self, id: LineId, is_in: bool) {
        let Some(line) = &self.lines[id.index()] else { return };
        if self.by_pool.len() <= line.pool.index() {
            self.by_pool.resize_with(line.pool.index() + 1, BTreeSet::new);
        }
        set(&mut self.by_pool[line.pool.index()], (line.first, id), is_in);
        self.file_by_state(id, is_in);
    }

    fn file_by_state(&mut self, id: LineId, is_in: bool) {
        let Some(line) = &self.lines[id.index()] else { return };
        let entry = |is_unholdable| Entry { is_unholdable, first: line.first, line: id };
        match line.state {
            LineState::Awake => self.awake.set(line.pool, entry(false), is_in),
            LineState::Asleep { is_unholdable } => {
                self.asleep.set(line.pool, entry(is_unholdable), is_in);
                if is_unholdable {
                    set(&mut self.unholdable, id, is_in);
                } else {
                    set(&mut self.holdable, (line.since, line.first, id), is_in);
                }
                self.sleepers.set(&line.unit, id, is_in);
            }
            LineState::Capped { cap, place } => {
                set(&mut self.capped, (cap, place, line.first, id), is_in);
                self.loosened.insert(cap.pool);
            }
            LineState::TooLarge => set(&mut self.too_large, id, is_in),
            LineState::Unmatched => set(&mut self.unmatched, id, is_in),
        }
        self.count_impossible(id, is_in);
    }

    fn count_impossible(&mut self, id: LineId, is_in: bool) {
        let line = &self[id];
        if line.state.is_impossible() {
            let (pool, demand) = (line.pool, Demand::new(&line.unit.usage, line.units));
            let sum = self.impossible.entry(pool).or_default();
            *sum = if is_in { *sum + demand } else { *sum - demand };
            self.impossible_changed.insert(pool);
        }
    }

    /// Whether the indexes are what the lines call for.
    pub(crate) fn is_consistent(&self) -> bool {
        let mut again =
            Self { lines: self.lines.clone(), by_pool: vec![BTreeSet::new(); self.by_pool.len()], ..Self::default() };
        for id in 0..self.lines.len() {
            again.file(LineId::at(id), true);
        }
        (&again.by_pool, &again.sleepers, &again.unholdable, &again.capped, &again.too_large)
            == (&self.by_pool, &self.sleepers, &self.unholdable, &self.capped, &self.too_large)
            && self.impossible.iter().all(|(pool, &sum)| again.impossible.get(pool).copied().unwrap_or_default() == sum)
            && (&again.holdable, &again.unmatched, self.by_key.len())
                == (&self.holdable, &self.unmatched, self.iter().count())
            && again.awake.entries().eq(self.awake.entries())
            && again.asleep.entries().eq(self.asleep.entries())
            && self.iter().all(|line| line.jobs.first() == Some(&line.first))
    }
}

/// What comes of trying a line.
impl Queue {
    pub(crate) fn set_state(&mut self, id: LineId, state: LineState) {
        self.file_by_state(id, false);
        self.line_mut(id).state = state;
        self.file_by_state(id, true);
    }

    /// It has started this many units in one turn.
    pub(crate) fn note_served(&mut self, id: LineId, units: u64, now: Time) {
        if let Some((_, left)) = self.streak.as_mut().filter(|(line, _)| *line == id) {
            *left = left.saturating_sub(units - 1);
        }
        if self[id].state.is_asleep() {
            self.file_by_state(id, false);
            self.line_mut(id).since = now;
            self.file_by_state(id, true);
        } else {
            self.line_mut(id).since = now;
        }
    }

    pub(crate) fn set_eligible(&mut self, id: LineId, eligible: Eligible) {
        self.line_mut(id).eligible = eligible;
    }

    /// Keeps what a search leaves for the next one, and for `why`.
    pub(crate) fn note_search(&mut self, id: LineId, cursor: HostId, gave_up: bool) {
        let line = self.line_mut(id);
        (line.cursor, line.gave_up) = (cursor, gave_up);
    }

    /// The line lacks this many seats, after all gains up to the one with this number.
    pub(crate) fn note_missing(&mut self, id: LineId, seats: u32, gain: u64) {
        let line = self.line_mut(id);
        (line.slept_at, line.missing) = (gain, seats);
    }

    /// Wakes a sleeper if this many more seats may be enough for it. Trying a gang costs its size, so it sleeps on
    /// until they may be. False if it does.
    pub(crate) fn offer_seats(&mut self, id: LineId, seats: u64, gain: u64) -> bool {
        let line = self.line_mut(id);
        let is_enough = u64::from(line.missing) <= seats;
        if is_enough {
            self.set_state(id, LineState::Awake);
        } else {
            line.missing -= seats as u32;
            line.counted = gain;
        }
        is_enough
    }

    pub(crate) fn set_unholdable(&mut self, id: LineId, are_there_holds: bool) {
        self.are_holds_to_blame |= are_there_holds;
        self.set_state(id, LineState::Asleep { is_unholdable: true });
    }

    /// Counts one more search for room to hold, so that each begins at other hosts than the last.
    pub(crate) fn count_plan(&mut self) {
        self.plans += 1;
    }

    pub(crate) fn plans(&self) -> usize {
        self.plans
    }

    /// True if engines have yet to be told of the line in this round.
    pub(crate) fn announce(&mut self, id: LineId) -> bool {
        let round = Some(self.announcements);
        mem::replace(&mut self.line_mut(id).announced, round) != round
    }

    pub(crate) fn forget_announcement(&mut self, id: LineId) {
        self.line_mut(id).announced = None;
    }

    pub(crate) fn forget_announcements(&mut self) {
        self.announcements += 1;
    }
}

/// Waking.
impl Queue {
    /// Has every line tried again, and engines told again of those that find no room.
    pub(super) fn wake_all(&mut self) {
        self.forget_announcements();
        self.set_states(self.iter().map(|line| line.id).collect(), LineState::Awake);
    }

    pub(super) fn wake_unmatched(&mut self, labels: (u64, u64)) {
        if mem::replace(&mut self.labels_seen, labels) != labels {
            self.set_states(self.unmatched.iter().copied().collect(), LineState::Awake);
        }
    }

    pub(super) fn retry_unholdable(&mut self) {
        self.set_states(self.unholdable.iter().copied().collect(), LineState::Asleep { is_unholdable: false });
    }

    pub(super) fn hold_released(&mut self) {
        if mem::take(&mut self.are_holds_to_blame) {
            self.retry_unholdable();
        }
    }

    /// Some caps follow the size of the cluster, and budgets the calendar.
    pub(super) fn retry_caps(&mut self) {
        self.loosened.extend(self.capped.iter().map(|(cap, ..)| cap.pool));
        self.set_states(self.too_large.iter().copied().collect(), LineState::Awake);
    }

    fn set_states(&mut self, lines: Vec<LineId>, state: LineState) {
        for id in lines {
            self.set_state(id, state);
        }
    }

    /// The pool's place in the order may have changed.
    pub(super) fn reorder(&mut self, pool: PoolId) {
        self.awake.reorder(pool);
        self.asleep.reorder(pool);
    }

    /// So may what is left under its caps.
    pub(super) fn reconsider(&mut self, pool: PoolId, pools: &Pools) {
        self.reorder(pool);
        if !self.capped.is_empty() {
            self.loosened.extend(pools.lineage(pool));
        }
    }

    /// A pool whose caps may have room.
    pub(crate) fn first_loosened(&self) -> Option<PoolId> {
        self.loosened.first().copied()
    }

    /// Wakes those that the pool's caps no longer stop. The next at each cap follows when one has gone: woken now, it
    /// would only find the room taken.
    pub(crate) fn wake_capped(&mut self, pool: PoolId, lines: Vec<LineId>) {
        self.set_states(lines, LineState::Awake);
        self.loosened.remove(&pool);
    }

    /// A pool whose impossible lines ask for more or for less than they did, and for how much.
    pub(crate) fn pop_impossible_change(&mut self) -> Option<(PoolId, Demand)> {
        self.impossible_changed.pop_first().map(|pool| (pool, self.impossible[&pool]))
    }
}

/// The order.
impl Queue {
    pub(crate) fn has_awake(&self) -> bool {
        !self.awake.is_empty()
    }

    pub(crate) fn awake_count(&self) -> usize {
        self.awake.len()
    }

    /// How many more turns the line may have in a row.
    pub(crate) fn streak_left(&self, id: LineId) -> u64 {
        self.streak.filter(|&(line, _)| line == id).map_or(0, |(_, left)| left)
    }

    /// Whether a turn would find anything to do here.
    pub(crate) fn has_work(&self) -> bool {
        self.has_awake() || !self.loosened.is_empty() || !self.impossible_changed.is_empty()
    }

    /// The line to try. `streak` says how many more turns a line may then have before the order is looked at again.
    pub(crate) fn next_awake(
        &mut self,
        standing: impl Fn(&Line) -> Standing,
        streak: impl Fn(&Line) -> u64,
    ) -> Option<LineId> {
        let is_still_first = |id: LineId| self.get(id).is_some_and(|line| self.awake.of(line.pool).next() == Some(id));
        self.streak = match self.streak {
            Some((line, left @ 1..)) if is_still_first(line) => Some((line, left - 1)),
            _ => {
                self.awake.sort(|id| standing(line_in(&self.lines, id)));
                self.awake.in_order().next().map(|line| (line, streak(&self[line])))
            }
        };
        self.streak.map(|(line, _)| line)
    }

    /// Brings [`asleep_in_order`](Self::asleep_in_order) up to date.
    pub(crate) fn sort_asleep(&mut self, standing: impl Fn(&Line) -> Standing) {
        self.asleep.sort(|id| standing(line_in(&self.lines, id)));
    }

    pub(crate) fn has_asleep(&self) -> bool {
        !self.asleep.is_empty()
    }

    pub(crate) fn asleep_in_order(&self) -> impl Iterator<Item = &Line> {
        self.asleep.in_order().map(|id| &self[id])
    }

    pub(crate) fn asleep_in(&self, pool: PoolId) -> impl Iterator<Item = &Line> {
        self.asleep.of(pool).map(|id| &self[id])
    }

    /// The sleepers that room could be held for, the one that has waited longest first.
    pub(crate) fn longest_asleep(&self) -> impl Iterator<Item = &Line> {
        self.holdable.iter().map(|&(.., id)| &self[id])
    }

    pub(crate) fn sleepers(&self) -> &Sleepers {
        &self.sleepers
    }

    /// The first line that waits at this cap.
    pub(crate) fn first_at(&self, cap: Cap) -> Option<&Line> {
        let &(found, .., id) = self.capped.range((cap, PlaceAtCap::default(), Rank::FIRST, LineId(0))..).next()?;
        (found == cap).then(|| &self[id])
    }

    /// At each of the pool's caps, the first line that borrows and the first that does not.
    pub(crate) fn firsts_at_caps_of(&self, pool: PoolId) -> impl Iterator<Item = &Line> {
        let lowest = Cap { pool, kind: CapKind::MaxRunning, resource: Resource::Cpu };
        let first = self.capped.range((lowest, PlaceAtCap::default(), Rank::FIRST, LineId(0))..).next();
        let after = |&&(cap, place, ..): &&(Cap, PlaceAtCap, Rank, LineId)| {
            let last = PlaceAtCap { last_turn: u64::MAX, ..place };
            self.capped.range((cap, last, Rank::LAST, LineId(u32::MAX))..).next()
        };
        std::iter::successors(first, after).take_while(move |(cap, ..)| cap.pool == pool).map(|&(.., id)| &self[id])
    }

    pub(crate) fn len(&self) -> usize {
        self.by_key.len()
    }

    pub(crate) fn get(&self, id: LineId) -> Option<&Line> {
        self.lines.get(id.index())?.as_ref()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Line> {
        self.by_pool.iter().flatten().map(|&(_, id)| &self[id])
    }

    /// In their order within the pool.
    pub(crate) fn lines_of(&self, pool: PoolId) -> impl Iterator<Item = &Line> {
        self.by_pool.get(pool.index()).into_iter().flatten().map(|&(_, id)| &self[id])
    }

    /// The first line of each of the chosen pools that has any.
    pub(crate) fn firsts_of_pools(&self, is_chosen: impl Fn(PoolId) -> bool) -> impl Iterator<Item = &Line> {
        let chosen = self
            .by_pool
            .iter()
            .enumerate()
            .filter(move |(pool, lines)| !lines.is_empty() && is_chosen(PoolId::at(*pool)));
        chosen.filter_map(|(_, lines)| lines.first()).map(|&(_, id)| &self[id])
    }
}

fn line_in(lines: &[Option<Line>], id: LineId) -> &Line {
    lines[id.index()].as_ref().expect("a line's id goes with it")
}

impl ops::Index<LineId> for Queue {
    type Output = Line;

    #[inline]
    fn index(&self, id: LineId) -> &Line {
        line_in(&self.lines, id)
    }
}
