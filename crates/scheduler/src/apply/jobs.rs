//! Requests about jobs: submit, scale, kill, restart, and the control of rollouts.

use keirin_model::{
    EndReason, Event, EventKind, JobId, RolloutAction, RolloutState, TaskId, TaskSpan,
    api::{self, Affected},
};

use super::{
    filing, pools, rollout, schedules,
    settle::{self, job_changed_by_request},
    state::State,
    stopping,
};
use crate::{
    books::jobs::Job,
    decide::{
        explain,
        submission::{self, Submit},
    },
    refusal::Refusal,
    terms::{EndedJobs, NewJob, Restart},
};

/// Queues a job, or changes the service or the schedule that has its name and pool.
pub(super) fn submit(state: &mut State, new: NewJob) -> Result<api::Job, Refusal> {
    Ok(match submission::decide(&state.view(), new, state.outbox.next_job())? {
        Submit::New(job) => queue(state, *job),
        Submit::NewVersion(changed) => update(state, &changed),
        Submit::RollOutAgain(id) => {
            rollout::begin(state, id, state.books.jobs[id].definition().version, false);
            job_changed_by_request(state, id)
        }
        Submit::Unchanged(id) => {
            let mut shown = state.books.jobs[id].view(state.books.clocks.offset());
            shown.unchanged = true;
            shown
        }
    })
}

fn queue(state: &mut State, job: Job) -> api::Job {
    let id = job.id();
    schedules::accept(state, job);
    settle::file_job(state, id);
    let line = state.agenda.queue.of_job(id).next().map(|(line, _)| line.id);
    let warning = line.and_then(|line| {
        // The only pool reserves whatever the cluster has just now.
        if state.books.pools.has_one_pool() {
            pools::divide_if_stale(state);
        }
        explain::warning_for(&state.view(), &state.agenda.queue[line])
    });
    let mut shown = job_changed_by_request(state, id);
    shown.message = shown.message.or(warning);
    shown
}

fn update(state: &mut State, changed: &Job) -> api::Job {
    let (definition, wall) = (changed.definition().clone(), state.view().wall_now());
    let (id, version) = (definition.id, definition.version);
    state.outbox.changes().jobs.push(definition.clone());
    if changed.is_service() {
        state.books.jobs[id].add_version(definition);
        rollout::begin(state, id, version, false);
    } else {
        state.books.jobs[id].reschedule(definition, wall);
        schedules::await_tick(state, id);
        state.tell(EventKind::Changed, Some(id), format!("it is at version {version}"));
    }
    job_changed_by_request(state, id)
}

/// Gives a service this many tasks at once, or a batch job more.
pub(super) fn scale(state: &mut State, id: JobId, instances: u32) -> Result<api::Job, Refusal> {
    let job = state.books.jobs.get_mut(id).ok_or(Refusal::NotLive(id))?;
    submission::check_scale(job, instances)?;
    state.outbox.changes().jobs.extend(job.scale(instances));
    state.tell(EventKind::Changed, Some(id), format!("it was scaled to {instances}"));
    if state.books.jobs[id].is_service() {
        stopping::add_tasks(state, id, 0..instances);
        stopping::remove_tasks(state, id, instances..u32::MAX);
    }
    filing::reshape(state, id);
    Ok(job_changed_by_request(state, id))
}

/// Kills some tasks, which can be restarted, or a whole job, for good.
pub(super) fn kill(state: &mut State, id: JobId, tasks: Option<TaskSpan>) -> Result<Affected, Refusal> {
    let among = state.books.jobs.get(id).ok_or(Refusal::NotLive(id))?.select(tasks)?;
    if tasks.is_none() {
        state.books.jobs.mark_killed(id);
    }
    let never_placed = state.books.jobs[id].kill_pending(among.clone());
    tell_of_request(state, EventKind::KillRequested, id, tasks);
    let affected = never_placed + stopping::stop_tasks(state, id, among, EndReason::Requested);
    Ok(Affected::new(job_changed_by_request(state, id), affected))
}

pub(super) fn kill_all(state: &mut State) {
    for id in state.books.jobs.ids_where(|_| true) {
        // It is refused only if it is being killed already, or has ended with a job that it waited for.
        let _ = kill(state, id, None);
    }
}

