//! Changing a live job: a new version, or another number of tasks.

use std::sync::Arc;

use keirin_model::{
    Event, EventKind, Gang, JobId, JobKind, JobSpec, Origin, RolloutState, Submitter, Time, api,
    record::{JobDefinition, JobProgress, TaskStatus},
};

use crate::{Refusal, Scheduler};

impl Scheduler {
    pub(super) fn update(
        &mut self,
        id: JobId,
        spec: JobSpec,
        origin: Option<Origin>,
        submitter: Submitter,
    ) -> Result<api::Job, Refusal> {
        let job = &self.jobs[&id];
        let fixed = [
            ("kind", spec.kind != job.spec().kind),
            ("schedule", !spec.is_updatable()),
            ("volumes", spec.volumes != job.spec().volumes),
        ];
        if let Some((key, _)) = fixed.into_iter().find(|&(_, differs)| differs) {
            return Err(Refusal::Unchangeable { job: id, key });
        }
        if spec == *job.spec() {
            let was_cut_short = job
                .stored
                .rollout
                .as_ref()
                .is_some_and(|rollout| matches!(rollout.state, RolloutState::Failed | RolloutState::Aborted));
            if !was_cut_short {
                let mut view = job.view(self.clocks.offset());
                view.unchanged = true;
                return Ok(view);
            }
            self.begin_rollout(id, job.definition.version, false);
            return Ok(self.job_changed_by_request(id));
        }
        let version = job
            .service
            .as_ref()
            .and_then(|service| service.versions.keys().next_back().copied())
            .unwrap_or(job.definition.version)
            + 1;
        // Tasks that are not restarted for it must not find themselves in another folder later.
        let origin = if job.service.is_some() && job.spec().runs_alike(&spec, u32::MAX) {
            job.definition.origin.clone()
        } else {
            origin
        };
        let definition = JobDefinition { version, spec, origin, submitter, ..JobDefinition::clone(&job.definition) };
        let tried = self.new_job(definition, JobProgress::new(self.now, Default::default()))?;
        self.check_job(&tried)?;
        if tried.spec().kind == JobKind::Daemon
            && !job.runs.is_empty()
            && !self.hosts.iter().any(|(_, host)| self.is_for_host(&tried, host))
        {
            return Err(Refusal::Conflict(format!(
                "no host matches the new `placement` and `resources`, so job {id} would lose all its tasks; correct them, or kill it"
            )));
        }

        self.outbox.changes.jobs.push(tried.definition.clone());
        let wall = self.wall_now();
        let job = self.job_mut(id);
        match &mut job.service {
            Some(service) => {
                service.versions.insert(version, tried.definition);
                self.begin_rollout(id, version, false);
            }
            None => {
                job.definition = tried.definition;
                job.plan_tick(wall);
                self.await_tick(id);
                self.outbox.tell(
                    Event::new(self.now, EventKind::Changed, Some(id)).saying(format!("it is at version {version}")),
                );
            }
        }
        Ok(self.job_changed_by_request(id))
    }

    /// What a submit would change in the job that has its name and pool, if there is one.
    pub(crate) fn preview_update(&self, spec: &JobSpec) -> Option<api::Update> {
        let job = &self.jobs[self.by_name.get(&(spec.pool.clone(), spec.name())).filter(|_| spec.is_updatable())?];
        let mut update = api::Update::default();
        update.differences = job.spec().differences(spec);
        let wanted = job.tasks.ranges(0..u32::MAX).filter(|(_, task)| task.version > 0);
        let wanted: Vec<_> = wanted.flat_map(|(tasks, task)| tasks.map(move |index| (index, task.version))).collect();
        let tried = self
            .new_job(JobDefinition { spec: spec.clone(), ..JobDefinition::clone(&job.definition) }, job.stored.clone())
            .ok()?;
        let post = |index| job.service.as_ref()?.posts.get(&index).copied();
        let kept = || {
            wanted.iter().filter(|&&(index, _)| {
                post(index).map_or(index < spec.instances, |host| self.is_for_host(&tried, &self.hosts[host]))
            })
        };
        update.restarted =
            kept().filter(|&&(index, version)| !job.version(version).spec.runs_alike(spec, index)).count() as u32;
        update.removed = (wanted.len() - kept().count()) as u32;
        let tasks = match spec.kind {
            JobKind::Service => spec.instances,
            JobKind::Daemon => {
                self.hosts.iter().filter(|(_, host)| host.is_up() && self.is_for_host(&tried, host)).count() as u32
            }
            _ => 0,
        };
        update.added = tasks.saturating_sub(kept().count() as u32);
        update.at_once = spec.rollout().batch.min(spec.budget()).min(update.restarted);
        Some(update)
    }

    /// Gives a service this many tasks at once, or a batch job more.
    pub fn scale(&mut self, now: Time, id: JobId, instances: u32) -> Result<api::Job, Refusal> {
        self.advance(now);
        let job = self.jobs.get(&id).ok_or(Refusal::NotLive(id))?;
        let mut spec = job.spec().clone();
        spec.instances = instances;
        let obstacle = match spec.kind {
            _ if job.stored.killed => return Err(Refusal::Killed(id)),
            JobKind::Daemon => Some("a daemon has one task on every matching host; change its `placement`".to_owned()),
            _ if spec.schedule.is_some() => {
                Some("it is a schedule; submit its file again with other `instances`".to_owned())
            }
            JobKind::Batch if instances < job.spec().instances => {
                Some(format!("a batch job can only grow; `keirin kill {id}.N` ends tasks"))
            }
            JobKind::Batch if spec.gang == Gang::All(true) => Some("all of its tasks are one gang".to_owned()),
            JobKind::Batch if !job.definition.items.is_empty() => {
                Some("it has a task for each of its items".to_owned())
            }
            // An override past the last task does no harm, and applies again if it grows.
            _ => spec.problems().iter().find(|problem| problem.path[0] != "overrides").map(ToString::to_string),
        };
        if let Some(obstacle) = obstacle {
            return Err(Refusal::CannotScale { job: id, obstacle });
        }
        // A rollback goes to an earlier version, and must not undo this too.
        let versions: Vec<_> = job
            .stored
            .proven
            .iter()
            .chain([&job.definition.version])
            .map(|&version| job.version(version).clone())
            .collect();
        for old in versions {
            let mut scaled = JobDefinition::clone(&old);
            scaled.spec.instances = instances;
            let (scaled, job) = (Arc::new(scaled), self.job_mut(id));
            job.service.iter_mut().for_each(|service| _ = service.versions.insert(old.version, scaled.clone()));
            job.definition = scaled.clone();
            self.outbox.changes.jobs.push(scaled);
        }
        self.outbox
            .tell(Event::new(self.now, EventKind::Changed, Some(id)).saying(format!("it was scaled to {instances}")));
        let job = self.job_mut(id);
        if job.service.is_some() {
            self.add_tasks(id, 0..instances);
            self.remove_tasks(id, instances..u32::MAX);
        } else {
            job.tasks.extend_to(instances, TaskStatus::new(1));
        }
        let job = self.jobs.get_mut(&id).ok_or(Refusal::NotLive(id))?;
        job.shape(&self.pools[job.pool], &self.engines);
        Ok(self.job_changed_by_request(id))
    }
}
