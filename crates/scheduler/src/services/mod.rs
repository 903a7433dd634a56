//! Keeping a service's tasks running, and taking no more of them away at once than its budget allows.

mod daemons;
mod rollout;
mod volumes;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    ops::Range,
    sync::Arc,
};

use keirin_model::{
    Duration, EndReason, JobId, JobKind, TaskState, Time,
    record::{JobDefinition, RunRecord, TaskStatus},
};

pub(crate) use self::volumes::VolumeKey;
use crate::{
    Scheduler,
    hosts::HostId,
    jobs::{Job, Part, part_of, parts_of},
    placement::{Shape, Unit},
    pools::Demand,
    set,
    timers::Timer,
};

const FIRST_BACKOFF: Duration = Duration::seconds(1);
const LONGEST_BACKOFF: Duration = Duration::minutes(5);
/// A run that lasts this long starts the backoff afresh.
const SUSTAINED: Duration = Duration::minutes(1);

/// What follows from a service's tasks and runs. Each task is looked at again only when it is touched.
#[derive(Clone, Default)]
pub(crate) struct Service {
    pub(crate) versions: BTreeMap<u32, Arc<JobDefinition>>,
    /// Of the versions that have been needed.
    pub(crate) parts: BTreeMap<u32, Vec<Part>>,
    /// Pending tasks that do not back off, and the same by task.
    pub(crate) ready: BTreeMap<Arc<Unit>, BTreeSet<u32>>,
    unit_of: BTreeMap<u32, Arc<Unit>>,
    /// Tasks that should serve, and do not.
    pub(crate) unavailable: BTreeSet<u32>,
    /// In a rollout: tasks that have its version, and have yet to be healthy for long enough.
    unproven: BTreeSet<u32>,
    /// In a rollout: tasks that have yet to be given its version, each after whether it is available.
    outdated: BTreeSet<(bool, u32)>,
    /// Tasks whose runs a drain or a restart is to stop, in the same form.
    to_move: BTreeSet<(bool, u32)>,
    wakes: BTreeSet<(Time, u32)>,
    /// Tasks that are updated in place: their host, and until when they wait for it.
    returning: BTreeMap<u32, (HostId, Time)>,
    /// Of a daemon: the host of each task, and the other way round.
    pub(crate) posts: BTreeMap<u32, HostId>,
    posted: BTreeMap<HostId, u32>,
}

impl Service {
    pub(crate) fn new(definition: Arc<JobDefinition>) -> Self {
        Self { versions: BTreeMap::from([(definition.version, definition)]), ..Self::default() }
    }
}

impl Job {
    fn service_mut(&mut self) -> &mut Service {
        self.service.get_or_insert_default()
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
        self.service.as_ref().is_none_or(|service| service.unavailable.len() + tasks <= self.spec().budget() as usize)
    }

    /// Moves a task on whose run has ended. True if it ended by itself.
    pub(crate) fn service_run_ended(&mut self, run: &RunRecord, reason: EndReason, at: Time) -> bool {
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
}

impl Scheduler {
    /// Draws every consequence of what has happened to a service's tasks.
    pub(crate) fn tend_service(&mut self, id: JobId) {
        // Its budget may allow an eviction now.
        self.reclaims.reopen();
        let now = self.now;
        let job = self.job_mut(id);
        while let Some((_, index)) = job.service_mut().wakes.first().copied().filter(|&(at, _)| at <= now) {
            job.service_mut().wakes.pop_first();
            job.tasks.touch(index..index + 1);
        }
        loop {
            let touched = self.job_mut(id).tasks.touched.as_mut().map(mem::take).unwrap_or_default();
            if touched.is_empty() && !self.move_one(id) && !self.advance_rollout(id) {
                break;
            }
            touched.into_iter().flatten().for_each(|index| self.look_at_task(id, index));
        }
        let are_held = self.rollouts_are_held();
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if job.service_mut().to_move.is_empty() {
            job.stored.restarts.clear();
        }
        job.count_rollout();
        let wake = job
            .service_mut()
            .wakes
            .first()
            .map(|&(at, _)| at)
            .into_iter()
            .chain(job.rollout_deadline().filter(|_| !are_held))
            .min();
        self.timers.reset(Timer::Job(id), &mut job.timer, wake);
    }

