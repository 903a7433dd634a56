//! Totals, for metrics.

use keirin_model::{
    Locks, Name, Resources, TaskCounts, TaskState,
    api::{self, HostState},
};

/// How much there is of everything.
#[derive(Clone, Debug, PartialEq)]
pub struct Census {
    /// Of live jobs.
    pub tasks: TaskCounts,
    /// For each state of a live run: how many there are, and what they hold.
    pub runs: Vec<(TaskState, usize, Resources)>,
    /// Live runs that their task has moved on from.
    pub replaced_runs: usize,
    /// Kills that a lock or a rate limit has put off.
    pub kills_waiting: usize,
    /// Each pool.
    pub pools: Vec<api::Pool>,
    /// Units that room is held for.
    pub holds: usize,
    /// What is locked.
    pub locks: Locks,
    /// In the config's order.
    pub engines: Vec<EngineCensus>,
}

/// An engine's hosts together.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct EngineCensus {
    pub name: Name,
    pub connected: bool,
    pub hosts: Vec<(HostState, usize)>,
    pub capacity: Resources,
    pub free: Resources,
}
