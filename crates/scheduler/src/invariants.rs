//! Recomputes every derived figure from the runs and the tasks.

use std::collections::{BTreeMap, BTreeSet};

use keirin_model::{Resources, TaskState};

use crate::{
    Scheduler,
    hosts::{Group, Load},
    pools::{Demand, Outlook, Total, Usage},
    queue::State,
    timers::Timer,
};

/// A way in which the scheduler's books are wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub String);

macro_rules! ensure {
    ($holds:expr, $($otherwise:tt)+) => {
        if !$holds {
            return Err(Violation(format!($($otherwise)+)));
        }
    };
}

/// Each unit that the job should be queued for, with how many of it.
fn ready(job: &crate::jobs::Job, scheduler: &Scheduler) -> Vec<(std::sync::Arc<crate::placement::Unit>, u64)> {
    match &job.service {
        Some(service) => service.ready.iter().map(|(unit, tasks)| (unit.clone(), tasks.len() as u64)).collect(),
        None => job.next_units(&scheduler.engines).into_iter().collect(),
    }
}

impl Scheduler {
    /// Checks the books against each other. It visits everything, so it is for tests and simulations.
    pub fn check_invariants(&self) -> Result<(), Violation> {
        self.check_hosts()?;
        self.check_jobs()?;
        self.check_runs()?;
        self.check_pools()?;
        self.check_queue()?;
        self.check_holds()
    }

    fn check_hosts(&self) -> Result<(), Violation> {
        let (mut indexed, mut worth) = (BTreeSet::new(), Total::default());
        for (id, host) in self.hosts.iter() {
            let mut load = Load::default();
            for run in host.runs.iter().map(|serial| self.runs.get(serial).filter(|run| run.host == id)) {
                let Some(run) = run.map(|run| &run.record) else {
                    return Err(Violation(format!("host {} has a run that is not there", host.name)));
                };
                ensure!(
                    run.ports.iter().all(|port| !load.ports.overlaps(&port.range())),
                    "a port of host {} is held twice",
                    host.name
                );
                load.add(
                    self.jobs.get(&run.id.task.job).filter(|_| !run.replaced).map(|job| job.version(run.version)),
                    &run.into(),
                );
                ensure!(
                    run.gpus.iter().all(|&device| load.gpu_use(device) <= 1000),
                    "a GPU of host {} is given out more than whole",
                    host.name
                );
            }
            ensure!(
                load == host.load,
                "host {} is booked with {}, but its runs hold {}",
                host.name,
                host.load.used,
                load.used
            );
            ensure!(
                *self.hosts.index.vacancy(id) == host.vacancy(),
                "the host indexes do not match the room of {}",
                host.name
            );
            indexed.extend(host.vacancy().groups.into_iter().flatten().map(|group| (group, id)));
            let stopping = host.runs.iter().filter(|serial| self.runs[serial].record.stop.is_some()).count() as u32;
            ensure!(
                self.hosts.emptying.get(&id).copied() == Some(stopping).filter(|&count| count > 0),
                "host {} miscounts its stopping runs",
                host.name
            );
            worth = worth + host.worth().into();
        }
        let groups = (0..self.engines.len() as u32).map(Group).chain(self.hosts.cohorts.iter().map(|(group, _)| group));
        let found =
            groups.flat_map(|group| self.hosts.index.roomiest(group, Resources::ZERO).map(move |host| (group, host)));
        ensure!(indexed == found.collect(), "the host indexes do not give just the hosts that have room");
        ensure!(worth == self.hosts.worth, "the cluster's capacity is not the sum over its hosts");
        Ok(())
    }

