//! Every host, and the indexes over them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops,
    sync::Arc,
};

use keirin_model::{Name, engine::EngineId, record::Site};

use super::{Cohorts, Host, HostIndex};
use crate::pools::Total;

/// A host with a label of this name, alone or after a `/`, takes only tasks that name that label.
const EXCLUSIVE: &str = "exclusive";
/// A search weighs every cohort, and each watched key multiplies their number.
const MOST_COHORTS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HostId(pub(crate) u32);

/// All changes go through its methods, which keep the indexes true.
#[derive(Clone)]
pub(crate) struct Hosts {
    all: Vec<Host>,
    /// The places in `all` of hosts that were forgotten. Each has a blank host, until a new one takes its id.
    unused: BTreeSet<HostId>,
    by_name: Vec<BTreeMap<Arc<str>, HostId>>,
    /// By key, then by value.
    by_label: BTreeMap<String, BTreeMap<String, BTreeSet<HostId>>>,
    /// How often a host's labels have changed.
    pub(crate) relabellings: u64,
    /// That and the cohorts' edition, when lines were last woken for them.
    pub(super) edition_seen: (u64, u64),
    pub(crate) index: HostIndex,
    pub(crate) cohorts: Cohorts,
    engines: Vec<Name>,
    /// Those that are left alone after a refusal, and those with runs that have been told to stop, with how many.
    pub(crate) resting: BTreeSet<HostId>,
    pub(crate) emptying: BTreeMap<HostId, u32>,
    /// Even if they have no CPU left, and so are in no index.
    pub(crate) with_spare_gpus: BTreeSet<HostId>,
    /// How often one was tried for a task.
    pub(crate) visits: std::cell::Cell<u64>,
    /// The sum of their [`Host::worth`].
    pub(crate) worth: Total,
    /// Hosts whose room has grown, and that some sleeping line may yet fit.
    pub(crate) gained: BTreeSet<HostId>,
    pub(crate) gains: u64,
}

impl Hosts {
    pub(crate) fn new(engines: Vec<Name>) -> Self {
        Self {
            all: Vec::new(),
            unused: BTreeSet::new(),
            by_name: vec![BTreeMap::new(); engines.len()],
            by_label: BTreeMap::new(),
            relabellings: 0,
            edition_seen: (0, 0),
            index: HostIndex::default(),
            cohorts: Cohorts::new(engines.len(), None, 1),
            engines,
            resting: BTreeSet::new(),
            emptying: BTreeMap::new(),
            with_spare_gpus: BTreeSet::new(),
            visits: Default::default(),
            worth: Total::default(),
            gained: BTreeSet::new(),
            gains: 0,
        }
    }

    /// One more than the highest id.
    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn find(&self, engine: EngineId, name: &str) -> Option<HostId> {
        self.by_name[engine.0].get(name).copied()
    }

    pub(crate) fn find_or_add(&mut self, engine: EngineId, name: &Arc<str>) -> HostId {
        *self.by_name[engine.0].entry(name.clone()).or_insert_with(|| {
            let site = Site { engine: self.engines[engine.0].clone(), host: name.clone(), locator: None };
            if let Some(id) = self.unused.pop_first() {
                self.all[id.0 as usize] = Host::new(id, engine, site);
                return id;
            }
            self.all.push(Host::new(HostId(self.all.len() as u32), engine, site));
            self.index.add_host();
            HostId(self.all.len() as u32 - 1)
        })
    }

    /// Frees the id of a host that nothing is tied to.
    pub(super) fn forget(&mut self, id: HostId) {
        let (engine, site) = (self[id].engine, Site::clone(&self[id].site));
        self.by_name[engine.0].remove(&site.host);
        self.set_labels(id, BTreeMap::new());
        self.update_unnoticed(id, |host| *host = Host::new(id, engine, site));
        self.resting.remove(&id);
        self.gained.remove(&id);
        self.unused.insert(id);
    }

    pub(crate) fn update(&mut self, id: HostId, change: impl FnOnce(&mut Host)) {
        let before = self.index.vacancy(id).room;
        self.update_unnoticed(id, change);
        if !self.index.vacancy(id).room.fits(&before) {
            self.look_again_at(id);
        }
    }

