//! The scheduler alone, on virtual time.

use keirin_model::{
    Duration, FairBy, Incarnation, JobId, JobSpec, Policy, Preemption, Submission, Time,
    engine::{EngineId, EngineInfo, Report},
    record::Changes,
};
use keirin_scheduler::{Census, Input, NewJob, Query, Request, Scheduler};

use crate::workload::{Runs, Workload, success};

pub(crate) const ENDS_A_TURN: usize = 250;
pub(crate) const STEPS_A_TURN: usize = 1000;

/// The scheduler, the jobs that keep it busy and the runs that it has started.
#[allow(missing_docs)]
pub struct Rig {
    pub scheduler: Scheduler,
    pub workload: Workload,
    pub runs: Runs,
    /// Given each turn's changes.
    pub store: Box<dyn FnMut(Changes)>,
    owners: usize,
}

impl Rig {
    /// With the workload's pools, and no jobs yet.
    pub fn new(engine: EngineInfo) -> Self {
        Self::with_owners(engine, 0)
    }

    /// With any owners, they take turns in each pool, and past use counts.
    pub(crate) fn with_owners(engine: EngineInfo, owners: usize) -> Self {
        let workload = Workload::new(&engine);
        let mut policy =
            Policy { preemption: Preemption { delay: Duration::seconds(5), evict_for: None }, ..Policy::default() };
        if owners > 0 {
            (policy.fair_by, policy.fairness.half_life) = (FairBy::Owner, Some(Duration::minutes(7 * 24 * 60)));
        }
        let mut scheduler = Scheduler::new(Time(0), Incarnation(0), &policy, vec![engine], Default::default());
        scheduler.handle(Time(0), Input::report(EngineId(0), Report::Connected));
        scheduler.handle(Time(0), Request::ApplyPools(workload.pools.clone())).into_done().unwrap();
        Self { scheduler, workload, runs: Runs::default(), store: Box::new(drop), owners }
    }

    /// It is placed by the next `settle`.
    pub fn submit(&mut self, job: JobSpec) -> JobId {
        let mut new = NewJob::from(Submission::from(job));
        if self.owners > 0 {
            // The owners are the members of a hundred teams, each of which has all its work in one pool.
            let number = self.workload.pools.iter().position(|pool| pool.path == new.submission.job.pool).unwrap_or(0);
            new.submission.job.pool = self.workload.pools[number % 100].path.clone();
            new.submitter.name = format!("user-{}", number % self.owners);
        }
        self.scheduler.handle(self.runs.now, Request::submit(new)).into_job().unwrap().id
    }

    /// As from its engine.
    pub fn report(&mut self, reports: Vec<Report>) {
        self.scheduler.handle(self.runs.now, Input::Reports { engine: EngineId(0), reports });
    }

    pub(crate) fn census(&mut self) -> Census {
        self.scheduler.query(self.runs.now, Query::Census).into_census()
    }

    /// Takes turns as the server does, until nothing is left to do at this instant.
    pub fn settle(&mut self) {
        loop {
            self.scheduler.schedule(self.runs.now, STEPS_A_TURN);
            let effects = self.scheduler.take_effects();
            (self.store)(effects.changes);
            if effects.commands.is_empty() && !self.scheduler.has_work() {
                return;
            }
            let reports = effects
                .commands
                .into_iter()
                .filter_map(|(_, command)| self.runs.obey(self.runs.now, command))
                .collect();
            self.report(reports);
        }
    }

    /// Submits what the workload is short of, and starts what fits.
    pub fn fill(&mut self) {
        while let Some(job) = self.workload.next_job() {
            self.submit(job);
        }
        self.settle();
    }

    /// Ends about this many tasks, submits as many and starts what fits. Gives how many it was.
    pub fn live(&mut self, tasks: usize) -> usize {
        let mut lives = 0;
        while lives < tasks {
            let ended = self.runs.end(ENDS_A_TURN);
            assert!(!ended.is_empty(), "nothing runs");
            lives += ended.len();
            ended.iter().for_each(|&(_, held)| self.workload.task_ended(held));
            self.report(ended.into_iter().map(|(run, _)| success(run, self.runs.now)).collect());
            self.fill();
        }
        lives
    }
}
