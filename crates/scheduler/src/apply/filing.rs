//! Keeping the queue and the pools' demand in step with what jobs have ready.

use std::sync::Arc;

use keirin_model::{JobId, TaskId, Time};

use super::{holds, state::State};
use crate::{
    agenda::{Change, Timer},
    books::Books,
    ids::PoolId,
    terms::{Demand, Unit},
};

/// Why what a job has ready has changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// Some of it has just been launched, which changes neither entitlements nor anyone's case for evictions.
    Launch,
    Other,
}

pub(super) fn file_batch_job(state: &mut State, id: JobId, cause: Cause) {
    let job = &state.books.jobs[id];
    if job.tasks().counts().pending == 0 && job.counted_demand().tasks == 0 {
        return;
    }
    let (next, demand) = (job.next_units(state.books.engines.infos()), job.demand());
    let filed = state.agenda.queue.of_job(id).next().map(|(line, _)| &line.unit);
    if let Some(old) = filed.filter(|&old| next.as_ref().is_none_or(|(unit, _)| unit != old)).cloned() {
        file_units(state, id, &old, 0, cause);
    }
    if let Some((unit, count)) = next {
        file_units(state, id, &unit, count, cause);
    }
    file_demand(state, id, demand, cause);
}

/// Says whether a service's task is ready as this unit.
pub(super) fn file_service_task(state: &mut State, task: TaskId, unit: &Arc<Unit>, is_ready: bool, cause: Cause) {
    let job = &mut state.books.jobs[task.job];
    let (demand, one) = (*job.counted_demand(), Demand::new(&unit.usage, 1));
    let count = job.set_ready(task.index, unit, is_ready);
    file_units(state, task.job, unit, count, cause);
    file_demand(state, task.job, if is_ready { demand + one } else { demand - one }, cause);
}

fn file_units(state: &mut State, id: JobId, unit: &Arc<Unit>, count: u64, cause: Cause) {
    let job = &state.books.jobs[id];
    let pool = job.pool();
    let Some((line, before)) = state.agenda.queue.set_ready(job, unit, count, state.now) else { return };
    holds::trim(state, line);
    if count == 0 {
        state.note(Change::LineLeft(pool));
    } else if count > before {
        // A task that was evicted comes back to a line as well, but that is no new kind of demand.
        let is_new_line = before == 0
            && state.books.jobs[id].stored().started.is_none()
            && state.agenda.queue[line].jobs().len() == 1;
        state.note(Change::MoreUnitsReady { pool, by_launch: cause == Cause::Launch, is_new_line });
    }
}

fn file_demand(state: &mut State, id: JobId, demand: Demand, cause: Cause) {
    let job = &mut state.books.jobs[id];
    if demand != *job.counted_demand() {
        let before = job.count_demand(demand);
        state.books.pools.change_demand(job.pool(), &before, &demand, cause == Cause::Launch);
    }
}

/// Books a job on another leaf of its pool, with all that it holds and waits for.
pub(super) fn move_job(state: &mut State, id: JobId, to: PoolId) {
    let (filed, demand) = (unfile(state, id), *state.books.jobs[id].counted_demand());
    file_demand(state, id, Demand::default(), Cause::Other);
    let Books { jobs, pools, runs, .. } = &mut state.books;
    let from = jobs[id].pool();
    for serial in jobs[id].runs() {
        let (run, class) = (&runs[serial], runs[serial].charge().map(|charge| charge.class).unwrap_or_default());
        pools.discharge(from, &run.resources(), class, run.is_stopping());
        pools.charge(to, &run.resources(), class, 1);
        if run.is_stopping() {
            pools.note_stopping(to, &run.resources(), class);
        }
        runs.move_to(serial, to);
    }
    pools.remove_job(from);
    pools.add_job(to);
    jobs[id].set_leaf(to);
    refile(state, id, filed);
    file_demand(state, id, demand, Cause::Other);
}

/// For a job whose rank has changed.
pub(super) fn file_afresh(state: &mut State, id: JobId) {
    let filed = unfile(state, id);
    refile(state, id, filed);
}

/// Takes the job out of all its lines, and gives how many of each unit it had ready.
fn unfile(state: &mut State, id: JobId) -> Vec<(Arc<Unit>, u64)> {
    let filed: Vec<_> = state.agenda.queue.of_job(id).map(|(line, count)| (line.unit.clone(), count)).collect();
    for (unit, _) in &filed {
        file_units(state, id, unit, 0, Cause::Other);
    }
    filed
}

fn refile(state: &mut State, id: JobId, filed: Vec<(Arc<Unit>, u64)>) {
    for (unit, count) in filed {
        file_units(state, id, &unit, count, Cause::Other);
    }
}

/// Works out a live job's shapes again, since its spec or its pools' `placement` has changed.
pub(super) fn reshape(state: &mut State, id: JobId) {
    let Books { jobs, pools, engines, shapes, .. } = &mut state.books;
    let job = &mut jobs[id];
    job.shape(job.pool(), pools[job.pool()].placements(), engines.infos());
    job.share_units(|unit| shapes.intern(unit));
}

/// Keeps a pending batch task out of the queue until then.
pub(super) fn put_off(state: &mut State, task: TaskId, until: Time) {
    if until > state.now {
        state.books.jobs[task.job].put_off(task.index, until);
        state.agenda.timers.add(Timer::Backoff(task), until);
    }
}
