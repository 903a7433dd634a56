//! What only services and daemons do with their tasks.

use std::{ops::Range, sync::Arc};

use keirin_model::{
    Duration, EndReason, Placement, TaskState, Time,
    engine::EngineInfo,
    record::{RunRecord, TaskStatus},
};
use rangemap::RangeSet;

use super::{job::Job, service::Service};
use crate::{
    ids::{HostId, Serial},
    terms::{Findings, Unit, part_of, parts_of, set},
};

const FIRST_BACKOFF: Duration = Duration::seconds(1);
const LONGEST_BACKOFF: Duration = Duration::minutes(5);
/// A run that lasts this long starts the backoff afresh.
const SUSTAINED: Duration = Duration::minutes(1);

impl Job {
    pub(super) fn service_mut(&mut self) -> &mut Service {
        self.service.as_mut().expect("only a service is tended")
    }

    /// Since when this run has served, if it does.
    pub(crate) fn available_since(&self, run: &RunRecord) -> Option<Time> {
        let started = run.started.filter(|_| run.stop.is_none() && run.unreachable.is_none())?;
        match &self.version(run.version).spec.health {
            Some(_) => run.health.as_ref().filter(|health| health.fault.is_none()).map(|health| health.since),
            None => Some(started),
        }
    }

    /// Whether its budget has room for this many more unavailable tasks.
    pub(crate) fn can_spare(&self, tasks: usize) -> bool {
        self.service.as_ref().is_none_or(|service| service.unavailable().len() + tasks <= self.spec().budget() as usize)
    }

    /// Moves a task on whose run has ended. True if it ended by itself.
    pub(super) fn service_run_over(&mut self, run: &RunRecord, reason: EndReason, at: Time) -> bool {
        let reason = run.stop().map_or(reason, |stop| stop.reason);
        let is_own = matches!(
            reason,
            EndReason::Succeeded
                | EndReason::Failed
                | EndReason::OutOfMemory
                | EndReason::StartFailed
                | EndReason::Unhealthy
                | EndReason::StartDeadline
        );
        let is_sustained =
            run.started.is_some_and(|started| at - started >= SUSTAINED) && reason != EndReason::Unhealthy;
        self.tasks.change(run.id.task.index, |task| {
            task.state = if task.version == 0 || reason == EndReason::Requested {
                TaskState::Killed
            } else {
                TaskState::Pending
            };
            task.attempts -= u32::from(reason == EndReason::Refused);
            task.failures = if is_sustained { 0 } else { task.failures };
            if is_own {
                task.not_before = at + FIRST_BACKOFF.doubled(task.failures, LONGEST_BACKOFF);
                task.failures = task.failures.saturating_add(1);
            }
        });
        is_own
    }

    /// Has these tasks of a service looked at again, after a change that their statuses do not show.
    pub(crate) fn touch(&mut self, among: Range<u32>) {
        self.tasks.touch(among);
    }

    /// Touches the tasks that were to be looked at again by now.
    pub(crate) fn touch_due(&mut self, now: Time) {
        while let Some(&(_, index)) = self.service_mut().wakes.first().filter(|&&(at, _)| at <= now) {
            self.service_mut().wakes.pop_first();
            self.tasks.touch(index..index + 1);
        }
    }

    pub(crate) fn take_touched(&mut self) -> RangeSet<u32> {
        self.tasks.take_touched()
    }

    pub(crate) fn record_findings(&mut self, index: u32, findings: Findings, now: Time) {
        let status = self.tasks.status(index);
        if self.service_mut().record(index, status, findings, now)
            && let Some(rollout) = &mut self.stored.rollout
        {
            rollout.progressed = now;
        }
    }

    /// For when no task is left to look at. Gives the time at which one next is.
    pub(crate) fn finish_tending(&mut self) -> Option<Time> {
        if self.service_mut().to_move().is_empty() {
            self.stored.restarts.clear();
        }
        self.count_rollout();
        self.service_mut().wakes.first().map(|&(at, _)| at)
    }

    /// What a task is by itself, at the version that it is to run.
    pub(crate) fn unit_at_version(
        &mut self,
        index: u32,
        of_pools: &[Arc<Placement>],
        engines: &[EngineInfo],
    ) -> Arc<Unit> {
        let version = self.tasks.status(index).version;
        let definition = self.version(version).clone();
        let parts = self.service_mut().parts.entry(version).or_insert_with(|| parts_of(&definition, of_pools, engines));
        part_of(parts, index).1.clone()
    }

