//! Making, reviewing and releasing holds.

use keirin_model::{
    Duration, Time,
    engine::{Command, Demand},
};

use super::state::State;
use crate::{
    agenda::{Change, Timer},
    books::holds::{Hold, HoldKind},
    decide::{backfill, forecast},
    ids::{HoldId, HostId, LineId, ROOT},
    terms::Seat,
};

/// A hold is reviewed when it has lasted this long, and then each time that it has lasted twice as long.
pub(super) const FIRST_REVIEW: Duration = Duration::seconds(10);
const LAST_REVIEW: Duration = Duration::minutes(60 * 24 * 60);
/// From this age on, a hold with no forecast, for more than its pool's share, is waived at each review for the work that
/// other pools are entitled to. Otherwise it could keep their room idle for ever.
const WAIVED_AFTER: Duration = Duration::minutes(60);

pub(super) fn add(state: &mut State, kind: HoldKind, line: LineId, seats: Vec<Seat>, review: Time) -> HoldId {
    let (line, books) = (&state.agenda.queue[line], &mut state.books);
    let job = books.jobs[line.first().job].definition().clone();
    if kind == HoldKind::Eviction {
        books.pools.promise(line.pool, &line.unit.usage);
    }
    let id = books.holds.add(Hold::new(kind, (line.id, line.pool, line.unit.clone()), job, seats, state.now));
    state.agenda.timers.set(Timer::Hold(id), Some(review));
    for host in state.books.holds[id].hosts().collect::<Vec<_>>() {
        tell_engine(state, host, true);
        update_readiness(state, id, host);
    }
    id
}

pub(super) fn release(state: &mut State, id: HoldId) -> Option<Hold> {
    let hold = state.books.holds.remove(id)?;
    state.agenda.timers.set(Timer::Hold(id), None);
    if hold.is_eviction() {
        state.books.pools.end_promise(hold.pool(), &hold.unit().usage);
    }
    for host in hold.hosts() {
        tell_engine(state, host, false);
    }
    state.note(Change::HoldReleased(&hold));
    Some(hold)
}

/// An engine that rations room keeps what comes free on a held host. Only a host's first hold, and the end of its last,
/// are news to it.
fn tell_engine(state: &mut State, id: HostId, is_held: bool) {
    let host = &state.books.hosts[id];
    if host.is_rationed() && state.books.holds.on(id).len() == usize::from(is_held) {
        state.outbox.command(host.engine(), Command::Hold { host: host.name().clone(), is_held });
        // Those that the hold kept off may want what was declined meanwhile.
        if !is_held && state.books.engines.knows_of_demand(host.engine()) {
            state.outbox.command(host.engine(), Command::Demand(Demand::New));
        }
    }
}

pub(super) fn release_backfill(state: &mut State, line: LineId) {
    if let Some(hold) = state.books.holds.backfill_of(line) {
        release(state, hold);
    }
}

/// Lets go of the hold that a unit which starts on `host` stands for, and gives it.
pub(super) fn redeem(state: &mut State, line: LineId, host: HostId) -> Option<Hold> {
    let holds = &state.books.holds;
    let last = holds.of(line).last()?;
    let id = *holds.on(host).iter().find(|&&hold| holds[hold].line() == line).unwrap_or(last);
    release(state, id)
}

/// A line keeps no more holds than it has units.
pub(super) fn trim(state: &mut State, line: LineId) {
    let units = state.agenda.queue.get(line).map_or(0, |line| line.units);
    while let holds @ &[.., last] = state.books.holds.of(line)
        && holds.len() as u64 > units
    {
        release(state, last);
    }
}

/// For a host that has changed. Lets go of the holds that it can no longer meet.
pub(super) fn check_on(state: &mut State, host: HostId) {
    for id in state.books.holds.on(host).to_vec() {
        if backfill::can_still_meet(&state.view(), &state.books.holds[id], host) {
            update_readiness(state, id, host);
        } else {
            release(state, id);
        }
    }
}

/// For after a run on this host has ended, or been told to.
pub(super) fn update_forecasts(state: &mut State, host: HostId) {
    for position in 0..state.books.holds.on(host).len() {
        update_readiness(state, state.books.holds.on(host)[position], host);
    }
}

fn update_readiness(state: &mut State, id: HoldId, host: HostId) {
    if !state.books.holds[id].is_eviction() {
        let ready = forecast::readiness(&state.view(), &state.books.holds[id], host);
        state.books.holds.set_readiness(id, host, ready);
    }
}

pub(super) fn review(state: &mut State, mut id: HoldId) {
    let (hold, now) = (&state.books.holds[id], state.now);
    if hold.is_eviction() {
        state.agenda.reclaims.note_setback(hold.pool(), now);
        release(state, id);
        return;
    }
    let (since, waited) = (hold.since(), now - hold.since());
    if backfill::is_overdue(hold, waited) {
        close_evictions_if_at_rest(state);
        let Some(old) = release(state, id) else { return };
        let Some(seats) = backfill::seats_elsewhere(&state.view(), &old) else { return };
        id = add(state, HoldKind::Backfill, old.line(), seats, now);
    }
    let is_waived = waited >= WAIVED_AFTER && state.books.holds[id].start().is_none();
    state.books.holds.review(id, since, now, is_waived);
    state.agenda.timers.set(Timer::Hold(id), (waited < LAST_REVIEW).then_some(now + waited));
    for host in state.books.holds[id].hosts().collect::<Vec<_>>() {
        update_readiness(state, id, host);
        // It lets longer runs in now.
        state.note(Change::RoomFreed(host));
    }
}

/// An overdue hold is about to move, and will again at doubling intervals. Each move may let a task in or change which
/// victims would do. If that could start evictions, they would come hours after anything that users saw.
fn close_evictions_if_at_rest(state: &mut State) {
    let (pools, agenda) = (&state.books.pools, &mut state.agenda);
    if !agenda.reclaims.has_work()
        && pools[ROOT].promised().runs + pools[ROOT].leaving().runs == 0
        && pools.iter().all(|(pool, _)| agenda.timers.due(Timer::Reclaim(pool)).is_none())
    {
        agenda.reclaims.close();
    }
}
