//! Reasons that lie with schedules, backoffs and services.

use std::ops::Range;

use keirin_model::{TaskState, api::Reason};

use crate::{books::jobs::Job, decide::view::View};

pub(super) fn service_reasons(view: &View, job: &Job, among: Range<u32>) -> Vec<Reason> {
    let (id, mut reasons) = (job.id(), Vec::new());
    reasons.extend(job.stored().next_tick.map(|tick| {
        Reason::new("scheduled", format!("its schedule next fires in {:#}, at {tick}", tick - view.wall_now()))
    }));
    if !job.is_service() {
        let is_asked = |index: &u32| among.contains(index) || *index < job.spec().gang_size();
        reasons.extend(job.tasks().backing_off().find(is_asked).map(|index| {
            let (wait, cause) =
                (job.tasks().status(index).not_before - view.now, job.stored().message.as_deref().unwrap_or_default());
            Reason::new(
                "backoff",
                format!("task {id}.{index} is tried again in {wait:#}, since its last run was short ({cause})"),
            )
            .fixed_by(format!("`keirin restart {id} --failed` ends the wait"))
        }));
        return reasons;
    }
    let backing_off = job
        .tasks()
        .ranges(among.clone())
        .find(|(_, task)| task.state == TaskState::Pending && task.not_before > view.now);
    reasons.extend(backing_off.map(|(tasks, task)| {
        let cause = job.stored().message.as_ref().map(|message| format!(" ({message})")).unwrap_or_default();
        let message = format!(
            "task {id}.{} starts again in {:#}, after {} short runs in a row{cause}",
            tasks.start,
            task.not_before - view.now,
            task.failures
        );
        Reason::new("backoff", message).fixed_by(format!("`keirin restart {id} --failed` starts it now"))
    }));
    let mut runs = job.runs_among(among).map(|(_, serial)| view.runs[serial].record());
    let unhealthy = runs.find(|run| {
        run.state() == TaskState::Running && run.unreachable.is_none() && job.available_since(run).is_none()
    });
    reasons.extend(unhealthy.map(|run| {
        let fault =
            run.health.as_ref().and_then(|health| health.fault.as_deref()).unwrap_or("it has yet to pass a check");
        Reason::new("unhealthy", format!("task {} is not healthy: {fault}", run.id.task))
    }));
    reasons.extend(job.rollout().filter(|rollout| rollout.state.is_open()).map(|rollout| {
        Reason::new(
            "rollout",
            format!(
                "its rollout to version {} is {}, with {} of {} tasks done",
                rollout.version, rollout.state, rollout.done, rollout.total
            ),
        )
    }));
    if job.tasks().counts().total() == 0 {
        reasons.push(Reason::new("no_tasks", "it has no tasks: it is scaled to 0, or no host that is up matches it"));
    }
    reasons
}
