//! Choosing the least that must be evicted for one unit to fit.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use keirin_model::{Resource, Resources, engine::EngineId};

use super::{Grounds, victims::Harm};
use crate::{
    Scheduler,
    hosts::{Grant, HostId, Load},
    placement::{Bin, Seat, Shape},
    pools::{CapKind, Level, Outlook, PoolId},
    queue::LineId,
    runs::Run,
};

/// The cheapest of this many hosts is taken.
const MOST_COMPARED: usize = 8;

/// Plans for one line's units, one after another.
pub(crate) struct Planner {
    line: LineId,
    /// Hosts that may have room without any further eviction: runs are stopping there, or an offer is missing.
    open: Option<Vec<HostId>>,
    /// How many runs it has looked at.
    pub(super) effort: std::cell::Cell<u64>,
}

/// One unit's plan in the making. Its victims are booked as leaving, so that pools' figures follow.
#[derive(Default)]
struct Draft {
    victims: Vec<u64>,
    doomed: BTreeSet<u64>,
    taken: BTreeMap<HostId, Vec<Grant>>,
    /// If a gang's hosts have been chosen beforehand: each task's position and host, in the order to seat them.
    packed: Option<Vec<(usize, HostId)>>,
}

/// A seat, and what it costs.
struct Clearing {
    seat: Seat,
    victims: Vec<u64>,
    cost: ([bool; 4], i32, usize, Reverse<Level>, Reverse<u64>),
}

impl Planner {
    pub(crate) fn new(line: LineId) -> Self {
        Self { line, open: None, effort: Default::default() }
    }

    /// Seats for one more unit, and the runs to evict for them. It changes nothing.
    pub(crate) fn next(&mut self, scheduler: &mut Scheduler, grounds: Grounds) -> Option<(Vec<Seat>, Vec<u64>)> {
        let unit = scheduler.queue[self.line].unit.clone();
        let debtors = scheduler.debtors(self.line, grounds);
        if debtors.is_empty() && grounds.is_only_behind() && !scheduler.has_evicted_for(self.line) {
            return None;
        }
        if debtors.is_empty()
            && scheduler.pools[crate::pools::ROOT].leaving.runs == 0
            && scheduler.cap_on(self.line, Outlook::Now).is_none()
        {
            return None;
        }
        scheduler.refresh_welcomes(self.line);
        self.open.get_or_insert_with(|| scheduler.open_hosts(self.line));
        // A gang keeps to one engine, and one task takes the best of all.
        let engines: Vec<_> =
            if unit.is_gang { (0..scheduler.engines.len()).map(|id| Some(EngineId(id))).collect() } else { vec![None] };
        let plans = engines.into_iter().filter_map(|engine| {
            self.try_draft(scheduler, grounds, &debtors, engine, Draft::default()).or_else(|| {
                let packed = self.pack(scheduler, grounds, &debtors, engine.filter(|_| unit.needs_packing())?)?;
                self.try_draft(scheduler, grounds, &debtors, engine, Draft { packed: Some(packed), ..Draft::default() })
            })
        });
        let (seats, victims) = plans.min_by_key(|(_, victims)| victims.len())?;
        // Room that comes free anyway goes by the queue, where those that are due it come before a borrower.
        if victims.is_empty() && grounds.is_only_behind() && !scheduler.has_evicted_for(self.line) {
            return None;
        }
        self.open.get_or_insert_default().extend(victims.iter().map(|victim| scheduler.runs[victim].host));
        Some((seats, victims))
    }

