//! Volumes, which tie a task to its host until someone deletes them.

use keirin_model::{
    JobId, JobKind, JobRef, Name, PoolPath, TaskId, TaskSpan, TaskState, Time, api,
    engine::{Command, EngineId},
    record::{Setting, Volumes},
};

use crate::{
    Refusal, Scheduler,
    hosts::{Host, HostId},
    jobs::{Job, part_of},
};

/// A service's pool and name, and a task's index.
pub(crate) type VolumeKey = (PoolPath, Name, u32);

impl Scheduler {
    fn volume_key(&self, task: TaskId) -> Option<VolumeKey> {
        let spec = self.jobs.get(&task.job)?.spec();
        (!spec.volumes.is_empty()).then(|| (spec.pool.clone(), spec.name(), task.index))
    }

    pub(crate) fn volumes_of(&self, task: TaskId) -> Option<&Volumes> {
        self.volumes.get(&self.volume_key(task)?)
    }

    fn host_of(&mut self, volumes: &Volumes) -> Option<HostId> {
        Some(self.hosts.find_or_add(self.engine_named(&volumes.engine)?, &volumes.host))
    }

    pub(super) fn volume_home(&mut self, job: JobId, index: u32) -> Option<HostId> {
        let volumes = self.volumes_of(TaskId { job, index })?.clone();
        // If its engine has left the config, it waits for a host that never comes.
        Some(self.host_of(&volumes).unwrap_or_else(|| {
            self.hosts.find_or_add(EngineId(0), &format!("{}/{}", volumes.engine, volumes.host).into())
        }))
    }

    pub(crate) fn adopt_volumes(&mut self, volumes: Volumes) {
        if let Some(host) = self.host_of(&volumes) {
            self.hosts.update(host, |host| host.kept_disk = host.kept_disk.saturating_add(volumes.size()));
        }
        self.volumes.insert((volumes.pool.clone(), volumes.service.clone(), volumes.index), volumes);
    }

    /// For a task that is being placed.
    pub(crate) fn claim_volumes(&mut self, task: TaskId, host: HostId) {
        let Some((pool, service, index)) = self.volume_key(task).filter(|key| !self.volumes.contains_key(key)) else {
            return;
        };
        let (engine, host) = (self.engines[self.hosts[host].engine.0].info.name.clone(), self.hosts[host].name.clone());
        let specs = self.jobs[&task.job].spec().volumes.clone();
        let volumes = Volumes {
            pool,
            service,
            index,
            first_job: task.job,
            engine,
            host,
            specs,
            are_made: false,
            are_being_deleted: false,
            owner: self.jobs[&task.job].definition.submitter.sole_owner().map(str::to_owned),
        };
        self.outbox.changes.set(Setting::Volumes(volumes.clone()));
        self.adopt_volumes(volumes);
    }

    /// For a task whose run has started.
    pub(crate) fn note_volumes_made(&mut self, task: TaskId) {
        if let Some(volumes) =
            self.volume_key(task).and_then(|key| self.volumes.get_mut(&key)).filter(|volumes| !volumes.are_made)
        {
            volumes.are_made = true;
            self.outbox.changes.set(Setting::Volumes(volumes.clone()));
        }
    }

    /// Whether those that its tasks have already are the ones that it asks for, on hosts that can take those tasks.
    pub(crate) fn check_volumes(&self, job: &Job) -> Result<(), Refusal> {
        let (spec, pool, name) = (job.spec(), &job.spec().pool, job.spec().name());
        let all = self
            .volumes
            .range((pool.clone(), name.clone(), 0)..=(pool.clone(), name.clone(), u32::MAX))
            .map(|(_, volumes)| volumes);
        for volumes in all.filter(|_| !spec.volumes.is_empty()) {
            if volumes.owner.as_deref() != job.definition.submitter.sole_owner() {
                let owner = volumes.owner.as_deref().unwrap_or("the server's own user");
                return Err(Refusal::Conflict(format!(
                    "an earlier `{name}` left volumes that belong to {owner}; choose another name or pool"
                )));
            }
            if volumes.specs != spec.volumes {
                return Err(Refusal::Conflict(format!(
                    "an earlier `{name}` left other volumes; ask for the same, or run `keirin volume delete {pool}/{name}`"
                )));
            }
            let host = self
                .engine_named(&volumes.engine)
                .and_then(|engine| self.hosts.find(engine, &volumes.host))
                .map(|host| &self.hosts[host]);
            let shape = &part_of(&job.parts, volumes.index).1.members[0].0;
            let is_barred = |host: &Host| {
                host.capacity.is_some() && shape.is_welcome(host, &self.engines[host.engine.0].info).is_err()
            };
            if spec.kind == JobKind::Service
                && volumes.index < spec.instances
                && !volumes.are_being_deleted
                && host.is_some_and(is_barred)
            {
                let (index, host) = (volumes.index, &volumes.host);
                return Err(Refusal::Conflict(format!(
                    "task {index} has its volumes on host {host}, which cannot take it; change its `resources` or `placement`"
                )));
            }
        }
        Ok(())
    }

