//! Where and when room will come free, by the timeouts of what runs now.

use std::collections::BTreeMap;

use keirin_model::{Resources, Time, engine::EngineId};

use super::HoldId;
use crate::{
    Scheduler,
    hosts::{Grant, HostId, Load},
    placement::{Bin, Misfit, Seat, Shape},
    queue::LineId,
    runs::Run,
};

/// The end of a run that has no timeout.
pub(crate) const UNKNOWN: Time = Time(i64::MAX);
/// A plan looks at this many hosts more than it needs, however large the cluster is.
const SPARE_HOSTS: usize = 32;

/// A seat that will be free one day. The best sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Prospect {
    is_shunned: bool,
    wastes_gpus: bool,
    at: Time,
    /// How many runs must end first.
    ends: usize,
    host: HostId,
    /// Which of the host's seats it is.
    number: usize,
}

pub(crate) struct Plan {
    pub(crate) seats: Vec<Seat>,
    pub(crate) at: Time,
}

impl Scheduler {
    pub(crate) fn expected_end(&self, run: &Run) -> Time {
        let record = &run.record;
        let end = match record.stop() {
            _ if record.unreachable.is_some() => None,
            Some(stop) => stop.since.map(|since| since + stop.grace),
            None => run.timeout.map(|timeout| record.started.unwrap_or(record.placed) + timeout),
        };
        end.map_or(UNKNOWN, |end| end.max(self.now))
    }

    pub(crate) fn load_without(&self, host: HostId, is_gone: impl Fn(&Run) -> bool) -> Load {
        let mut load = self.hosts[host].load.clone();
        self.hosts[host]
            .runs
            .iter()
            .map(|serial| &self.runs[serial])
            .filter(|run| is_gone(run))
            .for_each(|run| load.remove(&run.record));
        load
    }

    fn runs_by_end(&self, host: HostId) -> Vec<(Time, &Run)> {
        let will_end = |run: &&Run| {
            run.record.stop.is_some() || run.charge.is_none_or(|charge| charge.kind == keirin_model::JobKind::Batch)
        };
        let mut runs: Vec<_> = self.hosts[host]
            .runs
            .iter()
            .map(|serial| &*self.runs[serial])
            .filter(will_end)
            .map(|run| (self.expected_end(run), run))
            .collect();
        runs.sort_by_key(|&(end, _)| end);
        runs
    }

    /// For after a run on this host has ended, or been told to.
    pub(crate) fn update_forecasts(&mut self, host: HostId) {
        self.hosts[host].holds.clone().into_iter().for_each(|hold| self.update_readiness(hold, host));
    }

    pub(super) fn update_readiness(&mut self, id: HoldId, host: HostId) {
        let hold = &self.holds[id];
        if hold.is_eviction {
            return;
        }
        let (seats, before) = &hold.places[&host];
        let (needs, before): (Resources, _) = (seats.iter().map(|&seat| hold.seats[seat].1.resources).sum(), *before);
        let (place, shape) = (&self.hosts[host], &self.queue[hold.line].unit.members[0].0);
        // One task can be tried whole, with its ports, devices and neighbours.
        let fits = |load: &Load| match self.queue[hold.line].unit.is_gang {
            true => needs.fits(&(place.usable() - load.used)),
            false => shape.fit_beside(load, place, &self.engines[place.engine.0].info).is_ok(),
        };
        let (mut load, mut ready, mut runs) = (place.load.clone(), self.now, self.runs_by_end(host).into_iter());
        while ready != UNKNOWN && !fits(&load) {
            ready = runs.next().inspect(|(_, run)| load.remove(&run.record)).map_or(UNKNOWN, |(end, _)| end);
        }
        let Some(hold) = self.holds.all.get_mut(&id) else { return };
        hold.ready.remove(&(before, host));
        hold.ready.insert((ready, host));
        hold.places.entry(host).and_modify(|place| place.1 = ready);
    }

    /// The seats that the line's unit can have soonest. `None` if it would not fit even if all runs ended.
    pub(crate) fn plan(&self, line: LineId, shunned: &[HostId]) -> Option<Plan> {
        let engines = (0..self.engines.len()).filter(|&engine| self.queue[line].unit.suits(&self.engines[engine].info));
        let plan = |engine| self.plan_on(line, engine, shunned).or_else(|| self.plan_by_packing(line, engine));
        engines.map(EngineId).filter_map(plan).min_by_key(|plan| plan.at)
    }