    /// Hosts for a gang's tasks, on which they would fit if every run that may be evicted were.
    fn pack(
        &self,
        scheduler: &Scheduler,
        grounds: Grounds,
        debtors: &[PoolId],
        engine: EngineId,
    ) -> Option<Vec<(usize, HostId)>> {
        let (mut seen, nothing) = (BTreeSet::new(), Draft::default());
        let with_victims = runs_of(scheduler, debtors.iter(), false).map(|run| run.host);
        let hosts = self.open.iter().flatten().copied().chain(with_victims);
        let bins = hosts.filter(|&id| scheduler.hosts[id].engine == engine && seen.insert(id)).map(|id| {
            let (host, mut load) = (&scheduler.hosts[id], self.future_load(scheduler, id, &nothing, false));
            self.effort.update(|effort| effort + host.runs.len() as u64);
            let runs = host.runs.iter().map(|serial| &scheduler.runs[serial]);
            runs.filter(|run| scheduler.may_evict(run, self.line, grounds, &[]))
                .for_each(|run| load.remove(&run.record));
            Bin::later(host, load)
        });
        let seats = scheduler.pack_gang(self.line, engine, bins)?;
        Some(seats.into_iter().map(|(position, (host, _))| (position, host)).collect())
    }

    /// Fills in a draft, and puts the books back as they were.
    fn try_draft(
        &mut self,
        scheduler: &mut Scheduler,
        grounds: Grounds,
        debtors: &[PoolId],
        engine: Option<EngineId>,
        mut draft: Draft,
    ) -> Option<(Vec<Seat>, Vec<u64>)> {
        let seats = self.draft(scheduler, grounds, debtors, engine, &mut draft);
        draft.victims.iter().for_each(|&victim| scheduler.book_leaving(victim, false));
        Some((seats?, draft.victims))
    }

    fn draft(
        &mut self,
        scheduler: &mut Scheduler,
        grounds: Grounds,
        debtors: &[PoolId],
        engine: Option<EngineId>,
        draft: &mut Draft,
    ) -> Option<Vec<Seat>> {
        let unit = scheduler.queue[self.line].unit.clone();
        let mut seats = vec![None; unit.size() as usize];
        let tasks = match &draft.packed {
            Some(packed) => packed.iter().map(|&(position, host)| (position, Some(host))).collect(),
            None => Vec::from_iter(unit.largest_first().into_iter().map(|(position, _)| (position, None))),
        };
        let shapes: Vec<_> =
            unit.members.iter().flat_map(|(shape, count)| std::iter::repeat_n(shape, *count as usize)).collect();
        for (position, host) in tasks {
            let tied = host.map(|host| Shape { host: Some(host), ..Shape::clone(shapes[position]) });
            let shape = tied.as_ref().unwrap_or(shapes[position]);
            let (seat, victims) = match self.free_seat(scheduler, shape, engine, draft) {
                Some(seat) => (seat, Vec::new()),
                None => self
                    .cheapest_seat(scheduler, grounds, debtors, shape, engine, draft)
                    .map(|best| (best.seat, best.victims))?,
            };
            draft.doom(scheduler, victims);
            draft.taken.entry(seat.0).or_default().push(seat.1.clone());
            seats[position] = Some(seat);
        }
        while let Some(capped) = scheduler.cap_on(self.line, Outlook::Soon) {
            let relieves = |run: &&Run| {
                let is_of_kind = run.charge.is_some_and(|charge| match capped.cap.kind {
                    CapKind::MaxRunning | CapKind::Limit => true,
                    CapKind::Reservation => false,
                    CapKind::Controllers => charge.class.is_controller,
                    CapKind::Slack => charge.class.is_revocable,
                });
                is_of_kind && (capped.cap.kind == CapKind::MaxRunning || run.record.resources[capped.cap.resource] > 0)
            };
            let below =
                debtors.iter().filter(|&&pool| scheduler.pools.lineage(pool).any(|above| above == capped.cap.pool));
            let mut runs = runs_of(scheduler, below, capped.cap.resource == Resource::Gpu)
                .filter(relieves)
                .filter(|run| !draft.doomed.contains(&run.record.id.serial));
            let victim = runs.find(|run| scheduler.may_evict(run, self.line, grounds, &draft.victims));
            drop(runs);
            let casualties = scheduler.casualties(victim?);
            draft.doom(scheduler, casualties);
        }
        let seats: Vec<_> = seats.into_iter().flatten().collect();
        self.spare_needless(scheduler, &seats, draft);
        Some(seats)
    }

