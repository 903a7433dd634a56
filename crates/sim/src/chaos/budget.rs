//! The availability budget, checked by replaying a commit's events over what was stored.

use std::collections::BTreeMap;

use keirin_model::{
    EndReason, Event, EventKind, JobId, JobKind, TaskState, Time,
    record::{Changes, RunRecord, Setting},
};

use crate::MemoryStore;

/// What is known of one run.
#[derive(Default)]
struct Sight {
    has_started: bool,
    is_unproven: bool,
    is_silent: bool,
    is_stopping: bool,
}

impl Sight {
    fn serves(&self) -> bool {
        self.has_started && !self.is_unproven && !self.is_silent && !self.is_stopping
    }
}

/// The services as they were before a commit.
pub(super) struct Watch {
    /// By job, index and attempt.
    runs: BTreeMap<(JobId, u32, u32), Sight>,
    least_serving: BTreeMap<JobId, usize>,
}

fn is_checked(store: &MemoryStore, run: &RunRecord) -> bool {
    let job = &store.jobs[&run.id.task.job];
    job.other_versions
        .iter()
        .chain([&job.definition])
        .any(|definition| definition.version == run.version && definition.spec.health.is_some())
}

/// For each service, how many tasks must be left serving when Keirin takes one away.
fn least_serving(store: &MemoryStore) -> BTreeMap<JobId, usize> {
    let services = store.jobs.iter().filter(|(_, job)| job.definition.spec.kind != JobKind::Batch);
    let least = services.map(|(&id, job)| {
        let wanted = job
            .tasks
            .iter()
            .filter(|(_, task)| task.version > 0 && task.state != TaskState::Killed)
            .map(|(tasks, _)| tasks.len());
        let is_being_killed = |run: &&RunRecord| {
            run.id.task.job == id && !run.replaced && run.stop().is_some_and(|stop| stop.reason == EndReason::Requested)
        };
        (
            id,
            wanted.sum::<usize>().saturating_sub(
                store.live_runs().filter(is_being_killed).count() + job.definition.spec.budget() as usize,
            ),
        )
    });
    least.collect()
}

impl Watch {
    pub(super) fn new(store: &MemoryStore) -> Self {
        let sight = |run: &RunRecord| Sight {
            has_started: run.started.is_some(),
            is_unproven: is_checked(store, run) && run.health.as_ref().is_none_or(|health| health.fault.is_some()),
            is_silent: run.unreachable.is_some(),
            is_stopping: run.stop.is_some(),
        };
        Self {
            runs: store
                .live_runs()
                .map(|run| ((run.id.task.job, run.id.task.index, run.attempt), sight(run)))
                .collect(),
            least_serving: least_serving(store),
        }
    }

    /// `store` has had the commit of `changes`. Each service is taken to spare `less` tasks than its file says.
    pub(super) fn findings(mut self, store: &MemoryStore, changes: &Changes, less: usize) -> Vec<String> {
        let (afterwards, mut findings) = (least_serving(store), Vec::new());
        for event in &changes.events {
            let Some(((job, index), attempt)) = event.job.zip(event.index).zip(event.attempt) else { continue };
            let Some(least) = self.least_serving.get(&job).min(afterwards.get(&job)) else { continue };
            let Some(run) = store
                .runs
                .values()
                .rfind(|run| (run.id.task.job, run.id.task.index, run.attempt) == (job, index, attempt))
            else {
                continue;
            };
            let sight = self.runs.entry((job, index, attempt)).or_default();
            let served = sight.serves();
            match event.kind {
                EventKind::Placed => *sight = Sight { is_unproven: is_checked(store, run), ..Sight::default() },
                EventKind::Started => sight.has_started = true,
                EventKind::Healthy | EventKind::Unhealthy => sight.is_unproven = event.kind == EventKind::Unhealthy,
                EventKind::Reachable | EventKind::Unreachable => sight.is_silent = event.kind == EventKind::Unreachable,
                _ => sight.is_stopping = true,
            }
            let serving = self.runs.iter().filter(|&(&(other, ..), sight)| other == job && sight.serves()).count();
            if served
                && event.kind == EventKind::Stopping
                && serving < least + less
                && is_within_budget(store, event, changes.clock_offset.to_steady(event.time), run)
            {
                findings.push(format!("stopping task {job}.{index} leaves {serving} serving, below its budget"));
            }
        }
        findings
    }
}

/// Whether this is a stop that the budget must allow.
fn is_within_budget(store: &MemoryStore, event: &Event, now: Time, run: &RunRecord) -> bool {
    let is_overdue = |setting: &Setting| matches!(setting, Setting::Drain { engine, host, deadline: Some(deadline) } if *engine == run.site.engine && host.as_ref().is_none_or(|host| *host == run.site.host) && *deadline <= now);
    let pool = |job: JobId| &store.jobs[&job].definition.spec.pool;
    match event.reason {
        Some(EndReason::Update | EndReason::Restart) => true,
        Some(EndReason::Maintenance) => !store.settings.values().flatten().any(is_overdue),
        // Another pool may take back what it reserves.
        Some(EndReason::Preempted) => {
            run.stop().and_then(|stop| stop.for_job).is_some_and(|job| pool(job) == pool(run.id.task.job))
        }
        _ => false,
    }
}
