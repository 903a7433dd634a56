//! Drawing every consequence of what has happened to a service's tasks.

use std::sync::Arc;

use keirin_model::{JobId, TaskId, engine::EngineId};

use super::{
    filing::{self, Cause},
    holds, rollout,
    state::State,
    stopping,
};
use crate::{
    agenda::{Change, LineState, Timer},
    books::{Books, holds::HoldKind},
    decide::{
        backfill,
        services::{self, Assessment, Step},
    },
    ids::HostId,
    terms::Unit,
};

pub(super) fn tend(state: &mut State, id: JobId) {
    state.note(Change::ServiceTended);
    state.books.jobs[id].touch_due(state.now);
    loop {
        let touched = state.books.jobs[id].take_touched();
        if touched.is_empty() {
            let Some(step) = services::next_step(&state.view(), &state.books.jobs[id]) else { break };
            take_step(state, id, step);
        }
        for index in touched.into_iter().flatten() {
            look_at(state, TaskId { job: id, index });
        }
    }
    let deadline = state.books.jobs[id].rollout_deadline().filter(|_| !services::rollouts_are_held(&state.view()));
    let wake = state.books.jobs[id].finish_tending();
    state.agenda.timers.set(Timer::Job(id), wake.into_iter().chain(deadline).min());
}

fn take_step(state: &mut State, id: JobId, step: Step) {
    match step {
        Step::Move(serial, reason) => stopping::stop_run(state, serial, reason, None),
        Step::LookAgain(index) => state.books.jobs[id].touch(index..index + 1),
        Step::Update(index) => rollout::update_task(state, id, index),
        Step::FinishRollout => rollout::finish(state, id),
        Step::FailRollout { cause } => rollout::fail(state, id, &cause),
    }
}

fn look_at(state: &mut State, task: TaskId) {
    let TaskId { job, index } = task;
    match services::assess(&state.view(), &state.books.jobs[job], index) {
        Assessment::Remove => stopping::remove_tasks(state, job, index..index + 1),
        Assessment::Relabel => state.books.jobs[job].relabel_task(index),
        Assessment::Record(findings) => {
            state.books.jobs[job].record_findings(index, findings, state.now);
            let unit = findings.is_ready.then(|| unit_for(&mut state.books, task));
            set_ready(state, task, unit);
        }
    }
}

/// What the task is queued as: its version's unit, or one that is tied to a host.
fn unit_for(books: &mut Books, task: TaskId) -> Arc<Unit> {
    let home = volume_home(books, task);
    let (job, engines) = (&mut books.jobs[task.job], books.engines.infos());
    let unit = job.unit_at_version(task.index, books.pools[job.pool()].placements(), engines);
    let post = job.service().and_then(|service| service.posts().get(&task.index).copied());
    let returning = job.service().and_then(|service| service.returning(task.index)).map(|(host, _)| host);
    match home.or(post).or(returning) {
        Some(host) => Arc::new(unit.tied_to(host, home.is_some(), engines)),
        None => unit,
    }
}

/// The host that has the task's volumes. If its engine has left the config, that is a stand-in that never comes up.
fn volume_home(books: &mut Books, task: TaskId) -> Option<HostId> {
    let volumes = books.volumes.of_task(books.jobs[task.job].spec(), task.index)?;
    Some(match books.engines.named(&volumes.engine) {
        Some(engine) => books.hosts.find_or_add(engine, &volumes.host),
        None => books.hosts.find_or_add(EngineId(0), &format!("{}/{}", volumes.engine, volumes.host).into()),
    })
}

fn set_ready(state: &mut State, task: TaskId, unit: Option<Arc<Unit>>) {
    let before = state.books.jobs[task.job].ready_as(task.index).cloned();
    if before == unit {
        return;
    }
    if let Some(before) = before {
        filing::file_service_task(state, task, &before, false, Cause::Other);
    }
    if let Some(unit) = unit {
        filing::file_service_task(state, task, &unit, true, Cause::Other);
        keep_room_in_place(state, task, &unit);
    }
}

/// Holds the room that a task's old run has just left, or lets the task go anywhere if it does not fit there.
fn keep_room_in_place(state: &mut State, task: TaskId, unit: &Arc<Unit>) {
    let Some((host, until)) = state.books.jobs[task.job].service().and_then(|service| service.returning(task.index))
    else {
        return;
    };
    let line = state.agenda.queue.of_job(task.job).find(|(line, _)| line.unit == *unit).map(|(line, _)| line.id);
    match line.zip(backfill::seat_in_place(&state.view(), unit.shape(), host)) {
        Some((line, seat)) => {
            holds::release_backfill(state, line);
            holds::add(state, HoldKind::Eviction, line, vec![seat], until);
            state.agenda.queue.set_state(line, LineState::Awake);
        }
        None => state.books.jobs[task.job].set_returning(task.index, None),
    }
}
