//! Starting a unit on the seats that were found for it.

use keirin_model::{
    EventKind, RunId, TaskId,
    engine::{Command, Launch},
    record::{RunRecord, TaskStatus},
};

use super::{
    filing::{self, Cause},
    holds, kills, settle,
    state::State,
    volumes,
};
use crate::{
    agenda::Change,
    books::{Books, runs::Run},
    decide::launches,
    ids::{LineId, Serial},
    terms::Seat,
};

/// Gives these seats to the next unit of the line's first job.
pub(super) fn launch_unit(state: &mut State, line: LineId, seats: Vec<Seat>) {
    let (id, pool, unit) =
        (state.agenda.queue[line].first().job, state.agenda.queue[line].pool, state.agenda.queue[line].unit.clone());
    let was_evicted_for = holds::redeem(state, line, seats[0].host).map(|hold| hold.is_eviction());
    let others_wait = || state.books.pools.iter().any(|(other, waiting)| other != pool && waiting.demand().tasks > 0);
    let waited_its_turn = was_evicted_for == Some(false) && others_wait();
    state.agenda.queue.note_served(line, state.now);

    let tasks = state.books.jobs[id].next_tasks(&unit);
    let (status, first) = (state.books.jobs[id].status_at_launch(&tasks), state.outbox.last_run().0 + 1);
    for (&index, seat) in tasks.iter().zip(seats) {
        place(state, TaskId { job: id, index }, status, seat, waited_its_turn);
    }
    let runs = (first..=state.outbox.last_run().0).map(Serial);
    let mut ranks =
        if unit.is_gang { launches::ranks(&state.view(), &state.books.jobs[id]) } else { Default::default() };
    for serial in runs.clone() {
        let run = &state.books.runs[serial];
        let launch = launches::launch_of(&state.view(), &state.books.jobs[id], run.record());
        let launch = Launch { rank: ranks.remove(&run.task().index), ..launch };
        state.outbox.command(state.books.hosts[run.host()].engine(), Command::Launch(launch));
    }
    state.note(Change::Holdings(pool));
    if state.agenda.reclaims.note_launch(pool, runs, was_evicted_for == Some(true), state.now) {
        state.note(Change::EvictionsDue(pool));
    }
    if state.books.jobs[id].is_service() {
        filing::file_service_task(state, TaskId { job: id, index: tasks[0] }, &unit, false, Cause::Launch);
        settle::job_changed(state, id);
    } else {
        filing::file_batch_job(state, id, Cause::Launch);
        state.outbox.write_job(id);
    }
}

/// Makes one run, and books it on its host, its job and its pool.
fn place(state: &mut State, task: TaskId, status: TaskStatus, Seat { host, grant }: Seat, waited_its_turn: bool) {
    let serial = state.outbox.new_run();
    volumes::claim(state, task, host);
    let Books { jobs, hosts, pools, runs, engines, .. } = &mut state.books;
    let job = &mut jobs[task.job];
    job.place_task(task.index, status);
    job.attach_run(task.index, serial, (hosts[host].labels(), hosts.relabellings()));
    let (definition, charge) = (job.version(status.version), job.charge(task.index, status.version));
    hosts.launch(host, serial, definition, &grant);
    pools.charge(charge.pool, &grant.resources, charge.class, 1);
    let id = RunId { serial: serial.0, task, incarnation: state.incarnation };
    let record = RunRecord {
        version: status.version,
        merges_output: engines[hosts[host].engine()].merges_output,
        ports: grant.ports.into(),
        gpus: grant.gpus.into(),
        ..RunRecord::new(id, status.attempts, hosts[host].site().clone(), grant.resources, state.now)
    };
    runs.insert(Run::launched(record, host, charge, job.spec().timeout, waited_its_turn));
    if !definition.spec.labels.is_empty() {
        state.note(Change::NeighbourArrived(host));
    }
    kills::run_changed(state, serial, EventKind::Placed);
}
