//! Why a run ended, and what becomes of its task.

use keirin_model::{
    EndReason, Event, EventKind, JobSpec, OnPreempt, Size, TaskState,
    engine::{Ending, Outcome},
    record::{RunEnd, RunRecord, TaskStatus},
};

use crate::{
    Scheduler,
    hosts::HostId,
    jobs::{Job, part_of},
    timers::Timer,
};

impl Scheduler {
    pub(crate) fn end_run(&mut self, serial: u64, ending: Ending) {
        self.discharge(serial);
        let Some(mut run) = self.runs.remove(&serial) else { return };
        self.timers.reset(Timer::Run(serial), &mut run.deadline, None);
        self.brakes.forget_kills_of(run.record.id);
        self.hosts.update(run.host, |host| {
            host.load.remove(&run.record);
            _ = host.runs.binary_search(&serial).map(|at| host.runs.remove(at));
        });
        if run.record.stop.is_some()
            && *self.hosts.emptying.entry(run.host).and_modify(|count| *count -= 1).or_default() == 0
        {
            self.hosts.emptying.remove(&run.host);
        }
        // Even with no more room to launch in, a port, a neighbour or a hold may be out of the way.
        self.hosts.look_again_at(run.host);
        self.update_forecasts(run.host);
        if run.record.stop().is_none_or(|stop| stop.for_job.is_none()) {
            self.note_input();
        }
        if ending.outcome == Outcome::Refused {
            self.rest_host(run.host);
        }
        let barred_holds = self.jobs.get(&run.record.id.task.job).is_some_and(|job| {
            job.service.is_some()
                || part_of(&job.parts, run.record.id.task.index).1.members[0].0.most_per_host().is_some()
        });
        self.record_end(run.record, Some(run.host), ending);
        if barred_holds {
            // No room could be held where it was.
            self.queue.renew_hope();
        }
        if !self.hosts[run.host].is_up() {
            self.review_daemons_on(run.host);
            self.review_absence(run.host);
        }
    }

    /// Writes the end of a run that holds nothing any more, and moves its task on.
    pub(super) fn record_end(&mut self, mut run: RunRecord, host: Option<HostId>, ending: Ending) {
        let task = run.id.task;
        let (exit_code, signal) = match ending.outcome {
            Outcome::Exited(code) | Outcome::StartFailed(code) => (Some(code), None),
            Outcome::OutOfMemory => (Some(137), Some(9)),
            Outcome::Signalled(signal) => (Some(128 + signal), Some(signal)),
            Outcome::Failed | Outcome::Refused | Outcome::Drained | Outcome::Preempted | Outcome::Lost => (None, None),
        };
        let reason = reason_for(&run, &ending);
        let timeout = || self.jobs.get(&task.job)?.spec().timeout;
        let message = match reason {
            EndReason::Deadline => timeout().map(|timeout| format!("outran its timeout of {timeout}")),
            EndReason::Preempted if let Some(job) = run.stop().and_then(|stop| stop.for_job) => {
                Some(format!("made way for job {job}"))
            }
            EndReason::Unhealthy => run
                .health
                .as_ref()
                .and_then(|health| health.fault.as_ref())
                .map(|fault| format!("failed its health checks: {fault}")),
            EndReason::StartDeadline => {
                let obstacle = run.obstacle.as_ref().map(|obstacle| format!(": {obstacle}")).unwrap_or_default();
                Some(format!("did not start within its engine's `start_deadline`{obstacle}"))
            }
            EndReason::OutOfMemory => {
                Some(format!("ran out of its {:#} of memory; ask for more", Size(run.resources.memory)))
            }
            EndReason::Lost if run.replaced && ending.was_killed => Some("its host came back too late".to_owned()),
            _ => ending.message,
        };
        let at = ending.at.max(run.started.unwrap_or(run.placed)).min(self.now);
        let end = RunEnd { at, reason, exit_code, usage: ending.usage, signal, silent: ending.silent, message };
        let moved = match self.jobs.get_mut(&task.job) {
            Some(job) if job.service.is_some() && !run.replaced => {
                if job.service_run_ended(&run, reason, end.at) {
                    job.stored.message = Some(format!(
                        "task {}: {}",
                        task.index,
                        trouble(&end).unwrap_or_else(|| "exited with code 0".to_owned())
                    ));
                    self.note_failure(&run);
                }
                true
            }
            Some(job) => job.service.is_none() && job.run_ended(&run, &end),
            None => false,
        };
        if moved && self.jobs[&task.job].service.is_none() {
            self.back_off_after(&run, reason);
        }
        let host = host.filter(|_| moved && !run.replaced);
        let suspects = host.map(|host| self.learn_from(&run, host, reason, end.at)).unwrap_or_default();
        run.end = Some(Box::new(end));
        self.outbox.tell(Event::of_run(self.now, EventKind::Ended, &run));
        self.outbox.changes.runs.push(run);
        if moved {
            self.gang_task_moved_on(task.job, task.index, reason);
            self.job_changed(task.job);
        }
        for host in suspects {
            self.judge_host(host, task.job);
        }
    }
}

