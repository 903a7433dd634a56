//! Which hosts a daemon is to have a task on.

use keirin_model::{RolloutState, engine::Condition};

use super::view::View;
use crate::books::{hosts::Host, jobs::Job, runs::Run};

/// Whether this version of a daemon matches this host, or may turn out to.
pub(crate) fn is_for_host(view: &View, daemon: &Job, host: &Host) -> bool {
    host.capacity().is_none() || view.pair(daemon.unit_of(0).shape(), host).matches().is_ok()
}

/// Whether the daemon is to have a task on this host. `None` if things are to stay as they are.
pub(crate) fn is_wanted_on(view: &View, daemon: &Job, host: &Host) -> Option<bool> {
    let is_open = host.condition() == Condition::Up && !host.is_draining();
    // While an engine is out of sight, nothing new is known of its hosts.
    if daemon.stored().killed || !host.is_engine_connected() && (host.capacity().is_none() || !is_open) {
        return None;
    }
    let running = daemon.service()?.posted_on(host.id()).filter(|&index| daemon.run_of(index).is_some());
    if host.capacity().is_none() {
        return Some(running.is_some());
    }
    // A host that only the new version rules out keeps its task until that version has proved itself.
    let is_unproven = daemon
        .rollout()
        .is_some_and(|rollout| !matches!(rollout.state, RolloutState::Succeeded | RolloutState::RolledBack));
    let awaits_rollout = is_unproven
        && running
            .is_some_and(|index| ![0, daemon.definition().version].contains(&daemon.tasks().status(index).version));
    // Others may need it for as long as they run, so a drain takes it last.
    let needs_no_daemon = |run: &Run| run.charge().is_none() || view.jobs.daemons().contains(&run.task().job);
    let is_last = || host.is_draining() && view.runs_on(host.id()).all(needs_no_daemon);
    Some((awaits_rollout || is_for_host(view, daemon, host)) && (is_open || running.is_some() && !is_last()))
}
