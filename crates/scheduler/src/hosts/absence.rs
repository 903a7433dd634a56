//! Forgetting hosts that have left, so that a cluster whose nodes come and go does not grow without end.

use keirin_model::{Duration, engine::Condition};

use super::HostId;
use crate::{Scheduler, timers::Timer};

/// Not every engine says that a host has left, and none does for one that left while it was out of sight. A day lets
/// operators see what is missing. A host that comes back later is simply new.
const LONGEST_SILENCE: Duration = Duration::minutes(24 * 60);

impl Scheduler {
    /// For after a host's condition has changed, or it has lost something that kept it from being forgotten.
    pub(crate) fn review_absence(&mut self, id: HostId) {
        let host = &self.hosts[id];
        let due = match host.condition {
            _ if !self.engines[host.engine.0].info.declared_hosts.is_empty() => None,
            Condition::Gone => Some(self.now),
            Condition::Unreachable if host.engine_connected => host.forget_at.or(Some(self.now + LONGEST_SILENCE)),
            _ => None,
        };
        if due != host.forget_at {
            self.hosts.update_unnoticed(id, |host| self.timers.reset(Timer::Absence(id), &mut host.forget_at, due));
        }
    }

    /// Forgets the host, unless a run, a volume or a daemon's task is still tied to it.
    pub(crate) fn absence_due(&mut self, id: HostId) {
        self.hosts.update_unnoticed(id, |host| host.forget_at = None);
        let host = &self.hosts[id];
        // The second name is that of the stand-in for a host whose engine has left the config.
        let has_volumes = self
            .volumes
            .values()
            .any(|volumes| volumes.host == host.name || *host.name == format!("{}/{}", volumes.engine, volumes.host));
        if host.runs.is_empty() && host.holds.is_empty() && !has_volumes && self.untie_services_from(id) {
            self.failures.acquit(id);
            self.hosts.forget(id);
        }
    }
}
