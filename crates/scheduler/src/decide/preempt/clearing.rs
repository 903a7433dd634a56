//! Choosing the least that must be evicted from one host for one task to fit there.

use std::cmp::Reverse;

use keirin_model::Resources;

use crate::{
    agenda::Line,
    books::{hosts::Load, runs::Run},
    decide::{
        order::{self, Cost, Grounds, Spent, VictimPools},
        view::View,
    },
    ids::{HostId, Serial},
    terms::{Seat, Shape},
};

/// A seat, and the runs that must go for it.
pub(super) struct Clearing {
    pub(super) seat: Seat,
    pub(super) victims: Vec<Serial>,
    pub(super) cost: Cost,
}

/// A victim, with the rest of its gang.
struct Choice<'a> {
    cost: Cost,
    runs: Vec<&'a Run>,
}

/// Takes victims in their order until the task fits, and then spares each that it can do without. `before` gives the host's
/// load if nothing more were evicted.
pub(super) fn clear_seat(
    view: &View,
    (line, grounds): (&Line, Grounds),
    pools: &VictimPools,
    shape: &Shape,
    id: HostId,
    before: impl FnOnce() -> Load,
) -> Option<Clearing> {
    let (host, pair) = (view.hosts.get(id), view.pair(shape, view.hosts.get(id)));
    let may_go = |run: &&Run| run.charge().is_some_and(|charge| pools.has(charge.pool));
    // Most hosts are ruled out by a sum, before any run is judged.
    let at_most =
        view.runs_on(id).filter(|run| may_go(run) || run.is_stopping() || view.is_doomed(run)).map(Run::resources);
    shape.needs.fits(&(host.free() + at_most.sum())).then_some(())?;
    let before = &before();
    // If it fitted already, it would take the room that is being gathered for another, at no cost.
    pair.fit_beside(before).err()?;
    let lacking = |load: &Load| pair.engine.grant(shape.needs) - (host.usable() - load.used());
    let relieves =
        |run: &Run, short: Resources| short == Resources::ZERO || short.least(run.resources()) != Resources::ZERO;

    let (short, lacks_only_room) =
        (lacking(before), shape.ports.is_empty() && shape.placements.is_empty() && before.runs() < host.most_runs());
    let may_help =
        |run: &&Run| !lacks_only_room || relieves(run, short) || shape.needs.gpu.min(run.resources().gpu) > 0;
    let runs = view.runs_on(id).filter(may_go).filter(|run| !view.is_doomed(run)).filter(may_help);
    // Runs of one job and size are judged once, unless they differ in more than their age.
    let (mut candidates, mut last) = (Vec::with_capacity(host.runs().len()), None::<(&Run, Option<Cost>)>);
    for run in runs {
        let cost = match last.filter(|&(other, _)| order::are_alike(view, run, other)) {
            Some((_, cost)) => cost.map(|cost| Cost { serial: Reverse(run.serial()), ..cost }),
            None => order::cost_of_evicting(view, run, line, grounds, Spent::default()),
        };
        last = Some((run, cost));
        candidates.extend(cost.map(|cost| (cost, run)));
    }
    shape.needs.fits(&(host.usable() - before.used() + most_freed(view, &candidates, id))).then_some(())?;
    candidates.sort_unstable_by_key(|&(cost, _)| cost);

    let (mut chosen, mut load, mut grant) = (Vec::<Choice>::new(), before.clone(), None);
    for (cost, run) in candidates {
        let taken = || chosen.iter().flat_map(|choice| &choice.runs);
        if !relieves(run, lacking(&load)) || taken().any(|other| other.serial() == run.serial()) {
            continue;
        }
        let pool_of = |run: &Run| run.charge().map(|charge| charge.pool);
        let spent = Spent {
            of_its_pool: taken().filter(|other| pool_of(other) == pool_of(run)).map(|other| other.resources()).sum(),
            runs_of_its_job: taken().filter(|other| other.task().job == run.task().job).count(),
        };
        let is_first_of_pool = spent.of_its_pool == Resources::ZERO;
        let cost = if is_first_of_pool { Some(cost) } else { order::cost_of_evicting(view, run, line, grounds, spent) };
        let Some(cost) = cost else { continue };
        let choice = Choice { cost, runs: order::casualties(view, run).collect() };
        choice.leave(id, &mut load);
        chosen.push(choice);
        grant = pair.fit_beside(&load).ok();
        if grant.is_some() {
            break;
        }
    }
    let mut grant = grant?;
    for spared in (0..chosen.len() - 1).rev() {
        let mut load = before.clone();
        for (_, choice) in chosen.iter().enumerate().filter(|&(position, _)| position != spared) {
            choice.leave(id, &mut load);
        }
        if let Ok(smaller) = pair.fit_beside(&load) {
            grant = smaller;
            chosen.remove(spared);
        }
    }
    let dearest = chosen.iter().map(|choice| choice.cost).max()?;
    let victims: Vec<_> = chosen.iter().flat_map(|choice| &choice.runs).map(|run| run.serial()).collect();
    Some(Clearing { seat: Seat { host: id, grant }, cost: Cost { runs: victims.len(), ..dearest }, victims })
}

/// What the host would gain if all of these went.
fn most_freed(view: &View, candidates: &[(Cost, &Run)], host: HostId) -> Resources {
    if candidates.iter().any(|(_, run)| run.is_in_gang()) {
        // The rest of a gang goes too, whether or not it is among them.
        return view.hosts[host].usable();
    }
    candidates.iter().map(|(_, run)| run.resources()).sum()
}

impl Choice<'_> {
    /// Takes those of its runs that are on this host out of the host's load.
    fn leave(&self, host: HostId, load: &mut Load) {
        for run in self.runs.iter().filter(|run| run.host() == host) {
            load.remove(run.record());
        }
    }
}
