//! Runs, from their launch to their end.

mod books;
mod deadlines;
mod ending;
mod reports;
mod stopping;
mod warming;

use std::{collections::BTreeMap, sync::Arc};

use keirin_model::{
    Duration, Event, EventKind, JobId, RunId, TaskId, TaskState, Time,
    engine::{Command, Ending, Launch, Outcome, Rank},
    record::{RunRecord, TaskStatus},
};

use rustc_hash::FxHashMap;

pub(crate) use self::{books::Charge, warming::WARMED_AT_ONCE};
use crate::{Scheduler, hosts::HostId, placement::Seat, queue::LineId};

/// One that was replaced may outlive its job, so nothing here may count on the job being in memory.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) record: RunRecord,
    pub(crate) host: HostId,
    /// `None` once it is replaced.
    pub(crate) charge: Option<Charge>,
    pub(crate) timeout: Option<Duration>,
    /// Room was gathered for it while other pools waited.
    pub(crate) waited_its_turn: bool,
    pub(crate) deadline: Option<Time>,
    /// Its engine has spoken of it since they last connected.
    pub(crate) is_reconciled: bool,
}

impl Scheduler {
    pub(crate) fn run_mut(&mut self, serial: u64) -> &mut Run {
        self.runs.get_mut(&serial).expect("a run stays in memory until it ends")
    }

    /// Gives these seats to the next unit of the line's first job.
    pub(crate) fn launch_unit(&mut self, line: LineId, seats: Vec<Seat>) {
        let (id, unit) = (self.queue[line].first().job, self.queue[line].unit.clone());
        let was_evicted_for = self.use_hold(line, seats[0].0);
        self.queue.served(line, self.now);
        let (job, first) = (&self.jobs[&id], self.outbox.counters.run + 1);
        let (indexes, pool) = (job.next_tasks(&unit), job.pool);
        // A gang's tasks count their attempts and spend their retries together.
        let most =
            |of: fn(TaskStatus) -> u32| indexes.iter().map(|&index| of(job.tasks.status(index))).max().unwrap_or(0);
        let status = TaskStatus {
            state: TaskState::Starting,
            attempts: most(|task| task.attempts) + 1,
            failures: most(|task| task.failures),
            ..TaskStatus::new(most(|task| task.version))
        };
        let first_index = indexes[0];
        for (index, seat) in indexes.into_iter().zip(seats) {
            self.place(TaskId { job: id, index }, status, seat);
        }

        let (job, serials) = (&self.jobs[&id], first..=self.outbox.counters.run);
        let mut ranks = if unit.is_gang { self.ranks(job) } else { Default::default() };
        for run in serials.clone().map(|serial| &self.runs[&serial]) {
            let launch = Launch { rank: ranks.remove(&run.record.id.task.index), ..self.launch_of(&run.record) };
            self.outbox.command(self.hosts[run.host].engine, Command::Launch(launch));
        }
        if was_evicted_for == Some(false)
            && self.pools.iter().any(|(other, waiting)| other != pool && waiting.demand.tasks > 0)
        {
            serials.clone().for_each(|serial| self.run_mut(serial).waited_its_turn = true);
        }
        self.note_launch(pool, (was_evicted_for == Some(true)).then_some(serials));
        self.is_launching = true;
        match self.jobs[&id].service {
            Some(_) => self.set_ready(id, first_index, None),
            None => self.file_job(id),
        }
        self.is_launching = false;
        self.job_changed(id);
    }

    fn place(&mut self, task: TaskId, status: TaskStatus, (host, grant): Seat) {
        self.outbox.counters.run += 1;
        let serial = self.outbox.counters.run;
        self.job_mut(task.job).tasks.change(task.index, |task| *task = status);
        let (run, place) = (RunId { serial, task, incarnation: self.incarnation }, &self.hosts[host]);

        let record = RunRecord {
            version: status.version,
            merges_output: self.engines[place.engine.0].info.merges_output,
            ports: grant.ports.into(),
            gpus: grant.gpus.into(),
            ..RunRecord::new(run, status.attempts, place.site.clone(), grant.resources, self.now)
        };
        self.claim_volumes(task, host);
        self.adopt_run(record, host, true);
        self.run_changed(serial, EventKind::Placed);
    }

    fn launch_of(&self, run: &RunRecord) -> Launch {
        let volumes = self.volumes_of(run.id.task).cloned().map(Box::new);
        let job = self.jobs[&run.id.task.job].version(run.version).clone();
        Launch { volumes, secrets: self.secrets_of(&job), ..Launch::new(run, job) }
    }

    /// Its launch, if it has a health check that is still of use.
    pub(crate) fn checked_launch(&self, run: &RunRecord) -> Option<Box<Launch>> {
        (run.stop.is_none() && self.jobs[&run.id.task.job].version(run.version).spec.health.is_some())
            .then(|| Box::new(self.launch_of(run)))
    }

    /// Its launch, if that may not have arrived and can be made again. `gangs` keeps ranks from one call to the next.
    pub(crate) fn launch_in_doubt(
        &self,
        run: &RunRecord,
        gangs: &mut BTreeMap<JobId, BTreeMap<u32, Rank>>,
    ) -> Option<Box<Launch>> {
        (run.started.is_none() && run.stop.is_none()).then_some(())?;
        let (job, index, mut launch) = (&self.jobs[&run.id.task.job], run.id.task.index, self.launch_of(run));
        if index < job.spec().gang_size() {
            // Once one of them has ended, the ranks that the others were given cannot be told.
            let ranks = gangs.entry(job.id()).or_insert_with(|| self.ranks(job));
            launch.rank =
                Some(ranks.get(&index).filter(|rank| rank.peers.count == job.spec().gang_size() as usize)?.clone());
        }
        Some(Box::new(launch))
    }

    /// Gives those whose engine is gone. Their jobs' places in the queue are brought up to date once all runs are back.
    pub(crate) fn restore_runs(&mut self, records: Vec<RunRecord>) -> Vec<RunRecord> {
        // The store gives a host's runs one site, whose address is quicker to look up than its name.
        let (mut hosts, mut stranded) = (FxHashMap::default(), Vec::new());
        for record in records {
            let find = || {
                let host = self.hosts.find_or_add(self.engine_named(&record.site.engine)?, &record.site.host);
                self.hosts.update_unnoticed(host, |host| host.site = record.site.clone());
                Some(host)
            };
            match *hosts.entry(Arc::as_ptr(&record.site)).or_insert_with(find) {
                Some(host) => {
                    let serial = record.id.serial;
                    self.adopt_run(record, host, false);
                    self.reset_deadline(serial);
                }
                None => stranded.push(record),
            }
        }
        stranded
    }

    pub(crate) fn write_off_run(&mut self, record: RunRecord) {
        let cause = format!("engine `{}` is no longer in the config", record.site.engine);
        self.record_end(record, None, Ending::new(self.now, Outcome::Lost, Some(cause)));
    }

    fn run_changed(&mut self, serial: u64, event: EventKind) {
        self.outbox.tell(Event::of_run(self.now, event, &self.runs[&serial].record));
        self.outbox.changed_runs.push(serial);
        self.reset_deadline(serial);
    }
}
