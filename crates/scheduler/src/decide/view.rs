//! What a decision sees.

use std::cell::Cell;

use keirin_model::{JobId, Resources, Time, engine::EngineInfo, record::Volumes};

use super::{
    draft::{Trial, Victims},
    filter::Pairing,
};
use crate::{
    agenda::{Agenda, Line, Waste},
    books::{
        Books,
        brakes::Brakes,
        clocks::Clocks,
        engines::Engines,
        failures::Failures,
        holds::{Hold, Holds},
        hosts::{Host, HostsView},
        jobs::{Job, Jobs},
        pools::Pools,
        runs::{Run, Runs},
        secrets::Secrets,
        shapes::Shapes,
        volumes::VolumeBook,
    },
    ids::{HostId, PoolId},
    terms::{Shape, Usage},
};

/// The books and the agenda, to be read. A plan that tries something out makes a copy of the view in which a draft
/// stands in for a book, so the functions that it calls need not know the difference.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(super) now: Time,
    pub(super) agenda: &'a Agenda,
    pub(super) brakes: &'a Brakes,
    pub(super) clocks: &'a Clocks,
    pub(super) engines: &'a Engines,
    pub(super) failures: &'a Failures,
    pub(super) holds: &'a Holds,
    pub(super) hosts: HostsView<'a>,
    pub(super) jobs: &'a Jobs,
    pub(super) pools: &'a Pools,
    pub(super) runs: &'a Runs,
    pub(super) secrets: &'a Secrets,
    pub(super) shapes: &'a Shapes,
    pub(super) volumes: &'a VolumeBook,
    pub(super) waste: &'a Waste,
    pub(super) victims: Option<&'a Victims>,
    pub(super) trial: Option<&'a Trial>,
    /// How often a host has been tried for a task: a measure of work that needs no clock.
    pub(super) visits: &'a Cell<u64>,
}

impl<'a> View<'a> {
    #[inline]
    pub(crate) fn new(now: Time, books: &'a Books, agenda: &'a Agenda, visits: &'a Cell<u64>) -> Self {
        Self {
            now,
            agenda,
            brakes: &books.brakes,
            clocks: &books.clocks,
            engines: &books.engines,
            failures: &books.failures,
            holds: &books.holds,
            hosts: HostsView::new(&books.hosts, None),
            jobs: &books.jobs,
            pools: &books.pools,
            runs: &books.runs,
            secrets: &books.secrets,
            shapes: &books.shapes,
            volumes: &books.volumes,
            waste: &agenda.waste,
            victims: None,
            trial: None,
            visits,
        }
    }

    /// What the wall clock says now.
    pub(crate) fn wall_now(&self) -> Time {
        self.clocks.offset().to_wall(self.now)
    }

    /// A live job, or that of a dry run.
    pub(super) fn job(&self, id: JobId) -> &'a Job {
        self.trial.map(|trial| &trial.job).filter(|job| job.id() == id).unwrap_or_else(|| &self.jobs[id])
    }

    /// The job whose unit is next in the line.
    pub(super) fn first_job(&self, line: &Line) -> &'a Job {
        self.job(line.first().job)
    }

    /// The line that room is held for.
    pub(super) fn holder(&self, hold: &Hold) -> &'a Line {
        &self.agenda.queue[hold.line()]
    }

    pub(super) fn engine_of(&self, host: &Host) -> &'a EngineInfo {
        &self.engines[host.engine()]
    }

    /// The filters, for this shape on this host.
    pub(crate) fn pair<'b>(&self, shape: &'b Shape, host: &'b Host) -> Pairing<'b>
    where
        'a: 'b,
    {
        Pairing { shape, host, engine: self.engine_of(host) }
    }

    pub(super) fn runs_on(&self, host: HostId) -> impl Iterator<Item = &'a Run> + Clone + use<'a> {
        let runs = self.runs;
        self.hosts.get(host).runs().map(move |serial| &runs[serial])
    }

    /// The host that has these volumes, if it is known.
    pub(crate) fn host_of(&self, volumes: &Volumes) -> Option<&'a Host> {
        Some(self.hosts.get(self.hosts.find(self.engines.named(&volumes.engine)?, &volumes.host)?))
    }

    pub(super) fn count_visit(&self) {
        self.visits.update(|visits| visits + 1);
    }

    pub(super) fn is_doomed(&self, run: &Run) -> bool {
        self.victims.is_some_and(|victims| victims.has(run.serial()))
    }

    /// What the pool holds in runs that are neither stopping nor doomed.
    #[inline]
    pub(super) fn held_to_stay(&self, id: PoolId) -> Resources {
        let staying = self.pools[id].usage().all - self.pools[id].leaving().all;
        self.victims.and_then(|victims| victims.leaving(id)).map_or(staying, |doomed| staying - doomed.all)
    }

    /// What it will hold once those have gone, and the tasks that it was promised room for have come.
    #[inline]
    pub(super) fn held_soon(&self, id: PoolId) -> Resources {
        self.held_to_stay(id) + self.pools[id].promised().all
    }

    /// The same, class by class.
    pub(super) fn usage_soon(&self, id: PoolId) -> Usage {
        let pool = &self.pools[id];
        let doomed = self.victims.and_then(|victims| victims.leaving(id)).copied().unwrap_or_default();
        *pool.usage() - *pool.leaving() - doomed + *pool.promised()
    }
}
