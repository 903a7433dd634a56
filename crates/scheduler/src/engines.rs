//! Engines as the scheduler sees them: connected or not, and told or not that work waits.

use std::collections::{BTreeMap, BTreeSet};

use keirin_model::{
    Event, EventKind, Feature, Incarnation, Name, Policy, Resources, Time,
    engine::{Command, Condition, EngineId, EngineInfo, Expected},
    record::Setting,
};

use crate::{Refusal, Scheduler, hosts::Ration};

#[derive(Clone)]
pub(crate) struct Engine {
    pub(crate) info: EngineInfo,
    pub(crate) link: Link,
    /// It was told of demand, and not since that there is none.
    pub(crate) knows_of_demand: bool,
    /// The largest hosts that it has had.
    pub(crate) sizes: Vec<Resources>,
    /// What its declared hosts have together.
    pub(crate) declared: Resources,
    /// Servers unknown to the store whose runs this engine has shown us.
    pub(crate) strangers: BTreeSet<Incarnation>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Link {
    NotYet,
    Connected { since: Time },
    Down { cause: String },
    Expelled { cause: String },
}

impl Engine {
    pub(crate) fn new(mut info: EngineInfo, policy: &Policy) -> Self {
        if let Some(&is_open) = policy.submitters.get(&info.name) {
            info.features = info.features.with(Feature::Submitters, is_open);
        }
        Self {
            declared: info.declared_hosts.iter().map(|host| host.capacity).sum(),
            info,
            link: Link::NotYet,
            knows_of_demand: false,
            sizes: Vec::new(),
            strangers: BTreeSet::new(),
        }
    }

    pub(crate) fn is_down(&self) -> bool {
        matches!(self.link, Link::Down { .. } | Link::Expelled { .. })
    }

    /// Why it takes no commands, if it does not.
    pub(crate) fn trouble(&self) -> Option<&str> {
        match &self.link {
            Link::NotYet => Some("connecting"),
            Link::Connected { .. } => None,
            Link::Down { cause } | Link::Expelled { cause } => Some(cause),
        }
    }
}

impl Scheduler {
    /// Has an engine that was thrown out of its cluster join it again. The runs that it had there are lost.
    pub fn rejoin(&mut self, now: Time, name: &Name) -> Result<(), Refusal> {
        self.advance(now);
        let engine = self.engine_named(name).ok_or_else(|| Refusal::NoSuchEngine(name.clone()))?;
        if !matches!(self.engines[engine.0].link, Link::Expelled { .. }) {
            return Err(Refusal::NotExpelled(name.clone()));
        }
        self.tell_of_setting(format!("engine `{name}` was told to rejoin its cluster"));
        self.outbox.command(engine, Command::Rejoin);
        Ok(())
    }

    pub(crate) fn engine_named(&self, name: &Name) -> Option<EngineId> {
        self.engines.iter().position(|engine| engine.info.name == *name).map(EngineId)
    }

    pub(crate) fn remember(&mut self, engine: EngineId, memo: String) {
        self.outbox.changes.set(Setting::Memo { engine: self.engines[engine.0].info.name.clone(), memo });
    }

    pub(crate) fn engine_connected(&mut self, engine: EngineId) {
        let were_held = self.rollouts_are_held();
        let serials = self.set_link(engine, Link::Connected { since: self.now });
        // In one pass, since each run is a miss of the cache.
        let (mut expected, mut gangs, mut stopping) = (Vec::with_capacity(serials.len()), BTreeMap::new(), Vec::new());
        for serial in serials {
            self.doubt_run(serial);
            let run = &self.runs[&serial].record;
            expected.push(Expected {
                checked: self.checked_launch(run),
                ..Expected::new(run, self.launch_in_doubt(run, &mut gangs))
            });
            stopping.extend(run.stop.is_some().then_some(serial));
        }
        self.outbox.command(engine, Command::Reconcile(expected));
        stopping.into_iter().for_each(|serial| self.send_kill(serial));
        self.repeat_deletions(engine);
        if were_held {
            self.release_rollouts();
        }
        for host in self.hosts.of_engine(engine).collect::<Vec<_>>() {
            self.vacate(host);
            self.review_daemons_on(host);
        }
        self.queue.wake_all();
        self.note_input();
    }

    pub(crate) fn engine_disconnected(&mut self, engine: EngineId, link: Link) {
        let before = &self.engines[engine.0];
        if let Link::Down { cause } | Link::Expelled { cause } = &link
            && std::mem::discriminant(&before.link) != std::mem::discriminant(&link)
        {
            let message = format!("engine `{}` is unreachable: {cause}", before.info.name);
            self.outbox.tell(Event::new(self.now, EventKind::Warning, None).saying(message));
        }
        match before.trouble() {
            Some(_) => self.engines[engine.0].link = link,
            None => self.set_link(engine, link).into_iter().for_each(|serial| self.doubt_run(serial)),
        }
    }

    /// Forgets what was true only of the last connection, and returns the engine's runs.
    fn set_link(&mut self, engine: EngineId, link: Link) -> Vec<u64> {
        let connected = matches!(link, Link::Connected { .. });
        (self.engines[engine.0].link, self.engines[engine.0].knows_of_demand) = (link, false);
        let mut serials = Vec::new();
        for host in self.hosts.of_engine(engine).collect::<Vec<_>>() {
            self.hosts[host].holds.clone().into_iter().for_each(|hold| self.release_hold(hold));
            self.hosts.update(host, |host| {
                // One that is not reported again has gone meanwhile.
                if !connected
                    && self.engines[engine.0].info.declared_hosts.is_empty()
                    && host.condition != Condition::Gone
                {
                    host.condition = Condition::Unreachable;
                }
                host.engine_connected = connected;
                host.ration.iter_mut().for_each(|ration| *ration = Ration::default());
                serials.extend(&host.runs);
            });
            self.review_absence(host);
        }
        serials.sort_unstable();
        serials
    }

    fn doubt_run(&mut self, serial: u64) {
        self.run_mut(serial).is_reconciled = false;
        self.reset_deadline(serial);
    }
}
