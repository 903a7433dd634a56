//! What a simulation found.

use keirin_model::{Name, PoolPath, api};
use serde::Serialize;

use crate::Chart;

/// Times are seconds from the start.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// In the scenario's order.
    pub jobs: Vec<JobOutcome>,
    /// As they were at the end.
    pub pools: Vec<api::Pool>,
    /// Over all jobs.
    pub summary: Summary,
    /// What each violation was.
    pub violations: Vec<String>,
    /// Each pool's use over time.
    #[serde(skip)]
    pub chart: Chart,
    /// A hash of where and when each run was placed, and of when and why it ended.
    #[serde(skip)]
    pub fingerprint: u64,
}

/// What became of one job.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct JobOutcome {
    /// Its name.
    pub name: Name,
    /// Its pool.
    pub pool: PoolPath,
    /// Who submitted it, if the scenario says.
    pub owner: Option<String>,
    /// A job's state, or `refused`. For a change to a service, its rollout's state; to a schedule, `updated`.
    pub state: String,
    /// Null if the simulation ended first.
    pub submitted: Option<f64>,
    /// When its first run started.
    pub started: Option<f64>,
    /// When its last task ended.
    pub finished: Option<f64>,
    /// How many of its runs were preempted.
    pub preemptions: u64,
    /// Why it was refused, or still waited at the end.
    pub message: Option<String>,
}

/// The figures of a whole simulation.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    /// How long it lasted.
    pub seconds: f64,
    /// At how many moments the scheduler had something to do.
    pub instants: u64,
    /// Over all tasks and attempts.
    pub runs_started: u64,
    /// Runs that were preempted.
    pub preemptions: u64,
    /// From submit to first start, over the jobs that started.
    pub mean_wait_seconds: f64,
    /// The longest of those.
    pub max_wait_seconds: f64,
    /// Over the jobs that finished: the time from submit to finish over the time from start to finish,
    /// where that counts as at least 10 s, and the result as at least 1.
    pub mean_bounded_slowdown: f64,
    /// The part of all GPUs that runs held at the end.
    pub gpu_allocated_percent: f64,
    /// The same, as a mean over time.
    pub mean_gpu_allocated_percent: f64,
    /// The part of all CPU that runs held, as a mean over time.
    pub mean_cpu_allocated_percent: f64,
    /// How many times an invariant or a guarantee did not hold.
    pub violations: usize,
}