    /// The live service that has these volumes' task, or a run that may still be using them.
    fn user_of(&self, volumes: &Volumes) -> Option<JobId> {
        let has_task = |job: &&JobId| {
            self.jobs[*job]
                .tasks
                .ranges(volumes.index..volumes.index + 1)
                .any(|(_, task)| task.state != TaskState::Killed)
        };
        let host = self.engine_named(&volumes.engine).and_then(|engine| self.hosts.find(engine, &volumes.host));
        let mut runs = host.into_iter().flat_map(|host| &self.hosts[host].runs).map(|serial| &self.runs[serial].record);
        let run = runs.find(|run| !run.replaced && self.volumes_of(run.id.task) == Some(volumes));
        self.by_name
            .get(&(volumes.pool.clone(), volumes.service.clone()))
            .filter(has_task)
            .copied()
            .or(run.map(|run| run.id.task.job))
    }

    /// Every volume.
    pub fn volumes(&self) -> Vec<api::Volume> {
        let state = |volumes: &Volumes| match self.user_of(volumes) {
            _ if volumes.are_being_deleted => "deleting",
            Some(_) => "attached",
            None => "detached",
        };
        self.volumes.values().flat_map(|volumes| api::Volume::all(volumes, state(volumes))).collect()
    }

    /// Deletes the volumes of a service's tasks, if none of those is live.
    pub fn delete_volumes(
        &mut self,
        now: Time,
        service: &JobRef,
        tasks: Option<TaskSpan>,
        force: bool,
    ) -> Result<(), Refusal> {
        self.advance(now);
        let JobRef::Named(pool, name) = service else { return Err(Refusal::NoSuchVolumes(service.to_string())) };
        let is_chosen = |(at, of, index): &&VolumeKey| {
            of == name
                && pool.as_ref().is_none_or(|pool| pool == at)
                && tasks.is_none_or(|tasks| tasks.range().contains(index))
        };
        let keys: Vec<_> = self.volumes.keys().filter(is_chosen).cloned().collect();
        match keys.first().zip(keys.last()) {
            None => return Err(Refusal::NoSuchVolumes(service.to_string())),
            Some((first, last)) if first.0 != last.0 => {
                return Err(Refusal::Conflict(format!(
                    "several pools have a `{name}`; write it like {}/{name}",
                    first.0
                )));
            }
            Some(_) => {}
        }
        if let Some((job, index)) = keys.iter().find_map(|key| Some((self.user_of(&self.volumes[key])?, key.2))) {
            return Err(Refusal::Conflict(format!(
                "task {job}.{index} has them; kill it or scale it away first, and wait until it has stopped"
            )));
        }
        self.tell_of_setting(format!("volumes of `{service}` are being deleted"));
        for key in keys {
            let Some(volumes) = self.volumes.get_mut(&key) else { continue };
            volumes.are_being_deleted = true;
            let volumes = volumes.clone();
            self.outbox.changes.set(Setting::Volumes(volumes.clone()));
            self.engine_named(&volumes.engine)
                .into_iter()
                .for_each(|engine| self.outbox.command(engine, Command::DeleteVolumes(volumes.clone())));
            if force {
                self.volumes_deleted(&volumes.id());
            }
        }
        Ok(())
    }

    /// For an engine that has connected.
    pub(crate) fn repeat_deletions(&mut self, engine: EngineId) {
        for volumes in self
            .volumes
            .values()
            .filter(|volumes| volumes.are_being_deleted && volumes.engine == self.engines[engine.0].info.name)
        {
            self.outbox.command(engine, Command::DeleteVolumes(volumes.clone()));
        }
    }

    pub(crate) fn volumes_deleted(&mut self, id: &str) {
        let gone = self.volumes.extract_if(.., |_, volumes| volumes.are_being_deleted && volumes.id() == id).next();
        let Some(((pool, name, index), volumes)) = gone else { return };
        if let Some(host) = self.host_of(&volumes) {
            self.hosts.update(host, |host| host.kept_disk = host.kept_disk.saturating_sub(volumes.size()));
            self.review_absence(host);
        }
        self.outbox.changes.unset(&Setting::Volumes(volumes));
        if let Some(&job) = self.by_name.get(&(pool, name)) {
            self.job_mut(job).tasks.touch(index..index + 1);
            self.job_changed(job);
        }
    }
}
