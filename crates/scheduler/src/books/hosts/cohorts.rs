//! Hosts that are alike in the labels that placements ask about, so that a condition is tested once for all of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use keirin_model::{Placement, engine::EngineId};

use super::host::Host;
use crate::{ids::Group, terms::has_any};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cohort {
    engine: EngineId,
    has_gpus: bool,
    exclusive: Option<Arc<str>>,
    /// Those with a watched key.
    labels: BTreeMap<String, String>,
}

impl Cohort {
    pub(crate) fn engine(&self) -> EngineId {
        self.engine
    }

    pub(crate) fn has_gpus(&self) -> bool {
        self.has_gpus
    }

    pub(crate) fn exclusive(&self) -> Option<&str> {
        self.exclusive.as_deref()
    }

    pub(crate) fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }
}

#[derive(Default)]
pub(crate) struct Cohorts {
    /// `None` until some placement has asked about labels.
    pub(super) watched: Option<BTreeSet<String>>,
    all: Vec<Cohort>,
    groups: BTreeMap<Cohort, Group>,
    /// The groups before this are the engines' own.
    first: u32,
    /// What was worked out from the cohorts holds until this changes.
    edition: u64,
}

impl Cohorts {
    pub(super) fn new(engines: usize, watched: Option<BTreeSet<String>>, edition: u64) -> Self {
        Self { watched, first: engines as u32, edition, ..Self::default() }
    }

    pub(crate) fn edition(&self) -> u64 {
        self.edition
    }

    /// Whether hosts have been put into cohorts yet.
    pub(crate) fn exist(&self) -> bool {
        self.watched.is_some()
    }

    /// False only if the placement holds on none of the cohort's hosts.
    pub(crate) fn may_hold(&self, placement: &Placement, cohort: &Cohort) -> bool {
        placement.require.iter().all(|(key, values)| !self.watches(key) || values.contain(cohort.labels.get(key)))
            && !has_any(&placement.exclude, &cohort.labels)
            && (placement.any_of.is_empty()
                || placement.any_of.iter().any(|alternative| self.may_hold(&alternative.0, cohort)))
    }

    pub(crate) fn watches(&self, key: &str) -> bool {
        self.watched.as_ref().is_some_and(|keys| keys.contains(key))
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Group, &Cohort)> {
        (self.first..).map(Group).zip(&self.all)
    }

    /// Its place in [`iter`](Self::iter).
    pub(crate) fn position(&self, group: Group) -> usize {
        (group.0 - self.first) as usize
    }

    pub(crate) fn get(&self, group: Group) -> &Cohort {
        &self.all[self.position(group)]
    }

    pub(super) fn admit(&mut self, host: &Host) -> Option<Group> {
        let labels = self
            .watched
            .as_ref()?
            .iter()
            .filter_map(|key| Some((key.clone(), host.labels().get(key)?.clone())))
            .collect();
        let cohort =
            Cohort { engine: host.engine(), has_gpus: host.has_gpus(), exclusive: host.exclusive.clone(), labels };
        Some(*self.groups.entry(cohort).or_insert_with_key(|cohort| {
            self.all.push(cohort.clone());
            self.edition += 1;
            Group(self.first + self.all.len() as u32 - 1)
        }))
    }
}
