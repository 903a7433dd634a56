//! What a service is to do next, without taking more of its tasks away at once than its budget allows.

use keirin_model::{EndReason, JobKind, TaskState};

use super::{daemons::is_for_host, view::View};
use crate::{
    books::{jobs::Job, runs::Run},
    ids::Serial,
    terms::Findings,
};

/// What is to be done about one task.
pub(crate) enum Assessment {
    /// A rollout has no use for it. It serves nobody, so it need not wait for the end of the rollout.
    Remove,
    /// It can be given a rollout's version without being stopped.
    Relabel,
    Record(Findings),
}

pub(crate) fn assess(view: &View, job: &Job, index: u32) -> Assessment {
    let (status, spec, target) = (job.tasks().status(index), job.spec(), job.definition().version);
    let run = job.run_of(index).map(|serial| &view.runs[serial]);
    let available_since = run.and_then(|run| job.available_since(run.record()));
    let is_killed = status.state == TaskState::Killed
        || run.and_then(|run| run.record().stop()).is_some_and(|stop| stop.reason == EndReason::Requested);
    let is_wanted = status.version > 0 && !is_killed;
    let is_rolling = job.rollout().is_some_and(|rollout| rollout.state.is_open());
    let is_extra = match job.service().and_then(|service| service.posts().get(&index)) {
        Some(&host) => !is_for_host(view, job, view.hosts.get(host)),
        None => spec.kind == JobKind::Service && index >= spec.instances,
    };
    if is_rolling && status.version > 0 {
        let runs_alike = || job.version(status.version).spec.runs_alike(spec, index);
        if is_extra && available_since.is_none() {
            return Assessment::Remove;
        } else if !is_extra && status.version != target && (!is_wanted || runs_alike()) {
            return Assessment::Relabel;
        }
    }
    let is_in_rollout = is_rolling && is_wanted && !is_extra;
    Assessment::Record(Findings {
        is_wanted,
        is_available: available_since.is_some(),
        is_outdated: is_in_rollout && status.version != target,
        is_updated: is_in_rollout && status.version == target,
        proven_at: available_since.map(|since| since + spec.rollout().healthy_for),
        must_move: run.is_some_and(|run| !run.is_stopping() && reason_to_move(view, job, run).is_some()),
        is_ready: status.state == TaskState::Pending
            && status.not_before <= view.now
            && view.volumes.of_task(spec, index).is_none_or(|volumes| !volumes.are_being_deleted),
    })
}

fn reason_to_move(view: &View, job: &Job, run: &Run) -> Option<EndReason> {
    if view.hosts[run.host()].is_draining() && job.spec().kind == JobKind::Service {
        return Some(EndReason::Maintenance);
    }
    let mut restarts = job.stored().restarts.iter();
    restarts
        .any(|(tasks, last)| tasks.contains(&run.task().index) && run.serial().0 <= *last)
        .then_some(EndReason::Restart)
}

/// One step for the service as a whole.
pub(crate) enum Step {
    /// Stop a run, for a drain or a restart.
    Move(Serial, EndReason),
    /// Look at a task that was to be moved again, since its host was undrained meanwhile.
    LookAgain(u32),
    /// Give a task the rollout's version.
    Update(u32),
    FinishRollout,
    FailRollout {
        cause: String,
    },
}

/// For a service all of whose tasks have been assessed.
pub(crate) fn next_step(view: &View, job: &Job) -> Option<Step> {
    let service = job.service()?;
    let is_within_budget = |&&(is_available, _): &&(bool, u32)| !is_available || job.can_spare(1);
    if let Some(&(_, index)) = service.to_move().first().filter(is_within_budget) {
        let serial = job.run_of(index)?;
        let reason = reason_to_move(view, job, &view.runs[serial]);
        return Some(reason.map_or(Step::LookAgain(index), |reason| Step::Move(serial, reason)));
    }
    let (rollout, rules) = (job.rollout().filter(|rollout| rollout.state.is_moving())?, job.spec().rollout());
    let last_error = job.stored().message.as_ref();
    if rules.max_failures > 0 && rollout.failures >= rules.max_failures {
        Some(Step::FailRollout { cause: last_error.cloned().unwrap_or_default() })
    } else if service.outdated().is_empty() && service.unproven().is_empty() {
        Some(Step::FinishRollout)
    } else if job.rollout_deadline().is_some_and(|deadline| deadline <= view.now) && !rollouts_are_held(view) {
        let stuck = service.unproven().first().or(service.unavailable().first());
        let stuck =
            stuck.map(|&index| format!("; task {index} is {}", job.tasks().status(index).state)).unwrap_or_default();
        let last_error = last_error.map(|message| format!("; {message}")).unwrap_or_default();
        Some(Step::FailRollout { cause: format!("no task was done within {}{stuck}{last_error}", rules.deadline) })
    } else {
        let next = service.outdated().first().filter(is_within_budget);
        next.filter(|_| service.unproven().len() < rules.batch as usize).map(|&(_, index)| Step::Update(index))
    }
}

/// Whether no rollout can go on, through no fault of its version's.
pub(crate) fn rollouts_are_held(view: &View) -> bool {
    let locks = view.brakes.locks();
    locks.kills || locks.launches || !view.engines.ids().any(|engine| view.engines.is_connected(engine))
}
