//! Finding hosts for a unit now.

use std::collections::{BTreeMap, BTreeSet};

use keirin_model::engine::EngineId;

use super::{Bin, Shape, Unpacked, enough_bins, pack};
use crate::{
    Scheduler,
    hosts::{Grant, Host, HostId},
    queue::LineId,
};

/// A place for one task.
pub(crate) type Seat = (HostId, Grant);

impl Scheduler {
    /// A seat for each task of the line's unit, in order of index. Otherwise, how many seats are missing at the least.
    pub(crate) fn search(&mut self, line: LineId) -> Result<Vec<Seat>, u32> {
        let unit = self.queue[line].unit.clone();
        self.count_domains(line);
        self.refresh_welcomes(line);
        self.mix.refresh(&self.hosts.cohorts);
        let engines = (0..self.engines.len()).map(EngineId).filter(|engine| unit.suits(&self.engines[engine.0].info));
        if !unit.is_gang {
            let (domains, avoided) = (self.domains_of(line), self.hosts_to_avoid(line));
            let best = engines.filter_map(|engine| self.best_seat(line, 0, engine, domains, &avoided));
            return best.min_by_key(|&(merit, _)| merit).map(|(_, seat)| vec![seat]).ok_or(1);
        }
        let mut missing = unit.size();
        let planned = self.queue[line]
            .holds
            .first()
            .map(|&hold| self.holds[hold].seats.iter().map(|&(host, _)| host).collect::<Vec<_>>());
        self.queue[line].gave_up.set(false);
        for engine in engines.collect::<Vec<_>>() {
            match self.seat_gang(line, engine, None) {
                Ok(seats) => return Ok(seats),
                Err(unseated) => missing = missing.min(unseated),
            }
            if let Some(seats) = unit.needs_packing().then(|| self.pack_now(line, engine)).flatten() {
                return Ok(seats);
            }
        }
        // A greedy search can miss the one way in which the room that was gathered for it fits.
        if let Some(hosts) = planned {
            match self.seat_gang(line, self.hosts[hosts[0]].engine, Some(&hosts)) {
                Ok(seats) => return Ok(seats),
                Err(unseated) => missing = missing.min(unseated),
            }
        }
        Err(if unit.is_mixed() { 1 } else { missing })
    }

    fn pack_now(&self, line: LineId, engine: EngineId) -> Option<Vec<Seat>> {
        let unit = &self.queue[line].unit;
        let groups: BTreeSet<_> =
            (0..unit.members.len()).flat_map(|member| self.groups_for(line, member).to_vec()).collect();
        let mut seen = BTreeSet::new();
        let hosts = groups.into_iter().flat_map(|group| self.hosts.index.roomiest(group, unit.least));
        let bins = hosts.filter(|&id| self.hosts[id].engine == engine && seen.insert(id)).map(|id| {
            let (host, mut load) = (&self.hosts[id], self.hosts[id].load.clone());
            self.hosts.visits.update(|visits| visits + 1);
            for &hold in host.holds.iter().filter(|&&hold| self.binds(hold, line) && !self.ends_before(line, hold)) {
                self.holds[hold].add_room_to(&mut load, id);
            }
            Bin::now(host, load)
        });
        let mut seats = self.pack_gang(line, engine, bins)?;
        seats.sort_by_key(|&(position, _)| position);
        Some(seats.into_iter().map(|(_, seat)| seat).collect())
    }

    /// Seats the line's gang in some of these bins by [`pack`], and notes for `why` if that gave up.
    pub(crate) fn pack_gang<'a>(
        &self,
        line: LineId,
        engine: EngineId,
        bins: impl Iterator<Item = Bin<'a>>,
    ) -> Option<Vec<(usize, Seat)>> {
        let (line, engine) = (&self.queue[line], &self.engines[engine.0].info);
        if !line.unit.suits(engine) {
            return None;
        }
        let packed =
            pack(&line.unit, &self.jobs[&line.first().job].definition, engine, enough_bins(&line.unit, engine, bins));
        line.gave_up.update(|gave_up| gave_up || packed == Err(Unpacked::GaveUp));
        packed.ok()
    }

    /// Tries the tasks out on the hosts themselves, so that the index follows, and then puts all back.
    fn seat_gang(&mut self, line: LineId, engine: EngineId, planned: Option<&[HostId]>) -> Result<Vec<Seat>, u32> {
        let (unit, job) = (self.queue[line].unit.clone(), self.jobs[&self.queue[line].first().job].definition.clone());
        let (mut domains, mut before, mut seats) = (self.domains_of(line).clone(), BTreeMap::new(), Vec::new());
        let (avoided, index) = (self.hosts_to_avoid(line), self.hosts.index.clone());
        for (position, member) in unit.largest_first() {
            let shape = &unit.members[member].0;
            let seat = match planned {
                Some(hosts) => self.fit(line, shape, hosts[position]).map(|grant| (hosts[position], grant)),
                None => self.best_seat(line, member, engine, &domains, &avoided).map(|(_, seat)| seat),
            };
            let Some((id, grant)) = seat else { break };
            if let Some(value) = shape.spread().and_then(|key| self.hosts[id].labels.get(key)) {
                domains.count(value, 1);
            }
            self.hosts.update_unnoticed(id, |host| {
                before.entry(id).or_insert_with(|| (host.load.clone(), host.ration.clone(), host.next_port));
                host.load.add(Some(&job), &grant);
                host.spend(u64::MAX, &grant);
            });
            seats.push((position, (id, grant)));
        }
        for (id, state) in before {
            self.hosts.update_unnoticed(id, |host| (host.load, host.ration, host.next_port) = state);
        }
        self.hosts.index = index;
        seats.sort_by_key(|&(position, _)| position);
        match unit.size() - seats.len() as u32 {
            0 => Ok(seats.into_iter().map(|(_, seat)| seat).collect()),
            // The first task needs a port more, so its failure says nothing of the others.
            _ if seats.is_empty() => Err(1),
            unseated => Err(unseated),
        }
    }

    /// What a task of this line would be given on this host now, if it has room that is not held for others.
    pub(crate) fn fit(&self, line: LineId, shape: &Shape, id: HostId) -> Option<Grant> {
        let host = &self.hosts[id];
        self.fit_despite_holds(shape, host).filter(|_| host.holds.is_empty() || self.spares_holds(line, shape, id))
    }

    pub(crate) fn fit_despite_holds(&self, shape: &Shape, host: &Host) -> Option<Grant> {
        self.hosts.visits.update(|visits| visits + 1);
        shape.fit_now(host, &self.engines[host.engine.0].info)
    }
}