    fn look_at_task(&mut self, id: JobId, index: u32) {
        let (now, job) = (self.now, &self.jobs[&id]);
        let (status, spec, target) = (job.tasks.status(index), job.spec(), job.definition.version);
        let run = job.runs.get(&index).map(|serial| &self.runs[serial]);
        let since = run.and_then(|run| job.available_since(&run.record));
        let is_wanted = status.version > 0
            && status.state != TaskState::Killed
            && run.is_none_or(|run| run.record.stop().is_none_or(|stop| stop.reason != EndReason::Requested));
        let is_rolling = job.stored.rollout.as_ref().is_some_and(|rollout| rollout.state.is_open());
        let is_extra = match job.service.as_ref().and_then(|service| service.posts.get(&index)) {
            Some(&host) => !self.is_for_host(job, &self.hosts[host]),
            None => spec.kind == JobKind::Service && index >= spec.instances,
        };
        if is_rolling && status.version > 0 {
            if is_extra && since.is_none() {
                // It serves nobody, so it need not wait for the end of the rollout.
                return self.remove_tasks(id, index..index + 1);
            } else if !is_extra
                && status.version != target
                && (!is_wanted || job.version(status.version).spec.runs_alike(spec, index))
            {
                self.job_mut(id).tasks.change(index, |task| task.version = target);
                return;
            }
        }
        let is_in_rollout = is_rolling && is_wanted && !is_extra;
        let proven_at = since.map(|since| since + spec.rollout().healthy_for);
        let is_unproven = is_in_rollout && status.version == target && proven_at.is_none_or(|at| at > now);
        let must_move =
            run.filter(|run| run.record.stop.is_none()).is_some_and(|run| self.reason_to_move(job, run).is_some());
        let volumes = self.volumes_of(keirin_model::TaskId { job: id, index });
        let is_ready = status.state == TaskState::Pending
            && status.not_before <= now
            && volumes.is_none_or(|volumes| !volumes.are_being_deleted);
        let backoff = (status.state == TaskState::Pending).then_some(status.not_before);

        let job = self.job_mut(id);
        let service = job.service_mut();
        if service.returning.get(&index).is_some_and(|&(_, until)| {
            until <= now || !matches!(status.state, TaskState::Pending | TaskState::Stopping)
        }) {
            service.returning.remove(&index);
        }
        let wakes =
            [backoff, proven_at.filter(|_| is_unproven), service.returning.get(&index).map(|&(_, until)| until)];
        service.wakes.extend(wakes.into_iter().flatten().filter(|&at| at > now).map(|at| (at, index)));
        set(&mut service.unavailable, index, is_wanted && since.is_none());
        for is_available in [false, true] {
            set(
                &mut service.outdated,
                (is_available, index),
                is_in_rollout && status.version != target && is_available == since.is_some(),
            );
            set(&mut service.to_move, (is_available, index), must_move && is_available == since.is_some());
        }
        let was_unproven = service.unproven.contains(&index);
        set(&mut service.unproven, index, is_unproven);
        if was_unproven && !is_unproven && is_in_rollout && status.version == target {
            job.stored.rollout.iter_mut().for_each(|rollout| rollout.progressed = now);
        }
        let unit = is_ready.then(|| self.unit_for(id, index, status.version));
        self.set_ready(id, index, unit);
    }

    /// What the task is queued as: its version's unit, or one that is tied to a host.
    fn unit_for(&mut self, id: JobId, index: u32, version: u32) -> Arc<Unit> {
        let home = self.volume_home(id, index);
        let job = self.jobs.get_mut(&id).expect("a service is tended while it is in memory");
        let (definition, pool) = (job.version(version).clone(), &self.pools[job.pool]);
        let service = job.service_mut();
        let unit =
            part_of(service.parts.entry(version).or_insert_with(|| parts_of(&definition, pool, &self.engines)), index)
                .1
                .clone();
        let Some(host) =
            home.or(service.posts.get(&index).copied()).or(service.returning.get(&index).map(|&(host, _)| host))
        else {
            return unit;
        };
        let shape = &unit.members[0].0;
        let shape = Shape {
            host: Some(host),
            new_disk: if home.is_some() { 0 } else { shape.new_disk },
            ..Shape::clone(shape)
        };
        Arc::new(Unit::single(Arc::new(shape), &self.engines))
    }