    fn check_jobs(&self) -> Result<(), Violation> {
        for (&id, job) in &self.jobs {
            let counts = job.tasks.counts();
            ensure!(!job.state().has_ended(), "job {id} has ended but is still in memory");
            ensure!(job.tasks.is_consistent(), "job {id} miscounts its tasks");
            ensure!(
                job.spec().is_updatable() || counts.total() == u64::from(job.spec().instances),
                "job {id} has {counts}, which is not all its tasks"
            );
            ensure!(counts.placed() == job.runs.len() as u64, "job {id} has {counts} but {} runs", job.runs.len());
            ensure!(
                counts.placed() <= job.spec().max_parallel.map_or(u64::MAX, u64::from),
                "job {id} has {counts}, past its max_parallel"
            );
            ensure!(!job.stored.killed || counts.pending == 0, "job {id} was killed but has pending tasks");
            let gang = |states: &[TaskState]| {
                job.spec().gang_size() > 0
                    && job.tasks.ranges(0..job.spec().gang_size()).any(|(_, task)| states.contains(&task.state))
            };
            ensure!(
                !(gang(&[TaskState::Pending]) && gang(&[TaskState::Starting, TaskState::Running])),
                "the gang of job {id} is partly started"
            );
            if let Some(service) = &job.service {
                let run = |index: &u32| job.runs.get(index).map(|serial| &self.runs[serial].record);
                let tasks =
                    || job.tasks.ranges(0..u32::MAX).flat_map(|(tasks, task)| tasks.map(move |index| (index, task)));
                let is_down = |index: &u32| {
                    run(index).is_none_or(|run| {
                        job.available_since(run).is_none()
                            && run.stop().is_none_or(|stop| stop.reason != keirin_model::EndReason::Requested)
                    })
                };
                let down = tasks()
                    .filter(|(index, task)| task.version > 0 && task.state != TaskState::Killed && is_down(index));
                ensure!(
                    service.unavailable == down.map(|(index, _)| index).collect(),
                    "service {id} miscounts its unavailable tasks"
                );
                ensure!(
                    service.ready.values().flatten().all(|&index| job.tasks.status(index).state == TaskState::Pending),
                    "service {id} queues a task that does not wait"
                );
            }
            for dependency in &job.stored.waiting_for {
                let is_doomed = self.dependencies.failed_for(id).is_some() && counts.pending == 0;
                ensure!(self.jobs.contains_key(dependency) || is_doomed, "job {id} waits in vain for {dependency}");
            }
            for dependency in job.after() {
                ensure!(
                    self.dependencies.dependents_of(dependency).contains(&id),
                    "job {id} will not hear of job {dependency}"
                );
                let waits = job.stored.waiting_for.contains(&dependency);
                ensure!(waits || !self.jobs.contains_key(&dependency), "job {id} does not wait for job {dependency}");
            }
        }
        Ok(())
    }

    fn check_runs(&self) -> Result<(), Violation> {
        for (&serial, run) in &self.runs {
            let task = run.record.id.task;
            ensure!(self.hosts[run.host].runs.contains(&serial), "the run of {task} is not on its host");
            ensure!(run.charge.is_none() == run.record.replaced, "the run of {task} is wrongly charged to its pool");
            let job = self.jobs.get(&task.job).filter(|job| job.runs.get(&task.index) == Some(&serial));
            if run.record.replaced {
                ensure!(job.is_none() && run.record.stop.is_some(), "a replaced run of {task} is still wanted");
                continue;
            }
            let status = job.map(|job| job.tasks.status(task.index));
            let agrees =
                status.is_some_and(|task| (task.state, task.attempts) == (run.record.state(), run.record.attempt));
            ensure!(agrees, "task {task} does not agree with its run");
        }
        let set: BTreeSet<_> = self.timers.iter().filter(|(_, timer)| matches!(timer, Timer::Run(_))).collect();
        let wanted = self.runs.iter().filter_map(|(&serial, run)| Some((run.deadline?, Timer::Run(serial))));
        ensure!(set == wanted.collect(), "the timers do not match the runs' deadlines");
        Ok(())
    }

