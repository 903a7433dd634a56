//! Taking a service's tasks to another version.

use keirin_model::{Duration, EndReason, EventKind, JobId, JobKind, RolloutState};

use super::{daemons, filing, state::State, stopping};

/// How long after its old run has gone a task that is updated in place waits for its host.
const IN_PLACE_PATIENCE: Duration = Duration::minutes(1);

/// It takes the place of any rollout that is under way.
pub(super) fn begin(state: &mut State, id: JobId, version: u32, is_rollback: bool) {
    let first_state = state.books.jobs[id].begin_rollout(version, is_rollback, state.now);
    filing::reshape(state, id);
    let spec = state.books.jobs[id].spec();
    if spec.kind == JobKind::Service {
        stopping::add_tasks(state, id, 0..spec.instances);
    }
    daemons::review_posts(state, id);
    filing::file_afresh(state, id);
    set_state(state, id, first_state);
}

pub(super) fn set_state(state: &mut State, id: JobId, to: RolloutState) {
    let job = &mut state.books.jobs[id];
    job.set_rollout_state(to);
    let Some(rollout) = job.rollout() else { return };
    let cause = rollout.message.as_ref().map(|message| format!(" ({message})")).unwrap_or_default();
    let message = format!("rollout to version {}: {to}{cause}", rollout.version);
    state.tell(EventKind::Changed, Some(id), message);
}

pub(super) fn update_task(state: &mut State, id: JobId, index: u32) {
    let (job, runs) = (&mut state.books.jobs[id], &state.books.runs);
    job.update_task(index);
    let Some(serial) = job.run_of(index).filter(|&serial| !runs[serial].is_stopping()) else { return };
    if job.spec().rollout().in_place {
        job.set_returning(index, Some((runs[serial].host(), state.now + job.spec().kill_grace + IN_PLACE_PATIENCE)));
    }
    stopping::stop_run(state, serial, EndReason::Update, None);
}

pub(super) fn finish(state: &mut State, id: JobId) {
    let job = &mut state.books.jobs[id];
    let (extras, is_rollback) = (job.prove_version(), job.rollout().is_some_and(|rollout| rollout.is_rollback));
    stopping::remove_tasks(state, id, extras);
    set_state(state, id, if is_rollback { RolloutState::RolledBack } else { RolloutState::Succeeded });
    daemons::review_posts(state, id);
}

/// Ends the rollout, and goes back to the last version that was rolled out if the job asks for that.
pub(super) fn fail(state: &mut State, id: JobId, cause: &str) {
    let job = &mut state.books.jobs[id];
    let Some(rollout) = job.rollout() else { return };
    let fallback = job.fallback().filter(|_| job.spec().rollout().rollback && !rollout.is_rollback);
    let (number, message) = (rollout.number, format!("version {} failed: {cause}", rollout.version));
    job.blame_rollout(number, message.clone());
    set_state(state, id, RolloutState::Failed);
    if let Some(version) = fallback {
        begin(state, id, version, true);
        state.books.jobs[id].blame_rollout(number, message);
    }
}
