//! What a run counts against: its host until it ends, and its job and pool until it is replaced.

use std::cmp::Reverse;

use keirin_model::{JobKind, record::RunRecord};

use super::Run;
use crate::{
    Scheduler,
    hosts::HostId,
    pools::{Class, PoolId, Seniority, Usage},
};

/// How a run counts in its pool.
#[derive(Clone, Copy)]
pub(crate) struct Charge {
    pub(crate) pool: PoolId,
    pub(crate) class: Class,
    pub(crate) priority: i32,
    pub(crate) kind: JobKind,
}

impl Charge {
    pub(crate) fn is_evictable(&self) -> bool {
        !self.class.is_protected && self.kind != JobKind::Daemon
    }

    pub(crate) fn seniority(&self, serial: u64) -> Seniority {
        (self.kind == JobKind::Service, self.priority, Reverse(serial))
    }
}

impl Run {
    pub(crate) fn usage(&self) -> Option<(PoolId, Usage)> {
        self.charge.map(|charge| (charge.pool, Usage::new(self.record.resources, charge.class, 1)))
    }
}

impl Scheduler {
    pub(super) fn adopt_run(&mut self, record: RunRecord, host: HostId, is_new: bool) {
        let (serial, task, is_stopping) = (record.id.serial, record.id.task, record.stop.is_some());
        let job = self.jobs.get_mut(&task.job).filter(|_| !record.replaced);
        self.hosts.update_unnoticed(host, |host| {
            host.load.add(job.as_ref().map(|job| job.version(record.version)), &(&record).into());
            if is_new {
                host.spend(serial, &(&record).into());
            }
            host.runs.insert(host.runs.partition_point(|&other| other < serial), serial);
        });
        let mut run = Run {
            record,
            host,
            charge: None,
            timeout: None,
            waited_its_turn: false,
            deadline: None,
            is_reconciled: is_new,
        };
        if let Some(job) = job {
            job.runs.insert(task.index, serial);
            job.spread.iter_mut().for_each(|spread| spread.count(&self.hosts[host], 1));
            let spec = &job.version(run.record.version).spec;
            let class = match job.service {
                Some(_) => Class {
                    is_protected: !spec.of_task(task.index).preemptible,
                    is_controller: false,
                    is_revocable: spec.revocable,
                },
                None => crate::jobs::part_of(&job.parts, task.index).1.members[0].0.class,
            };
            let charge = Charge { pool: job.pool, class, priority: spec.priority, kind: spec.kind };
            (run.charge, run.timeout) = (Some(charge), job.spec().timeout);
            if charge.is_evictable() {
                self.pools[charge.pool].set_evictable(charge.seniority(serial), run.record.resources, true);
            }
            // Others may have waited for a task with these labels.
            if !spec.labels.is_empty() {
                self.hosts.look_again_at(host);
            }
        }
        if let Some((pool, usage)) = run.usage() {
            self.pools.book(pool, |pool| pool.usage += usage);
            self.queue.pool_changed(pool, &self.pools);
        }
        self.runs.insert(serial, Box::new(run));
        if is_stopping {
            self.book_stopping(serial);
        }
    }

    /// For a run that has just been told to stop.
    pub(super) fn book_stopping(&mut self, serial: u64) {
        *self.hosts.emptying.entry(self.runs[&serial].host).or_default() += 1;
        if let Some(charge) = self.runs[&serial].charge {
            self.pools[charge.pool].set_evictable(charge.seniority(serial), self.runs[&serial].record.resources, false);
            self.book_leaving(serial, true);
        }
    }

    pub(crate) fn book_leaving(&mut self, serial: u64, is_leaving: bool) {
        if let Some((pool, usage)) = self.runs[&serial].usage() {
            self.pools
                .book(pool, |pool| pool.leaving = if is_leaving { pool.leaving + usage } else { pool.leaving - usage });
        }
    }

    /// Takes a run off its job's and its pool's books.
    pub(super) fn discharge(&mut self, serial: u64) {
        let run = &self.runs[&serial];
        let Some((charge, (pool, usage))) = run.charge.zip(run.usage()) else { return };
        let (task, host, leaving) =
            (run.record.id.task, run.host, if run.record.stop.is_some() { usage } else { Usage::default() });
        self.run_mut(serial).charge = None;
        self.pools[pool].set_evictable(charge.seniority(serial), usage.all, false);
        self.pools.book(pool, |pool| (pool.usage, pool.leaving) = (pool.usage - usage, pool.leaving - leaving));
        self.pools.wants_changed(pool);
        self.queue.pool_changed(pool, &self.pools);
        if let Some(job) = self.jobs.get_mut(&task.job) {
            job.runs.remove(&task.index);
            job.spread.iter_mut().for_each(|spread| spread.count(&self.hosts[host], -1));
        }
    }
}
