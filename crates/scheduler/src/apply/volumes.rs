//! Making and deleting volumes.

use keirin_model::{
    EventKind, JobRef, TaskId, TaskSpan,
    engine::{Command, EngineId},
    record::{Setting, Volumes},
};

use super::{hosts, settle, state::State};
use crate::{books::Books, decide::show::user_of, ids::HostId, refusal::Refusal};

fn host_of(books: &mut Books, volumes: &Volumes) -> Option<HostId> {
    Some(books.hosts.find_or_add(books.engines.named(&volumes.engine)?, &volumes.host))
}

/// Books volumes that are new, or were stored.
pub(super) fn adopt(books: &mut Books, volumes: Volumes) {
    if let Some(host) = host_of(books, &volumes) {
        books.hosts.keep_disk(host, volumes.size());
    }
    books.volumes.insert(volumes);
}

fn store(state: &mut State, volumes: Volumes) {
    state.outbox.changes().set(Setting::Volumes(volumes.clone()));
    state.books.volumes.insert(volumes);
}

/// For a task that is being placed, and may need volumes that it does not have yet.
pub(super) fn claim(state: &mut State, task: TaskId, host: HostId) {
    let (books, job) = (&state.books, state.books.jobs[task.job].definition());
    if job.spec.volumes.is_empty() || books.volumes.of_task(&job.spec, task.index).is_some() {
        return;
    }
    let volumes = Volumes {
        pool: job.spec.pool.clone(),
        service: job.spec.name(),
        index: task.index,
        first_job: task.job,
        engine: books.engines[books.hosts[host].engine()].name.clone(),
        host: books.hosts[host].name().clone(),
        specs: job.spec.volumes.clone(),
        are_made: false,
        are_being_deleted: false,
        owner: job.submitter.sole_owner().map(str::to_owned),
    };
    state.outbox.changes().set(Setting::Volumes(volumes.clone()));
    adopt(&mut state.books, volumes);
}

/// For a task whose run has started.
pub(super) fn note_made(state: &mut State, task: TaskId) {
    let volumes = state.books.volumes.of_task(state.books.jobs[task.job].spec(), task.index);
    if let Some(volumes) = volumes.filter(|volumes| !volumes.are_made) {
        store(state, Volumes { are_made: true, ..volumes.clone() });
    }
}

/// Deletes the volumes of a service's tasks, if none of those is live. With `force`, their engine's word is not awaited.
pub(super) fn delete(state: &mut State, service: &JobRef, tasks: Option<TaskSpan>, force: bool) -> Result<(), Refusal> {
    let JobRef::Named(pool, name) = service else { return Err(Refusal::NoSuchVolumes(service.to_string())) };
    let is_chosen = |volumes: &&Volumes| {
        volumes.service == *name
            && pool.as_ref().is_none_or(|pool| *pool == volumes.pool)
            && tasks.is_none_or(|tasks| tasks.range().contains(&volumes.index))
    };
    let chosen: Vec<_> = state.books.volumes.iter().filter(is_chosen).cloned().collect();
    let first = chosen.first().ok_or_else(|| Refusal::NoSuchVolumes(service.to_string()))?;
    if chosen.iter().any(|other| other.pool != first.pool) {
        return Err(Refusal::Conflict(format!("several pools have a `{name}`; write it like {}/{name}", first.pool)));
    }
    if let Some((job, index)) =
        chosen.iter().find_map(|volumes| Some((user_of(&state.view(), volumes)?, volumes.index)))
    {
        return Err(Refusal::Conflict(format!(
            "task {job}.{index} has them; kill it or scale it away first, and wait until it has stopped"
        )));
    }
    state.tell(EventKind::SettingChanged, None, format!("volumes of `{service}` are being deleted"));
    for volumes in chosen {
        let volumes = Volumes { are_being_deleted: true, ..volumes };
        store(state, volumes.clone());
        if let Some(engine) = state.books.engines.named(&volumes.engine) {
            state.outbox.command(engine, Command::DeleteVolumes(volumes.clone()));
        }
        if force {
            deleted(state, &volumes.id());
        }
    }
    Ok(())
}

/// For an engine that has connected.
pub(super) fn repeat_deletions(state: &mut State, engine: EngineId) {
    let name = &state.books.engines[engine].name;
    for volumes in state.books.volumes.iter().filter(|volumes| volumes.are_being_deleted && volumes.engine == *name) {
        state.outbox.command(engine, Command::DeleteVolumes(volumes.clone()));
    }
}

pub(super) fn deleted(state: &mut State, id: &str) {
    let Some(volumes) = state.books.volumes.remove_deleted(id) else { return };
    if let Some(host) = host_of(&mut state.books, &volumes) {
        state.books.hosts.release_disk(host, volumes.size());
        hosts::review_absence(state, host);
    }
    let (job, index) = (state.books.jobs.named(&volumes.pool, &volumes.service).map(|job| job.id()), volumes.index);
    state.outbox.changes().unset(&Setting::Volumes(volumes));
    if let Some(job) = job {
        state.books.jobs[job].touch(index..index + 1);
        settle::job_changed(state, job);
    }
}
