//! What operators have said of hosts. It is kept by name, so that it holds for hosts that are away too.

use std::{collections::BTreeMap, sync::Arc};

use keirin_model::{Name, Time};

use super::host::Drain;

/// An engine, and one of its hosts or all of them.
pub(crate) type DrainKey = (Name, Option<Arc<str>>);

#[derive(Default)]
pub(crate) struct HostSettings {
    labels: BTreeMap<(Name, Arc<str>), BTreeMap<String, String>>,
    drains: BTreeMap<DrainKey, Drain>,
}

impl HostSettings {
    pub(crate) fn labels(&self, engine: &Name, host: &Arc<str>) -> BTreeMap<String, String> {
        self.labels.get(&(engine.clone(), host.clone())).cloned().unwrap_or_default()
    }

    pub(crate) fn set_labels(&mut self, engine: Name, host: Arc<str>, labels: BTreeMap<String, String>) {
        self.labels.insert((engine, host), labels);
    }

    pub(crate) fn drains(&self) -> &BTreeMap<DrainKey, Drain> {
        &self.drains
    }

    pub(crate) fn set_drain(&mut self, key: DrainKey, drain: Option<Drain>) {
        match drain {
            Some(drain) => self.drains.insert(key, drain),
            None => self.drains.remove(&key),
        };
    }

    /// The host's own or its engine's, whichever is due first.
    pub(super) fn drain_of(&self, engine: &Name, host: &Arc<str>) -> Option<Drain> {
        let drains = [None, Some(host.clone())].map(|host| self.drains.get(&(engine.clone(), host)));
        drains.into_iter().flatten().copied().min_by_key(|drain| drain.deadline().unwrap_or(Time(i64::MAX)))
    }
}
