//! What a look at one of a service's tasks has found.

use keirin_model::Time;

#[derive(Clone, Copy)]
pub(crate) struct Findings {
    /// It should be serving.
    pub(crate) is_wanted: bool,
    /// It is serving.
    pub(crate) is_available: bool,
    /// A rollout has yet to give it its version.
    pub(crate) is_outdated: bool,
    /// A rollout has given it its version.
    pub(crate) is_updated: bool,
    /// When its run will have been healthy for as long as a rollout asks.
    pub(crate) proven_at: Option<Time>,
    /// A drain or a restart is to stop its run.
    pub(crate) must_move: bool,
    /// It waits for nothing but room.
    pub(crate) is_ready: bool,
}
