//! One machine, and what can be launched on it.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use keirin_model::{
    PortSet, Resources, Time,
    api::HostState,
    engine::{Available, Condition, EngineId},
    record::Site,
};

use super::{Drain, Grant, Group, Load, Vacancy, quarantine::Quarantine};
use crate::holds::HoldId;

#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) id: super::HostId,
    pub(crate) name: Arc<str>,
    pub(crate) engine: EngineId,
    pub(crate) site: Arc<Site>,
    pub(super) cohort: Option<Group>,
    pub(crate) address: Arc<str>,
    /// Its engine's, with operators' over them.
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) reported_labels: BTreeMap<String, String>,
    /// The key of a label that keeps off every task that does not name it.
    pub(crate) exclusive: Option<String>,
    pub(crate) condition: Condition,
    /// `None` while we know the host only from stored runs.
    pub(crate) capacity: Option<Resources>,
    pub(crate) foreign: Resources,
    pub(crate) most_runs: u32,
    pub(crate) note: Option<String>,
    /// Those that it hands out.
    pub(crate) ports: PortSet,
    /// Where the search for ports goes on, so that one is not handed out again just after its last use.
    pub(crate) next_port: u32,
    /// `None` if its engine does not ration room.
    pub(crate) ration: Option<Ration>,
    pub(crate) drain: Option<Drain>,
    /// The bytes of its disk that volumes have.
    pub(crate) kept_disk: u64,
    pub(crate) load: Load,
    /// The holds that gather room on it, oldest first.
    pub(crate) holds: Vec<HoldId>,
    /// When it last gained room, by the count of such gains over all hosts.
    pub(crate) gained_at: u64,
    /// Serial numbers, in order.
    pub(crate) runs: VecDeque<u64>,
    pub(crate) engine_connected: bool,
    /// It refused a launch a moment ago.
    pub(crate) resting: bool,
    /// How many rests it has had since a run last started on it.
    pub(crate) rests: u32,
    /// It is rested because its runs fail at once.
    pub(super) quarantine: Option<Quarantine>,
    /// When it is to be forgotten, if it stays away.
    pub(super) forget_at: Option<Time>,
}

/// What an engine last made available on a host, less the launches that it had not seen by then.
#[derive(Clone, Default)]
pub(crate) struct Ration {
    pub(crate) resources: Resources,
    pub(crate) ports: PortSet,
    unreflected: VecDeque<(u64, Resources, Vec<Range<u32>>)>,
}

impl Ration {
    pub(crate) fn renew(&mut self, available: Available) {
        (self.resources, self.ports) = (available.resources, available.ports);
        self.unreflected.retain(|&(serial, ..)| serial > available.reflects);
        for (_, resources, ports) in &self.unreflected {
            self.resources -= *resources;
            ports.iter().for_each(|range| self.ports.remove(range.clone()));
        }
    }

    fn spend(&mut self, serial: u64, grant: &Grant) {
        let ports: Vec<_> = grant.ports.iter().map(|port| port.range()).collect();
        self.resources -= grant.resources;
        ports.iter().for_each(|range| self.ports.remove(range.clone()));
        self.unreflected.push_back((serial, grant.resources, ports));
    }
}

impl Host {
    pub(super) fn new(id: super::HostId, engine: EngineId, site: Site) -> Self {
        Self {
            id,
            address: site.host.clone(),
            name: site.host.clone(),
            engine,
            site: Arc::new(site),
            cohort: None,
            labels: BTreeMap::new(),
            reported_labels: BTreeMap::new(),
            exclusive: None,
            condition: Condition::Unreachable,
            capacity: None,
            foreign: Resources::ZERO,
            ports: PortSet::new(),
            next_port: 0,
            most_runs: u32::MAX,
            note: None,
            ration: None,
            drain: None,
            kept_disk: 0,
            load: Load::default(),
            holds: Vec::new(),
            gained_at: 0,
            runs: VecDeque::new(),
            engine_connected: false,
            resting: false,
            rests: 0,
            quarantine: None,
            forget_at: None,
        }
    }

    /// What our runs can have of it.
    pub(crate) fn usable(&self) -> Resources {
        self.capacity.unwrap_or_default() - self.foreign - self.kept()
    }

    fn kept(&self) -> Resources {
        Resources { disk: self.kept_disk, ..Resources::ZERO }
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.drain.is_some() || self.condition == Condition::Vacate
    }

    pub(crate) fn free(&self) -> Resources {
        self.usable() - self.load.used
    }

    pub(crate) fn is_up(&self) -> bool {
        self.engine_connected && self.condition == Condition::Up && self.drain.is_none() && self.quarantine.is_none()
    }

    /// `groups` are in order.
    pub(crate) fn is_in(&self, groups: &[Group]) -> bool {
        [Some(Group(self.engine.0 as u32)), self.cohort]
            .into_iter()
            .flatten()
            .any(|group| groups.binary_search(&group).is_ok())
    }

    /// Whether it has left its cluster, and is kept only for what is still tied to it.
    pub(crate) fn is_gone(&self) -> bool {
        self.condition == Condition::Gone
    }

    pub(crate) fn has_gpus(&self) -> bool {
        self.capacity.is_some_and(|capacity| capacity.gpu > 0)
    }

    /// What it adds to all that pools divide. One that takes no runs adds only what is there already,
    /// so that it neither promises room nor makes a pool look greedy.
    pub(crate) fn worth(&self) -> Resources {
        if self.is_up() { self.usable() } else { self.load.used }
    }

    pub(crate) fn state(&self) -> HostState {
        match self.condition {
            _ if !self.engine_connected => HostState::Unreachable,
            Condition::Unreachable | Condition::Gone => HostState::Unreachable,
            _ if self.is_draining() && self.runs.is_empty() => HostState::Drained,
            _ if self.is_draining() => HostState::Draining,
            Condition::Up if self.quarantine.is_none() => HostState::Up,
            _ => HostState::Closed,
        }
    }

    /// What can be launched on it now, if anything can.
    pub(crate) fn room(&self) -> Option<Resources> {
        let room = match &self.ration {
            // A ration is fresher news than what others were last seen to use.
            Some(ration) => ration.resources.least(self.capacity? - self.load.used - self.kept()),
            None => self.free(),
        };
        (self.is_up() && !self.resting && self.load.runs < self.most_runs && (room.cpu > 0 || room.slack > 0))
            .then_some(room)
    }

    /// How the index has it. One that is kept for certain tasks is found only through its cohort.
    pub(crate) fn vacancy(&self) -> Vacancy {
        let Some(room) = self.room() else { return Vacancy::default() };
        let (whole, parts) = self.load.free_gpus(self.capacity.unwrap_or_default().gpu);
        Vacancy {
            room,
            whole_gpus: self.has_gpus().then(|| whole.min(room.gpu / 1000).min(0xfffd) as u16),
            part_of_gpu: parts.max().unwrap_or(0) as u16,
            is_idle: self.load.runs == 0,
            groups: [self.exclusive.is_none().then_some(Group(self.engine.0 as u32)), self.cohort],
        }
    }

    /// For a launch, on top of adding to its load.
    pub(crate) fn spend(&mut self, serial: u64, grant: &Grant) {
        self.ration.iter_mut().for_each(|ration| ration.spend(serial, grant));
        self.next_port = grant.ports.last().map_or(self.next_port, |port| port.range().end);
    }
}
