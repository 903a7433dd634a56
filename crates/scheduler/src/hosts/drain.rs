//! Emptying hosts, at an operator's request or their engine's.

use std::sync::Arc;

use keirin_model::{
    EndReason, JobKind, Name, Time,
    api::{self, DrainRequest},
    record::Setting,
};

use super::{Host, HostId};
use crate::{Refusal, Scheduler, timers::Timer};

/// An engine, and one of its hosts or all of them.
pub(crate) type DrainKey = (Name, Option<Arc<str>>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Drain {
    pub(crate) deadline: Option<Time>,
}

impl Scheduler {
    /// Starts or ends the drain of all of these hosts, or of none, and shows them.
    pub fn set_drain(
        &mut self,
        now: Time,
        request: &DrainRequest,
        is_drained: bool,
    ) -> Result<Vec<api::Host>, Refusal> {
        self.advance(now);
        let mut hosts = request.hosts.iter().map(|name| self.host_named(name)).collect::<Result<Vec<_>, _>>()?;
        let mut keys: Vec<_> = hosts.iter().map(|&host| self.drain_key(host)).collect();
        if let Some(name) = &request.engine {
            hosts.extend(
                self.hosts.of_engine(self.engine_named(name).ok_or_else(|| Refusal::NoSuchEngine(name.clone()))?),
            );
            keys.push((name.clone(), None));
            keys.extend(
                self.drains.keys().filter(|(engine, host)| engine == name && host.is_some() && !is_drained).cloned(),
            );
        }
        let stays_drained = |(engine, _): &&DrainKey| {
            !is_drained && request.engine.as_ref() != Some(engine) && self.drains.contains_key(&(engine.clone(), None))
        };
        if let Some((engine, _)) = keys.iter().find(stays_drained) {
            return Err(Refusal::Conflict(format!(
                "all of engine `{engine}` is drained; run `keirin undrain --engine {engine}`"
            )));
        }
        for (engine, host) in keys {
            let key = (engine.clone(), host.clone());
            // Asking again, as one does to wait for it, keeps the deadline.
            let deadline = request
                .deadline
                .map(|deadline| self.now + deadline)
                .or(self.drains.get(&key).and_then(|drain| drain.deadline));
            let what = host.as_ref().map_or_else(|| format!("engine `{engine}`"), |host| format!("host {host}"));
            if is_drained {
                self.drains.insert(key, Drain { deadline });
                self.outbox.changes.set(Setting::Drain { engine, host, deadline });
            } else {
                self.drains.remove(&key);
                self.outbox.changes.unset(&Setting::Drain { engine, host, deadline });
            }
            self.tell_of_setting(format!("{what} is {}", if is_drained { "to be drained" } else { "undrained" }));
        }
        for &host in hosts.iter().filter(|_| !is_drained) {
            self.failures.acquit(host);
            self.hosts.update(host, |host| host.quarantine = None);
        }
        // All are closed before any run is moved, so that none moves to another of them.
        hosts.iter().for_each(|&host| self.apply_drain(host));
        hosts.iter().for_each(|&host| self.host_changed(host));
        Ok(hosts.into_iter().map(|host| self.host_view(&self.hosts[host])).collect())
    }

    fn drain_key(&self, host: HostId) -> DrainKey {
        (self.engines[self.hosts[host].engine.0].info.name.clone(), Some(self.hosts[host].name.clone()))
    }

    pub(super) fn apply_drain(&mut self, id: HostId) {
        let key = self.drain_key(id);
        let drains = [self.drains.get(&(key.0.clone(), None)), self.drains.get(&key)];
        let drain = drains.into_iter().flatten().copied().min_by_key(|drain| drain.deadline.unwrap_or(Time(i64::MAX)));
        drain
            .and_then(|drain| drain.deadline)
            .into_iter()
            .for_each(|deadline| self.timers.set(Timer::Drain(id), deadline));
        self.hosts.update(id, |host| host.drain = drain);
    }

    /// Stops each run on a draining host that can be stopped now.
    pub(crate) fn vacate(&mut self, id: HostId) {
        let deadline = self.hosts[id].drain.and_then(|drain| drain.deadline);
        let is_overdue = deadline.is_some_and(|deadline| deadline <= self.now);
        for serial in self.hosts[id].runs.clone() {
            let Some(run) = self.runs.get(&serial).map(|run| &run.record).filter(|_| self.hosts[id].is_draining())
            else {
                continue;
            };
            match run.stop() {
                Some(_) if is_overdue => self.cut_grace(serial),
                Some(_) => {}
                None if is_overdue || self.jobs[&run.id.task.job].service.is_none() => {
                    self.stop_run_and_settle(serial, EndReason::Maintenance)
                }
                None => self.service_run_changed(serial),
            }
        }
    }

    /// Which task a drain waits for, and why.
    pub(super) fn drain_obstacle(&self, host: &Host) -> Option<String> {
        let runs = host.runs.iter().filter(|_| host.is_draining()).map(|serial| &self.runs[serial].record);
        let kind = |run: &keirin_model::record::RunRecord| self.jobs.get(&run.id.task.job).map(|job| job.spec().kind);
        let run = runs.min_by_key(|run| (kind(run) == Some(JobKind::Daemon), run.stop.is_none()))?;
        let (task, job) = (run.id.task, self.jobs.get(&run.id.task.job));
        let cause = match (
            run.stop(),
            job.and_then(|job| Some((job.spec().budget(), job.service.as_ref()?.unavailable.first()?))),
        ) {
            _ if run.unreachable.is_some() => "its host does not answer".to_owned(),
            (Some(stop), _) => stop.since.map_or("its kill is put off by a lock or a rate limit".to_owned(), |since| {
                format!("it is stopping, and is killed at {}", self.clocks.offset().to_wall(since + stop.grace))
            }),
            (None, Some((budget, down))) => {
                format!("task {}.{down} is unavailable, and `max_unavailable` is {budget}", task.job)
            }
            (None, None) => "it is stopped next".to_owned(),
        };
        Some(format!(
            "waits for task {task}{}: {cause}",
            job.map(|job| format!(" of {}", job.spec().name())).unwrap_or_default()
        ))
    }
}
