//! Following the scheduler's changes, to report on them.

use std::collections::BTreeMap;

use keirin_model::{
    EndReason, EventKind, JobId, JobSpec, PoolPath, Resource, Resources, Time,
    record::{Changes, RunRecord},
};
use keirin_scheduler::{Query, Scheduler};
use rustc_hash::FxHashMap;

use crate::{Chart, JobOutcome, Report, Summary};

const MOST_VIOLATIONS_SHOWN: usize = 10;
/// Explaining a job looks at every host.
const MOST_EXPLAINED: usize = 100;
const SHORTEST_COUNTED_RUN: f64 = 10.0;

#[derive(Default)]
pub(crate) struct Recorder {
    pub(crate) jobs: Vec<JobOutcome>,
    /// Each accepted job's place in `jobs`, and its pool's in `pools`.
    places: FxHashMap<JobId, (usize, usize)>,
    pools: BTreeMap<PoolPath, usize>,
    /// The place of the arrival that last changed each service or schedule.
    updates: FxHashMap<JobId, usize>,
    /// By serial number.
    live_runs: FxHashMap<u64, (usize, Resources)>,
    chart: Chart,
    summary: Summary,
    violations: Vec<String>,
    pub(crate) last_change: Time,
    last_step: Option<Time>,
    fingerprint: u64,
}