    /// A victim that was chosen late may free enough to do without one that was chosen early.
    fn spare_needless(&self, scheduler: &mut Scheduler, seats: &[Seat], draft: &mut Draft) {
        let unit = scheduler.queue[self.line].unit.clone();
        let (tasks, mut seen) = (unit.largest_first(), BTreeSet::new());
        let mut on_host = BTreeMap::<_, Vec<_>>::new();
        tasks
            .into_iter()
            .for_each(|(position, member)| on_host.entry(seats[position].0).or_default().push(&unit.members[member].0));
        draft.taken.clear();
        for victim in draft.victims.clone().into_iter().rev() {
            if seen.contains(&victim) {
                continue;
            }
            let group = scheduler.casualties(&scheduler.runs[&victim]);
            seen.extend(group.iter().copied());
            for serial in &group {
                draft.doomed.remove(serial);
                scheduler.book_leaving(*serial, false);
            }
            let job = &scheduler.jobs[&scheduler.queue[self.line].first().job].definition;
            let still_fits = |id: HostId| {
                let (host, mut load) = (&scheduler.hosts[id], self.future_load(scheduler, id, draft, false));
                let mut shapes = on_host.get(&id).into_iter().flatten();
                shapes.all(|shape| {
                    shape
                        .fit_beside(&load, host, &scheduler.engines[host.engine.0].info)
                        .map(|grant| load.add(Some(job), &grant))
                        .is_ok()
                })
            };
            let hosts: BTreeSet<_> = group.iter().map(|serial| scheduler.runs[serial].host).collect();
            if !hosts.into_iter().all(still_fits) || scheduler.cap_on(self.line, Outlook::Soon).is_some() {
                draft.doomed.extend(&group);
                group.into_iter().for_each(|serial| scheduler.book_leaving(serial, true));
            }
        }
        draft.victims.retain(|victim| draft.doomed.contains(victim));
    }

    /// The host as it will be when the runs that are stopping or doomed have gone, and the units that room is held for have come.
    fn future_load(&self, scheduler: &Scheduler, id: HostId, draft: &Draft, spares_backfill: bool) -> Load {
        let mut load =
            scheduler.load_without(id, |run| is_leaving(run) || draft.doomed.contains(&run.record.id.serial));
        let holds = scheduler.hosts[id]
            .holds
            .iter()
            .filter(|&&hold| scheduler.holds[hold].is_eviction || spares_backfill && scheduler.binds(hold, self.line));
        holds.for_each(|&hold| scheduler.holds[hold].add_to(&mut load, id));
        let job = &scheduler.jobs[&scheduler.queue[self.line].first().job].definition;
        draft.taken.get(&id).into_iter().flatten().for_each(|grant| load.add(Some(job), grant));
        load
    }

    fn free_seat(
        &mut self,
        scheduler: &Scheduler,
        shape: &Shape,
        engine: Option<EngineId>,
        draft: &Draft,
    ) -> Option<Seat> {
        let mut open = self.open.take().unwrap_or_default();
        let seat_on = |id: HostId| {
            let host = Some(&scheduler.hosts[id]).filter(|host| engine.is_none_or(|engine| host.engine == engine))?;
            Some((
                id,
                shape
                    .fit_beside(
                        &self.future_load(scheduler, id, draft, true),
                        host,
                        &scheduler.engines[host.engine.0].info,
                    )
                    .ok()?,
            ))
        };
        let seat = if engine.is_some() {
            let freed: BTreeSet<_> = draft.victims.iter().map(|victim| scheduler.runs[victim].host).collect();
            freed.into_iter().chain(open.iter().copied()).find_map(seat_on)
        } else {
            // All of the line's tasks are alike, so a host that has no seat for this one has none for the next.
            std::iter::from_fn(|| open.pop()).find_map(seat_on).inspect(|&(host, _)| open.push(host))
        };
        self.open = Some(open);
        seat
    }

