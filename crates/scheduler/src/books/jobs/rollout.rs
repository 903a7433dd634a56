//! A service's versions, and the state of the rollout that takes its tasks from one to another.

use std::{ops::Range, sync::Arc};

use keirin_model::{
    JobKind, Rollout, RolloutState, Time,
    record::{JobDefinition, RunRecord},
};

use super::job::Job;

/// The latest, and the one that an undo goes back to.
const PROVEN_KEPT: usize = 2;

impl Job {
    /// When its rollout fails, unless another task is done by then.
    pub(crate) fn rollout_deadline(&self) -> Option<Time> {
        let rollout = self.stored.rollout.as_ref().filter(|rollout| rollout.state.is_moving())?;
        Some(rollout.progressed + self.spec().rollout().deadline)
    }

    pub(super) fn count_rollout(&mut self) {
        let (counts, spec) = (self.tasks.counts(), &self.definition.spec);
        let total = if spec.kind == JobKind::Daemon { counts.total() as u32 } else { spec.instances };
        if let Some((rollout, service)) =
            self.stored.rollout.as_mut().filter(|rollout| rollout.state.is_open()).zip(self.service.as_ref())
        {
            (rollout.total, rollout.done) =
                (total, total.saturating_sub((service.outdated().len() + service.unproven().len()) as u32));
        }
    }

    /// The version to go back to.
    pub(crate) fn fallback(&self) -> Option<u32> {
        self.stored.proven.iter().rev().copied().find(|&version| version != self.definition.version)
    }

    pub(crate) fn rollout(&self) -> Option<&Rollout> {
        self.stored.rollout.as_ref()
    }

    /// The highest that it has had, which a rollback may have left behind.
    pub(crate) fn latest_version(&self) -> u32 {
        let versions = self.service.as_ref().and_then(|service| service.versions.last_key_value());
        versions.map_or(self.definition.version, |(&version, _)| version)
    }

    pub(crate) fn add_version(&mut self, definition: Arc<JobDefinition>) {
        self.service_mut().versions.insert(definition.version, definition);
    }

    /// The rollout takes the place of any that is under way. Gives its state. The job must be shaped again.
    pub(crate) fn begin_rollout(&mut self, version: u32, is_rollback: bool, now: Time) -> RolloutState {
        self.definition = self.version(version).clone();
        let number = self.rollout().map_or(0, |last| last.number) + 1;
        self.stored.rollout.insert(Rollout::new(number, version, is_rollback, now)).state
    }

    pub(crate) fn set_rollout_state(&mut self, state: RolloutState) {
        self.tasks.touch(0..u32::MAX);
        self.change_rollout(|rollout| rollout.state = state);
    }

    /// A rollback keeps the number of the rollout that failed, and the cause.
    pub(crate) fn blame_rollout(&mut self, number: u32, cause: String) {
        self.change_rollout(|rollout| (rollout.number, rollout.message) = (number, Some(cause)));
    }

    /// Gives its rollout the whole of its deadline again.
    pub(crate) fn renew_rollout_deadline(&mut self, now: Time) {
        self.change_rollout(|rollout| rollout.progressed = now);
    }

    /// For a run that has ended by itself.
    pub(super) fn count_rollout_failure(&mut self, run: &RunRecord) {
        self.change_rollout(|rollout| {
            let is_its_own = rollout.state.is_open() && rollout.version == run.version && run.placed >= rollout.started;
            rollout.failures += u32::from(is_its_own);
        });
    }

    fn change_rollout(&mut self, change: impl FnOnce(&mut Rollout)) {
        if let Some(rollout) = &mut self.stored.rollout {
            change(rollout);
        }
    }

    /// Gives a task the current version, for which its run need not stop.
    pub(crate) fn relabel_task(&mut self, index: u32) {
        self.tasks.change(index, |task| task.version = self.definition.version);
    }

    /// Gives a task the current version, and a clean record.
    pub(crate) fn update_task(&mut self, index: u32) {
        let version = self.definition.version;
        self.tasks.change(index, |task| (task.version, task.failures, task.not_before) = (version, 0, Time(0)));
    }

    /// Notes that the current version has been rolled out, and gives the tasks that it has no use for.
    pub(crate) fn prove_version(&mut self) -> Range<u32> {
        self.count_rollout();
        let (version, proven) = (self.definition.version, &mut self.stored.proven);
        proven.retain(|&other| other != version);
        proven.push(version);
        proven.drain(..proven.len().saturating_sub(PROVEN_KEPT));
        if self.spec().kind == JobKind::Service { self.spec().instances..u32::MAX } else { 0..0 }
    }
}
