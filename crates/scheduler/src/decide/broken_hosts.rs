//! Acting on failures: keeping retries off the hosts that they failed on, and telling which hosts are broken.

use keirin_model::{Duration, JobId, TaskId, Time};

use super::view::View;
use crate::{
    agenda::Line,
    books::{failures::AT_ONCE, runs::Run},
    ids::HostId,
};

/// A task that has failed at once waits this long for another host, if only the same one has room. That is time enough
/// for its job's runs elsewhere to show that they do better.
const RETRY_PATIENCE: Duration = Duration(2 * AT_ONCE.0);
const FIRST_LOOK_AGAIN: Duration = Duration(250);
/// How many of a job's runs, and how many hosts, are looked at for these decisions, however many there are.
const SAMPLE: usize = 64;

/// The hosts on which the tasks of the line's next unit last failed.
pub(super) fn hosts_to_avoid(view: &View, line: &Line) -> Vec<HostId> {
    let job = line.first().job;
    if view.failures.are_none() || !view.jobs.has(job) {
        return Vec::new();
    }
    let tasks = view.jobs[job].next_tasks(&line.unit);
    view.failures.hosts_to_avoid(job, tasks[0]..tasks[tasks.len() - 1] + 1)
}

/// The line's next task and until when to put it off, if it has just failed at once on `host` and another host may soon
/// have room.
pub(crate) fn wait_for_another_host(view: &View, line: &Line, host: HostId) -> Option<(TaskId, Time)> {
    let avoided = hosts_to_avoid(view, line);
    if !avoided.contains(&host) || line.unit.is_gang || !view.holds.of(line.id).is_empty() {
        return None;
    }
    let job = view.first_job(line);
    let task = TaskId { job: job.id(), index: job.next_tasks(&line.unit)[0] };
    let failed = view.failures.failed_at_once(task).filter(|&failed| view.now - failed < RETRY_PATIENCE)?;
    // Those that run its job's other tasks are the likeliest to take this one.
    let of_job = job.runs().take(SAMPLE).map(|serial| view.hosts.get(view.runs[serial].host()));
    let has_other_host = of_job.chain(view.hosts.iter().take(SAMPLE)).any(|other| {
        !avoided.contains(&other.id()) && other.is_up() && view.pair(line.unit.shape(), other).matches().is_ok()
    });
    let look_again = view.now + (view.now - failed).max(FIRST_LOOK_AGAIN);
    has_other_host.then_some((task, look_again.min(failed + RETRY_PATIENCE)))
}

/// What a host's failures show.
pub(crate) enum Judgement {
    /// Too little is known.
    Open,
    /// It looks broken, but is not to be rested.
    Acquitted,
    /// It is to be rested for this many failures in a row.
    Broken(u32),
}

/// Weighs the host's failures against how this job fares elsewhere.
pub(crate) fn judge(view: &View, id: HostId, job: JobId) -> Judgement {
    let has_lasted = |run: &&Run| run.record().started.is_some_and(|started| view.now - started >= AT_ONCE);
    let runs = view.jobs.get(job).into_iter().flat_map(|job| job.runs()).take(SAMPLE).map(|serial| &view.runs[serial]);
    let Some(failures) = view.failures.case_against(id, job, runs.filter(has_lasted).count() as u32) else {
        return Judgement::Open;
    };
    let has_lasting_run = view.runs_on(id).filter(has_lasted).any(|run| run.task().job == job);
    // No job, however it fails, takes more than half of the hosts away from the others.
    let up = view.hosts.iter().filter(|host| host.is_up()).count();
    let rested = view.hosts.iter().filter(|host| host.quarantine().is_some()).count();
    if has_lasting_run || !view.hosts[id].is_up() || up < rested + 2 {
        Judgement::Acquitted
    } else {
        Judgement::Broken(failures)
    }
}