    /// For a change that wakes nothing, such as one that is only tried out.
    pub(crate) fn update_unnoticed(&mut self, id: HostId, change: impl FnOnce(&mut Host)) {
        let host = &mut self.all[id.0 as usize];
        let (worth, had_spare_gpus) = (host.worth(), host.free().gpu > 0);
        change(host);
        self.index.file(id, host.vacancy());
        if had_spare_gpus != (host.free().gpu > 0) {
            crate::set(&mut self.with_spare_gpus, id, !had_spare_gpus);
        }
        if worth != host.worth() {
            self.worth = self.worth - Total::from(worth) + Total::from(host.worth());
        }
    }

    /// For a change that may let a task in without adding room, such as a free port.
    pub(crate) fn look_again_at(&mut self, id: HostId) {
        self.gains += 1;
        self.all[id.0 as usize].gained_at = self.gains;
        self.gained.insert(id);
    }

    pub(crate) fn set_labels(&mut self, id: HostId, labels: BTreeMap<String, String>) {
        let host = &mut self.all[id.0 as usize];
        if host.labels == labels {
            return self.regroup(id);
        }
        for (key, value) in &host.labels {
            let values = self.by_label.entry(key.clone()).or_default();
            if values.get_mut(value).is_some_and(|hosts| hosts.remove(&id) && hosts.is_empty()) {
                values.remove(value);
            }
            if values.is_empty() {
                self.by_label.remove(key);
            }
        }
        for (key, value) in &labels {
            self.by_label.entry(key.clone()).or_default().entry(value.clone()).or_default().insert(id);
        }
        host.exclusive = labels.keys().find(|key| key.rsplit('/').next() == Some(EXCLUSIVE)).cloned();
        host.labels = labels;
        self.relabellings += 1;
        self.regroup(id);
    }

    fn regroup(&mut self, id: HostId) {
        let cohort = self.cohorts.admit(&self.all[id.0 as usize]);
        self.update_unnoticed(id, |host| host.cohort = cohort);
    }

    /// Divides the hosts into cohorts by these keys too, as long as that leaves each cohort enough hosts to be of use.
    pub(crate) fn watch<'a>(&mut self, keys: impl Iterator<Item = &'a String>) {
        let most_values = self.len().isqrt().max(32);
        let is_worthwhile = |hosts: &Self, key: &String| (1..=most_values).contains(&hosts.values_of(key));
        let mut kept: Vec<_> = self.cohorts.watched.iter().flatten().filter(|key| is_worthwhile(self, key)).collect();
        // Hosts that came later may have brought new values.
        if self.cohorts.len() > 2 * MOST_COHORTS {
            kept.sort_by_key(|key| self.values_of(key));
            kept.pop();
        }
        if self.cohorts.watched.as_ref().is_none_or(|watched| watched.len() > kept.len()) {
            self.divide_by(kept.into_iter().cloned().collect());
        }
        for key in keys {
            let at_most = (self.cohorts.len() * (self.values_of(key) + 1)).min(self.len());
            if !self.cohorts.watches(key) && is_worthwhile(self, key) && at_most <= MOST_COHORTS {
                self.divide_by(self.cohorts.watched.iter().flatten().chain([key]).cloned().collect());
            }
        }
    }

    fn divide_by(&mut self, keys: BTreeSet<String>) {
        self.cohorts = Cohorts::new(self.engines.len(), Some(keys), self.cohorts.edition + 1);
        let ids: Vec<_> = self.iter().map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.regroup(id));
    }

    /// For each of these values that the label `key` has somewhere, the hosts.
    pub(crate) fn labelled<'a>(
        &'a self,
        key: &str,
        values: &'a [String],
    ) -> impl Iterator<Item = &'a BTreeSet<HostId>> + Clone + use<'a> {
        let by_value = self.by_label.get(key);
        values.iter().filter_map(move |value| by_value?.get(value))
    }

    /// How many values the label `key` has among all hosts.
    pub(crate) fn values_of(&self, key: &str) -> usize {
        self.by_label.get(key).map_or(0, BTreeMap::len)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (HostId, &Host)> + Clone {
        (0..).map(HostId).zip(&self.all).filter(|(id, _)| !self.unused.contains(id))
    }

    /// In order of name.
    pub(crate) fn of_engine(&self, engine: EngineId) -> impl Iterator<Item = HostId> {
        self.by_name[engine.0].values().copied()
    }
}

impl ops::Index<HostId> for Hosts {
    type Output = Host;

    fn index(&self, id: HostId) -> &Host {
        &self.all[id.0 as usize]
    }
}
