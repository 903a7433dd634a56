//! The limits that pools put on what runs in them.

use keirin_model::Resource;

use crate::ids::PoolId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CapKind {
    MaxRunning,
    /// At the root: the cluster, less what static pools keep.
    Limit,
    /// On work that is not preemptible.
    Reservation,
    Controllers,
    Slack,
    /// Its figures are with the pool's meter.
    Budget,
}

/// One limit of one pool on one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cap {
    pub(crate) pool: PoolId,
    pub(crate) kind: CapKind,
    /// CPU stands in for the runs that `max_running` counts.
    pub(crate) resource: Resource,
}

/// A cap that keeps a unit waiting, with the figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capped {
    pub(crate) cap: Cap,
    pub(crate) used: u64,
    pub(crate) needs: u64,
    pub(crate) most: u64,
    /// It would be too much even if nothing ran.
    pub(crate) is_for_good: bool,
}
