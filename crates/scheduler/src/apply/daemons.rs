//! Giving a daemon a task for each host that it matches, and taking those away again.

use keirin_model::{JobId, TaskId, record::Setting};

use super::{state::State, stopping};
use crate::{books::Books, decide::daemons::is_wanted_on, ids::HostId};

/// What is stored of a task's tie to its host.
pub(super) fn post_setting(books: &Books, task: TaskId, host: HostId) -> Setting {
    let host = &books.hosts[host];
    Setting::Post { task, engine: books.engines[host.engine()].name.clone(), host: host.name().clone() }
}

/// For a job that is new or has changed, and may be a daemon.
pub(super) fn review_posts(state: &mut State, id: JobId) {
    if state.books.jobs.daemons().contains(&id) {
        for host in (0..state.books.hosts.len()).map(HostId::at) {
            review_post(state, id, host);
        }
    }
}

/// True if a task was added or removed.
pub(super) fn review_post(state: &mut State, id: JobId, host: HostId) -> bool {
    let job = &state.books.jobs[id];
    let index = job.service().and_then(|service| service.posted_on(host));
    let has_task = index.is_some_and(|index| job.tasks().status(index).version > 0);
    if is_wanted_on(&state.view(), job, &state.books.hosts[host]).is_none_or(|is_wanted| is_wanted == has_task) {
        return false;
    }
    let task = TaskId { job: id, index: index.unwrap_or_else(|| job.unused_index()) };
    if index.is_none() {
        state.books.jobs[id].post(task.index, host);
        state.outbox.changes().set(post_setting(&state.books, task, host));
    }
    if has_task {
        stopping::remove_tasks(state, id, task.index..task.index + 1);
    } else {
        stopping::add_tasks(state, id, task.index..task.index + 1);
    }
    true
}

/// Has daemons let go of a host that is to be forgotten. False if one still has a task for it.
pub(super) fn untie_from(state: &mut State, host: HostId) -> bool {
    let jobs = &state.books.jobs;
    let post = |&job: &JobId| Some(TaskId { job, index: jobs[job].service()?.posted_on(host)? });
    let tasks: Vec<_> = jobs.daemons().iter().filter_map(post).collect();
    if !tasks.iter().all(|task| jobs[task.job].tasks().status(task.index).state.has_ended()) {
        return false;
    }
    for task in tasks {
        state.outbox.changes().unset(&post_setting(&state.books, task, host));
        state.books.jobs[task.job].unpost(task.index, host);
    }
    true
}
