//! When room will come free, by the timeouts of what runs now.

use keirin_model::{JobKind, Time};

use super::view::View;
use crate::{
    books::{
        holds::{Hold, UNKNOWN},
        hosts::Load,
        runs::Run,
    },
    ids::HostId,
};

pub(crate) fn expected_end(view: &View, run: &Run) -> Time {
    let record = run.record();
    let end = match record.stop() {
        _ if record.unreachable.is_some() => None,
        Some(stop) => stop.since.map(|since| since + stop.grace),
        None => run.timeout().map(|timeout| record.started.unwrap_or(record.placed) + timeout),
    };
    end.map_or(UNKNOWN, |end| end.max(view.now))
}

pub(super) fn load_without(view: &View, host: HostId, is_gone: impl Fn(&Run) -> bool) -> Load {
    let mut load = view.hosts[host].load().clone();
    for run in view.runs_on(host).filter(|run| is_gone(run)) {
        load.remove(run.record());
    }
    load
}

/// Adds to a host's load the tasks that a hold keeps room for there.
pub(super) fn add_held(load: &mut Load, hold: &Hold, host: HostId) {
    for grant in hold.grants_on(host) {
        load.add(Some(hold.job()), grant);
    }
}

/// The host's runs that will end by themselves, the soonest first. A service's will not.
pub(super) fn runs_by_end<'a>(view: &View<'a>, host: HostId) -> Vec<(Time, &'a Run)> {
    let will_end = |run: &&Run| run.is_stopping() || run.charge().is_none_or(|charge| charge.kind == JobKind::Batch);
    let mut runs: Vec<_> = view.runs_on(host).filter(will_end).map(|run| (expected_end(view, run), run)).collect();
    runs.sort_by_key(|&(end, _)| end);
    runs
}

/// When the hold's room on this host will be free.
pub(crate) fn readiness(view: &View, hold: &Hold, id: HostId) -> Time {
    let (host, needs) = (view.hosts.get(id), hold.needs_on(id));
    // One task can be tried whole, with its ports, devices and neighbours.
    let fits = |load: &Load| match hold.unit().is_gang {
        true => needs.fits(&(host.usable() - load.used())),
        false => view.pair(hold.unit().shape(), host).fit_beside(load).is_ok(),
    };
    let (mut load, mut ready, mut runs) = (host.load().clone(), view.now, runs_by_end(view, id).into_iter());
    while ready != UNKNOWN && !fits(&load) {
        ready = runs.next().inspect(|(_, run)| load.remove(run.record())).map_or(UNKNOWN, |(end, _)| end);
    }
    ready
}
