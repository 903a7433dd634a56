//! Following steps of the wall clock. The scheduler's own time is steady, so they move only schedules and what is shown.

use keirin_model::{
    Duration, EventKind, Time,
    clock::{Clock, Offset, Reading, Step},
};

use super::{schedules, state::State};
use crate::{
    agenda::{Change, Timer},
    books::clocks::Record,
};

pub(crate) fn set_clock(state: &mut State, clock: Clock) {
    if state.books.clocks.replace(clock) {
        follow_offset(state);
    }
}

pub(crate) fn read_clock(state: &mut State, reading: Reading) -> Time {
    state.advance(state.books.clocks.clock().steady(reading));
    if let Some(step) = state.books.clocks.observe(reading) {
        let (direction, size) = match step {
            Step::Forward(size) => ("forward", size),
            Step::Back(size) => ("back", size),
        };
        // To the nearest second, or a step of an hour could read as 59m59s.
        let size = if size.0 < 1000 { size } else { Duration::seconds((size.0 + 500) / 1000) };
        let message = format!(
            "the system clock was stepped {direction} by {size}, to {}; schedules and shown times follow it, and \
             timeouts and other durations do not",
            state.view().wall_now()
        );
        state.tell(EventKind::Warning, None, message);
        follow_offset(state);
    }
    state.now
}

fn follow_offset(state: &mut State) {
    for id in state.books.jobs.named_ids() {
        schedules::await_tick(state, id);
    }
    rewrite(state, |_| true);
    state.advance(state.now);
    // The periods of budgets are on the wall clock.
    if state.books.pools.iter().any(|(_, pool)| pool.spec().budget.is_some()) {
        state.note(Change::BudgetRenewed);
    }
}

/// Has each live job and run stored again whose offset, as it was loaded, is out of date.
///
/// Clients work out how long something has run from its start and their own clock, so a live record must be stored with
/// the current offset. One that has ended keeps the offset that it ended with.
pub(super) fn rewrite(state: &mut State, is_outdated: impl Fn(Offset) -> bool) {
    let books = &mut state.books;
    let jobs = books.jobs.iter().filter(|job| is_outdated(job.stored().clock_offset)).map(|job| Record::Job(job.id()));
    let runs =
        books.runs.iter().filter(|run| is_outdated(run.record().clock_offset)).map(|run| Record::Run(run.serial()));
    books.clocks.set_outdated(jobs.chain(runs).collect());
    if books.clocks.has_outdated() {
        state.agenda.timers.add(Timer::Rewrite, state.now);
    }
}

pub(super) fn rewrite_some(state: &mut State) {
    for record in state.books.clocks.take_outdated() {
        match record {
            Record::Job(id) => state.outbox.write_job(id),
            Record::Run(serial) => state.outbox.write_run(serial),
        }
    }
    if state.books.clocks.has_outdated() {
        state.agenda.timers.add(Timer::Rewrite, state.now + Duration(1));
    }
}
