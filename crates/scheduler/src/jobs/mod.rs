//! Jobs, from their submit to their end.

mod backoff;
mod control;
mod dependencies;
mod gang;
mod parts;
mod schedule;
mod submit;
mod tasks;
mod update;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use keirin_model::{
    Event, EventKind, JobId, JobRef, JobSpec, JobState, TaskCounts, TaskState, api,
    clock::Offset,
    record::{JobDefinition, JobProgress, StoredJob, TaskStatus},
};

pub use self::{control::Restart, submit::NewJob};
pub(crate) use self::{
    dependencies::Dependencies,
    parts::{Part, part_of, parts_of},
};
use self::{parts::Filed, tasks::Tasks};
use crate::{
    Refusal, Scheduler,
    placement::Spread,
    pools::{PoolId, ROOT},
    services::Service,
};

/// How jobs that have left memory ended, as the caller read it from the store.
pub type EndedJobs = BTreeMap<JobId, JobState>;

#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) definition: Arc<JobDefinition>,
    /// Its `state` and `tasks` are not kept up to date here; [`Job::progress`] derives them.
    pub(crate) stored: JobProgress,
    pub(crate) pool: PoolId,
    pub(crate) parts: Vec<Part>,
    pub(crate) tasks: Tasks,
    /// The serial number of each placed task's run.
    pub(crate) runs: BTreeMap<u32, u64>,
    pub(crate) filed: Filed,
    pub(crate) spread: Option<Box<Spread>>,
    pub(crate) service: Option<Box<Service>>,
    /// When its service or its schedule next has something to do.
    pub(crate) timer: Option<keirin_model::Time>,
}

impl Job {
    pub(crate) fn restore(job: StoredJob) -> Self {
        let mut restored = Self::new(job.definition, job.progress, Tasks::restore(job.tasks));
        if let Some(service) = &mut restored.service {
            service.versions.extend(job.other_versions.into_iter().map(|definition| (definition.version, definition)));
        }
        restored
    }

    fn new(definition: Arc<JobDefinition>, stored: JobProgress, mut tasks: Tasks) -> Self {
        let service = definition.spec.is_long_lived().then(|| Box::new(Service::new(definition.clone())));
        tasks.touched = service.as_ref().map(|_| Default::default());
        Self {
            service,
            timer: None,
            definition,
            stored,
            pool: ROOT,
            parts: Vec::new(),
            tasks,
            runs: BTreeMap::new(),
            filed: Filed::default(),
            spread: None,
        }
    }

    pub(crate) fn id(&self) -> JobId {
        self.definition.id
    }

    pub(crate) fn spec(&self) -> &JobSpec {
        &self.definition.spec
    }

    pub(crate) fn version(&self, version: u32) -> &Arc<JobDefinition> {
        self.service.as_ref().and_then(|service| service.versions.get(&version)).unwrap_or(&self.definition)
    }

    pub(crate) fn state(&self) -> JobState {
        match self.tasks.counts() {
            TaskCounts { running: 1.., .. } | TaskCounts { stopping: 1.., .. } => JobState::Running,
            // Between one task and the next, a job does not fall back to pending.
            TaskCounts { starting: 1.., .. } if self.stored.started.is_some() => JobState::Running,
            TaskCounts { starting: 1.., .. } | TaskCounts { pending: 1.., .. } => JobState::Pending,
            _ if self.spec().is_updatable() => {
                if self.stored.killed {
                    JobState::Killed
                } else {
                    JobState::Pending
                }
            }
            _ if self.spec().is_controller(0) && !self.stored.killed => match self.tasks.status(0).state {
                TaskState::Succeeded => JobState::Succeeded,
                TaskState::Failed => JobState::Failed,
                _ => JobState::Killed,
            },
            TaskCounts { killed: 1.., .. } => JobState::Killed,
            TaskCounts { failed: 1.., .. } => JobState::Failed,
            _ => JobState::Succeeded,
        }
    }

    pub(crate) fn progress(&self) -> JobProgress {
        JobProgress {
            state: self.state(),
            tasks: self.tasks.counts(),
            version: self.definition.version,
            extent: self.tasks.extent(),
            ..self.stored.clone()
        }
    }

    pub(crate) fn view(&self, clock_offset: Offset) -> api::Job {
        api::Job::new(self.id(), self.spec(), JobProgress { clock_offset, ..self.progress() })
    }

    fn kill_pending(&mut self, among: std::ops::Range<u32>) -> u64 {
        self.tasks.change_all(among, |task| {
            (task.state == TaskState::Pending).then_some(TaskStatus { state: TaskState::Killed, ..task })
        })
    }

    /// The jobs of its `after`, which were looked up when it was submitted.
    pub(crate) fn after(&self) -> impl Iterator<Item = JobId> {
        self.spec().after.iter().filter_map(|job| if let JobRef::Id(id) = job { Some(*id) } else { None })
    }

