//! The engine's host as it is now: what it can enforce, and what of it other programs have taken.

use keirin_model::engine::{HostReport, Report};

use crate::{LocalEngine, cgroup::Enforcement, ports::Ports};

pub(crate) struct Host<'a> {
    engine: &'a LocalEngine,
    enforcement: Enforcement,
    pub(crate) ports: Ports,
    reported: Option<HostReport>,
}

impl LocalEngine {
    /// What the config alone says of it.
    pub(crate) fn declared_host(&self) -> HostReport {
        let mut host = HostReport::new(self.name.to_string().into(), self.labels.clone(), self.capacity);
        host.address = "127.0.0.1".into();
        host.ports.insert(self.ports.0.clone());
        host
    }
}

impl<'a> Host<'a> {
    /// `arranged` is what the runner says that it can enforce.
    pub(crate) fn new(engine: &'a LocalEngine, arranged: Option<Enforcement>) -> Self {
        let enforcement = match engine.enforces_limits {
            true => arranged.unwrap_or_else(Enforcement::as_things_are),
            false => Enforcement::none("the config says so"),
        };
        Self { engine, enforcement, ports: Ports::new(engine.ports.clone()), reported: None }
    }

    pub(crate) fn enforcement(&self) -> &Enforcement {
        &self.enforcement
    }

    /// Its report, if that has changed.
    pub(crate) fn news(&mut self) -> Option<Report> {
        let mut host = self.engine.declared_host();
        host.ports = self.ports.free();
        host.foreign.gpu = self.engine.gpus.unavailable() as u64 * 1000;
        let notes = self.engine.gpus.notes().into_iter().chain(self.enforcement.note());
        host.note = notes.reduce(|all, next| format!("{all}. Also, {next}"));
        (self.reported.replace(host.clone()).as_ref() != Some(&host)).then_some(Report::Host(host))
    }
}
