//! The machines, as engines report them.

mod absence;
mod cohorts;
mod drain;
mod host;
mod index;
mod labels;
mod load;
mod quarantine;
mod table;
mod view;

use std::sync::Arc;

use keirin_model::{
    Duration,
    engine::{Available, EngineId, HostReport},
};

pub(crate) use self::{
    cohorts::{Cohort, Cohorts},
    drain::{Drain, DrainKey},
    host::{Host, Ration},
    index::{Group, HostIndex, Vacancy},
    load::{Grant, Load},
    table::{HostId, Hosts},
};
use crate::{Scheduler, timers::Timer};

const FIRST_REST: Duration = Duration(100);
const LONGEST_REST: Duration = Duration::seconds(30);

impl Scheduler {
    pub(crate) fn host_reported(&mut self, engine_id: EngineId, report: HostReport) {
        let engine = &self.engines[engine_id.0];
        let id = self.hosts.find_or_add(engine_id, &report.name);
        self.hosts.update(id, |host| {
            if host.capacity.is_none() {
                host.ration = engine.info.rations_room.then(Ration::default);
                // Two servers on one machine then seldom hand out the same ports.
                let widest = report.ports.iter().max_by_key(|range| range.len()).filter(|_| host.ration.is_none());
                host.next_port = widest.map_or(0, |range| range.start + self.incarnation.0 % range.len() as u32);
            }
            (host.address, host.reported_labels) = (report.address, report.labels);
            if host.site.locator != report.locator {
                Arc::make_mut(&mut host.site).locator = report.locator;
            }
            (host.condition, host.ports) = (report.condition, report.ports);
            (host.most_runs, host.note) = (report.most_runs, report.note);
            (host.capacity, host.foreign) = (Some(report.capacity), report.foreign);
            host.engine_connected = engine.trouble().is_none();
        });
        self.relabel(id);
        self.apply_drain(id);
        self.remember_size(engine_id, report.capacity);
        self.host_changed(id);
    }

    /// Draws the consequences of a change to what a host is, rather than to what runs on it.
    pub(crate) fn host_changed(&mut self, id: HostId) {
        self.hosts.look_again_at(id);
        self.queue.renew_hope();
        if std::mem::replace(&mut self.hosts.edition_seen, (self.hosts.cohorts.edition, self.hosts.relabellings))
            != self.hosts.edition_seen
        {
            self.queue.wake_unwelcome();
        }
        self.check_holds_on(id);
        self.vacate(id);
        self.review_daemons_on(id);
        self.review_absence(id);
        self.note_input();
    }

    pub(crate) fn room_reported(&mut self, engine: EngineId, available: Available) {
        let Some(id) = self.hosts.find(engine, &available.host) else { return };
        if !available.ports.is_empty() {
            self.hosts.look_again_at(id);
        }
        self.hosts.update(id, |host| host.ration.get_or_insert_default().renew(available));
    }

    /// Keeps launches off a host that refused one, for longer each time.
    pub(crate) fn rest_host(&mut self, id: HostId) {
        self.hosts.update(id, |host| {
            if !host.resting {
                self.timers.set(Timer::HostRested(id), self.now + FIRST_REST.doubled(host.rests, LONGEST_REST));
                host.resting = true;
                host.rests += 1;
            }
        });
        self.hosts.resting.insert(id);
    }
}
