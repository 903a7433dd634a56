//! The end of a run, and what becomes of its task.

use keirin_model::{
    EndReason, Event, EventKind, TaskState,
    engine::{Ending, Outcome},
    record::{RunEnd, RunRecord},
};

use super::{filing, holds, hosts, settle, state::State, stopping};
use crate::{
    agenda::Change,
    books::{Books, failures::AT_ONCE},
    decide::endings,
    ids::{HostId, Serial},
};

pub(super) fn end_run(state: &mut State, serial: Serial, ending: Ending) {
    stopping::discharge(state, serial);
    let Some(run) = state.books.runs.remove(serial) else { return };
    let (host, task) = (run.host(), run.task());
    state.agenda.deadlines.move_run(serial, run.deadline(), None);
    let record = run.into_record();
    state.books.brakes.forget_kills_of(record.id);
    state.books.hosts.remove_run(host, &record);
    state.note(Change::RunGone { host, was_evicted: record.stop().is_some_and(|stop| stop.for_job.is_some()) });
    holds::update_forecasts(state, host);
    if ending.outcome == Outcome::Refused {
        hosts::rest(state, host);
    }
    let job = state.books.jobs.get(task.job);
    let barred_holds =
        job.is_some_and(|job| job.is_service() || job.unit_of(task.index).shape().most_per_host().is_some());
    record_end(state, record, Some(host), ending);
    if barred_holds {
        state.note(Change::HoldsUnbarred);
    }
    if !state.books.hosts[host].is_up() {
        settle::review_daemons_on(state, host);
        hosts::review_absence(state, host);
    }
}

/// Writes the end of a run that holds nothing any more, and moves its task on.
pub(super) fn record_end(state: &mut State, mut run: RunRecord, host: Option<HostId>, ending: Ending) {
    let (task, end) = (run.id.task, endings::end_of(&state.view(), &run, ending));
    let reason = end.reason;
    let job = state.books.jobs.get_mut(task.job).and_then(|job| job.run_ended(&run, &end).then_some(&*job));
    let has_moved_on = job.is_some();
    if let Some(until) = job.filter(|job| !job.is_service()).and_then(|job| job.backoff_after(&run, reason)) {
        filing::put_off(state, task, until);
    }
    let host = host.filter(|_| has_moved_on && !run.replaced);
    let suspects = host.map(|host| learn_from(state, &run, &end, host)).unwrap_or_default();
    run.end = Some(Box::new(end));
    state.outbox.tell(Event::of_run(state.now, EventKind::Ended, &run));
    state.outbox.changes().runs.push(run);
    if has_moved_on {
        stopping::take_gang_along(state, task, reason);
        settle::job_changed(state, task.job);
    }
    for host in suspects {
        hosts::judge(state, host, task.job);
    }
}

/// Learns from a run whose task has moved on. Gives the hosts to judge once its job is settled.
fn learn_from(state: &mut State, run: &RunRecord, end: &RunEnd, host: HostId) -> Vec<HostId> {
    let Books { failures, jobs, .. } = &mut state.books;
    let (task, job) = (run.id.task, &jobs[run.id.task.job]);
    let has_failed = matches!(end.reason, EndReason::Failed | EndReason::StartFailed);
    let is_short = end.at - run.started.unwrap_or(end.at) < AT_ONCE;
    let failed_at_once = !job.is_service() && has_failed && is_short;
    let mut suspects = Vec::new();
    if failed_at_once {
        failures.note_failure_at_once(run.id, host);
        suspects.push(host);
    } else if !job.is_service() && end.reason == EndReason::Succeeded {
        suspects = failures.note_success(run.id, host);
    } else if !is_short {
        failures.acquit(host);
    }
    if has_failed || matches!(end.reason, EndReason::StartDeadline | EndReason::Unhealthy) {
        failures.avoid(task, host, failed_at_once.then_some(state.now));
    }
    if !failures.are_none() && job.tasks().status(task.index).state != TaskState::Pending {
        failures.forget_task(task);
    }
    suspects
}
