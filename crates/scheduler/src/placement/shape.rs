//! What a task needs of a host.

use std::{collections::BTreeMap, sync::Arc};

use keirin_model::{
    Feature, Features, JobId, JobSpec, Placement, Port, Resource, Resources, Selector, engine::EngineInfo,
};

use super::ports;
use crate::{
    hosts::{Grant, Host, Load},
    pools::Class,
};

/// Where one task of a shape does not fit, none does.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape {
    pub(crate) needs: Resources,
    pub(crate) features: Features,
    pub(crate) ports: Vec<Port>,
    pub(crate) class: Class,
    /// The task's own, and then those of its pools from the leaf up. All of them hold.
    pub(crate) placements: Vec<Arc<Placement>>,
    /// Its job, if where it goes depends on where the job's other tasks are.
    pub(crate) owner: Option<JobId>,
    /// The one host that it can go to.
    pub(crate) host: Option<crate::hosts::HostId>,
    /// The bytes of disk that its volumes will take.
    pub(crate) new_disk: u64,
}

/// Why a task cannot go to a host, in the order of looking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Misfit {
    Elsewhere,
    Engine,
    Labels,
    Exclusive,
    TooSmall(Resource),
    NotUp,
    Neighbours,
    PerHost,
    RunLimit,
    Short(Resource),
    Devices,
    Ports,
    Resting,
    NoOffer,
    Held,
}

impl Shape {
    /// `spec` is the job as this task has it.
    pub(crate) fn new(job: JobId, spec: &JobSpec, is_controller: bool, of_pools: &[Arc<Placement>]) -> Self {
        let own = (!spec.placement.is_empty()).then(|| Arc::new(spec.placement.clone()));
        let placements: Vec<_> = own.into_iter().chain(of_pools.iter().cloned()).collect();
        let counts_own = |placement: &Arc<Placement>| {
            placement.max_per_host.is_some() || placement.spread.is_some() || placement.strategy.is_some()
        };
        Self {
            needs: spec.needs(),
            features: spec.features(),
            ports: spec.ports.clone(),
            host: None,
            new_disk: spec.volumes.iter().fold(0, |sum, volume| sum.saturating_add(volume.size.0)),
            class: Class { is_protected: !spec.preemptible, is_controller, is_revocable: spec.revocable },
            owner: placements.iter().any(counts_own).then_some(job),
            placements,
        }
    }

    pub(crate) fn with_volumes(&self, resources: Resources) -> Resources {
        Resources { disk: resources.disk.saturating_add(self.new_disk), ..resources }
    }

    pub(crate) fn most_per_host(&self) -> Option<u32> {
        self.placements.iter().filter_map(|placement| placement.max_per_host).min()
    }

    /// Whether it has a `with`.
    pub(super) fn needs_neighbours(&self) -> bool {
        self.placements.iter().flat_map(|placement| placement.clauses()).any(|clause| !clause.with.is_empty())
    }

    /// Whether the tasks that a host has already may keep it off by `apart_from` or `max_per_host`. The stricter, the higher.
    pub(super) fn shuns_neighbours(&self) -> u32 {
        let mut clauses = self.placements.iter().flat_map(|placement| placement.clauses());
        let most = if clauses.any(|clause| !clause.apart_from.is_empty()) { Some(0) } else { self.most_per_host() };
        most.map_or(0, |most| u32::MAX - most)
    }

    pub(crate) fn suits(&self, engine: &EngineInfo) -> bool {
        self.features.are_within(engine.features)
    }

    pub(super) fn requires(&self, key: &str) -> bool {
        self.placements.iter().flat_map(|placement| placement.clauses()).any(|clause| clause.require.contains_key(key))
    }

    /// Whether it could go there one day, as far as that does not depend on what runs there.
    pub(crate) fn is_welcome(&self, host: &Host, engine: &EngineInfo) -> Result<(), Misfit> {
        require(self.host.is_none_or(|own| own == host.id), Misfit::Elsewhere)?;
        require(self.suits(engine), Misfit::Engine)?;
        require(self.placements.iter().all(|placement| holds(placement, &host.labels, None)), Misfit::Labels)?;
        require(host.exclusive.as_ref().is_none_or(|key| self.requires(key)), Misfit::Exclusive)?;
        short_of(self.with_volumes(engine.grant(self.needs)), host.capacity.unwrap_or_default())
            .map_or(Ok(()), |resource| Err(Misfit::TooSmall(resource)))
    }

