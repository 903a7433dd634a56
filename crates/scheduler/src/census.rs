//! Totals, for metrics.

use keirin_model::{
    Locks, Name, Resources, TaskCounts, TaskState,
    api::{self, HostState},
};

use crate::Scheduler;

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

impl Scheduler {
    /// Counts everything.
    pub fn census(&self) -> Census {
        let pools = self.pools();
        let mut tasks = TaskCounts::default();
        for job in self.jobs.values() {
            TaskState::ALL.iter().for_each(|&state| tasks[state] += job.tasks.counts()[state]);
        }
        let engines = self.engines.iter().enumerate().map(|(id, engine)| {
            let hosts = || self.listed_hosts(id);
            let count = |state| (state, hosts().filter(|host| host.state() == state).count());
            EngineCensus {
                name: engine.info.name.clone(),
                connected: engine.trouble().is_none(),
                hosts: HostState::ALL.iter().copied().map(count).collect(),
                capacity: hosts().filter(|host| !host.is_gone()).filter_map(|host| host.capacity).sum(),
                free: hosts().filter(|host| !host.is_gone()).map(|host| host.free()).sum(),
            }
        });
        let mut runs: Vec<_> =
            TaskState::ALL.iter().filter(|state| state.is_placed()).map(|&state| (state, 0, Resources::ZERO)).collect();
        let mut replaced_runs = 0;
        for run in self.runs.values().map(|run| &run.record) {
            replaced_runs += usize::from(run.replaced);
            runs.iter_mut()
                .filter(|(state, ..)| *state == run.state())
                .for_each(|(_, count, held)| (*count, *held) = (*count + 1, *held + run.resources));
        }
        Census {
            tasks,
            runs,
            replaced_runs,
            kills_waiting: self.brakes.kills_waiting(),
            pools,
            holds: self.holds.iter().count(),
            locks: self.locks(),
            engines: engines.collect(),
        }
    }
}
