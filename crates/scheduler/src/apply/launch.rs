//! Starting tasks on the seats that were found for them.

use std::ops::Range;

use keirin_model::{
    Event, EventKind, JobId, RunId, TaskId,
    engine::{Command, Launch},
    record::{RunRecord, TaskStatus},
};

use super::{
    filing::{self, Cause},
    holds, settle,
    state::State,
    volumes,
};
use crate::{
    agenda::Change,
    books::{Books, runs::Run},
    decide::{deadlines, launches},
    ids::{LineId, Serial},
    terms::Seat,
};

/// Gives these seats to the next unit of the line's first job. Up to `most` single tasks get one like it each.
pub(super) fn launch(state: &mut State, line: LineId, seats: Vec<Seat>, most: u32) {
    let waiting = &state.agenda.queue[line];
    let (id, pool, unit) = (waiting.first().job, waiting.pool, waiting.unit.clone());
    let was_evicted_for = holds::redeem(state, line, seats[0].host).map(|hold| hold.is_eviction());
    let others_wait = || state.books.pools.iter().any(|(other, waiting)| other != pool && waiting.demand().tasks > 0);
    let waited_its_turn = was_evicted_for == Some(false) && others_wait();

    let (job, first) = (&state.books.jobs[id], state.outbox.last_run().0 + 1);
    let (tasks, status) = job.next_alike(&unit, most);
    if unit.is_gang {
        let members = job.next_tasks(&unit);
        let status = job.gang_status(&members);
        for (index, seat) in members.into_iter().zip(&seats) {
            place(state, id, index..index + 1, status, seat, waited_its_turn);
        }
    } else {
        place(state, id, tasks.clone(), status, &seats[0], waited_its_turn);
    }
    let runs = (first..=state.outbox.last_run().0).map(Serial);
    command(state, id, runs.clone(), unit.is_gang);

    state.agenda.queue.note_served(line, if unit.is_gang { 1 } else { tasks.len() as u64 }, state.now);
    state.note(Change::Holdings(pool));
    if state.agenda.reclaims.note_launch(pool, runs, was_evicted_for == Some(true), state.now) {
        state.note(Change::LaunchedWhileShort(pool));
    }
    if state.books.jobs[id].is_service() {
        filing::file_service_task(state, TaskId { job: id, index: tasks.start }, &unit, false, Cause::Launch);
        settle::job_changed(state, id);
    } else {
        filing::file_batch_job(state, id, Cause::Launch);
        state.outbox.write_job(id);
    }
}

/// Makes a run for each of these tasks, which are alike and had this status, and books them on the seat's host, their job
/// and their pool.
fn place(state: &mut State, id: JobId, tasks: Range<u32>, status: TaskStatus, seat: &Seat, waited_its_turn: bool) {
    let (Seat { host, grant }, count) = (seat, tasks.len() as u64);
    let first = state.outbox.new_runs(count);
    let serials = (first.0..first.0 + count).map(Serial);
    volumes::claim(state, TaskId { job: id, index: tasks.start }, *host);
    let deadline = deadlines::start_deadline(&state.view(), *host, state.now);

    let Books { jobs, hosts, pools, runs, engines, .. } = &mut state.books;
    let job = &mut jobs[id];
    let (attempt, charge) = (job.place_tasks(tasks.clone(), status), job.charge(tasks.start, status.version));
    hosts.launch(*host, serials.clone(), job.version(status.version), grant);
    pools.charge(charge.pool, &grant.resources.times(count), charge.class, count);
    pools.note_turn(charge.pool, first.0);
    let place = &hosts[*host];
    for (index, serial) in tasks.zip(serials) {
        job.attach_run(index, serial, (place.labels(), hosts.relabellings()));
        let run = RunId { serial: serial.0, task: TaskId { job: id, index }, incarnation: state.incarnation };
        let record = RunRecord {
            version: status.version,
            merges_output: engines[place.engine()].merges_output,
            ports: grant.ports.as_slice().into(),
            gpus: grant.gpus.as_slice().into(),
            ..RunRecord::new(run, attempt, place.site().clone(), grant.resources, state.now)
        };
        state.outbox.tell(Event::of_run(state.now, EventKind::Placed, &record));
        state.outbox.write_run(serial);
        state.agenda.deadlines.move_run(serial, None, deadline);
        runs.insert(Run::launched(record, *host, charge, job.spec().timeout, waited_its_turn, deadline));
    }
    if !job.version(status.version).spec.labels.is_empty() {
        state.note(Change::NeighbourArrived(*host));
    }
}

/// Tells the engine to start these runs of one job.
fn command(state: &mut State, id: JobId, runs: impl Iterator<Item = Serial>, is_gang: bool) {
    let (books, job) = (&state.books, &state.books.jobs[id]);
    let mut ranks = if is_gang { launches::ranks(&state.view(), job) } else { Default::default() };
    for run in runs.map(|serial| &books.runs[serial]) {
        let launch =
            Launch { rank: ranks.remove(&run.task().index), ..launches::launch_of(&state.view(), job, run.record()) };
        state.outbox.command(books.hosts[run.host()].engine(), Command::Launch(launch));
    }
}
