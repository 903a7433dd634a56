//! Where a task would rather go, and which cohorts of hosts are open to it.

use std::{collections::BTreeMap, sync::Arc};

use keirin_model::{Placement, Strategy};

use super::{Shape, has_any, spread::Domains};
use crate::{
    Scheduler,
    hosts::{Cohort, Cohorts, Group, Host, HostId},
    queue::LineId,
};

/// Lower is better, in this order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score {
    /// 0 if the task has not failed there, and otherwise the higher the later it did.
    failed_there: usize,
    preferences_missed: usize,
    wastes_gpus: bool,
    in_domain: u32,
    on_host: u32,
}

/// For each shape of a line's unit, the groups of hosts that it may be able to use.
#[derive(Clone, Default)]
pub(crate) struct Welcomes {
    /// The cohorts' edition, and the hosts' relabellings.
    as_of: (u64, u64),
    /// `None` for a shape that asks nothing of labels, and so takes each engine's own group.
    pub(crate) groups: Vec<Option<Arc<[Group]>>>,
}

pub(super) struct Wishes<'a> {
    pub(super) shape: &'a Shape,
    spread: Option<(&'a str, &'a Domains)>,
    /// The hosts on which it has failed, the latest last.
    avoided: &'a [HostId],
    /// The count of the emptiest domain.
    fewest: u32,
    pub(super) spreads_over_hosts: bool,
}

impl Shape {
    /// The label that its job's runs are evened out over.
    pub(super) fn spread(&self) -> Option<&String> {
        self.placements.iter().find_map(|placement| placement.spread.as_ref())
    }

    pub(super) fn label_keys(&self) -> impl Iterator<Item = &String> {
        let clauses = self.placements.iter().flat_map(|placement| placement.clauses());
        clauses
            .flat_map(|clause| [&clause.require, &clause.exclude, &clause.prefer])
            .flat_map(BTreeMap::keys)
            .chain(self.spread())
    }
}

/// False only if it holds on none of the cohort's hosts.
pub(super) fn may_hold(placement: &Placement, cohort: &Cohort, cohorts: &Cohorts) -> bool {
    placement.require.iter().all(|(key, values)| !cohorts.watches(key) || values.contain(cohort.labels.get(key)))
        && !has_any(&placement.exclude, &cohort.labels)
        && (placement.any_of.is_empty()
            || placement.any_of.iter().any(|alternative| may_hold(&alternative.0, cohort, cohorts)))
}

impl Wishes<'_> {
    pub(super) fn score(&self, host: &Host) -> Score {
        let on_host = self.shape.owner.filter(|_| self.spreads_over_hosts).map_or(0, |job| host.load.runs_of(job));
        let failed_there = self.avoided.iter().rposition(|&other| other == host.id).map_or(0, |position| position + 1);
        Score { failed_there, on_host, ..self.score_labels(&host.labels, host.has_gpus(), |_| true) }
    }

    /// What no host of this cohort can beat.
    pub(super) fn best_in(&self, cohort: &Cohort, cohorts: &Cohorts) -> Score {
        self.score_labels(&cohort.labels, cohort.has_gpus, |key| cohorts.watches(key))
    }

    /// The same for any hosts, where those without GPUs are known to have been tried.
    pub(super) fn best_after(&self, host: &Host) -> Score {
        Score { wastes_gpus: self.shape.needs.gpu == 0 && host.has_gpus(), in_domain: self.fewest, ..Score::default() }
    }

    fn score_labels(
        &self,
        labels: &BTreeMap<String, String>,
        has_gpus: bool,
        is_known: impl Fn(&str) -> bool,
    ) -> Score {
        let preferences = self.shape.placements.iter().flat_map(|placement| &placement.prefer);
        let in_domain = |(key, domains): (&str, &Domains)| match labels.get(key) {
            Some(value) => domains.runs_in(value),
            None if is_known(key) => u32::MAX,
            None => self.fewest,
        };
        Score {
            preferences_missed: preferences
                .filter(|(key, values)| !values.contain(labels.get(*key)) && is_known(key))
                .count(),
            wastes_gpus: self.shape.needs.gpu == 0 && has_gpus,
            in_domain: self.spread.map_or(0, in_domain),
            on_host: 0,
            failed_there: 0,
        }
    }
}

impl Scheduler {
    pub(super) fn wishes<'a>(&self, shape: &'a Shape, domains: &'a Domains, avoided: &'a [HostId]) -> Wishes<'a> {
        let spread = shape.spread().map(|key| (key.as_str(), domains));
        let unwatched = shape.spread().filter(|key| !self.hosts.cohorts.watches(key));
        Wishes {
            shape,
            spread,
            avoided,
            fewest: unwatched.map_or(0, |key| domains.fewest(self.hosts.values_of(key))),
            spreads_over_hosts: shape.placements.iter().find_map(|placement| placement.strategy)
                == Some(Strategy::Spread),
        }
    }

    pub(crate) fn refresh_welcomes(&mut self, line: LineId) {
        if self.queue[line].welcomes.as_of == (self.hosts.cohorts.edition, self.hosts.relabellings) {
            return;
        }
        let unit = self.queue[line].unit.clone();
        let is_choosy = |shape: &Shape| shape.host.is_none() && shape.label_keys().next().is_some();
        if unit.members.iter().any(|(shape, _)| is_choosy(shape)) {
            self.hosts.watch(unit.members.iter().flat_map(|(shape, _)| shape.label_keys()));
        }
        let cohorts = &self.hosts.cohorts;
        let groups = |shape: &Shape| {
            let is_open = |cohort: &Cohort| {
                (cohort.has_gpus || shape.needs.gpu == 0)
                    && cohort.exclusive.as_ref().is_none_or(|key| shape.requires(key))
                    && shape.placements.iter().all(|placement| may_hold(placement, cohort, cohorts))
            };
            let mut required = shape.placements.iter().flat_map(|placement| &placement.require);
            let is_possible = required.all(|(key, values)| self.hosts.labelled(key, &values.0).next().is_some());
            cohorts.iter().filter(|(_, cohort)| is_possible && is_open(cohort)).map(|(group, _)| group).collect()
        };
        let groups = unit.members.iter().map(|(shape, _)| is_choosy(shape).then(|| groups(shape))).collect();
        self.queue[line].welcomes = Welcomes { as_of: (cohorts.edition, self.hosts.relabellings), groups };
    }

    /// Groups that have, among others, every host that this member of the line's unit can use.
    pub(crate) fn groups_for(&self, line: LineId, member: usize) -> Arc<[Group]> {
        let Welcomes { as_of, groups } = &self.queue[line].welcomes;
        match groups.get(member).cloned().flatten() {
            Some(groups) if *as_of == (self.hosts.cohorts.edition, self.hosts.relabellings) => groups,
            _ => (0..self.engines.len() as u32).map(Group).collect(),
        }
    }
}

impl Welcomes {
    /// Whether some task of the unit has no host to go to until labels change.
    pub(crate) fn are_lacking(&self) -> bool {
        self.groups.iter().flatten().any(|groups| groups.is_empty())
    }
}
