//! Which groups of hosts are worth searching for a line, and where its job's runs are.

use std::{collections::BTreeSet, sync::Arc};

use super::view::View;
use crate::{
    agenda::{Eligible, Line},
    books::{hosts::Cohort, jobs::Job},
    ids::Group,
    terms::{Domains, Shape, Unit},
};

/// Whether the labels of a host bear on whether a task goes there.
pub(crate) fn asks_about_labels(shape: &Shape) -> bool {
    shape.host.is_none() && shape.label_keys().next().is_some()
}

pub(crate) fn cohorts_for(view: &View, unit: &Unit) -> Eligible {
    let cohorts = view.hosts.cohorts();
    let open_to = |shape: &Shape| {
        let is_open = |cohort: &Cohort| {
            (cohort.has_gpus() || shape.needs.gpu == 0)
                && cohort.exclusive().is_none_or(|key| shape.requires(key))
                && shape.placements.iter().all(|placement| cohorts.may_hold(placement, cohort))
        };
        let mut required = shape.placements.iter().flat_map(|placement| &placement.require);
        let is_possible = required.all(|(key, values)| view.hosts.labelled(key, &values.0).next().is_some());
        cohorts.iter().filter(|(_, cohort)| is_possible && is_open(cohort)).map(|(group, _)| group).collect()
    };
    let each = unit.shapes().map(|shape| (cohorts.exist() && asks_about_labels(shape)).then(|| open_to(shape)));
    Eligible { as_of: view.hosts.edition(), cohorts: each.collect() }
}

/// Groups that have, among others, every host that this member of the line's unit can use.
pub(super) fn groups_for(view: &View, line: &Line, member: usize) -> Arc<[Group]> {
    match line.eligible.cohorts.get(member).cloned().flatten() {
        Some(cohorts) if line.eligible.as_of == view.hosts.edition() => cohorts,
        _ => view.engines.ids().map(|engine| Group::at(engine.0)).collect(),
    }
}

/// The same for all of its members.
pub(super) fn all_groups_for(view: &View, line: &Line) -> BTreeSet<Group> {
    (0..line.unit.members.len()).flat_map(|member| groups_for(view, line, member).to_vec()).collect()
}

/// The job's runs by the values of this label.
pub(crate) fn count_domains(view: &View, job: &Job, key: &str) -> Domains {
    let mut domains = Domains::new();
    for value in job.runs().filter_map(|serial| view.hosts.get(view.runs[serial].host()).labels().get(key)) {
        domains.count(value, 1);
    }
    domains
}

/// The runs of the line's job by the label that it spreads over, as far as they have been counted.
pub(super) fn domains_of<'a>(view: &View<'a>, line: &Line) -> &'a Domains {
    static NONE: Domains = Domains::new();
    let shape = line.unit.shape();
    match (shape.spread().zip(shape.job), view.trial) {
        (Some((_, job)), Some(trial)) if job == trial.job.id() => &trial.domains,
        (Some((key, job)), _) => view.job(job).domains(key, view.hosts.relabellings()).unwrap_or(&NONE),
        (None, _) => &NONE,
    }
}
