//! Holding room for the first job that does not fit, and choosing who may use it meanwhile.

use keirin_model::Duration;

use super::{
    admission::{Outlook, cap_on},
    forecast::add_held,
    later, order, room,
    view::View,
};
use crate::{
    agenda::{Line, LineState},
    books::holds::Hold,
    ids::{HoldId, HostId, LineId},
    terms::{Seat, Shape},
};

/// A hold with no forecast may wait for a run that never ends. From this age on it tries other hosts at each review, and
/// lets the next line have a hold too.
const OVERDUE: Duration = Duration::minutes(10);
/// Each hold keeps room idle, so there are never more than this, however many are overdue.
const MOST_HOLDS: usize = 8;
/// How far down a pool's queue a shorter job is looked for.
pub(super) const BACKFILL_DEPTH: usize = 1000;
/// How many of the lines that have slept longest are asked whether they starve.
const MOST_STARVING: usize = 64;
/// An overdue hold that moves avoids at most this many of the hosts that it was stuck on.
const MOST_SHUNNED: usize = 64;
/// A hold with more hosts than this follows changes of entitlement only at its reviews.
const FEW_HOSTS: usize = 64;

/// A sleeper to hold room for.
pub(crate) struct Applicant {
    pub(crate) line: LineId,
    /// A hold that it has a better right to, and that makes way for its own.
    pub(crate) displaces: Option<HoldId>,
}

/// `line` is about to pass whatever sleeps, on `host`. This is the sleeper that room is to be held for first, if any.
/// The sleepers must have been sorted.
pub(crate) fn applicant_against(view: &View, line: &Line, host: HostId) -> Option<Applicant> {
    let is_put_off = |sleeper: &&Line| {
        order::deserves_hold(view, sleeper, line, || !sleeper.unit.is_gang && room::fits(view, sleeper, host))
    };
    candidates(view, line).filter(is_put_off).find_map(|sleeper| apply_for_hold(view, sleeper))
}

/// Of the sleepers that have no room held for them and could have: the first in the pool that has starved longest, the
/// first of all, and the first in the line's own pool.
fn candidates<'a>(view: &View<'a>, line: &Line) -> impl Iterator<Item = &'a Line> + use<'a> {
    let queue = &view.agenda.queue;
    let has_no_hold = |sleeper: &&Line| view.holds.of(sleeper.id).is_empty();
    let oldest = queue.longest_asleep().take_while(|sleeper| view.now - sleeper.since >= order::STARVING_AFTER);
    let starving = oldest.filter(has_no_hold).take(MOST_STARVING).find(|sleeper| order::is_starving(view, sleeper));
    let mut found = [
        starving.and_then(|starving| queue.asleep_in(starving.pool).find(has_no_hold)),
        queue.asleep_in_order().find(has_no_hold),
        queue.asleep_in(line.pool).find(has_no_hold),
    ];
    for later in [2, 1] {
        if found[later].map(|sleeper| sleeper.id) == found[later - 1].map(|sleeper| sleeper.id) {
            found[later] = None;
        }
    }
    found.into_iter().flatten().filter(|sleeper| sleeper.state == LineState::Asleep { is_unholdable: false })
}

/// `None` if others have all the holds that there may be.
fn apply_for_hold(view: &View, sleeper: &Line) -> Option<Applicant> {
    let holds = view.holds.backfill();
    let overdue = holds.iter().filter(|&&id| is_overdue(&view.holds[id], view.holds[id].waited())).count();
    let is_outranked = |&id: &HoldId| {
        let holder = view.holder(&view.holds[id]);
        if holder.pool == sleeper.pool {
            sleeper.first() < holder.first()
        } else {
            !order::would_bind(view, holder, sleeper)
        }
    };
    let displaces = holds.iter().copied().rfind(is_outranked);
    (displaces.is_some() || holds.len() < (1 + overdue).min(MOST_HOLDS))
        .then_some(Applicant { line: sleeper.id, displaces })
}

pub(crate) fn is_overdue(hold: &Hold, waited: Duration) -> bool {
    waited >= OVERDUE && hold.start().is_none()
}

/// What can be held for a sleeper.
pub(crate) enum Prospects {
    Seats(Vec<Seat>),
    /// It is no longer room that it lacks.
    Capped,
    Nothing,
}

pub(crate) fn prospects(view: &View, sleeper: &Line) -> Prospects {
    if cap_on(view, sleeper, Outlook::Now).is_some() {
        return Prospects::Capped;
    }
    later::plan(view, sleeper, &[]).map_or(Prospects::Nothing, |plan| Prospects::Seats(plan.seats))
}

/// Other seats for the line of an overdue hold that has just been released.
pub(crate) fn seats_elsewhere(view: &View, hold: &Hold) -> Option<Vec<Seat>> {
    let stuck: Vec<_> = hold.hosts_without_forecast().take(MOST_SHUNNED).collect();
    later::plan(view, view.holder(hold), &stuck).ok().map(|plan| plan.seats)
}

/// Of the pool's jobs that could fill the gap before a hold on `host`, the shortest does. It has the most to gain, and
/// gives the room back soonest. This is its line, if that is not `line`.
pub(crate) fn shorter_job(view: &View, line: &Line, host: HostId) -> Option<LineId> {
    let fills_gap = view.holds.on(host).iter().any(|&id| !view.holds[id].is_eviction() && order::binds(view, id, line));
    if !fills_gap || !view.holds.of(line.id).is_empty() {
        return None;
    }
    let length = |line: &Line| line.timeout.unwrap_or(Duration(u64::MAX));
    let peers = view.agenda.queue.lines_of(line.pool).take(BACKFILL_DEPTH).filter(|peer| {
        length(peer) < length(line)
            && peer.first().priority == line.first().priority
            && !peer.unit.is_gang
            && room::fits(view, peer, host)
            && cap_on(view, peer, Outlook::Now).is_none()
    });
    peers.min_by_key(|peer| length(peer)).map(|peer| peer.id)
}

/// The held hosts that lines may have come to be let onto, now that the pools' entitlements have changed.
pub(crate) fn hosts_that_may_open(view: &View) -> Vec<HostId> {
    let holds = view.holds.backfill().iter().map(|&hold| &view.holds[hold]);
    holds
        .filter(|hold| hold.hosts().len() <= FEW_HOSTS && !order::binds_all_other_pools(view, hold))
        .flat_map(Hold::hosts)
        .collect()
}

/// Whether the host, which has changed, could still give the hold its room there.
pub(crate) fn can_still_meet(view: &View, hold: &Hold, id: HostId) -> bool {
    let host = view.hosts.get(id);
    host.is_up()
        && hold.needs_on(id).fits(&host.usable())
        && hold.unit().shapes().any(|shape| view.pair(shape, host).matches().is_ok())
}

/// The seat that a task which is updated in place has on the host that its old run has just left, if it fits there.
pub(crate) fn seat_in_place(view: &View, shape: &Shape, id: HostId) -> Option<Seat> {
    let mut load = view.hosts[id].load().clone();
    for hold in view.holds.on(id).iter().map(|&hold| &view.holds[hold]).filter(|hold| hold.is_eviction()) {
        add_held(&mut load, hold, id);
    }
    view.pair(shape, view.hosts.get(id)).fit_beside(&load).ok().map(|grant| Seat { host: id, grant })
}
