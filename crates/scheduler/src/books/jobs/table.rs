//! Every live job, and how they refer to each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops,
};

use keirin_model::{JobId, JobKind, JobState, Name, PoolPath};
use rustc_hash::FxHashMap;

use super::{dependencies::Dependencies, job::Job};

#[derive(Default)]
pub(crate) struct Jobs {
    all: FxHashMap<JobId, Box<Job>>,
    dependencies: Dependencies,
    /// Services and schedules that have not been killed.
    by_name: BTreeMap<(PoolPath, Name), JobId>,
    daemons: BTreeSet<JobId>,
}

impl Jobs {
    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn has(&self, id: JobId) -> bool {
        self.all.contains_key(&id)
    }

    #[inline]
    pub(crate) fn get(&self, id: JobId) -> Option<&Job> {
        self.all.get(&id).map(Box::as_ref)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.all.get_mut(&id).map(Box::as_mut)
    }

    /// In no particular order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Job> {
        self.all.values().map(Box::as_ref)
    }

    /// The ids of the chosen ones, in order.
    pub(crate) fn ids_where(&self, is_chosen: impl Fn(&Job) -> bool) -> Vec<JobId> {
        let mut ids: Vec<_> = self.iter().filter(|job| is_chosen(job)).map(Job::id).collect();
        ids.sort_unstable();
        ids
    }

    /// The service or the schedule that a submit with this pool and name would change.
    pub(crate) fn named(&self, pool: &PoolPath, name: &Name) -> Option<&Job> {
        self.by_name.get(&(pool.clone(), name.clone())).map(|&id| &self[id])
    }

    /// Services and schedules, by pool and name.
    pub(crate) fn named_ids(&self) -> Vec<JobId> {
        self.by_name.values().copied().collect()
    }

    pub(crate) fn daemons(&self) -> &BTreeSet<JobId> {
        &self.daemons
    }

    pub(crate) fn insert(&mut self, job: Job) {
        let id = job.id();
        self.dependencies.add(id, job.after(), job.stored.scheduled_by);
        // Jobs are loaded in order, so one that is not in memory by now has ended.
        for &dependency in job.stored.waiting_for.iter().filter(|id| !self.all.contains_key(id)) {
            self.dependencies.set_failed(id, dependency, true);
        }
        if job.spec().is_updatable() && !job.stored.killed {
            self.by_name.insert((job.spec().pool.clone(), job.spec().name()), id);
        }
        if job.spec().kind == JobKind::Daemon {
            self.daemons.insert(id);
        }
        self.all.insert(id, Box::new(job));
    }

    pub(crate) fn remove(&mut self, id: JobId) -> Option<Box<Job>> {
        let job = self.all.remove(&id)?;
        self.daemons.remove(&id);
        self.dependencies.remove(id, job.after(), job.stored.scheduled_by);
        Some(job)
    }

    /// Kills a job for good, which frees its name.
    pub(crate) fn mark_killed(&mut self, id: JobId) {
        self[id].mark_killed();
        if self[id].spec().is_updatable() {
            self.by_name.remove(&(self[id].spec().pool.clone(), self[id].spec().name()));
        }
    }

    /// The live jobs that name this one in `after`.
    pub(crate) fn dependents_of(&self, id: JobId) -> Vec<JobId> {
        self.dependencies.dependents_of(id)
    }

    /// A job of its `after` that it would wait for in vain.
    pub(crate) fn failed_dependency(&self, id: JobId) -> Option<JobId> {
        self.dependencies.failed_for(id)
    }

    /// A job of this schedule that has not ended, or runs again.
    pub(crate) fn live_job_of(&self, schedule: JobId) -> Option<JobId> {
        self.dependencies.live_job_of(schedule)
    }

    /// Tells the dependents of a job how it has ended, and gives them.
    pub(crate) fn pass_on_end(&mut self, id: JobId, state: JobState) -> Vec<JobId> {
        let dependents = self.dependents_of(id);
        for &dependent in &dependents {
            self.dependencies.set_failed(dependent, id, state != JobState::Succeeded);
            self[dependent].dependency_ended(id, state);
        }
        dependents
    }

    /// Has the dependents of a job that had ended, and runs again, wait for it again, and gives them.
    pub(crate) fn pass_on_rerun(&mut self, id: JobId) -> Vec<JobId> {
        let dependents = self.dependents_of(id);
        for &dependent in &dependents {
            self.dependencies.set_failed(dependent, id, false);
            self[dependent].wait_for(id);
        }
        dependents
    }

    /// A job's runs go on when the rerun of one that it is `after` fails, but none of its tasks may start again.
    pub(crate) fn kill_pending_if_doomed(&mut self, id: JobId) {
        if let Some(dependency) = self.failed_dependency(id) {
            self[id].dependency_ended(dependency, JobState::Failed);
        }
    }
}

impl ops::Index<JobId> for Jobs {
    type Output = Job;

    #[inline]
    fn index(&self, id: JobId) -> &Job {
        self.get(id).expect("a job stays in memory while it has work")
    }
}

impl ops::IndexMut<JobId> for Jobs {
    #[inline]
    fn index_mut(&mut self, id: JobId) -> &mut Job {
        self.get_mut(id).expect("a job stays in memory while it has work")
    }
}