    /// Takes in how a job of its `after` has ended.
    fn dependency_ended(&mut self, dependency: JobId, state: JobState) {
        if state == JobState::Succeeded {
            self.stored.waiting_for.remove(&dependency);
        } else if self.kill_pending(0..self.spec().instances) > 0 {
            let verb = if state == JobState::Killed { "was killed" } else { "failed" };
            self.stored.message = Some(format!("job {dependency}, which it runs after, {verb}"));
        }
    }
}

impl Scheduler {
    pub(crate) fn job_mut(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("a job stays in memory while it has work")
    }

    /// `None` if the job is not live.
    pub fn task_grid(&self, id: JobId) -> Option<api::TaskGrid> {
        self.jobs.get(&id).map(|job| api::TaskGrid::new(job.tasks.extent(), job.tasks.ranges(0..u32::MAX)))
    }

    /// Gives a job its pool and its shapes.
    pub(crate) fn prepare_job(&self, job: &mut Job) -> Result<(), Refusal> {
        job.pool = self.pools.leaf(&job.spec().pool)?;
        job.shape(&self.pools[job.pool], &self.engines);
        Ok(())
    }

    /// Brings a job that is prepared into memory and into line.
    pub(crate) fn adopt_job(&mut self, job: Job) {
        let id = job.id();
        self.dependencies.add(id, job.after(), job.stored.scheduled_by);
        // Jobs are loaded in order, so one that is not in memory by now has ended.
        for &dependency in job.stored.waiting_for.iter().filter(|id| !self.jobs.contains_key(id)) {
            self.dependencies.set_failed(id, dependency, true);
        }
        self.pools[job.pool].jobs += 1;
        if job.service.is_none() {
            self.await_backoffs(&job);
        }
        if job.spec().is_updatable() && !job.stored.killed {
            self.by_name.insert((job.spec().pool.clone(), job.spec().name()), id);
        }
        self.daemons.extend((job.spec().kind == keirin_model::JobKind::Daemon).then_some(id));
        job.parts.iter().for_each(|(tasks, unit)| self.mix.note(&unit.members[0].0, tasks.len() as u64));
        self.jobs.insert(id, Box::new(job));
        self.await_tick(id);
    }

    /// Tells a job that is about to be adopted how those of its dependencies that are not live ended.
    fn apply_ended_dependencies(&self, job: &mut Job, ended: &EndedJobs) -> Result<(), Refusal> {
        let gone: BTreeSet<_> =
            job.stored.waiting_for.iter().filter(|id| !self.jobs.contains_key(id)).copied().collect();
        for dependency in gone {
            job.dependency_ended(dependency, *ended.get(&dependency).ok_or(Refusal::NotLive(dependency))?);
        }
        Ok(())
    }

    /// Draws every consequence of a change to a job's tasks.
    pub(crate) fn job_changed(&mut self, id: JobId) {
        // A list rather than recursion: a failure runs down a chain of any length.
        let (mut first, mut changed) = (Some(id), BTreeSet::new());
        while let Some(id) = first.take().or_else(|| changed.pop_first()) {
            self.kill_pending_if_doomed(id);
            self.file_job(id);
            let state = self.jobs[&id].state();
            if !state.has_ended() {
                self.outbox.changed_jobs.push(id);
                continue;
            }
            self.retire_job(id);
            for dependent in self.dependencies.dependents_of(id) {
                self.dependencies.set_failed(dependent, id, state != JobState::Succeeded);
                self.job_mut(dependent).dependency_ended(id, state);
                changed.insert(dependent);
            }
        }
    }

    /// A job's runs go on when the rerun of one that it is `after` fails, but none of its tasks may start again.
    fn kill_pending_if_doomed(&mut self, id: JobId) {
        if let Some(dependency) = self.dependencies.failed_for(id) {
            self.job_mut(id).dependency_ended(dependency, JobState::Failed);
        }
    }

    fn retire_job(&mut self, id: JobId) {
        let Some(mut job) = self.jobs.remove(&id) else { return };
        self.pools[job.pool].jobs -= 1;
        self.timers.reset(crate::timers::Timer::Job(id), &mut job.timer, None);
        self.forget_posts(&job);
        self.failures.forget_job(id);
        self.dependencies.remove(id, job.after(), job.stored.scheduled_by);
        if job.state() == JobState::Succeeded {
            job.stored.message = None;
        }
        job.stored.finished = Some(self.now);
        let mut event = Event::new(self.now, EventKind::JobEnded, Some(id));
        event.state = Some(job.state());
        event.message = job.stored.message.clone();
        self.outbox.tell(event);
        self.outbox.write_job(&mut job);
    }

    /// Like [`job_changed`](Self::job_changed), and shows the job even if it has just left memory.
    pub(crate) fn job_changed_by_request(&mut self, id: JobId) -> api::Job {
        self.note_input();
        self.kill_pending_if_doomed(id);
        self.file_job(id);
        let mut view = self.jobs[&id].view(self.clocks.offset());
        view.finished = view.state.has_ended().then_some(self.wall_now());
        self.job_changed(id);
        view
    }
}
