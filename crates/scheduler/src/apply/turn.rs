//! One step of scheduling.

use keirin_model::Time;

use super::{engines, evicting, filing, holds, hosts, launch, pools, preparing, settle, state::State};
use crate::{
    agenda::{Change, LineState, Timer},
    books::holds::HoldKind,
    decide::{
        admission::{self, Outlook},
        backfill::{self, Applicant, Prospects},
        batch, broken_hosts, now, order, waking,
    },
    ids::{HostId, LineId, PoolId, ROOT},
    terms::{CapKind, Seat},
};

/// When there is next something to try, leaving timers aside.
pub(crate) fn next_turn(state: &State) -> Option<Time> {
    let agenda = &state.agenda;
    let is_pressing = agenda.queue.has_work()
        || agenda.gains.first_unseen().is_some()
        || state.books.hosts.has_grown()
        || agenda.reclaims.has_work();
    let due = if is_pressing { Some(state.now) } else { pools::division_due(state) };
    due.zip(state.books.brakes.next_launch()).map(|(due, allowed)| due.max(allowed))
}

/// Does one small piece of work: it tries a line, or else shows a host to the sleepers, or else looks at a pool that may be
/// owed room. False if there was none.
pub(super) fn take_turn(state: &mut State) -> bool {
    if next_turn(state).is_none_or(|turn| turn > state.now) {
        return false;
    }
    catch_up(state);
    let pools = &state.books.pools;
    let line = state.agenda.queue.next_awake(|line| order::standing(pools, line), |line| order::streak(pools, line));
    match (line, state.agenda.gains.first_unseen()) {
        (Some(line), _) => try_line(state, line),
        (None, Some(host)) if wake_for(state, host, None) => {}
        (None, Some(host)) => state.agenda.gains.mark_seen(host),
        (None, None) => evicting::consider_next(state),
    }
    true
}

/// Tells the agenda of the hosts whose room has grown.
pub(super) fn note_growth(state: &mut State) {
    for host in state.books.hosts.take_grown() {
        state.note(Change::RoomFreed(host));
    }
}

/// Brings up to date all that decides whose turn it is.
fn catch_up(state: &mut State) {
    note_growth(state);
    while let Some((pool, demand)) = state.agenda.queue.pop_impossible_change() {
        state.books.pools.set_impossible(pool, demand);
    }
    // With one pool there is no order to get right, so its entitlement can wait for a lull.
    let may_wait = state.books.pools.is_undivided()
        && state.agenda.queue.has_awake()
        && state.books.hosts.capacity() == state.books.pools[ROOT].entitlement();
    if !may_wait && pools::division_due(state).is_some_and(|due| due <= state.now) {
        pools::divide(state);
    }
    while let Some(pool) = state.agenda.queue.first_loosened() {
        let lines = admission::lines_let_through(&state.view(), pool);
        state.agenda.queue.wake_capped(pool, lines);
    }
}

fn try_line(state: &mut State, id: LineId) {
    let (view, line) = (state.view(), &state.agenda.queue[id]);
    if let Some(capped) = admission::cap_on(&view, line, Outlook::Now) {
        let waiting = admission::state_at(&view, line, capped);
        state.agenda.queue.forget_announcement(id);
        if capped.cap.kind == CapKind::Budget {
            await_next_period(state, capped.cap.pool);
        }
        return set_aside(state, id, waiting);
    }
    match search(state, id) {
        Ok(seats) => take_seats(state, id, seats),
        Err(missing) => {
            state.agenda.queue.note_missing(id, missing, state.agenda.gains.count());
            engines::announce_demand(state, id);
            set_aside(state, id, now::state_without_room(&state.agenda.queue[id]));
        }
    }
}

/// For a pool whose budget is spent. That is stored at once, so that a restart of the server lets nothing more start.
fn await_next_period(state: &mut State, pool: PoolId) {
    // A budget of nothing is as spent in the next period as in this one.
    let budget = state.books.pools[pool].spec().budget;
    if budget
        .is_some_and(|budget| [budget.cpu_hours, budget.gpu_hours].into_iter().flatten().any(|hours| hours.0 == 0.0))
    {
        return;
    }
    let (_, end) = state.books.pools.reading(pool, state.now).period;
    let due = Some(state.books.clocks.offset().to_steady(end));
    if state.agenda.timers.due(Timer::Budget(pool)) != due {
        state.agenda.timers.set(Timer::Budget(pool), due);
        state.books.pools.store_meter(pool);
    }
}

