//! Acting on [failures](crate::failures): keeping retries off the hosts that they failed on, and resting broken hosts.

use keirin_model::{Duration, EndReason, Event, EventKind, JobId, TaskId, TaskState, Time, record::RunRecord};

use super::HostId;
use crate::{Scheduler, failures::AT_ONCE, queue::LineId, timers::Timer};

const FIRST_QUARANTINE: Duration = Duration::minutes(1);
const LONGEST_QUARANTINE: Duration = Duration::minutes(15);
/// A task that has failed at once waits this long for another host, if only the same one has room. That is time enough
/// for its job's runs elsewhere to show that they do better.
const RETRY_PATIENCE: Duration = Duration(2 * AT_ONCE.0);
const FIRST_LOOK_AGAIN: Duration = Duration(250);
/// How many of a job's runs, and how many hosts, are looked at for these decisions, however many there are.
const SAMPLE: usize = 64;

/// Why, and until when, a host takes no runs.
#[derive(Clone, Copy)]
pub(crate) struct Quarantine {
    failures: u32,
    until: Time,
}

impl Quarantine {
    pub(super) fn describe(&self, now: Time) -> String {
        let (failures, left) = (self.failures, self.until - now);
        format!(
            "rested for {left:#}: {failures} runs in a row failed here at once, while others like them did well elsewhere; `keirin undrain` ends that"
        )
    }
}

impl Scheduler {
    /// Learns from a run whose task has moved on. Gives the hosts to [judge](Self::judge_host) once its job is settled.
    pub(crate) fn learn_from(&mut self, run: &RunRecord, host: HostId, reason: EndReason, at: Time) -> Vec<HostId> {
        let (task, job) = (run.id.task, &self.jobs[&run.id.task.job]);
        let is_batch = job.service.is_none();
        let has_failed = matches!(reason, EndReason::Failed | EndReason::StartFailed);
        let is_short = at - run.started.unwrap_or(at) < AT_ONCE;
        let mut suspects = Vec::new();
        if is_batch && has_failed && is_short {
            self.failures.note_failure_at_once(run.id, host);
            suspects.push(host);
        } else if is_batch && reason == EndReason::Succeeded {
            suspects = self.failures.note_success(run.id, host);
        } else if !is_short {
            self.failures.acquit(host);
        }
        if has_failed || matches!(reason, EndReason::StartDeadline | EndReason::Unhealthy) {
            self.failures.avoid(task, host, (is_batch && has_failed && is_short).then_some(self.now));
        }
        if !self.failures.are_none() && job.tasks.status(task.index).state != TaskState::Pending {
            self.failures.forget_task(task);
        }
        suspects
    }

    /// The hosts on which the tasks of the line's next unit last failed.
    pub(crate) fn hosts_to_avoid(&self, line: LineId) -> Vec<HostId> {
        if self.failures.are_none() {
            return Vec::new();
        }
        let (job, unit) = (self.queue[line].first().job, &self.queue[line].unit);
        let tasks = self.jobs[&job].next_tasks(unit);
        self.failures.hosts_to_avoid(job, tasks[0]..tasks[tasks.len() - 1] + 1)
    }

    /// Puts off the line's next task, if it has just failed at once on `host` and another may soon have room.
    pub(crate) fn wait_for_another_host(&mut self, line: LineId, host: HostId) -> bool {
        let (avoided, waiting) = (self.hosts_to_avoid(line), &self.queue[line]);
        if !avoided.contains(&host) || waiting.unit.is_gang || !waiting.holds.is_empty() {
            return false;
        }
        let job = waiting.first().job;
        let task = TaskId { job, index: self.jobs[&job].next_tasks(&waiting.unit)[0] };
        let Some(failed) = self.failures.failed_at_once(task).filter(|&failed| self.now - failed < RETRY_PATIENCE)
        else {
            return false;
        };
        if !self.has_other_host(line, &avoided) {
            return false;
        }
        self.put_off(task, (self.now + (self.now - failed).max(FIRST_LOOK_AGAIN)).min(failed + RETRY_PATIENCE));
        self.job_changed(job);
        self.judge_host(host, job);
        true
    }

    /// Whether some host other than these could take the line's next task, if it had room.
    fn has_other_host(&self, line: LineId, avoided: &[HostId]) -> bool {
        let (job, shape) = (&self.jobs[&self.queue[line].first().job], &self.queue[line].unit.members[0].0);
        // Those that run its job's other tasks are the likeliest to take this one.
        let of_job = job.runs.values().take(SAMPLE).map(|serial| &self.hosts[self.runs[serial].host]);
        of_job.chain(self.hosts.iter().map(|(_, host)| host).take(SAMPLE)).any(|host| {
            !avoided.contains(&host.id)
                && host.is_up()
                && shape.is_welcome(host, &self.engines[host.engine.0].info).is_ok()
        })
    }

    /// Rests the host if its failures, beside how this job fares elsewhere, show it to be broken.
    pub(crate) fn judge_host(&mut self, id: HostId, job: JobId) {
        let runs = self
            .jobs
            .get(&job)
            .into_iter()
            .flat_map(|job| job.runs.values())
            .take(SAMPLE)
            .map(|serial| &self.runs[serial]);
        let lasting = runs.filter(|run| run.record.started.is_some_and(|started| self.now - started >= AT_ONCE));
        let Some(failures) = self.failures.case_against(id, job, lasting.count() as u32) else { return };
        let has_lasting_run = self.hosts[id]
            .runs
            .iter()
            .map(|serial| &self.runs[serial].record)
            .any(|run| run.id.task.job == job && run.started.is_some_and(|started| self.now - started >= AT_ONCE));
        // No job, however it fails, takes more than half of the hosts away from the others.
        let (up, rested) = self.hosts.iter().fold((0, 0), |(up, rested), (_, host)| {
            (up + usize::from(host.is_up()), rested + usize::from(host.quarantine.is_some()))
        });
        if has_lasting_run || !self.hosts[id].is_up() || up < rested + 2 {
            // The count starts afresh, so that this is not worked out again at each failure.
            return self.failures.acquit(id);
        }
        let until = self.now + FIRST_QUARANTINE.doubled(self.failures.convict(id), LONGEST_QUARANTINE);
        let quarantine = Quarantine { failures, until };
        let message = format!("host {} is {}", self.hosts[id].name, quarantine.describe(self.now));
        self.outbox.tell(Event::new(self.now, EventKind::Warning, None).saying(message));
        self.timers.set(Timer::Quarantine(id), until);
        self.hosts.update(id, |host| host.quarantine = Some(quarantine));
        self.host_changed(id);
    }

    pub(crate) fn quarantine_due(&mut self, id: HostId) {
        // An operator may have ended it, and another may have begun.
        if self.hosts[id].quarantine.is_some_and(|quarantine| quarantine.until <= self.now) {
            self.hosts.update(id, |host| host.quarantine = None);
            self.host_changed(id);
        }
    }
}