    fn cheapest_seat(
        &self,
        scheduler: &Scheduler,
        grounds: Grounds,
        debtors: &[PoolId],
        shape: &Shape,
        engine: Option<EngineId>,
        draft: &Draft,
    ) -> Option<Clearing> {
        let (mut seen, wants_gpus) = (BTreeSet::new(), shape.needs.gpu > 0);
        let runs = runs_of(scheduler, debtors.iter(), wants_gpus).inspect(|_| self.effort.update(|effort| effort + 1));
        let runs = runs.filter(|run| {
            !draft.doomed.contains(&run.record.id.serial)
                && scheduler.may_evict(run, self.line, grounds, &draft.victims)
        });
        // Where its GPUs are free, other runs may be in its way.
        let with_free_gpus = scheduler
            .hosts
            .with_spare_gpus
            .iter()
            .copied()
            .take_while(|_| wants_gpus)
            .filter(|&host| scheduler.hosts[host].free().gpu >= shape.needs.gpu);
        let hosts = runs
            .map(|run| run.host)
            .chain(with_free_gpus)
            .filter(|&host| engine.is_none_or(|engine| scheduler.hosts[host].engine == engine) && seen.insert(host));
        hosts
            .filter_map(|host| self.clear_seat(scheduler, grounds, shape, host, draft))
            .take(MOST_COMPARED)
            .min_by_key(|option| option.cost)
    }

    /// Takes victims in their order until the task fits, and then spares each that it can do without.
    fn clear_seat(
        &self,
        scheduler: &Scheduler,
        grounds: Grounds,
        shape: &Shape,
        id: HostId,
        draft: &Draft,
    ) -> Option<Clearing> {
        let (host, engine) = (&scheduler.hosts[id], &scheduler.engines[scheduler.hosts[id].engine.0].info);
        shape.is_welcome(host, engine).ok()?;
        self.effort.update(|effort| effort + host.runs.len() as u64);
        let before = self.future_load(scheduler, id, draft, false);
        let without = |groups: &mut dyn Iterator<Item = &Vec<u64>>| {
            let mut load = before.clone();
            groups
                .flatten()
                .map(|serial| &scheduler.runs[serial])
                .filter(|run| run.host == id)
                .for_each(|run| load.remove(&run.record));
            load
        };
        // Otherwise it would take the room that is being gathered for another, at no cost.
        shape.fit_beside(&before, host, engine).err()?;

        let runs =
            host.runs.iter().filter(|serial| !draft.doomed.contains(serial)).map(|serial| &scheduler.runs[serial]);
        let short = engine.grant(shape.needs) - (host.usable() - before.used);
        let is_simple = shape.ports.is_empty() && shape.placements.is_empty() && before.runs < host.most_runs;
        let runs = runs.filter(|run| {
            !is_simple
                || short == Resources::ZERO
                || short.least(run.record.resources) != Resources::ZERO
                || shape.needs.gpu.min(run.record.resources.gpu) > 0
        });
        let mut candidates: Vec<_> = runs
            .filter_map(|run| Some((scheduler.harm(run, self.line, grounds, Resources::ZERO, &draft.victims)?, run)))
            .collect();
        candidates.sort_by_key(|&(harm, _)| harm);
        let (mut chosen, mut spent, mut load) =
            (Vec::<(Harm, Vec<u64>)>::new(), BTreeMap::<_, Resources>::new(), before.clone());
        for (_, run) in candidates {
            let doomed: Vec<_> =
                draft.victims.iter().chain(chosen.iter().flat_map(|(_, group)| group)).copied().collect();
            let short = engine.grant(shape.needs) - (host.usable() - load.used);
            let helps = short == Resources::ZERO || short.least(run.record.resources) != Resources::ZERO;
            let spent = spent.entry(run.charge.map(|charge| charge.pool)).or_default();
            let is_new = chosen.iter().all(|(_, group)| !group.contains(&run.record.id.serial));
            if helps
                && is_new
                && let Some(harm) = scheduler.harm(run, self.line, grounds, *spent, &doomed)
            {
                let group = scheduler.casualties(run);
                for run in group.iter().map(|serial| &scheduler.runs[serial]) {
                    *spent += run.record.resources;
                    (run.host == id).then(|| load.remove(&run.record));
                }
                chosen.push((harm, group));
                if shape.fit_beside(&load, host, engine).is_ok() {
                    break;
                }
            }
        }
        let mut grant = shape.fit_beside(&load, host, engine).ok()?;
        for position in (0..chosen.len() - 1).rev() {
            let others =
                &mut chosen.iter().enumerate().filter(|&(other, _)| other != position).map(|(_, (_, group))| group);
            if let Ok(smaller) = shape.fit_beside(&without(others), host, engine) {
                grant = smaller;
                chosen.remove(position);
            }
        }
        let worst = chosen.iter().map(|&(harm, _)| harm).max()?;
        let victims: Vec<_> = chosen.into_iter().flat_map(|(_, group)| group).collect();
        Some(Clearing {
            seat: (id, grant),
            cost: (
                [worst.breaks_budget, worst.is_service, worst.is_own, worst.is_entitled],
                worst.priority,
                victims.len(),
                worst.level,
                worst.serial,
            ),
            victims,
        })
    }
}