    /// What it would be given beside `load`, by our own books.
    pub(crate) fn fit_beside(&self, load: &Load, host: &Host, engine: &EngineInfo) -> Result<Grant, Misfit> {
        self.fit_in(host.usable() - load.used, load, host, engine, false)
    }

    /// What it would be given if it were launched now. To learn the cause of a `None`, ask [`misfit`](Self::misfit).
    pub(crate) fn fit_now(&self, host: &Host, engine: &EngineInfo) -> Option<Grant> {
        let room = host.room().filter(|room| self.needs.fits(room))?;
        self.fit_in(room, &host.load, host, engine, true).ok()
    }

    pub(crate) fn misfit(&self, host: &Host, engine: &EngineInfo) -> Option<Misfit> {
        self.fit_now(host, engine).is_none().then(|| match self.fit_beside(&host.load, host, engine) {
            Err(misfit) => misfit,
            Ok(_) if host.resting => Misfit::Resting,
            Ok(_) => Misfit::NoOffer,
        })
    }

    pub(super) fn fit_in(
        &self,
        room: Resources,
        load: &Load,
        host: &Host,
        engine: &EngineInfo,
        is_now: bool,
    ) -> Result<Grant, Misfit> {
        self.is_welcome(host, engine)?;
        require(host.is_up(), Misfit::NotUp)?;
        require(
            self.placements
                .iter()
                .filter(|placement| {
                    !(placement.with.is_empty() && placement.apart_from.is_empty() && placement.any_of.is_empty())
                })
                .all(|placement| holds(placement, &host.labels, Some(load))),
            Misfit::Neighbours,
        )?;
        require(
            self.most_per_host().zip(self.owner).is_none_or(|(most, job)| load.runs_of(job) < most),
            Misfit::PerHost,
        )?;
        require(load.runs < host.most_runs, Misfit::RunLimit)?;
        let resources = engine.grant(self.needs);
        short_of(self.with_volumes(resources), room).map_or(Ok(()), |resource| Err(Misfit::Short(resource)))?;
        let gpus = match engine.features.has(Feature::GpuFractions) {
            true => load.choose_gpus(resources.gpu, host.capacity.unwrap_or_default().gpu).ok_or(Misfit::Devices)?,
            false => Vec::new(),
        };
        let open = host.ration.as_ref().filter(|_| is_now).map_or(&host.ports, |ration| &ration.ports);
        Ok(Grant { resources, ports: ports::choose(&self.ports, host, open, &load.ports).ok_or(Misfit::Ports)?, gpus })
    }
}

fn require(holds: bool, otherwise: Misfit) -> Result<(), Misfit> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn short_of(needs: Resources, room: Resources) -> Option<Resource> {
    // The scarcer resources say more, so they come first.
    (!needs.fits(&room)).then(|| Resource::ALL.into_iter().rev().find(|&resource| needs[resource] > room[resource]))?
}

pub(crate) fn has_all(selector: &Selector, labels: &BTreeMap<String, String>) -> bool {
    selector.iter().all(|(key, values)| values.contain(labels.get(key)))
}

pub(crate) fn has_any(selector: &Selector, labels: &BTreeMap<String, String>) -> bool {
    selector.iter().any(|(key, values)| values.contain(labels.get(key)))
}

/// Without a `load`, what is said of other tasks is taken to hold.
fn holds(placement: &Placement, labels: &BTreeMap<String, String>, load: Option<&Load>) -> bool {
    let runs_beside = |selector: &Selector| {
        load.filter(|_| !selector.is_empty()).map(|load| load.jobs().any(|job| has_all(selector, &job.spec.labels)))
    };
    has_all(&placement.require, labels)
        && !has_any(&placement.exclude, labels)
        && runs_beside(&placement.with) != Some(false)
        && runs_beside(&placement.apart_from) != Some(true)
        && (placement.any_of.is_empty()
            || placement.any_of.iter().any(|alternative| holds(&alternative.0, labels, load)))
}