/// FNV-1a of what was decided for a run. It is written out here because its values are kept in files, and the standard
/// library's hashes may change from one release to the next.
fn fingerprint(run: &RunRecord) -> u64 {
    let (at, reason) = run.end.as_ref().map_or((0, ""), |end| (end.at.0, end.reason.into()));
    let numbers = [run.id.task.job.0 as i64, run.id.task.index.into(), run.placed.0, at];
    let bytes = numbers.into_iter().flat_map(i64::to_le_bytes).chain(run.site.host.bytes()).chain(reason.bytes());
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn seconds(time: Time) -> f64 {
    time.0 as f64 / 1000.0
}

impl Recorder {
    /// Returns its place.
    pub(crate) fn expect(&mut self, job: &JobSpec, owner: Option<String>) -> usize {
        let (name, pool, state) = (job.name(), job.pool.clone(), "pending".to_owned());
        self.jobs.push(JobOutcome {
            name,
            pool,
            owner,
            state,
            submitted: None,
            started: None,
            finished: None,
            preemptions: 0,
            message: None,
        });
        self.jobs.len() - 1
    }

    pub(crate) fn submitted(&mut self, now: Time, place: usize, outcome: Result<JobId, String>) {
        let job = &mut self.jobs[place];
        job.submitted = Some(seconds(now));
        match outcome {
            Ok(id) if self.places.contains_key(&id) => {
                job.state = "updated".to_owned();
                self.updates.insert(id, place);
            }
            Ok(id) => {
                let next = self.pools.len();
                self.places.insert(id, (place, *self.pools.entry(job.pool.clone()).or_insert(next)));
            }
            Err(cause) => (job.state, job.message) = ("refused".to_owned(), Some(cause)),
        }
    }

    pub(crate) fn live_runs(&self) -> usize {
        self.live_runs.len()
    }

    pub(crate) fn violation(&mut self, now: Time, what: impl std::fmt::Display) {
        self.summary.violations += 1;
        if self.violations.len() < MOST_VIOLATIONS_SHOWN {
            self.violations.push(format!("at {}s: {what}", seconds(now)));
        }
    }

    pub(crate) fn has_violations(&self) -> bool {
        self.summary.violations > 0
    }

    pub(crate) fn record(&mut self, now: Time, changes: &Changes) {
        self.summary.instants += u64::from(self.last_step.replace(now) != Some(now));
        if !changes.is_empty() {
            self.last_change = now;
        }
        self.summary.runs_started +=
            changes.events.iter().filter(|event| event.kind == EventKind::Started).count() as u64;
        for made in changes
            .progress
            .iter()
            .filter(|(_, progress)| progress.scheduled_by.is_some())
            .filter_map(|(id, _)| changes.jobs.iter().find(|job| job.id == *id))
        {
            if !self.places.contains_key(&made.id) {
                let owner = Some(made.submitter.name.clone()).filter(|name| !name.is_empty());
                let place = self.expect(&made.spec, owner);
                self.submitted(now, place, Ok(made.id));
            }
        }
        for (id, progress) in &changes.progress {
            if let Some((rollout, &place)) = progress.rollout.as_ref().zip(self.updates.get(id)) {
                let update = &mut self.jobs[place];
                (update.state, update.message) = (rollout.state.to_string(), rollout.message.clone());
                update.finished = update.finished.or((!rollout.state.is_open()).then_some(seconds(now)));
            }
            let Some(job) = self.places.get(id).map(|&(place, _)| &mut self.jobs[place]) else { continue };
            <&str>::from(progress.state).clone_into(&mut job.state);
            (job.started, job.finished) = (progress.started.map(seconds), progress.finished.map(seconds));
        }
        for run in &changes.runs {
            let Some(&(job, pool)) = self.places.get(&run.id.task.job) else { continue };
            // A sum, so that it does not depend on the order in which runs are written.
            if run.end.is_some() || !run.replaced && !self.live_runs.contains_key(&run.id.serial) {
                self.fingerprint = self.fingerprint.wrapping_add(fingerprint(run));
            }
            if run.end.is_some() || run.replaced {
                self.live_runs
                    .remove(&run.id.serial)
                    .into_iter()
                    .for_each(|(pool, held)| self.chart.change(pool, now, |used| used - held));
            } else if self.live_runs.insert(run.id.serial, (pool, run.resources)).is_none() {
                self.chart.change(pool, now, |used| used + run.resources);
            }
            if run.end.as_ref().is_some_and(|end| end.reason == EndReason::Preempted) {
                self.jobs[job].preemptions += 1;
                self.summary.preemptions += 1;
            }
        }
    }

    pub(crate) fn finish(mut self, scheduler: &mut Scheduler, now: Time, end: Time, capacity: Resources) -> Report {
        let mut waiting: Vec<_> =
            self.places.iter().filter(|(_, (place, _))| self.jobs[*place].state == "pending").collect();
        waiting.sort();
        for (&id, &(place, _)) in waiting.into_iter().take(MOST_EXPLAINED) {
            let why = scheduler.query(now, Query::Why { job: id, tasks: None }).into_why().unwrap_or_default();
            self.jobs[place].message =
                why.reasons.into_iter().map(|reason| reason.message).reduce(|all, next| format!("{all}. {next}"));
        }
        let waits: Vec<_> = self.jobs.iter().filter_map(|job| Some(job.started? - job.submitted?)).collect();
        let slowdown = |job: &JobOutcome| {
            Some(((job.finished? - job.submitted?) / (job.finished? - job.started?).max(SHORTEST_COUNTED_RUN)).max(1.0))
        };
        let slowdowns: Vec<_> = self.jobs.iter().filter_map(slowdown).collect();
        let mean = |values: &[f64]| values.iter().fold(0.0, |sum, value| sum + value) / values.len().max(1) as f64;
        let chart = self.chart.finished(self.pools, end, capacity);
        let percent = |amount: f64, resource: Resource| 100.0 * amount / capacity[resource].max(1) as f64;
        let summary = Summary {
            seconds: seconds(end),
            mean_wait_seconds: mean(&waits),
            max_wait_seconds: waits.iter().copied().fold(0.0, f64::max),
            mean_bounded_slowdown: mean(&slowdowns),
            gpu_allocated_percent: percent(
                self.live_runs.values().map(|(_, held)| held.gpu).sum::<u64>() as f64,
                Resource::Gpu,
            ),
            mean_gpu_allocated_percent: percent(chart.mean(Resource::Gpu), Resource::Gpu),
            mean_cpu_allocated_percent: percent(chart.mean(Resource::Cpu), Resource::Cpu),
            ..self.summary
        };
        Report {
            jobs: self.jobs,
            pools: scheduler.query(now, Query::Pools).into_pools().split_off(1),
            summary,
            violations: self.violations,
            chart,
            fingerprint: self.fingerprint,
        }
    }
}