/// Runs tasks again. Those that run now are stopped first, which spends no retry.
pub(super) fn restart(state: &mut State, id: JobId, request: Restart) -> Result<Affected, Refusal> {
    let Restart { tasks, only_failed, stored, ended } = request;
    let mut recalled = None;
    let job = match state.books.jobs.get_mut(id) {
        Some(job) => job,
        None => recalled.insert(Job::restore(stored.ok_or(Refusal::NotLive(id))?)),
    };
    let among = job.select(tasks)?;
    let mut affected = job.revive(among.clone(), only_failed);
    match recalled {
        Some(job) if affected == 0 => return Ok(Affected::new(job.view(state.books.clocks.offset()), 0)),
        Some(job) => recall(state, job, &ended)?,
        None => {}
    }
    tell_of_request(state, EventKind::RestartRequested, id, tasks);
    let job = &mut state.books.jobs[id];
    if job.is_service() {
        affected += job.end_service_backoffs(among.clone(), state.now);
        if !only_failed {
            affected += job.restart_runs(among, state.outbox.last_run());
        }
    } else {
        affected += job.end_backoffs(among.clone());
        if !only_failed {
            affected += stopping::stop_tasks(state, id, among, EndReason::Restart);
        }
    }
    if let Some(index) = state.books.jobs[id].tasks().first_ready().filter(|_| affected > 0) {
        stopping::take_gang_along(state, TaskId { job: id, index }, EndReason::Restart);
    }
    Ok(Affected::new(job_changed_by_request(state, id), affected))
}

/// Brings back a job that had ended. The tasks of its dependents that have yet to start wait for it again.
fn recall(state: &mut State, mut job: Job, ended: &EndedJobs) -> Result<(), Refusal> {
    let id = job.id();
    submission::shape(&state.view(), &mut job)?;
    submission::check_timeout_again(&state.view(), &job)?;
    // Those of its own dependencies that had succeeded may have been run again since. One that has been forgotten has not.
    for dependency in job.after().collect::<Vec<_>>() {
        if state.books.jobs.has(dependency) || ended.contains_key(&dependency) {
            job.wait_for(dependency);
        }
    }
    submission::tell_of_ended_dependencies(&state.view(), &mut job, ended)?;
    schedules::adopt(state, job);
    for dependent in state.books.jobs.pass_on_rerun(id) {
        settle::file_job(state, dependent);
        state.outbox.write_job(dependent);
    }
    Ok(())
}

fn tell_of_request(state: &mut State, kind: EventKind, id: JobId, tasks: Option<TaskSpan>) {
    let mut event = Event::new(state.now, kind, Some(id));
    event.message = tasks.map(|tasks| format!("{id}.{tasks}"));
    state.outbox.tell(event);
}

/// Pauses, resumes, aborts or undoes a service's rollout.
pub(super) fn control_rollout(state: &mut State, id: JobId, action: RolloutAction) -> Result<api::Job, Refusal> {
    let job = state.books.jobs.get_mut(id).ok_or(Refusal::NotLive(id))?;
    let rollout =
        job.rollout().ok_or_else(|| Refusal::Conflict(format!("job {id} is not a service, so it has no rollout")))?;
    let to = match (action, rollout.state) {
        _ if job.stored().killed => return Err(Refusal::Killed(id)),
        (RolloutAction::Undo, _) => {
            let version = job
                .fallback()
                .ok_or_else(|| Refusal::Conflict(format!("job {id} has no earlier version that was rolled out")))?;
            rollout::begin(state, id, version, true);
            return Ok(job_changed_by_request(state, id));
        }
        (_, over) if !over.is_open() => {
            return Err(Refusal::Conflict(format!(
                "the rollout of job {id} is over ({over}), so there is nothing to {action}"
            )));
        }
        (RolloutAction::Pause, _) => RolloutState::Paused,
        (RolloutAction::Resume, _) if rollout.is_rollback => RolloutState::RollingBack,
        (RolloutAction::Resume, _) => RolloutState::Rolling,
        _ => RolloutState::Aborted,
    };
    job.renew_rollout_deadline(state.now);
    rollout::set_state(state, id, to);
    Ok(job_changed_by_request(state, id))
}
