//! Choosing one task's host, from a bounded number of them.

use std::collections::BTreeSet;

use keirin_model::{Resources, engine::EngineId};

use super::{
    Seat,
    spread::Domains,
    wishes::{Score, Wishes},
};
use crate::{
    Scheduler,
    hosts::{Group, HostId},
    queue::LineId,
};

/// Where a wish cannot be met in full, the best of this many hosts with room is taken.
const MOST_COMPARED: usize = 1024;
/// Of cohorts that are equally welcome.
const MOST_COHORTS: usize = 4;
/// Where GPUs are at stake, one host from each of this many rows of the index is weighed.
const MOST_ROWS: usize = 24;
/// Tight hosts that a task cannot use pile up, so after this many it turns to the emptiest.
const MOST_MISFITS: usize = 16;

/// Lower is better: the task's wishes, the GPU that it wastes, and then the room that it leaves.
pub(super) type Merit = (Score, i32, (Option<u16>, u64, u64));

struct Contest<'a> {
    scheduler: &'a Scheduler,
    line: LineId,
    wishes: Wishes<'a>,
    needs: Resources,
    best: Option<(Merit, Seat)>,
    compared: usize,
}

impl Contest<'_> {
    /// The host's merit, if it can take the task.
    fn enter(&mut self, id: HostId) -> Option<Merit> {
        let Scheduler { hosts, mix, .. } = self.scheduler;
        let (grant, vacancy) = (self.scheduler.fit(self.line, self.wishes.shape, id)?, hosts.index.vacancy(id));
        let waste =
            if vacancy.room.gpu > 0 { mix.waste_from(self.needs, &hosts[id], vacancy, &hosts.cohorts) } else { 0 };
        let (gpus, Resources { cpu, memory, .. }) = (vacancy.whole_gpus, vacancy.room);
        let merit = match self.wishes.spreads_over_hosts {
            true => (self.wishes.score(&hosts[id]), 0, (gpus.map(|gpus| !gpus), !cpu, !memory)),
            false => (self.wishes.score(&hosts[id]), waste, (gpus, cpu, memory)),
        };
        if self.best.as_ref().is_none_or(|(best, _)| merit < *best) {
            self.best = Some((merit, (id, grant)));
        }
        self.compared += 1;
        Some(merit)
    }

    /// False if no host of the group can take the task. `bound` is a score that none of them can beat.
    fn search(&mut self, group: Group, bound: Score) -> bool {
        let (hosts, needs, before) = (&self.scheduler.hosts, self.needs, self.compared);
        let is_enough =
            |wishes: &Wishes, host: HostId, score: Score| score <= bound.max(wishes.best_after(&hosts[host]));
        let (mut misfits, mut is_content) = (0, false);
        let kinds: &[bool] = if self.wishes.spreads_over_hosts {
            &[]
        } else if (1..1000).contains(&needs.gpu) {
            &[true, false]
        } else {
            &[false]
        };
        'tight: for &by_parts in kinds {
            let enough = self.compared + MOST_ROWS;
            for row in hosts.index.tightest(group, needs, by_parts) {
                for host in row {
                    match self.enter(host).filter(|&(score, ..)| is_enough(&self.wishes, host, score)) {
                        Some((_, 0, _)) if needs.gpu == 0 => return true,
                        Some(_) => {
                            is_content = true;
                            break;
                        }
                        None if misfits == MOST_MISFITS => break 'tight,
                        None => misfits += 1,
                    }
                }
                if self.compared >= enough {
                    break;
                }
            }
        }
        if is_content {
            return true;
        }
        // Its own rules may bar the very hosts that it has just used, wherever the index has them. So it goes on from the last.
        let is_particular = !(self.wishes.shape.placements.is_empty() && self.wishes.shape.ports.is_empty());
        let (mut roomiest, cursor, count) =
            (hosts.index.roomiest(group, needs), &self.scheduler.queue[self.line].cursor, hosts.len() as u32);
        let mut is_last = |host| {
            self.enter(host)
                .is_some_and(|(score, ..)| is_enough(&self.wishes, host, score) || self.compared >= MOST_COMPARED)
        };
        if !roomiest.by_ref().take(if is_particular { MOST_MISFITS } else { usize::MAX }).any(&mut is_last)
            && roomiest.next().is_some()
        {
            let has_room = |&host: &HostId| {
                hosts.index.vacancy(host).groups.contains(&Some(group)) && needs.fits(&hosts.index.vacancy(host).room)
            };
            let in_turn = (cursor.get() + 1..count).chain(0..=cursor.get()).map(HostId);
            in_turn.filter(has_room).find(|&host| is_last(host)).inspect(|host| cursor.set(host.0));
        }
        self.compared > before
    }

    fn search_cohorts(&mut self, groups: &[Group], engine: EngineId) {
        let cohorts = &self.scheduler.hosts.cohorts;
        let ours =
            groups.iter().map(|&group| (group, cohorts.get(group))).filter(|(_, cohort)| cohort.engine == engine);
        let mut order: Vec<_> = ours.map(|(group, cohort)| (self.wishes.best_in(cohort, cohorts), group)).collect();
        order.sort_unstable();
        let mut with_room = 0;
        for (bound, group) in order {
            if self
                .best
                .as_ref()
                .is_some_and(|((score, ..), _)| *score < bound || *score == bound && with_room >= MOST_COHORTS)
            {
                return;
            }
            with_room += usize::from(self.search(group, bound));
        }
    }

    /// Enters the hosts that have a required or a preferred label, if that is no cohort's. False if it left some out.
    fn search_labelled(&mut self, engine: EngineId, preferred: bool) -> bool {
        let (hosts, needs, cursor) = (&self.scheduler.hosts, self.needs, &self.scheduler.queue[self.line].cursor);
        let placements = self.wishes.shape.placements.iter();
        let labels = placements.flat_map(|placement| if preferred { &placement.prefer } else { &placement.require });
        let lists =
            labels.filter(|(key, _)| !hosts.cohorts.watches(key)).map(|(key, values)| hosts.labelled(key, &values.0));
        let counted = lists.map(|sets| (sets.clone().map(BTreeSet::len).sum::<usize>(), sets));
        let Some((count, sets)) = counted.min_by_key(|&(count, _)| count) else { return false };
        let has_room = |&host: &HostId| needs.fits(&hosts.index.vacancy(host).room) && hosts[host].engine == engine;
        // Listing them costs their number, and coming upon one by chance costs the inverse of their share.
        let are_few = count * count <= hosts.len();
        if are_few {
            sets.flatten().copied().filter(has_room).for_each(|host| _ = self.enter(host));
        } else if preferred {
            // The search of the index ends too soon to count on chance, so it takes the next that fits.
            let from = HostId(cursor.get());
            let (later, earlier) =
                (sets.clone().flat_map(|set| set.range(from..)), sets.flat_map(|set| set.range(..from)));
            let mut in_turn = later.chain(earlier).copied().filter(has_room);
            in_turn.find(|&host| self.enter(host).is_some()).inspect(|host| cursor.set(host.0));
        }
        are_few
    }
}

impl Scheduler {
    /// For a task of this member of the line's unit.
    pub(super) fn best_seat(
        &self,
        line: LineId,
        member: usize,
        engine: EngineId,
        domains: &Domains,
        avoided: &[HostId],
    ) -> Option<(Merit, Seat)> {
        let shape = &self.queue[line].unit.members[member].0;
        let needs = self.engines[engine.0].info.grant(shape.needs);
        let mut contest = Contest {
            scheduler: self,
            line,
            wishes: self.wishes(shape, domains, avoided),
            needs,
            best: None,
            compared: 0,
        };
        match (shape.host, &self.queue[line].welcomes.groups[member]) {
            (Some(host), _) => _ = (self.hosts[host].engine == engine).then(|| contest.enter(host)),
            (None, None) => _ = contest.search(Group(engine.0 as u32), Score::default()),
            (None, Some(_)) if contest.search_labelled(engine, false) => {}
            (None, Some(groups)) => {
                contest.search_labelled(engine, true);
                if contest.best.as_ref().is_none_or(|((score, ..), _)| *score > Score::default()) {
                    contest.search_cohorts(groups, engine);
                }
            }
        }
        contest.best
    }
}