    fn check_pools(&self) -> Result<(), Violation> {
        #[derive(Default, PartialEq)]
        struct Books {
            usage: Usage,
            leaving: Usage,
            promised: Usage,
            demand: Demand,
            jobs: usize,
            evictable: BTreeSet<crate::pools::Seniority>,
        }
        let mut books = BTreeMap::<_, Books>::new();
        for (run, charge, (leaf, usage)) in self.runs.values().filter_map(|run| Some((run, run.charge?, run.usage()?)))
        {
            for pool in self.pools.lineage(leaf) {
                let books = books.entry(pool).or_default();
                books.usage += usage;
                books.leaving += run.record.stop().map_or_else(Usage::default, |_| usage);
                if pool == leaf && run.record.stop.is_none() && charge.is_evictable() {
                    books.evictable.insert(charge.seniority(run.record.id.serial));
                }
            }
        }
        for line in self.holds.iter().filter(|(_, hold)| hold.is_eviction).map(|(_, hold)| &self.queue[hold.line]) {
            self.pools.lineage(line.pool).for_each(|pool| books.entry(pool).or_default().promised += line.unit.usage);
        }
        for job in self.jobs.values() {
            let books = books.entry(job.pool).or_default();
            (books.demand, books.jobs) = (
                books.demand
                    + ready(job, self).iter().filter(|_| job.service.is_some()).fold(
                        if job.service.is_some() { Demand::default() } else { job.demand() },
                        |sum, (unit, count)| sum + Demand::new(&unit.usage, *count),
                    ),
                books.jobs + 1,
            );
        }
        for (id, pool) in self.pools.iter() {
            let (path, evictable) = (&pool.spec.path, pool.evictable.clone());
            let kept = Books {
                usage: pool.usage,
                leaving: pool.leaving,
                promised: pool.promised,
                demand: pool.demand,
                jobs: pool.jobs,
                evictable,
            };
            ensure!(
                books.remove(&id).unwrap_or_default() == kept,
                "the books of pool {path} are not the sums over its runs and jobs"
            );
            let children = || pool.children.iter().map(|&child| &self.pools[child]);
            ensure!(
                children().map(|child| child.kept()).sum::<Resources>() == pool.kept_below,
                "pool {path} miscounts its static reservations"
            );
            let is_fresh = self.entitlements_due().is_none();
            let divided = children().map(|child| child.entitlement).sum::<Resources>();
            ensure!(
                !is_fresh || divided.fits(&pool.entitlement) && pool.entitlement.fits(&pool.limit),
                "pool {path} hands out more than it is entitled to"
            );
        }
        Ok(())
    }

