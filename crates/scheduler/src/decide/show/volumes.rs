//! Volumes, and who uses them.

use keirin_model::{JobId, TaskState, api, record::Volumes};

use crate::{books::runs::Run, decide::view::View};

pub(crate) fn volumes(view: &View) -> Vec<api::Volume> {
    let state = |volumes: &Volumes| match user_of(view, volumes) {
        _ if volumes.are_being_deleted => "deleting",
        Some(_) => "attached",
        None => "detached",
    };
    view.volumes.iter().flat_map(|volumes| api::Volume::all(volumes, state(volumes))).collect()
}

/// The live service that has these volumes' task, or a run that may still be using them.
pub(crate) fn user_of(view: &View, volumes: &Volumes) -> Option<JobId> {
    let service = view.jobs.named(&volumes.pool, &volumes.service).filter(|job| {
        job.tasks().ranges(volumes.index..volumes.index + 1).any(|(_, task)| task.state != TaskState::Killed)
    });
    let uses_them = |run: &&Run| {
        !run.record().replaced
            && view.volumes.of_task(view.jobs[run.task().job].spec(), run.task().index) == Some(volumes)
    };
    let run = || view.runs_on(view.host_of(volumes)?.id()).find(uses_them);
    service.map(|job| job.id()).or_else(|| Some(run()?.task().job))
}
