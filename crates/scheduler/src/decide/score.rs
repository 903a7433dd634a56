//! Where a task would rather go, in named stages. A new rule is one type, and one line in [`STAGES`].

use std::collections::BTreeMap;

use super::view::View;
use crate::{
    books::hosts::{Cohort, Cohorts, Host},
    ids::HostId,
    terms::{Domains, Shape},
};

/// In order of weight: a host that does better in an earlier stage wins, whatever the later ones say.
const STAGES: [&dyn Stage; 5] = [&RecentFailures, &PreferredLabels, &IdleGpus, &SpreadOverLabel, &SpreadOverHosts];

/// A penalty for each stage. Lower is better, and the default cannot be beaten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score([u32; STAGES.len()]);

trait Stage {
    fn penalty(&self, task: &Scorer, host: &Host) -> u32;

    /// What no host of the cohort can beat. It lets a search skip whole cohorts.
    fn least_in(&self, _task: &Scorer, _cohort: &Cohort, _cohorts: &Cohorts) -> u32 {
        0
    }

    /// What no host that the index gives after this one can beat. It lets a search end early.
    fn least_after(&self, _task: &Scorer, _host: &Host) -> u32 {
        0
    }
}

/// Scores hosts for one task.
pub(super) struct Scorer<'a> {
    shape: &'a Shape,
    /// The label that its job spreads over, and where the job's runs are.
    spread: Option<(&'a str, &'a Domains)>,
    /// How many runs the emptiest of those domains has, if cohorts cannot tell.
    fewest: u32,
    /// The hosts on which it has failed, the latest last.
    avoided: &'a [HostId],
    spreads_over_hosts: bool,
}

impl<'a> Scorer<'a> {
    pub(super) fn new(view: &View, shape: &'a Shape, domains: &'a Domains, avoided: &'a [HostId]) -> Self {
        let unwatched = shape.spread().filter(|key| !view.hosts.cohorts().watches(key));
        Self {
            shape,
            spread: shape.spread().map(|key| (key.as_str(), domains)),
            fewest: unwatched.map_or(0, |key| domains.fewest(view.hosts.values_of(key))),
            avoided,
            spreads_over_hosts: shape.spreads_over_hosts(),
        }
    }

    pub(super) fn score(&self, host: &Host) -> Score {
        self.each(|stage| stage.penalty(self, host))
    }

    pub(super) fn best_in(&self, cohort: &Cohort, cohorts: &Cohorts) -> Score {
        self.each(|stage| stage.least_in(self, cohort, cohorts))
    }

    pub(super) fn best_after(&self, host: &Host) -> Score {
        self.each(|stage| stage.least_after(self, host))
    }

    #[inline(always)]
    fn each(&self, penalty: impl Fn(&dyn Stage) -> u32) -> Score {
        let mut score = Score::default();
        for (slot, stage) in score.0.iter_mut().zip(STAGES) {
            *slot = penalty(stage);
        }
        score
    }
}

/// A retry avoids the hosts on which its task has failed, and the latest of them most.
struct RecentFailures;

impl Stage for RecentFailures {
    fn penalty(&self, task: &Scorer, host: &Host) -> u32 {
        task.avoided.iter().rposition(|&other| other == host.id()).map_or(0, |position| position as u32 + 1)
    }
}

/// Each label of `prefer` that a host lacks counts against it.
struct PreferredLabels;

impl PreferredLabels {
    fn missed(task: &Scorer, labels: &BTreeMap<String, String>, is_known: impl Fn(&str) -> bool) -> u32 {
        let preferences = task.shape.placements.iter().flat_map(|placement| &placement.prefer);
        preferences.filter(|(key, values)| !values.contain(labels.get(*key)) && is_known(key)).count() as u32
    }
}

impl Stage for PreferredLabels {
    fn penalty(&self, task: &Scorer, host: &Host) -> u32 {
        Self::missed(task, host.labels(), |_| true)
    }

    fn least_in(&self, task: &Scorer, cohort: &Cohort, cohorts: &Cohorts) -> u32 {
        Self::missed(task, cohort.labels(), |key| cohorts.watches(key))
    }
}

/// A task that needs no GPU keeps off hosts that have some, where it would take the CPU that those need.
struct IdleGpus;

impl Stage for IdleGpus {
    fn penalty(&self, task: &Scorer, host: &Host) -> u32 {
        u32::from(task.shape.needs.gpu == 0 && host.has_gpus())
    }

    fn least_in(&self, task: &Scorer, cohort: &Cohort, _: &Cohorts) -> u32 {
        u32::from(task.shape.needs.gpu == 0 && cohort.has_gpus())
    }

    /// The index gives hosts with GPUs last.
    fn least_after(&self, task: &Scorer, host: &Host) -> u32 {
        self.penalty(task, host)
    }
}

/// With `spread`, each of the job's runs in a host's domain counts against it. A host without the label comes last.
struct SpreadOverLabel;

impl Stage for SpreadOverLabel {
    fn penalty(&self, task: &Scorer, host: &Host) -> u32 {
        task.spread.map_or(0, |(key, domains)| host.labels().get(key).map_or(u32::MAX, |value| domains.runs_in(value)))
    }

    fn least_in(&self, task: &Scorer, cohort: &Cohort, cohorts: &Cohorts) -> u32 {
        task.spread.map_or(0, |(key, domains)| match cohort.labels().get(key) {
            Some(value) => domains.runs_in(value),
            None if cohorts.watches(key) => u32::MAX,
            None => task.fewest,
        })
    }

    fn least_after(&self, task: &Scorer, _: &Host) -> u32 {
        task.fewest
    }
}

/// With `strategy: spread`, each of the job's runs on a host counts against it.
struct SpreadOverHosts;

impl Stage for SpreadOverHosts {
    fn penalty(&self, task: &Scorer, host: &Host) -> u32 {
        task.shape.job.filter(|_| task.spreads_over_hosts).map_or(0, |job| host.load().runs_of(job))
    }
}