impl Job {
    /// True if the run's task moved on.
    fn run_ended(&mut self, run: &RunRecord, end: &RunEnd) -> bool {
        let index = run.id.task.index;
        if run.replaced {
            // Its work is done after all, and no other run has been given it yet.
            let counts = |task: TaskStatus| {
                end.reason == EndReason::Succeeded
                    && index >= self.definition.spec.gang_size()
                    && run.stop().is_some_and(|stop| stop.reason == EndReason::Lost)
                    && (task.state, task.attempts) == (TaskState::Pending, run.attempt)
            };
            return self.tasks.change_all(index..index + 1, |task| {
                counts(task).then_some(TaskStatus { state: TaskState::Succeeded, ..task })
            }) > 0;
        }

        if let Some(trouble) = trouble(end) {
            self.stored.message = Some(format!("task {index}: {trouble}"));
        }
        self.tasks.change(index, |status| move_on(status, end.reason, &self.definition.spec));
        true
    }
}

fn reason_for(run: &RunRecord, ending: &Ending) -> EndReason {
    let own = match ending.outcome {
        Outcome::Exited(0) => EndReason::Succeeded,
        Outcome::Exited(_) | Outcome::Signalled(_) | Outcome::Failed => EndReason::Failed,
        Outcome::OutOfMemory => EndReason::OutOfMemory,
        Outcome::StartFailed(_) => EndReason::StartFailed,
        Outcome::Refused => EndReason::Refused,
        Outcome::Drained => EndReason::Maintenance,
        Outcome::Preempted => EndReason::Preempted,
        Outcome::Lost => EndReason::Lost,
    };
    match (run.stop().map(|stop| stop.reason), own) {
        (None, EndReason::Succeeded | EndReason::Failed) if ending.was_killed => EndReason::Lost,
        (None, _) => own,
        (
            Some(
                wanted @ (EndReason::Restart
                | EndReason::GangRestart
                | EndReason::Update
                | EndReason::Removed
                | EndReason::Unhealthy),
            ),
            _,
        ) => wanted,
        (Some(wanted), _) if ending.was_killed => wanted,
        // It was over before the kill arrived, as when the server was down at its deadline.
        (Some(_), EndReason::Succeeded) => own,
        (Some(wanted), EndReason::Failed)
            if !matches!(wanted, EndReason::Requested | EndReason::GangFailed)
                && run.stop().is_some_and(|stop| stop.for_job.is_none()) =>
        {
            own
        }
        (Some(wanted), _) => wanted,
    }
}

/// Whether a task whose run is stopped for this reason ends with it.
pub(super) fn is_final(reason: EndReason, spec: &JobSpec) -> bool {
    match reason {
        EndReason::Preempted | EndReason::Maintenance => spec.on_preempt == OnPreempt::Stop,
        _ => matches!(reason, EndReason::Requested | EndReason::Removed | EndReason::Deadline | EndReason::GangFailed),
    }
}

pub(super) fn move_on(task: &mut TaskStatus, reason: EndReason, spec: &JobSpec) {
    task.state = match reason {
        EndReason::Failed | EndReason::OutOfMemory | EndReason::StartFailed if task.failures < spec.retries => {
            task.failures += 1;
            TaskState::Pending
        }
        EndReason::Refused => {
            task.attempts -= 1;
            TaskState::Pending
        }
        _ if is_final(reason, spec) => reason.run_state(),
        EndReason::Lost
        | EndReason::Restart
        | EndReason::GangRestart
        | EndReason::StartDeadline
        | EndReason::Maintenance
        | EndReason::Preempted => TaskState::Pending,
        _ => reason.run_state(),
    };
}

/// What to show on the job, if this end was not what anyone wanted.
fn trouble(end: &RunEnd) -> Option<String> {
    match (end.reason, &end.message, end.signal, end.exit_code) {
        (
            EndReason::Requested
            | EndReason::Restart
            | EndReason::Succeeded
            | EndReason::GangRestart
            | EndReason::GangFailed,
            ..,
        ) => None,
        (_, Some(message), ..) => Some(message.clone()),
        (_, None, Some(signal), _) => Some(format!("ended by signal {signal}")),
        (_, None, None, Some(code)) => Some(format!("exited with code {code}")),
        (reason, None, None, None) => Some(reason.to_string()),
    }
}
