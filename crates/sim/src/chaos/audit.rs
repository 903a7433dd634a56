//! The guarantees, checked from what is stored and with none of the scheduler's own code.

use std::collections::BTreeMap;

use keirin_model::{
    EndReason, JobId, PoolSpec, Resources, TaskState,
    record::{Changes, RunRecord},
};

use crate::MemoryStore;

/// What is wrong with `changes`, which are about to be committed.
pub(super) fn changes(store: &MemoryStore, changes: &Changes, pools: &[PoolSpec], restarted: &[JobId]) -> Vec<String> {
    let spec = |job: JobId| {
        &changes.jobs.iter().find(|new| new.id == job).unwrap_or_else(|| &store.jobs[&job].definition).spec
    };
    let mut live: BTreeMap<_, &RunRecord> =
        store.live_runs().chain(&changes.runs).map(|run| (run.id.serial, run)).collect();
    live.retain(|_, run| run.end.is_none() && !run.replaced);
    let mut findings = Vec::new();
    for run in &changes.runs {
        let (task, job) = (run.id.task, spec(run.id.task.job));
        if !job.of_task(task.index).preemptible && run.stop().is_some_and(|stop| stop.reason == EndReason::Preempted) {
            findings.push(format!("task {task} is not preemptible, and was preempted"));
        }
        if store.runs.contains_key(&run.id.serial) || run.end.is_some() {
            continue;
        }
        if live.values().any(|other| other.id.task == task && other.id != run.id) {
            findings.push(format!("task {task} has two runs"));
        }
        let statuses = store.jobs.get(&task.job).map_or(&[][..], |job| &job.tasks);
        let had_succeeded =
            statuses.iter().any(|(tasks, status)| tasks.contains(&task.index) && status.state == TaskState::Succeeded);
        if had_succeeded && task.index >= job.gang_size() && !restarted.contains(&task.job) {
            findings.push(format!("task {task} had succeeded, and runs again unasked"));
        }
        let gang = || {
            changes.runs.iter().filter(|other| {
                other.id.task.job == task.job
                    && other.id.task.index < job.gang_size()
                    && other.end.is_none()
                    && !other.replaced
            })
        };
        if task.index < job.gang_size() && gang().any(|other| other.site.engine != run.site.engine) {
            findings.push(format!("the gang of job {} is on two engines", task.job));
        }
        let holds =
            |pool: &PoolSpec, job: JobId| format!("{}/", spec(job).pool).starts_with(&format!("{}/", pool.path));
        for pool in pools.iter().filter(|pool| holds(pool, task.job)) {
            let runs = || live.values().filter(|other| holds(pool, other.id.task.job));
            let used: Resources = runs().map(|other| other.resources).sum();
            if !used.fits(&pool.limit.or(Resources::MAX))
                || pool.max_running.is_some_and(|most| runs().count() > most as usize)
            {
                findings.push(format!("task {task} takes pool {} past its limit, to {used}", pool.path));
            }
        }
    }
    findings
}
