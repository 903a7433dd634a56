//! Whether a task can go to a host, in named stages. A new rule is one function, and one line in a chain.

use std::collections::BTreeMap;

use keirin_model::{Feature, Placement, PortGrant, Resource, Resources, Selector, engine::EngineInfo};

use super::ports;
use crate::{
    books::hosts::{Host, Load},
    terms::{Grant, Shape, has_all, has_any},
};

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

/// A task beside a host.
#[derive(Clone, Copy)]
pub(crate) struct Pairing<'a> {
    pub(crate) shape: &'a Shape,
    pub(crate) host: &'a Host,
    pub(crate) engine: &'a EngineInfo,
}

/// What is on the host, now or at some later time.
#[derive(Clone, Copy)]
pub(super) struct Occupancy<'a> {
    pub(super) load: &'a Load,
    pub(super) room: Resources,
    /// Only the ports that its engine offers now may be used.
    pub(super) is_now: bool,
}

type Verdict = Result<(), Misfit>;

impl Pairing<'_> {
    /// Whether the task could go there one day. These stages do not depend on what runs there.
    #[inline]
    pub(crate) fn matches(self) -> Verdict {
        tied_host(self)?;
        engine_features(self)?;
        host_labels(self)?;
        exclusive_host(self)?;
        host_size(self)
    }

    /// What the task would be given. These stages do depend on it.
    pub(super) fn fit(self, there: Occupancy) -> Result<Grant, Misfit> {
        self.matches()?;
        host_is_up(self)?;
        neighbours(self, there)?;
        tasks_per_host(self, there)?;
        run_limit(self, there)?;
        let resources = free_room(self, there)?;
        let gpus = gpu_devices(self, there)?;
        let ports = free_ports(self, there)?;
        Ok(Grant { resources, ports, gpus })
    }

    /// What it would be given beside `load`, by our own books.
    pub(crate) fn fit_beside(self, load: &Load) -> Result<Grant, Misfit> {
        self.fit(Occupancy { load, room: self.host.usable() - load.used(), is_now: false })
    }

    /// What it would be given if it were launched now. To learn the cause of a `None`, ask [`misfit`](Self::misfit).
    pub(super) fn fit_now(self) -> Option<Grant> {
        let room = self.host.room().filter(|room| self.shape.needs.fits(room))?;
        self.fit(Occupancy { load: self.host.load(), room, is_now: true }).ok()
    }

    pub(super) fn misfit(self) -> Option<Misfit> {
        self.fit_now().is_none().then(|| match self.fit_beside(self.host.load()) {
            Err(misfit) => misfit,
            Ok(_) if self.host.is_resting() => Misfit::Resting,
            Ok(_) => Misfit::NoOffer,
        })
    }
}

fn tied_host(Pairing { shape, host, .. }: Pairing) -> Verdict {
    require(shape.host.is_none_or(|own| own == host.id()), Misfit::Elsewhere)
}

fn engine_features(Pairing { shape, engine, .. }: Pairing) -> Verdict {
    require(shape.suits(engine), Misfit::Engine)
}

fn host_labels(Pairing { shape, host, .. }: Pairing) -> Verdict {
    require(shape.placements.iter().all(|placement| holds(placement, host.labels(), None)), Misfit::Labels)
}

fn exclusive_host(Pairing { shape, host, .. }: Pairing) -> Verdict {
    require(host.exclusive().is_none_or(|key| shape.requires(key)), Misfit::Exclusive)
}

fn host_size(Pairing { shape, host, engine }: Pairing) -> Verdict {
    let needs = shape.with_volumes(engine.grant(shape.needs));
    short_of(needs, host.capacity().unwrap_or_default()).map_or(Ok(()), |resource| Err(Misfit::TooSmall(resource)))
}

fn host_is_up(Pairing { host, .. }: Pairing) -> Verdict {
    require(host.is_up(), Misfit::NotUp)
}

fn neighbours(Pairing { shape, host, .. }: Pairing, there: Occupancy) -> Verdict {
    let is_met = |placement: &Placement| {
        let is_silent = placement.with.is_empty() && placement.apart_from.is_empty() && placement.any_of.is_empty();
        is_silent || holds(placement, host.labels(), Some(there.load))
    };
    require(shape.placements.iter().all(|placement| is_met(placement)), Misfit::Neighbours)
}

fn tasks_per_host(Pairing { shape, .. }: Pairing, there: Occupancy) -> Verdict {
    require(
        shape.most_per_host().zip(shape.job).is_none_or(|(most, job)| there.load.runs_of(job) < most),
        Misfit::PerHost,
    )
}

fn run_limit(Pairing { host, .. }: Pairing, there: Occupancy) -> Verdict {
    require(there.load.runs() < host.most_runs(), Misfit::RunLimit)
}

fn free_room(Pairing { shape, engine, .. }: Pairing, there: Occupancy) -> Result<Resources, Misfit> {
    let resources = engine.grant(shape.needs);
    short_of(shape.with_volumes(resources), there.room).map_or(Ok(resources), |resource| Err(Misfit::Short(resource)))
}

fn gpu_devices(Pairing { shape, host, engine }: Pairing, there: Occupancy) -> Result<Vec<u32>, Misfit> {
    if !engine.features.has(Feature::GpuFractions) {
        return Ok(Vec::new());
    }
    there.load.choose_gpus(shape.needs.gpu, host.capacity().unwrap_or_default().gpu).ok_or(Misfit::Devices)
}

fn free_ports(Pairing { shape, host, .. }: Pairing, there: Occupancy) -> Result<Vec<PortGrant>, Misfit> {
    let open = if there.is_now { host.offered_ports() } else { host.ports() };
    ports::choose(&shape.ports, host, open, there.load.ports()).ok_or(Misfit::Ports)
}

fn require(holds: bool, otherwise: Misfit) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn short_of(needs: Resources, room: Resources) -> Option<Resource> {
    // The scarcer resources say more, so they come first.
    (!needs.fits(&room)).then(|| Resource::ALL.into_iter().rev().find(|&resource| needs[resource] > room[resource]))?
}

/// Without a `load`, what is said of other tasks is taken to hold.
fn holds(placement: &Placement, labels: &BTreeMap<String, String>, load: Option<&Load>) -> bool {
    let runs_beside = |selector: &Selector| {
        load.filter(|_| !selector.is_empty()).map(|load| load.labels().any(|labels| has_all(selector, labels)))
    };
    has_all(&placement.require, labels)
        && !has_any(&placement.exclude, labels)
        && runs_beside(&placement.with) != Some(false)
        && runs_beside(&placement.apart_from) != Some(true)
        && (placement.any_of.is_empty()
            || placement.any_of.iter().any(|alternative| holds(&alternative.0, labels, load)))
}
