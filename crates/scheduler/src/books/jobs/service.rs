//! The sets that follow from a service's tasks and runs. Each task is looked at again only when it is touched.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use keirin_model::{
    TaskState, Time,
    record::{JobDefinition, TaskStatus},
};

use crate::{
    ids::HostId,
    terms::{Findings, Part, Unit, set},
};

/// A task after whether it is available, so that those that are down anyway are stopped first.
type Stoppable = (bool, u32);

#[derive(Default)]
pub(crate) struct Service {
    pub(super) versions: BTreeMap<u32, Arc<JobDefinition>>,
    /// Of the versions that have been needed.
    pub(super) parts: BTreeMap<u32, Vec<Part>>,
    /// Pending tasks that do not back off, and the same by task.
    pub(super) ready: BTreeMap<Arc<Unit>, BTreeSet<u32>>,
    pub(super) unit_of: BTreeMap<u32, Arc<Unit>>,
    /// Tasks that should serve, and do not.
    unavailable: BTreeSet<u32>,
    /// In a rollout: tasks that have its version, and have yet to be healthy for long enough.
    unproven: BTreeSet<u32>,
    /// In a rollout: tasks that have yet to be given its version.
    outdated: BTreeSet<Stoppable>,
    /// Tasks whose runs a drain or a restart is to stop.
    to_move: BTreeSet<Stoppable>,
    /// When tasks are next to be looked at.
    pub(super) wakes: BTreeSet<(Time, u32)>,
    /// Tasks that are updated in place: their host, and until when they wait for it.
    pub(super) returning: BTreeMap<u32, (HostId, Time)>,
    /// Of a daemon: the host of each task, and the other way round.
    pub(super) posts: BTreeMap<u32, HostId>,
    pub(super) posted: BTreeMap<HostId, u32>,
}

impl Service {
    pub(super) fn new(definition: Arc<JobDefinition>) -> Self {
        Self { versions: BTreeMap::from([(definition.version, definition)]), ..Self::default() }
    }

    pub(crate) fn ready(&self) -> &BTreeMap<Arc<Unit>, BTreeSet<u32>> {
        &self.ready
    }

    pub(crate) fn unavailable(&self) -> &BTreeSet<u32> {
        &self.unavailable
    }

    pub(crate) fn unproven(&self) -> &BTreeSet<u32> {
        &self.unproven
    }

    pub(crate) fn outdated(&self) -> &BTreeSet<Stoppable> {
        &self.outdated
    }

    pub(crate) fn to_move(&self) -> &BTreeSet<Stoppable> {
        &self.to_move
    }

    pub(crate) fn posts(&self) -> &BTreeMap<u32, HostId> {
        &self.posts
    }

    /// A daemon's task for this host.
    pub(crate) fn posted_on(&self, host: HostId) -> Option<u32> {
        self.posted.get(&host).copied()
    }

    /// The host that a task which is updated in place waits for, and until when.
    pub(crate) fn returning(&self, index: u32) -> Option<(HostId, Time)> {
        self.returning.get(&index).copied()
    }

    /// True if the task has just proved a rollout's version.
    pub(super) fn record(&mut self, index: u32, status: TaskStatus, findings: Findings, now: Time) -> bool {
        let Findings { is_wanted, is_available, is_outdated, is_updated, proven_at, must_move, .. } = findings;
        let is_on_its_way = matches!(status.state, TaskState::Pending | TaskState::Stopping);
        if self.returning(index).is_some_and(|(_, until)| until <= now || !is_on_its_way) {
            self.returning.remove(&index);
        }
        let is_unproven = is_updated && proven_at.is_none_or(|at| at > now);
        let wakes = [
            (status.state == TaskState::Pending).then_some(status.not_before),
            proven_at.filter(|_| is_unproven),
            self.returning(index).map(|(_, until)| until),
        ];
        self.wakes.extend(wakes.into_iter().flatten().filter(|&at| at > now).map(|at| (at, index)));
        set(&mut self.unavailable, index, is_wanted && !is_available);
        for (tasks, is_in) in [(&mut self.outdated, is_outdated), (&mut self.to_move, must_move)] {
            tasks.remove(&(!is_available, index));
            set(tasks, (is_available, index), is_in);
        }
        let was_unproven = self.unproven.contains(&index);
        set(&mut self.unproven, index, is_unproven);
        was_unproven && !is_unproven && is_updated
    }
}
