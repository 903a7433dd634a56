//! Hosts that have gained room, and that a sleeping line may therefore fit.

use std::collections::BTreeSet;

use crate::ids::HostId;

/// Gains are numbered, so that a line can tell which came after it fell asleep.
#[derive(Default)]
pub(crate) struct Gains {
    /// Those that have yet to be shown to the sleepers.
    unseen: BTreeSet<HostId>,
    /// By host: the number of its latest gain.
    latest: Vec<u64>,
    count: u64,
}

impl Gains {
    pub(super) fn add(&mut self, host: HostId) {
        if self.latest.len() <= host.index() {
            self.latest.resize(host.index() + 1, 0);
        }
        self.count += 1;
        self.latest[host.index()] = self.count;
        self.unseen.insert(host);
    }

    pub(super) fn forget(&mut self, host: HostId) {
        self.mark_seen(host);
        if let Some(latest) = self.latest.get_mut(host.index()) {
            *latest = 0;
        }
    }

    /// No sleeper has a use for what the host has gained.
    pub(crate) fn mark_seen(&mut self, host: HostId) {
        self.unseen.remove(&host);
    }

    pub(crate) fn first_unseen(&self) -> Option<HostId> {
        self.unseen.first().copied()
    }

    pub(crate) fn is_unseen(&self, host: HostId) -> bool {
        self.unseen.contains(&host)
    }

    pub(crate) fn latest_of(&self, host: HostId) -> u64 {
        self.latest.get(host.index()).copied().unwrap_or(0)
    }

    /// The number of the latest gain of any host.
    pub(crate) fn count(&self) -> u64 {
        self.count
    }
}