impl Scheduler {
    /// Hosts that may have room for a task of the line without any further eviction.
    fn open_hosts(&self, line: LineId) -> Vec<HostId> {
        let (unit, hosts) = (&self.queue[line].unit, &self.hosts);
        let groups: BTreeSet<_> =
            (0..unit.members.len()).flat_map(|member| self.groups_for(line, member).to_vec()).collect();
        let with_room = groups
            .into_iter()
            .flat_map(|group| hosts.index.roomiest(group, unit.least))
            .take(4 * super::UNITS_A_STEP + unit.size() as usize);
        // Room that has not been offered is in no index.
        let rationing = self.engines.iter().enumerate().filter(|(_, engine)| engine.info.rations_room);
        let unoffered = rationing
            .flat_map(|(id, _)| hosts.of_engine(EngineId(id)))
            .filter(|&id| unit.least.fits(&hosts[id].free()));
        let pinned = unit.members.iter().filter_map(|(shape, _)| shape.host);
        let all: BTreeSet<_> = with_room
            .chain(unoffered)
            .chain(pinned)
            .chain(hosts.resting.iter().chain(hosts.emptying.keys()).copied())
            .collect();
        all.into_iter().filter(|&id| hosts[id].is_up()).collect()
    }
}

impl Draft {
    fn doom(&mut self, scheduler: &mut Scheduler, victims: Vec<u64>) {
        for victim in victims.into_iter().filter(|&victim| self.doomed.insert(victim)) {
            scheduler.book_leaving(victim, true);
            self.victims.push(victim);
        }
    }
}

/// A run on a silent host is not about to go, whatever it was told.
fn is_leaving(run: &Run) -> bool {
    run.record.stop.is_some() && run.record.unreachable.is_none()
}

/// Those of services come last.
fn runs_of<'a>(
    scheduler: &'a Scheduler,
    pools: impl Iterator<Item = &'a PoolId> + Clone,
    only_with_gpus: bool,
) -> impl Iterator<Item = &'a Run> {
    let first_service = (true, i32::MIN, Reverse(u64::MAX));
    let of = move |pool: PoolId| {
        if only_with_gpus { &scheduler.pools[pool].evictable_with_gpus } else { &scheduler.pools[pool].evictable }
    };
    let batch = pools.clone().flat_map(move |&pool| of(pool).range(..first_service));
    let services = pools.flat_map(move |&pool| of(pool).range(first_service..));
    batch.chain(services).map(|(.., Reverse(serial))| &*scheduler.runs[serial])
}
