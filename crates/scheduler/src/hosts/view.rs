//! What callers are shown of hosts.

use keirin_model::{
    Devices, Feature, Resource,
    api::{self, EngineMap, HostQuery, HostState},
    engine::EngineId,
};

use super::Host;
use crate::Scheduler;

const MOST_GPUS_SHOWN: u64 = 64;

impl Scheduler {
    pub(crate) fn listed_hosts(&self, engine: usize) -> impl Iterator<Item = &Host> {
        self.hosts
            .of_engine(EngineId(engine))
            .map(|host| &self.hosts[host])
            .filter(|host| !host.is_gone() || !host.runs.is_empty())
    }

    /// Every host, by engine and name. An engine that is down and has shown none stands in for its hosts.
    pub fn hosts(&self) -> Vec<api::Host> {
        let mut views = Vec::new();
        for (id, engine) in self.engines.iter().enumerate() {
            let before = views.len();
            views.extend(self.listed_hosts(id).map(|host| self.host_view(host)));
            if let Some(trouble) = engine.trouble().filter(|_| views.len() == before) {
                let mut view = api::Host::new(engine.info.name.to_string().into(), engine.info.name.clone());
                (view.state, view.message) = (HostState::Unreachable, Some(trouble.to_owned()));
                views.push(view);
            }
        }
        views
    }

    /// Some of the hosts, in the same order.
    pub fn host_page(&self, query: &HostQuery) -> api::Page<api::Host> {
        let is_match = |host: &Host, text: &str| match text.split_once('=') {
            Some((key, value)) => host.labels.get(key).is_some_and(|own| own == value),
            None => host.name.contains(text) || <&str>::from(host.state()) == text,
        };
        let (first, all) =
            (query.after.unwrap_or(0), (0..self.engines.len()).flat_map(|engine| self.listed_hosts(engine)));
        let mut hosts = all.filter(|host| query.search.as_ref().is_none_or(|text| is_match(host, text))).skip(first);
        let items: Vec<_> =
            hosts.by_ref().take(query.limit.unwrap_or(usize::MAX).max(1)).map(|host| self.host_view(host)).collect();
        api::Page { next: hosts.next().map(|_| (first + items.len()).to_string()), items }
    }

    /// How full each host is.
    pub fn host_map(&self) -> Vec<EngineMap> {
        let map = |(id, engine): (usize, &crate::engines::Engine)| {
            let mut rows = <[String; 4]>::default();
            for host in self.listed_hosts(id) {
                let (capacity, free) = (host.capacity.unwrap_or_default(), host.free());
                let digit = |resource: Resource| {
                    (9.0 * (capacity - free)[resource] as f64 / capacity[resource] as f64).ceil() as u32
                };
                let [cpu, memory, gpu] = [Resource::Cpu, Resource::Memory, Resource::Gpu].map(|resource| {
                    char::from_digit(digit(resource), 10).filter(|_| capacity[resource] > 0).unwrap_or('-')
                });
                let state = match host.state() {
                    HostState::Up => 'u',
                    HostState::Closed => 'c',
                    HostState::Draining | HostState::Drained => 'd',
                    _ => 'x',
                };
                rows.iter_mut().zip([state, cpu, memory, gpu]).for_each(|(row, mark)| row.push(mark));
            }
            let [states, cpu, memory, gpu] = rows;
            EngineMap {
                name: engine.info.name.clone(),
                trouble: engine.trouble().map(str::to_owned),
                states,
                cpu,
                memory,
                gpu,
            }
        };
        self.engines.iter().enumerate().map(map).collect()
    }

    pub(super) fn host_view(&self, host: &Host) -> api::Host {
        let engine = &self.engines[host.engine.0];
        let mut view = api::Host::new(host.name.clone(), engine.info.name.clone());
        (view.capacity, view.foreign, view.free) = (host.capacity.unwrap_or_default(), host.foreign, host.free());
        let held = |device: u64| match engine.info.features.has(Feature::GpuFractions) {
            true => host.load.gpu_use(device as u32),
            false => (view.capacity - view.free).gpu.saturating_sub(device * 1000).min(1000),
        };
        view.gpus = (0..(view.capacity.gpu / 1000).min(MOST_GPUS_SHOWN)).map(held).map(Devices).collect();
        (view.state, view.runs, view.labels, view.address) =
            (host.state(), host.runs.len(), host.labels.clone(), host.address.clone());
        view.message = engine
            .trouble()
            .map(str::to_owned)
            .or_else(|| self.drain_obstacle(host))
            .or_else(|| host.quarantine.map(|quarantine| quarantine.describe(self.now)))
            .or_else(|| host.note.clone());
        view
    }
}