    /// Seats a gang on hosts as they will be once all that can end has ended.
    fn plan_by_packing(&self, line: LineId, engine: EngineId) -> Option<Plan> {
        self.queue[line].unit.needs_packing().then_some(())?;
        let bins = self.hosts.of_engine(engine).filter(|&id| self.hosts[id].is_up()).map(|id| {
            let (host, mut load) = (&self.hosts[id], self.hosts[id].load.clone());
            self.runs_by_end(id).into_iter().for_each(|(_, run)| load.remove(&run.record));
            for &hold in host.holds.iter().filter(|&&hold| self.binds(hold, line)) {
                self.holds[hold].add_to(&mut load, id);
            }
            Bin::later(host, load)
        });
        let mut seats = self.pack_gang(line, engine, bins)?;
        seats.sort_by_key(|&(position, _)| position);
        let last_ends = seats.iter().filter_map(|&(_, (host, _))| self.runs_by_end(host).last().map(|&(end, _)| end));
        Some(Plan { at: last_ends.max().unwrap_or(self.now), seats: seats.into_iter().map(|(_, seat)| seat).collect() })
    }

    fn plan_on(&self, line: LineId, engine: EngineId, shunned: &[HostId]) -> Option<Plan> {
        let unit = &self.queue[line].unit;
        let (mut seats, mut at) = (vec![None; unit.size() as usize], self.now);
        let mut taken = BTreeMap::<HostId, Vec<Grant>>::new();
        for alike in unit.largest_first().chunk_by(|(_, one), (_, other)| one == other) {
            let (shape, mut prospects, mut seen) =
                (&unit.members[alike[0].1].0, Vec::new(), std::collections::BTreeSet::new());
            // The emptiest hosts are the likeliest to be ready soon. Full ones are in no index.
            let count = self.hosts.len();
            let in_turn = (0..count).map(|step| HostId(((self.holds.cursor + step) % count) as u32));
            let mut useful = 0;
            let groups = self.groups_for(line, alike[0].1);
            let roomiest = groups.iter().flat_map(|&group| {
                self.hosts.index.roomiest(group, Resources { gpu: shape.needs.gpu.min(1), ..Resources::ZERO })
            });
            let any = roomiest.take(alike.len() + SPARE_HOSTS / 2).chain(in_turn.filter(|&host| {
                self.hosts[host].is_in(&groups) && (shape.needs.gpu == 0 || self.hosts[host].has_gpus())
            }));
            for host in shape.host.into_iter().chain(any.take_while(|_| shape.host.is_none())) {
                if self.hosts[host].engine == engine && seen.insert(host) {
                    let found =
                        self.prospects(line, shape, host, taken.get(&host).map_or(&[], Vec::as_slice), alike.len());
                    useful += usize::from(!found.is_empty());
                    let (is_shunned, wastes_gpus) =
                        (shunned.contains(&host), shape.needs.gpu == 0 && self.hosts[host].has_gpus());
                    let each = found.into_iter().enumerate();
                    prospects.extend(each.map(|(number, (at, ends, grant))| {
                        (Prospect { is_shunned, wastes_gpus, at, ends, host, number }, grant)
                    }));
                }
                if useful >= 2 * alike.len() + SPARE_HOSTS {
                    break;
                }
            }
            (prospects.len() >= alike.len()).then_some(())?;
            prospects.sort_by(|(one, _), (other, _)| one.cmp(other));
            for (&(position, _), (prospect, grant)) in alike.iter().zip(prospects) {
                at = at.max(prospect.at);
                taken.entry(prospect.host).or_default().push(grant.clone());
                seats[position] = Some((prospect.host, grant));
            }
        }
        Some(Plan { seats: seats.into_iter().flatten().collect(), at })
    }

    /// Up to `most` seats for this shape on one host: when each is free, after how many ends, and what it is.
    fn prospects(
        &self,
        line: LineId,
        shape: &Shape,
        id: HostId,
        taken: &[Grant],
        most: usize,
    ) -> Vec<(Time, usize, Grant)> {
        let (host, job) = (&self.hosts[id], &self.jobs[&self.queue[line].first().job].definition);
        let engine = &self.engines[host.engine.0].info;
        if !host.is_up() || shape.is_welcome(host, engine).is_err() {
            return Vec::new();
        }
        // It waits for one of its own runs to end, which will leave it the room.
        if !self.queue[line].unit.is_gang && shape.misfit(host, engine) == Some(Misfit::PerHost) {
            return Vec::new();
        }
        let mut load = host.load.clone();
        host.holds
            .iter()
            .filter(|&&hold| self.binds(hold, line))
            .for_each(|&hold| self.holds[hold].add_to(&mut load, id));
        taken.iter().for_each(|grant| load.add(Some(job), grant));
        let (mut found, mut at, mut ends) = (Vec::new(), self.now, self.runs_by_end(id).into_iter().enumerate());
        let mut ended = 0;
        while found.len() < most {
            if let Ok(grant) = shape.fit_beside(&load, host, engine) {
                load.add(Some(job), &grant);
                found.push((at, ended, grant));
            } else if let Some((position, (end, run))) = ends.next() {
                load.remove(&run.record);
                (at, ended) = (end, position + 1);
            } else {
                break;
            }
        }
        found
    }
}
