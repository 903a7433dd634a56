//! Where runs have lately failed: which hosts a retry would rather avoid, and which hosts look broken.
//!
//! A broken host always has room, because its runs end at once, so it draws every task that waits. None of this is
//! stored: after a restart of the server, a few more failures teach it again.

use std::{collections::BTreeMap, ops::Range};

use keirin_model::{Duration, JobId, RunId, TaskId, Time};

use crate::ids::HostId;

/// A run that fails sooner than this has failed at once, and one that has lasted this long has not.
pub(crate) const AT_ONCE: Duration = Duration::seconds(5);
/// A retry avoids this many of the hosts on which its task last failed.
const HOSTS_AVOIDED: usize = 4;
/// No host is blamed for fewer failures in a row.
const SHORTEST_STREAK: u32 = 5;
/// Nor for a streak that is likelier than this, going by how the same job's runs fare elsewhere. A job half of whose
/// tasks fail needs 14 in a row.
const CHANCE: f64 = 1e-4;
/// A job that fails at once on more hosts than this is the likelier culprit.
const MOST_SUSPECTS: usize = 32;

/// A task's latest failures.
#[derive(Default)]
struct Trail {
    /// The latest last.
    hosts: Vec<HostId>,
    /// When the latest was, if that was at once.
    at_once: Option<Time>,
}

/// A host's failures at once, since a run there last did better.
struct Streak {
    /// Tells it from the host's earlier streaks.
    number: u64,
    failures: u32,
    /// How many of those tasks have since succeeded elsewhere.
    cleared: u32,
    /// How often the host has been blamed in it.
    verdicts: u32,
}

/// One job's part in a host's streak.
struct Suspicion {
    streak: u64,
    failures: u32,
    /// The serial number of the first of them. Earlier runs say nothing, since a job's later tasks may differ.
    first_run: u64,
    /// How many later runs have succeeded elsewhere.
    successes: u32,
    /// How many of the job's runs had failed at once before, on any host.
    earlier_failures: u32,
}

/// Kept for a job from its first failure at once.
#[derive(Default)]
struct Evidence {
    /// On all hosts.
    failed_at_once: u32,
    suspects: BTreeMap<HostId, Suspicion>,
}

#[derive(Default)]
pub(crate) struct Failures {
    trails: BTreeMap<TaskId, Trail>,
    streaks: BTreeMap<HostId, Streak>,
    jobs: BTreeMap<JobId, Evidence>,
    last_streak: u64,
}

impl Failures {
    /// Whether no task has a host to avoid.
    pub(crate) fn are_none(&self) -> bool {
        self.trails.is_empty()
    }

    /// The hosts on which these tasks of a job last failed, the latest of each task last.
    pub(crate) fn hosts_to_avoid(&self, job: JobId, tasks: Range<u32>) -> Vec<HostId> {
        let trails = self.trails.range(TaskId { job, index: tasks.start }..TaskId { job, index: tasks.end });
        trails.flat_map(|(_, trail)| &trail.hosts).copied().take(HOSTS_AVOIDED.pow(2)).collect()
    }

    /// When the task's latest run failed, if it did so at once.
    pub(crate) fn failed_at_once(&self, task: TaskId) -> Option<Time> {
        self.trails.get(&task)?.at_once
    }

    /// For a task that is to run again.
    pub(crate) fn avoid(&mut self, task: TaskId, host: HostId, at_once: Option<Time>) {
        let trail = self.trails.entry(task).or_default();
        trail.hosts.retain(|&other| other != host);
        trail.hosts.push(host);
        trail.hosts.drain(..trail.hosts.len().saturating_sub(HOSTS_AVOIDED));
        trail.at_once = at_once;
    }

    pub(crate) fn forget_task(&mut self, task: TaskId) {
        self.trails.remove(&task);
    }

    pub(crate) fn forget_job(&mut self, job: JobId) {
        self.jobs.remove(&job);
        self.trails.extract_if(TaskId { job, index: 0 }..=TaskId { job, index: u32::MAX }, |_, _| true).for_each(drop);
    }

    /// For a host on which a run has done better than to fail at once, or that is to start with a clean record.
    pub(crate) fn acquit(&mut self, host: HostId) {
        self.streaks.remove(&host);
    }

    pub(crate) fn note_failure_at_once(&mut self, run: RunId, host: HostId) {
        self.last_streak += 1;
        let streak = self.streaks.entry(host).or_insert(Streak {
            number: self.last_streak,
            failures: 0,
            cleared: 0,
            verdicts: 0,
        });
        streak.failures += 1;
        let number = streak.number;
        let Evidence { failed_at_once, suspects } = self.jobs.entry(run.task.job).or_default();
        suspects
            .retain(|host, suspicion| self.streaks.get(host).is_some_and(|streak| streak.number == suspicion.streak));
        if suspects.len() < MOST_SUSPECTS || suspects.contains_key(&host) {
            suspects
                .entry(host)
                .or_insert(Suspicion {
                    streak: number,
                    failures: 0,
                    first_run: run.serial,
                    successes: 0,
                    earlier_failures: *failed_at_once,
                })
                .failures += 1;
        }
        *failed_at_once += 1;
    }

    /// Gives the hosts that this makes look worse.
    pub(crate) fn note_success(&mut self, run: RunId, host: HostId) -> Vec<HostId> {
        self.acquit(host);
        let Some(evidence) = self.jobs.get_mut(&run.task.job) else { return Vec::new() };
        for suspicion in evidence.suspects.values_mut() {
            suspicion.successes += u32::from(run.serial > suspicion.first_run);
        }
        for earlier in self.trails.get(&run.task).into_iter().flat_map(|trail| &trail.hosts) {
            self.streaks.entry(*earlier).and_modify(|streak| streak.cleared += 1);
        }
        evidence.suspects.keys().copied().collect()
    }

    /// The host's failures in a row, if they are its own fault. `lasting` runs of `job` go on elsewhere.
    pub(crate) fn case_against(&self, host: HostId, job: JobId, lasting: u32) -> Option<u32> {
        let streak = self.streaks.get(&host).filter(|streak| streak.failures >= SHORTEST_STREAK)?;
        let is_no_chance = self.jobs.get(&job).is_some_and(|Evidence { failed_at_once, suspects }| {
            let Some(suspicion) = suspects.get(&host).filter(|suspicion| suspicion.streak == streak.number) else {
                return false;
            };
            let good = suspicion.successes + lasting;
            let bad = failed_at_once - suspicion.earlier_failures - suspicion.failures;
            // Laplace's rule of succession gives the chance that a run fails at once elsewhere.
            let chance_of_one = (f64::from(bad) + 1.0) / (f64::from(bad) + f64::from(good) + 2.0);
            good > 0 && (0..suspicion.failures.min(1000)).map(|_| chance_of_one).product::<f64>() < CHANCE
        });
        // Jobs of one task have no other runs to compare with, but their own retries.
        (is_no_chance || streak.cleared >= SHORTEST_STREAK).then_some(streak.failures)
    }

    /// Starts the host's count afresh for after its rest, and gives how many rests it has had in a row before.
    pub(crate) fn convict(&mut self, host: HostId) -> u32 {
        let verdicts = self.streaks.get(&host).map_or(0, |streak| streak.verdicts);
        self.last_streak += 1;
        self.streaks.insert(host, Streak { number: self.last_streak, failures: 0, cleared: 0, verdicts: verdicts + 1 });
        verdicts
    }
}
