//! One task of a daemon on every host that it matches.

use keirin_model::{JobId, RolloutState, TaskId, engine::Condition, record::Setting};

use crate::{
    Scheduler,
    hosts::{Host, HostId},
    jobs::Job,
};

impl Job {
    /// For a daemon's task on a new host: the index of one whose host was forgotten, or else the next.
    fn unused_index(&self) -> u32 {
        let Some(service) = self.service.as_ref().filter(|service| service.posts.len() < self.tasks.extent() as usize)
        else {
            return self.tasks.extent();
        };
        let mut gone = self.tasks.ranges(0..u32::MAX).filter(|(_, task)| task.is_gone()).flat_map(|(tasks, _)| tasks);
        gone.find(|index| !service.posts.contains_key(index)).unwrap_or(self.tasks.extent())
    }
}

impl Scheduler {
    pub(crate) fn restore_post(&mut self, task: TaskId, host: HostId) {
        if let Some(job) = self.jobs.get_mut(&task.job) {
            job.service_mut().posts.insert(task.index, host);
            job.service_mut().posted.insert(host, task.index);
        }
    }

    fn post_setting(&self, task: TaskId, host: HostId) -> Setting {
        let host = &self.hosts[host];
        Setting::Post { task, engine: self.engines[host.engine.0].info.name.clone(), host: host.name.clone() }
    }

    pub(crate) fn forget_posts(&mut self, job: &Job) {
        if self.daemons.remove(&job.id()) {
            for (&index, &host) in job.service.iter().flat_map(|service| &service.posts) {
                self.outbox.changes.unset(&self.post_setting(TaskId { job: job.id(), index }, host));
            }
        }
    }

    /// Has services let go of a host that is to be forgotten. False if a daemon still has a task for it.
    pub(crate) fn untie_services_from(&mut self, host: HostId) -> bool {
        self.review_daemons_on(host);
        let post = |id: &JobId| Some(TaskId { job: *id, index: *self.jobs[id].service.as_ref()?.posted.get(&host)? });
        let tasks: Vec<_> = self.daemons.iter().filter_map(post).collect();
        if !tasks.iter().all(|task| self.jobs[&task.job].tasks.status(task.index).state.has_ended()) {
            return false;
        }
        for task in tasks {
            self.outbox.changes.unset(&self.post_setting(task, host));
            let service = self.job_mut(task.job).service_mut();
            service.posts.remove(&task.index);
            service.posted.remove(&host);
        }
        true
    }

    /// For a daemon that is new or has changed. The caller goes on to [`job_changed`](Self::job_changed).
    pub(crate) fn review_posts(&mut self, id: JobId) {
        if self.daemons.contains(&id) {
            (0..self.hosts.len() as u32).for_each(|host| _ = self.review_post(id, HostId(host)));
        }
    }

    /// For a host that is new or has changed.
    pub(crate) fn review_daemons_on(&mut self, host: HostId) {
        for id in self.daemons.clone() {
            if self.jobs.contains_key(&id) && self.review_post(id, host) {
                self.job_changed(id);
            }
        }
    }

    /// Whether this version of a daemon is to have a task on this host.
    pub(crate) fn is_for_host(&self, daemon: &Job, host: &Host) -> bool {
        host.capacity.is_none()
            || daemon.parts[0].1.members[0].0.is_welcome(host, &self.engines[host.engine.0].info).is_ok()
    }

    /// True if a task was added or removed.
    fn review_post(&mut self, id: JobId, host_id: HostId) -> bool {
        let (job, host) = (&self.jobs[&id], &self.hosts[host_id]);
        let index = job.service.as_ref().and_then(|service| service.posted.get(&host_id).copied());
        let has_run = index.is_some_and(|index| job.runs.contains_key(&index));
        // Others may need it for as long as they run, so a drain takes it last.
        let is_daemon = |serial: &u64| {
            self.runs[serial].charge.is_none() || self.daemons.contains(&self.runs[serial].record.id.task.job)
        };
        // A host that only the new version rules out keeps its task until that version has proved itself.
        let awaits_rollout =
            has_run
                && job.stored.rollout.as_ref().is_some_and(|rollout| {
                    !matches!(rollout.state, RolloutState::Succeeded | RolloutState::RolledBack)
                })
                && index.is_some_and(|index| ![0, job.definition.version].contains(&job.tasks.status(index).version));
        let is_wanted = match host.capacity {
            _ if job.stored.killed => return false,
            // While an engine is out of sight, nothing new is known of its hosts.
            _ if !host.engine_connected
                && (host.capacity.is_none() || host.condition != Condition::Up || host.is_draining()) =>
            {
                return false;
            }
            None => has_run,
            Some(_) if !self.is_for_host(job, host) && !awaits_rollout => false,
            Some(_) => {
                host.condition == Condition::Up && !host.is_draining()
                    || has_run && !(host.is_draining() && host.runs.iter().all(is_daemon))
            }
        };
        if is_wanted == index.is_some_and(|index| job.tasks.status(index).version > 0) {
            return false;
        }
        let task = TaskId { job: id, index: index.unwrap_or_else(|| job.unused_index()) };
        if index.is_none() {
            self.restore_post(task, host_id);
            self.outbox.changes.set(self.post_setting(task, host_id));
        }
        if is_wanted {
            self.add_tasks(id, task.index..task.index + 1)
        } else {
            self.remove_tasks(id, task.index..task.index + 1)
        }
        true
    }
}
