//! Killing and restarting on request.

use std::ops::Range;

use keirin_model::{
    EndReason, Event, EventKind, JobId, TaskSpan, TaskState, Time,
    api::Affected,
    record::{StoredJob, TaskStatus},
};

use super::{EndedJobs, Job};
use crate::{Refusal, Scheduler};

/// Which tasks to run again.
#[derive(Clone, Debug, Default)]
pub struct Restart {
    /// Just these.
    pub tasks: Option<TaskSpan>,
    /// Just those that ended without succeeding.
    pub only_failed: bool,
    /// The job as the store has it, if it has ended and so left memory.
    pub stored: Option<StoredJob>,
    /// How the jobs of its `after` have ended.
    pub ended: EndedJobs,
}

impl Job {
    /// The tasks that a request is about, if the job takes requests.
    fn select(&self, tasks: Option<TaskSpan>) -> Result<Range<u32>, Refusal> {
        let instances = self.tasks.extent();
        match tasks.map_or(0..instances, TaskSpan::range) {
            _ if self.stored.killed => Err(Refusal::Killed(self.id())),
            range if range.end > instances => {
                Err(Refusal::NoSuchTask { job: self.id(), index: range.end - 1, instances })
            }
            range => Ok(range),
        }
    }

    /// Queues ended tasks again, with all their retries.
    fn revive(&mut self, among: Range<u32>, only_failed: bool) -> u64 {
        let revived = self.tasks.change_all(among, |task| {
            let chosen =
                task.state.has_ended() && !task.is_gone() && !(only_failed && task.state == TaskState::Succeeded);
            chosen.then_some(TaskStatus { state: TaskState::Pending, failures: 0, not_before: Time(0), ..task })
        });
        if revived > 0 {
            self.stored.finished = None;
            self.stored.message = None;
        }
        revived
    }
}

impl Scheduler {
    /// Kills some tasks, which can be restarted, or a whole job, for good.
    pub fn kill(&mut self, now: Time, id: JobId, tasks: Option<TaskSpan>) -> Result<Affected, Refusal> {
        self.advance(now);
        let job = self.jobs.get_mut(&id).ok_or(Refusal::NotLive(id))?;
        let among = job.select(tasks)?;
        job.stored.killed = tasks.is_none();
        if job.stored.killed && job.spec().is_updatable() {
            self.by_name.remove(&(job.spec().pool.clone(), job.spec().name()));
            job.stored.next_tick = None;
            job.stored
                .rollout
                .iter_mut()
                .filter(|rollout| rollout.state.is_open())
                .for_each(|rollout| rollout.state = keirin_model::RolloutState::Aborted);
        }
        let never_placed = job.kill_pending(among.clone());
        self.tell_of_request(EventKind::KillRequested, id, tasks);
        let affected = never_placed + self.stop_runs(id, among, EndReason::Requested);
        Ok(Affected::new(self.job_changed_by_request(id), affected))
    }

    /// Kills every job.
    pub fn kill_all(&mut self, now: Time) {
        let mut ids: Vec<_> = self.jobs.keys().copied().collect();
        ids.sort_unstable();
        for id in ids {
            // Refused only if it is being killed already, or ended with a job that it waited for.
            let _ = self.kill(now, id, None);
        }
    }

    /// Runs tasks again. Those that run now are stopped first, which spends no retry.
    pub fn restart(&mut self, now: Time, id: JobId, request: Restart) -> Result<Affected, Refusal> {
        self.advance(now);
        let Restart { tasks, only_failed, stored, ended } = request;
        let mut recalled = None;
        let job = match self.jobs.get_mut(&id) {
            Some(job) => &mut **job,
            None => recalled.insert(Job::restore(stored.ok_or(Refusal::NotLive(id))?)),
        };
        let among = job.select(tasks)?;
        let mut affected = job.revive(among.clone(), only_failed);
        match recalled {
            Some(job) if affected == 0 => return Ok(Affected::new(job.view(self.clocks.offset()), 0)),
            Some(mut job) => {
                self.prepare_job(&mut job)?;
                // Those that had succeeded may have been run again since. One that has been forgotten has not.
                let is_known = |id: &JobId| self.jobs.contains_key(id) || ended.contains_key(id);
                let after: Vec<_> = job.after().filter(is_known).collect();
                job.stored.waiting_for.extend(after);
                self.apply_ended_dependencies(&mut job, &ended)?;
                self.adopt_job(job);
                self.hold_back_dependents(id);
            }
            None => {}
        }
        self.tell_of_request(EventKind::RestartRequested, id, tasks);
        if self.jobs[&id].service.is_some() {
            affected += self.restart_service(id, among, only_failed);
        } else {
            affected += self.job_mut(id).end_backoffs(among.clone());
            if !only_failed {
                affected += self.stop_runs(id, among, EndReason::Restart);
            }
        }
        if let Some(first) = self.jobs[&id].tasks.first_ready().filter(|_| affected > 0) {
            self.gang_task_moved_on(id, first, EndReason::Restart);
        }
        Ok(Affected::new(self.job_changed_by_request(id), affected))
    }

    /// For a job that had ended, and runs again. The tasks of its dependents that have yet to start wait for it again.
    fn hold_back_dependents(&mut self, id: JobId) {
        for dependent in self.dependencies.dependents_of(id) {
            self.dependencies.set_failed(dependent, id, false);
            self.job_mut(dependent).stored.waiting_for.insert(id);
            self.file_job(dependent);
            self.outbox.changed_jobs.push(dependent);
        }
    }

    pub(crate) fn stop_runs(&mut self, id: JobId, among: Range<u32>, reason: EndReason) -> u64 {
        let serials: Vec<_> = self.jobs[&id].runs.range(among).map(|(_, &serial)| serial).collect();
        serials.iter().for_each(|&serial| self.stop_run(serial, reason, None));
        serials.len() as u64
    }

    fn tell_of_request(&mut self, kind: EventKind, id: JobId, tasks: Option<TaskSpan>) {
        let mut event = Event::new(self.now, kind, Some(id));
        event.message = tasks.map(|tasks| format!("{id}.{tasks}"));
        self.outbox.tell(event);
    }
}
