//! Following what becomes of hosts: reports, drains, rests and absences.

use keirin_model::{
    Duration, EndReason, EventKind, JobId,
    engine::{Available, Condition, EngineId, HostReport},
    record::Setting,
};

use super::{daemons, holds, kills, settle, state::State};
use crate::{
    agenda::{Change, Timer},
    books::{Books, hosts::Quarantine},
    decide::broken_hosts::{self, Judgement},
    ids::HostId,
};

/// A host that refuses a launch is left alone for this long, and twice as long each time in a row.
const FIRST_REST: Duration = Duration(100);
const LONGEST_REST: Duration = Duration::seconds(30);
/// The same for a host whose runs fail at once. It may have been mended by then, and only new runs can show that.
const FIRST_QUARANTINE: Duration = Duration::minutes(1);
const LONGEST_QUARANTINE: Duration = Duration::minutes(15);
/// Not every engine says that a host has left, and none does for one that left while it was out of sight. A day lets
/// operators see what is missing. A host that comes back later is simply new.
const LONGEST_SILENCE: Duration = Duration::minutes(24 * 60);

pub(super) fn reported(state: &mut State, engine: EngineId, report: HostReport) {
    let Books { hosts, engines, .. } = &mut state.books;
    let id = hosts.find_or_add(engine, &report.name);
    // The largest hosts are stored, since one that is away when a server starts is not reported.
    if engines.note_size(engine, report.capacity) && engines.declared(engine).is_none() {
        state
            .outbox
            .changes()
            .set(Setting::Sizes { engine: engines[engine].name.clone(), sizes: engines.sizes(engine).to_vec() });
    }
    hosts.report(id, report, &engines[engine], engines.is_connected(engine), state.incarnation);
    apply_drain(state, id);
    changed(state, id);
}

pub(super) fn room_reported(state: &mut State, engine: EngineId, available: Available) {
    let Some(id) = state.books.hosts.find(engine, &available.host) else { return };
    if !available.ports.is_empty() {
        state.note(Change::RoomFreed(id));
    }
    state.books.hosts.renew_ration(id, available);
}

/// Draws the consequences of a change to what a host is, rather than to what runs on it.
pub(super) fn changed(state: &mut State, id: HostId) {
    state.note(Change::Host(id));
    holds::check_on(state, id);
    go_on_draining(state, id);
    review_absence(state, id);
}

pub(super) fn apply_drain(state: &mut State, id: HostId) {
    state.books.hosts.apply_drain(id);
    if let Some(deadline) = state.books.hosts[id].drain_deadline() {
        state.agenda.timers.add(Timer::Drain(id), deadline);
    }
}

/// Stops each run that can be stopped now, if the host is draining, and has daemons follow.
pub(super) fn go_on_draining(state: &mut State, id: HostId) {
    let host = &state.books.hosts[id];
    let is_overdue = host.drain_deadline().is_some_and(|deadline| deadline <= state.now);
    for serial in host.runs().take_while(|_| host.is_draining()).collect::<Vec<_>>() {
        let Some(run) = state.books.runs.get(serial) else { continue };
        if run.is_stopping() {
            if is_overdue {
                kills::cut_grace(state, serial);
            }
        } else if is_overdue || !state.books.jobs[run.task().job].is_service() {
            settle::stop_run(state, serial, EndReason::Maintenance, None);
        } else {
            settle::service_run_changed(state, serial);
        }
    }
    settle::review_daemons_on(state, id);
}

/// Keeps launches off a host that has refused one.
pub(super) fn rest(state: &mut State, id: HostId) {
    if let Some(earlier) = state.books.hosts.rest(id) {
        state.agenda.timers.add(Timer::HostRested(id), state.now + FIRST_REST.doubled(earlier, LONGEST_REST));
    }
}

/// Quarantines the host if its failures, beside how this job fares elsewhere, show it to be broken.
pub(super) fn judge(state: &mut State, id: HostId, job: JobId) {
    match broken_hosts::judge(&state.view(), id, job) {
        Judgement::Open => {}
        // The count starts afresh, so that this is not worked out again at each failure.
        Judgement::Acquitted => state.books.failures.acquit(id),
        Judgement::Broken(failures) => {
            let until = state.now + FIRST_QUARANTINE.doubled(state.books.failures.convict(id), LONGEST_QUARANTINE);
            let quarantine = Quarantine::new(failures, until);
            let message = format!("host {} is {}", state.books.hosts[id].name(), quarantine.describe(state.now));
            state.tell(EventKind::Warning, None, message);
            state.agenda.timers.add(Timer::Quarantine(id), until);
            state.books.hosts.set_quarantine(id, Some(quarantine));
            changed(state, id);
        }
    }
}

pub(super) fn quarantine_due(state: &mut State, id: HostId) {
    // An operator may have ended it, and another may have begun.
    if state.books.hosts[id].quarantine().is_some_and(|quarantine| quarantine.is_over(state.now)) {
        state.books.hosts.set_quarantine(id, None);
        changed(state, id);
    }
}

/// For after a host's condition has changed, or it has lost something that kept it from being forgotten.
pub(super) fn review_absence(state: &mut State, id: HostId) {
    let (host, timers) = (&state.books.hosts[id], &mut state.agenda.timers);
    let due = match host.condition() {
        _ if state.books.engines.declared(host.engine()).is_some() => None,
        Condition::Gone => Some(state.now),
        Condition::Unreachable if host.is_engine_connected() => {
            timers.due(Timer::Absence(id)).or(Some(state.now + LONGEST_SILENCE))
        }
        _ => None,
    };
    timers.set(Timer::Absence(id), due);
}

/// Forgets the host, so that a cluster whose nodes come and go does not grow without end. It stays while a run, a volume
/// or a daemon's task is tied to it.
pub(super) fn absence_due(state: &mut State, id: HostId) {
    let (books, name) = (&state.books, state.books.hosts[id].name());
    // The second name is that of the stand-in for a host whose engine has left the config.
    let has_volumes = books
        .volumes
        .iter()
        .any(|volumes| volumes.host == *name || **name == format!("{}/{}", volumes.engine, volumes.host));
    if books.hosts[id].runs().len() > 0 || !books.holds.on(id).is_empty() || has_volumes {
        return;
    }
    settle::review_daemons_on(state, id);
    if daemons::untie_from(state, id) {
        state.books.failures.acquit(id);
        state.books.hosts.forget(id);
        state.note(Change::HostForgotten(id));
    }
}
