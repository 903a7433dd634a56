//! Slowing down a batch task whose runs keep ending at once.

use std::ops::Range;

use keirin_model::{
    Duration, EndReason, TaskId, TaskState, Time,
    record::{RunRecord, TaskStatus},
};

use super::Job;
use crate::{Scheduler, timers::Timer};

/// Most faults that pass are over by the next try, so this many tries follow at once.
const PROMPT_RETRIES: u32 = 3;
/// After those, a run is placed at least this long after the last one was, and twice as long each time. So a task whose
/// runs last longer than that never waits.
const FIRST_INTERVAL: Duration = Duration::seconds(1);
const LONGEST_INTERVAL: Duration = Duration::minutes(1);

impl Job {
    /// Gives how many of these tasks were backing off.
    pub(super) fn end_backoffs(&mut self, among: Range<u32>) -> u64 {
        self.tasks.change_all(among, |task| {
            (task.state == TaskState::Pending && task.not_before != Time(0))
                .then_some(TaskStatus { not_before: Time(0), ..task })
        })
    }
}

impl Scheduler {
    /// For a batch task that has moved on from this run. The caller goes on to [`job_changed`](Self::job_changed).
    pub(crate) fn back_off_after(&mut self, run: &RunRecord, reason: EndReason) {
        let tries = |task: TaskStatus| match reason {
            // A lost run spends no retry, but the task may be what kills its runner or its host.
            EndReason::Lost => task.attempts,
            _ => task.failures,
        };
        if !matches!(reason, EndReason::Failed | EndReason::OutOfMemory | EndReason::StartFailed | EndReason::Lost) {
            return;
        }
        let task = self.jobs[&run.id.task.job].tasks.status(run.id.task.index);
        if let Some(doublings) =
            tries(task).checked_sub(PROMPT_RETRIES + 1).filter(|_| task.state == TaskState::Pending)
        {
            self.put_off(run.id.task, run.placed + FIRST_INTERVAL.doubled(doublings, LONGEST_INTERVAL));
        }
    }

    /// Keeps a pending batch task out of the queue until then. The caller goes on to [`job_changed`](Self::job_changed).
    pub(crate) fn put_off(&mut self, task: TaskId, until: Time) {
        if until > self.now {
            self.job_mut(task.job).tasks.change(task.index, |status| status.not_before = until);
            self.timers.set(Timer::Backoff(task), until);
        }
    }

    /// For a batch job that comes into memory.
    pub(super) fn await_backoffs(&mut self, job: &Job) {
        for index in job.tasks.backing_off() {
            self.timers.set(Timer::Backoff(TaskId { job: job.id(), index }), job.tasks.status(index).not_before);
        }
    }

    pub(crate) fn backoff_due(&mut self, task: TaskId) {
        // The task may have been killed or restarted meanwhile.
        if let Some(job) =
            self.jobs.get_mut(&task.job).filter(|job| job.tasks.status(task.index).not_before <= self.now)
            && job.end_backoffs(task.index..task.index + 1) > 0
        {
            self.job_changed(task.job);
        }
    }
}