    fn check_queue(&self) -> Result<(), Violation> {
        ensure!(self.queue.is_consistent(), "the queue's indexes do not match its lines");
        let mut lines = BTreeMap::<_, (BTreeSet<_>, u64)>::new();
        for (&id, job) in &self.jobs {
            let filed: Vec<_> =
                job.filed.lines.values().map(|&(line, units)| (self.queue[line].unit.clone(), units)).collect();
            ensure!(filed == ready(job, self), "job {id} is not queued for what it has ready");
            for &(line, units) in job.filed.lines.values() {
                let line = lines.entry(line).or_default();
                line.0.insert(job.rank());
                line.1 += units;
            }
        }
        let is_settled = self.next_turn().is_none() && !self.brakes.locks.launches;
        for id in self.queue.ids() {
            let (line, job) = (&self.queue[id], self.queue[id].first().job);
            ensure!(
                lines.remove(&id) == Some((line.jobs.clone(), line.units)),
                "the line of job {job} miscounts its jobs"
            );
            match line.state {
                _ if !is_settled => {}
                State::Asleep { .. } | State::Unwelcome if !line.unit.is_gang => {
                    let mut unheld = self.hosts.iter().filter(|(_, host)| host.holds.is_empty());
                    ensure!(
                        unheld.all(|(host, _)| self.fit(id, &line.unit.members[0].0, host).is_none()),
                        "job {job} sleeps although it fits"
                    );
                }
                State::Capped { cap, .. }
                    if self.queue.first_at(cap).is_some_and(|(_, first)| first == id)
                        && self.holds.iter().next().is_none() =>
                {
                    ensure!(self.cap_on(id, Outlook::Now).is_some(), "job {job} waits although its pool has room");
                }
                State::Barred => {
                    ensure!(self.cap_on(id, Outlook::Now).is_some(), "job {job} is barred although its pool has room")
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_holds(&self) -> Result<(), Violation> {
        let of_hosts: BTreeSet<_> =
            self.hosts.iter().flat_map(|(id, host)| host.holds.iter().map(move |&hold| (hold, id))).collect();
        let of_holds = self.holds.iter().flat_map(|(id, hold)| hold.hosts().map(move |host| (id, host)));
        ensure!(of_hosts == of_holds.collect(), "the hosts do not know of just the holds that are on them");
        let of_lines: BTreeSet<_> =
            self.queue.ids().flat_map(|line| self.queue[line].holds.iter().map(move |&hold| (hold, line))).collect();
        ensure!(
            of_lines == self.holds.iter().map(|(id, hold)| (id, hold.line)).collect(),
            "room is held for a job that does not wait"
        );
        ensure!(
            self.queue.ids().all(|line| self.queue[line].holds.len() as u64 <= self.queue[line].units),
            "more room is held for a job than it needs"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use keirin_model::{
        Incarnation, JobId, JobSpec, Policy, Program, Submission, Time,
        engine::{EngineId, EngineInfo, HostReport, Report},
    };

    use super::*;
    use crate::{hosts::HostId, pools::PoolId};

    /// A gang of two runs, and a third task waits.
    fn sound() -> Scheduler {
        let engines = vec![EngineInfo::new("engine".parse().unwrap())];
        let mut scheduler = Scheduler::new(Time(0), Incarnation(0), &Policy::default(), engines, Default::default());
        let mut host = HostReport::new("host".into(), BTreeMap::new(), Resources { cpu: 2000, ..Resources::ZERO });
        host.ports.insert(1..9);
        [Report::Connected, Report::Host(host)]
            .into_iter()
            .for_each(|report| scheduler.report(Time(0), EngineId(0), report));
        let mut spec = JobSpec::new(Program::Shell("work".to_owned()));
        (spec.instances, spec.gang) = (3, keirin_model::Gang::First(2));
        scheduler.submit(Time(0), Submission::from(spec).into()).unwrap();
        scheduler.schedule(Time(0), 100);
        scheduler
    }

    #[test]
    fn each_planted_fault_is_found() {
        type Fault = fn(&mut Scheduler);
        let faults: [(Fault, &str); 8] = [
            (|books| books.hosts.update(HostId(0), |host| host.load.used.cpu -= 1), "is booked with"),
            (
                |books| {
                    books
                        .hosts
                        .index
                        .file(HostId(0), crate::hosts::Vacancy { room: Resources::MAX, ..Default::default() })
                },
                "host indexes",
            ),
            (|books| books.pools[PoolId(1)].usage.runs += 1, "books of pool /default"),
            (|books| books.pools[PoolId(1)].demand = Demand::default(), "books of pool /default"),
            (|books| books.pools[PoolId(1)].entitlement.cpu += 1, "more than it is entitled to"),
            (|books| books.run_mut(1).record.attempt += 1, "does not agree"),
            (|books| books.job_mut(JobId(1)).filed.lines.clear(), "is not queued"),
            (
                |books| {
                    books.hosts.update_unnoticed(HostId(0), |host| {
                        host.capacity = Some(Resources { cpu: 3000, ..Resources::ZERO })
                    });
                    books.refresh_entitlements();
                },
                "sleeps although it fits",
            ),
        ];
        assert_eq!(sound().check_invariants(), Ok(()));
        for (plant, finding) in faults {
            let mut scheduler = sound();
            plant(&mut scheduler);
            let Violation(found) = scheduler.check_invariants().expect_err(finding);
            assert!(found.contains(finding), "{found}");
        }
    }
}
