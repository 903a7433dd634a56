//! Summaries whose size does not grow with the cluster's, or hardly.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Name, PoolPath, Resources, TaskCounts, Time, record::TaskRange};

const MOST_CELLS: u32 = 1000;

/// Which hosts to list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct HostQuery {
    /// With this text in its name, or with this state, or this label as `key=value`.
    pub search: Option<String>,
    /// How many to pass over: the `next` of the page before.
    pub after: Option<usize>,
    /// The most items in the page. By default, all.
    pub limit: Option<usize>,
}

/// Which pools to list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct PoolQuery {
    /// This one and those below it.
    pub under: Option<PoolPath>,
    /// At most this many: the highest in the tree, and of those the busiest. By default, all.
    pub limit: Option<usize>,
}

/// A job's tasks, in at most 1,000 cells.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TaskGrid {
    /// How many consecutive tasks a cell stands for.
    pub tasks_a_cell: u32,
    /// From task 0 on.
    pub cells: Vec<TaskCounts>,
}

impl TaskGrid {
    #[doc(hidden)]
    pub fn new(extent: u32, ranges: impl IntoIterator<Item = TaskRange>) -> Self {
        let width = extent.div_ceil(MOST_CELLS).max(1);
        let mut cells = vec![TaskCounts::default(); extent.div_ceil(width) as usize];
        for (tasks, status) in ranges.into_iter().filter(|(_, status)| !status.is_gone()) {
            for cell in tasks.start / width..tasks.end.min(extent).div_ceil(width) {
                cells[cell as usize][status.state] +=
                    u64::from(tasks.end.min((cell + 1) * width) - tasks.start.max(cell * width));
            }
        }
        Self { tasks_a_cell: width, cells }
    }
}

/// An engine, with a character for each of its hosts in the order that they are listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EngineMap {
    /// From the config.
    pub name: Name,
    /// Why it takes no commands, if it does not.
    pub trouble: Option<String>,
    /// `u` for up, `c` for closed, `d` for draining or drained, and `x` for unreachable.
    pub states: String,
    /// From `0` for unused to `9` for full, or `-` if it has none.
    pub cpu: String,
    /// Likewise.
    pub memory: String,
    /// Likewise.
    pub gpu: String,
}

/// The cluster at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Sample {
    /// When.
    pub time: Time,
    /// What runs held: in `/`, which is all of them, and in the busiest pools just below it.
    pub allocation: BTreeMap<PoolPath, Resources>,
    /// How many tasks waited.
    pub pending: u64,
}

/// Who a caller is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    /// A token's name, or a user of the server's machine.
    pub name: String,
    /// What they may do.
    pub role: crate::Role,
    /// For a submitter: in these pools, and those below them.
    pub pools: Vec<PoolPath>,
    /// Others' jobs are not theirs to change, and nor are those jobs' files and output theirs to see.
    #[serde(default)]
    pub own_jobs_only: bool,
}