/// Seats for the line's unit, or else how many are missing at the least.
fn search(state: &mut State, id: LineId) -> Result<Vec<Seat>, u32> {
    preparing::prepare_search(state, id);
    let now::Search { seats, cursor } = now::search(&state.view(), &state.agenda.queue[id]);
    state.agenda.queue.note_search(id, cursor, seats.as_ref().is_err_and(|unseated| unseated.gave_up));
    seats.map_err(|unseated| unseated.missing)
}

fn set_aside(state: &mut State, id: LineId, waiting: LineState) {
    state.agenda.queue.set_state(id, waiting);
    if !waiting.is_asleep() {
        holds::release_backfill(state, id);
    }
    state.note(Change::LineSetAside(state.agenda.queue[id].pool));
}

/// Launches the line's unit, unless something should come first. The line then stays awake, and is tried again.
fn take_seats(state: &mut State, id: LineId, seats: Vec<Seat>) {
    if state.agenda.queue.has_asleep() && makes_way_for_sleeper(state, id, &seats) {
        return;
    }
    let shorter = backfill::shorter_job(&state.view(), &state.agenda.queue[id], seats[0].host);
    let (id, seats) = shorter.and_then(|shorter| Some((shorter, search(state, shorter).ok()?))).unwrap_or((id, seats));
    let host = seats[0].host;
    if let Some((task, until)) = broken_hosts::wait_for_another_host(&state.view(), &state.agenda.queue[id], host) {
        filing::put_off(state, task, until);
        settle::job_changed(state, task.job);
        hosts::judge(state, host, task.job);
    } else if state.books.brakes.allow_launch(state.now, host) {
        let most = batch::size(&state.view(), &state.agenda.queue[id], &seats[0]);
        launch::launch(state, id, seats, most);
    } else {
        // The room that it waits with may be given back meanwhile.
        state.agenda.queue.forget_announcements();
    }
}

/// True if a sleeper was woken to have this room, or if room was held for one that the line would pass.
fn makes_way_for_sleeper(state: &mut State, id: LineId, seats: &[Seat]) -> bool {
    // Sleepers are woken one at a time, so one that goes first may not have seen this room yet.
    for alike in seats.chunk_by(|one, other| one.host == other.host) {
        if state.agenda.gains.is_unseen(alike[0].host) && wake_for(state, alike[0].host, Some(id)) {
            return true;
        }
    }
    preparing::sort_sleepers(state);
    let applicant = backfill::applicant_against(&state.view(), &state.agenda.queue[id], seats[0].host);
    applicant.map(|applicant| hold_room_for(state, applicant)).is_some()
}

fn hold_room_for(state: &mut State, Applicant { line, displaces }: Applicant) {
    state.agenda.queue.count_plan();
    preparing::refresh_eligible(state, line);
    match backfill::prospects(&state.view(), &state.agenda.queue[line]) {
        Prospects::Seats(seats) => {
            if let Some(hold) = displaces {
                holds::release(state, hold);
            }
            holds::add(state, HoldKind::Backfill, line, seats, state.now + holds::FIRST_REVIEW);
        }
        // It is set aside in the right way when it is tried.
        Prospects::Capped => state.agenda.queue.set_state(line, LineState::Awake),
        Prospects::Nothing => state.agenda.queue.set_unholdable(line, !state.books.holds.is_empty()),
    }
}

/// Wakes the first sleeper that could use this host, unless `rival` goes before it. False if none was woken.
fn wake_for(state: &mut State, host: HostId, rival: Option<LineId>) -> bool {
    if !state.agenda.queue.has_asleep() {
        return false;
    }
    preparing::sort_sleepers(state);
    loop {
        let (view, queue) = (state.view(), &state.agenda.queue);
        let goes_first =
            |sleeper: &_| rival.is_none_or(|rival| order::goes_before(&state.books.pools, sleeper, &queue[rival]));
        let Some(sleeper) = waking::first_sleeper_for(&view, host).filter(|sleeper| goes_first(sleeper)) else {
            return false;
        };
        let (line, seats) = (sleeper.id, waking::most_seats(&view, sleeper, host));
        if state.agenda.queue.offer_seats(line, seats, state.agenda.gains.latest_of(host)) {
            return true;
        }
    }
}