    /// The unit that a task is ready as, if it is.
    pub(crate) fn ready_as(&self, index: u32) -> Option<&Arc<Unit>> {
        self.service()?.unit_of.get(&index)
    }

    /// Gives how many tasks are then ready as this unit.
    pub(crate) fn set_ready(&mut self, index: u32, unit: &Arc<Unit>, is_ready: bool) -> u64 {
        let service = self.service_mut();
        if is_ready {
            service.unit_of.insert(index, unit.clone());
        } else {
            service.unit_of.remove(&index);
        }
        let tasks = service.ready.entry(unit.clone()).or_default();
        set(tasks, index, is_ready);
        let count = tasks.len() as u64;
        if count == 0 {
            service.ready.remove(unit);
        }
        count
    }

    /// Has a task wait for the host that its old run leaves, or go anywhere again.
    pub(crate) fn set_returning(&mut self, index: u32, to: Option<(HostId, Time)>) {
        match to {
            Some(to) => self.service_mut().returning.insert(index, to),
            None => self.service_mut().returning.remove(&index),
        };
        self.tasks.touch(index..index + 1);
    }

    /// Ends these tasks' backoff, and gives how many had one.
    pub(crate) fn end_service_backoffs(&mut self, among: Range<u32>, now: Time) -> u64 {
        self.tasks.change_all(among, |task| {
            let backs_off = task.state == TaskState::Pending && task.not_before > now;
            backs_off.then_some(TaskStatus { failures: 0, not_before: Time(0), ..task })
        })
    }

    /// Has these tasks' runs, up to `last`, stopped as the budget allows. Gives how many there are.
    pub(crate) fn restart_runs(&mut self, among: Range<u32>, last: Serial) -> u64 {
        self.stored.restarts.push((among.clone(), last.0));
        self.tasks.touch(among.clone());
        self.runs_among(among).count() as u64
    }

    /// Gives it those of these tasks that it does not have. Gives the runs that they still have from before.
    pub(crate) fn add_tasks(&mut self, among: Range<u32>) -> Vec<Serial> {
        let version = self.definition.version;
        let going = self.runs_of_tasks(among.clone(), |task| task.version == 0);
        let state = |task: TaskStatus| if task.is_gone() { TaskState::Pending } else { task.state };
        self.tasks.change_all(among.clone(), |task| {
            (task.version == 0).then_some(TaskStatus { state: state(task), version, ..task })
        });
        self.tasks.extend_to(among.end, TaskStatus::new(version));
        going
    }

    /// Takes these tasks away, and gives their runs.
    pub(crate) fn remove_tasks(&mut self, among: Range<u32>) -> Vec<Serial> {
        let going = self.runs_of_tasks(among.clone(), |task| task.version > 0);
        let state = |task: TaskStatus| if task.state.is_placed() { task.state } else { TaskState::Killed };
        self.tasks.change_all(among, |task| {
            (task.version > 0).then_some(TaskStatus { state: state(task), version: 0, ..task })
        });
        going
    }

    fn runs_of_tasks(&self, among: Range<u32>, is_chosen: impl Fn(TaskStatus) -> bool) -> Vec<Serial> {
        self.runs_among(among).filter(|&(index, _)| is_chosen(self.tasks.status(index))).map(|(_, run)| run).collect()
    }

    /// For a daemon's task on a new host: the index of one whose host was forgotten, or else the next.
    pub(crate) fn unused_index(&self) -> u32 {
        let Some(service) = self.service.as_ref().filter(|service| service.posts.len() < self.tasks.extent() as usize)
        else {
            return self.tasks.extent();
        };
        let mut gone = self.tasks.ranges(0..u32::MAX).filter(|(_, task)| task.is_gone()).flat_map(|(tasks, _)| tasks);
        gone.find(|index| !service.posts.contains_key(index)).unwrap_or(self.tasks.extent())
    }

    /// Ties a daemon's task to a host.
    pub(crate) fn post(&mut self, index: u32, host: HostId) {
        self.service_mut().posts.insert(index, host);
        self.service_mut().posted.insert(host, index);
    }

    pub(crate) fn unpost(&mut self, index: u32, host: HostId) {
        self.service_mut().posts.remove(&index);
        self.service_mut().posted.remove(&host);
    }
}