    pub(crate) fn set_ready(&mut self, id: JobId, index: u32, unit: Option<Arc<Unit>>) {
        let service = self.job_mut(id).service_mut();
        let before = match &unit {
            Some(unit) => service.unit_of.insert(index, unit.clone()),
            None => service.unit_of.remove(&index),
        };
        if before == unit {
            return;
        }
        for (unit, is_ready) in
            [(before, false), (unit, true)].into_iter().filter_map(|(unit, is_ready)| Some((unit?, is_ready)))
        {
            let job = self.job_mut(id);
            let (demand, one) = (job.filed.demand, Demand::new(&unit.usage, 1));
            let ready = &mut job.service_mut().ready;
            let tasks = ready.entry(unit.clone()).or_default();
            set(tasks, index, is_ready);
            let count = tasks.len() as u64;
            if count == 0 {
                ready.remove(&unit);
            }
            self.file_units(id, unit.clone(), count);
            self.file_demand(id, if is_ready { demand + one } else { demand - one });
            if is_ready {
                self.keep_room_in_place(id, index, &unit);
            }
        }
    }

    fn reason_to_move(&self, job: &Job, run: &crate::runs::Run) -> Option<EndReason> {
        let (index, serial) = (run.record.id.task.index, run.record.id.serial);
        if self.hosts[run.host].is_draining() && job.spec().kind == JobKind::Service {
            return Some(EndReason::Maintenance);
        }
        job.stored
            .restarts
            .iter()
            .any(|(tasks, last)| tasks.contains(&index) && serial <= *last)
            .then_some(EndReason::Restart)
    }

    /// Stops one run for a drain or a restart, if the budget allows.
    fn move_one(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        let next = job
            .service
            .as_ref()
            .and_then(|service| service.to_move.first())
            .filter(|&&(is_available, _)| !is_available || job.can_spare(1));
        let Some(&(_, index)) = next else { return false };
        let serial = job.runs[&index];
        match self.reason_to_move(job, &self.runs[&serial]) {
            Some(reason) => self.stop_run(serial, reason, None),
            // Its host was undrained meanwhile.
            None => self.job_mut(id).tasks.touch(index..index + 1),
        }
        true
    }

    /// Ends the tasks' backoff and, unless `only_failed`, restarts their runs within the budget.
    pub(crate) fn restart_service(&mut self, id: JobId, among: Range<u32>, only_failed: bool) -> u64 {
        let (now, last) = (self.now, self.outbox.counters.run);
        let job = self.job_mut(id);
        let woken = job.tasks.change_all(among.clone(), |task| {
            (task.state == TaskState::Pending && task.not_before > now).then_some(TaskStatus {
                failures: 0,
                not_before: Time(0),
                ..task
            })
        });
        if only_failed {
            return woken;
        }
        job.stored.restarts.push((among.clone(), last));
        job.tasks.touch(among.clone());
        woken + job.runs.range(among).count() as u64
    }

    /// Gives the service those of these tasks that it does not have, at its current version.
    pub(crate) fn add_tasks(&mut self, id: JobId, among: Range<u32>) {
        let job = self.job_mut(id);
        let version = job.definition.version;
        let going: Vec<_> = job
            .runs
            .range(among.clone())
            .filter(|&(&index, _)| job.tasks.status(index).version == 0)
            .map(|(_, &serial)| serial)
            .collect();
        let state = |task: TaskStatus| if task.is_gone() { TaskState::Pending } else { task.state };
        job.tasks.change_all(among.clone(), |task| {
            (task.version == 0).then_some(TaskStatus { state: state(task), version, ..task })
        });
        job.tasks.extend_to(among.end, TaskStatus::new(version));
        going.into_iter().for_each(|serial| self.stop_run(serial, EndReason::Update, None));
    }

    pub(crate) fn remove_tasks(&mut self, id: JobId, among: Range<u32>) {
        let job = self.job_mut(id);
        let serials: Vec<_> = job
            .runs
            .range(among.clone())
            .filter(|&(&index, _)| job.tasks.status(index).version > 0)
            .map(|(_, &serial)| serial)
            .collect();
        let state = |task: TaskStatus| if task.state.is_placed() { task.state } else { TaskState::Killed };
        job.tasks.change_all(among, |task| {
            (task.version > 0).then_some(TaskStatus { state: state(task), version: 0, ..task })
        });
        serials.into_iter().for_each(|serial| self.stop_run(serial, EndReason::Removed, None));
    }

    /// For after a run has changed in a way that its task's status does not show.
    pub(crate) fn service_run_changed(&mut self, serial: u64) {
        let run = &self.runs[&serial].record;
        let task = run.id.task;
        if let Some(job) = self.jobs.get_mut(&task.job).filter(|job| job.service.is_some() && !run.replaced) {
            job.tasks.touch(task.index..task.index + 1);
            self.job_changed(task.job);
            // Its budget may allow an eviction now.
            self.retry_stymied();
        }
    }
}
