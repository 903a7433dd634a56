//! Keeping the queue and the pools' demand in step with what jobs have ready.

use std::sync::Arc;

use keirin_model::{JobId, TaskId, Time};

use super::{holds, state::State};
use crate::{
    agenda::{Change, Timer},
    books::Books,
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

/// For a job whose rank has changed.
pub(super) fn file_afresh(state: &mut State, id: JobId) {
    let filed: Vec<_> = state.agenda.queue.of_job(id).map(|(line, count)| (line.unit.clone(), count)).collect();
    for (unit, _) in &filed {
        file_units(state, id, unit, 0, Cause::Other);
    }
    for (unit, count) in &filed {
        file_units(state, id, unit, *count, Cause::Other);
    }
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
