//! Whether a line's task can be launched on a host now, where some of the room may be held for others.

use keirin_model::{Resources, Time};

use super::{
    forecast::{add_held, expected_end, load_without},
    order,
    view::View,
};
use crate::{
    agenda::Line,
    books::{holds::Hold, hosts::Host, runs::Run},
    ids::HostId,
    terms::{Grant, Shape},
};

/// What a task of this line would be given on this host now, if it has room that is not held for others.
pub(super) fn fit(view: &View, line: &Line, shape: &Shape, id: HostId) -> Option<Grant> {
    let grant = fit_despite_holds(view, shape, view.hosts.get(id))?;
    (view.holds.on(id).is_empty() || spares_holds(view, line, shape, id)).then_some(grant)
}

/// Whether some task of the line's unit fits on this host now.
pub(crate) fn fits(view: &View, line: &Line, id: HostId) -> bool {
    line.unit.shapes().any(|shape| fit(view, line, shape, id).is_some())
}

pub(super) fn fit_despite_holds(view: &View, shape: &Shape, host: &Host) -> Option<Grant> {
    view.count_visit();
    view.pair(shape, host).fit_now()
}

/// No task that needs more than this fits on the host, if all the holds there are in its way.
pub(super) fn most_beside_holds(view: &View, id: HostId) -> Resources {
    let holds = || view.holds.on(id).iter().map(|&hold| &view.holds[hold]);
    let Some(then) = first_needed(holds()) else { return Resources::MAX };
    let staying = view.runs_on(id).filter(|run| !is_gone_by(view, run, then)).map(Run::resources);
    view.hosts[id].usable() - staying.chain(holds().map(|hold| hold.needs_on(id))).sum()
}

/// When the first of these holds needs its room, if that is known. `None` if there are none.
fn first_needed<'a>(holds: impl Iterator<Item = &'a Hold>) -> Option<Option<Time>> {
    holds.map(|hold| hold.start().filter(|_| !hold.is_eviction())).min()
}

fn is_gone_by(view: &View, run: &Run, then: Option<Time>) -> bool {
    run.is_stopping() && !run.record().replaced || then.is_some_and(|then| expected_end(view, run) <= then)
}

/// The holds on the host that the line must leave alone, and that a run of it would outlast.
pub(super) fn holds_in_the_way<'a>(view: &'a View, line: &'a Line, host: HostId) -> impl Iterator<Item = &'a Hold> {
    let ends_in_time = |hold: &Hold| {
        // With no forecast, a run may be as long as the wait has been, which at most doubles the wait.
        let time_left = hold.start().map_or(hold.waited(), |start| start - view.now);
        !hold.is_eviction() && line.timeout.is_some_and(|timeout| timeout <= time_left)
    };
    let binding = view.holds.on(host).iter().filter(|&&id| order::binds(view, id, line));
    binding.map(|&id| &view.holds[id]).filter(move |hold| !ends_in_time(hold))
}

/// Whether a task can start on this host without putting off any unit that room is held for there: it ends before that
/// room is needed, or still fits beside the unit then.
fn spares_holds(view: &View, line: &Line, shape: &Shape, id: HostId) -> bool {
    let holds: Vec<_> = holds_in_the_way(view, line, id).collect();
    let Some(then) = first_needed(holds.iter().copied()) else { return true };
    // A run that was evicted because the unit must be apart from it would otherwise come straight back.
    let is_shunned = |hold: &&Hold| {
        hold.is_eviction() && hold.unit().shapes().any(|shape| shape.shuns(&view.first_job(line).spec().labels))
    };
    if holds.iter().any(is_shunned) {
        return false;
    }
    let mut load = load_without(view, id, |run| is_gone_by(view, run, then));
    for hold in holds {
        add_held(&mut load, hold, id);
    }
    view.pair(shape, view.hosts.get(id)).fit_beside(&load).is_ok()
}
