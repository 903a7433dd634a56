//! The scheduler: a pure state machine. This crate is internal to Keirin.
//!
//! It reads no clock, socket or environment, and the same inputs give the same outputs.

mod brakes;
mod census;
mod clocks;
mod effects;
mod engines;
mod explain;
mod failures;
mod holds;
mod hosts;
mod input;
mod invariants;
mod jobs;
mod placement;
mod pools;
mod preemption;
mod query;
mod queue;
mod refusal;
mod runs;
mod secrets;
mod services;
mod timers;

// These take over from the modules above once they are whole.
#[allow(dead_code, unreachable_pub, unused_imports)]
mod agenda;
#[allow(dead_code, unreachable_pub, unused_imports)]
mod apply;
#[allow(dead_code, unreachable_pub, unused_imports)]
mod books;
#[allow(dead_code, unreachable_pub, unused_imports)]
mod decide;
#[allow(dead_code, unreachable_pub, unused_imports)]
mod ids;
#[allow(dead_code, unreachable_pub, unused_imports)]
mod terms;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use keirin_model::{
    Incarnation, JobId, Name, Policy, Preemption, Time,
    clock::Clock,
    engine::{EngineId, EngineInfo, Report},
    record::{Setting, Snapshot},
};
use rustc_hash::FxHashMap;

use crate::{
    brakes::Brakes,
    clocks::Clocks,
    effects::Outbox,
    engines::{Engine, Link},
    holds::Holds,
    hosts::Hosts,
    jobs::Job,
    pools::Pools,
    preemption::Reclaims,
    queue::Queue,
    runs::{Run, WARMED_AT_ONCE},
    timers::{Timer, Timers},
};
pub use crate::{
    census::{Census, EngineCensus},
    effects::Effects,
    input::{Answer, Input, Request},
    invariants::Violation,
    jobs::{EndedJobs, NewJob, Restart},
    query::Query,
    refusal::Refusal,
};

/// All that is live, and the rules that move it on.
///
/// Its owner repeats these steps:
///
/// 1. Hand over inputs: [`submit`](Self::submit), [`kill`](Self::kill),
///    [`restart`](Self::restart) and [`report`](Self::report).
/// 2. Call [`schedule`](Self::schedule).
/// 3. Call [`take_effects`](Self::take_effects), store the changes, and only then send the commands.
/// 4. Sleep until the next input or [`next_wake`](Self::next_wake).
///
/// Its times are [steady](keirin_model::clock). An owner whose wall clock may be stepped gets each `now` from
/// [`read_clock`](Self::read_clock).
#[derive(Clone)]
pub struct Scheduler {
    /// Steady time, which never goes back.
    now: Time,
    clocks: Clocks,
    incarnation: Incarnation,
    known_incarnations: BTreeSet<Incarnation>,
    engines: Vec<Engine>,
    hosts: Hosts,
    /// Operators' labels, also of hosts that are away.
    host_labels: BTreeMap<(Name, Arc<str>), BTreeMap<String, String>>,
    pools: Pools,
    jobs: FxHashMap<JobId, Box<Job>>,
    dependencies: jobs::Dependencies,
    /// Live services and schedules.
    by_name: BTreeMap<(keirin_model::PoolPath, Name), JobId>,
    daemons: BTreeSet<JobId>,
    secrets: BTreeMap<secrets::SecretKey, Arc<keirin_model::SealedSecret>>,
    volumes: BTreeMap<services::VolumeKey, keirin_model::record::Volumes>,
    drains: BTreeMap<hosts::DrainKey, hosts::Drain>,
    /// By serial number.
    runs: FxHashMap<u64, Box<Run>>,
    queue: Queue,
    mix: placement::Mix,
    /// The change to a job that is being filed is a launch.
    is_launching: bool,
    holds: Holds,
    failures: failures::Failures,
    preemption: Preemption,
    reclaims: Reclaims,
    brakes: Brakes,
    timers: Timers,
    outbox: Outbox,
}

impl Scheduler {
    /// Carries on from `stored`. Nothing is launched on an engine until it reports that it is connected.
    pub fn new(
        now: Time,
        incarnation: Incarnation,
        policy: &Policy,
        engines: Vec<EngineInfo>,
        stored: Snapshot,
    ) -> Self {
        let pools = stored
            .settings
            .iter()
            .filter_map(|setting| if let Setting::Pool(pool) = setting { Some((**pool).clone()) } else { None });
        let mut scheduler = Self {
            now,
            clocks: Clocks::new(Clock::stored_in(&stored)),
            incarnation,
            known_incarnations: stored.incarnations,
            hosts: Hosts::new(engines.iter().map(|engine| engine.name.clone()).collect()),
            engines: engines.into_iter().map(|info| Engine::new(info, policy)).collect(),
            host_labels: BTreeMap::new(),
            pools: Pools::new(pools.collect()),
            jobs: FxHashMap::default(),
            dependencies: Default::default(),
            by_name: BTreeMap::new(),
            daemons: BTreeSet::new(),
            secrets: BTreeMap::new(),
            volumes: BTreeMap::new(),
            drains: BTreeMap::new(),
            runs: FxHashMap::with_capacity_and_hasher(stored.runs.len(), Default::default()),
            queue: Queue::default(),
            mix: Default::default(),
            is_launching: false,
            holds: Holds::default(),
            failures: Default::default(),
            preemption: policy.preemption,
            reclaims: Reclaims::default(),
            brakes: Brakes::new(policy.rate_limits),
            timers: Timers::default(),
            outbox: Outbox::new(stored.counters),
        };
        scheduler.known_incarnations.insert(incarnation);
        let mut posts = Vec::new();
        for setting in stored.settings {
            match setting {
                Setting::Locks(locks) => scheduler.brakes.locks = locks,
                Setting::HostLabels { engine, host, labels } => {
                    _ = scheduler.host_labels.insert((engine, host), labels)
                }
                Setting::Sizes { engine, sizes } => {
                    if let Some(engine) = scheduler.engine_named(&engine) {
                        scheduler.engines[engine.0].sizes = sizes;
                    }
                }
                Setting::Volumes(volumes) => scheduler.adopt_volumes(volumes),
                Setting::Post { task, engine, host } => posts.extend(
                    scheduler.engine_named(&engine).map(|engine| (task, scheduler.hosts.find_or_add(engine, &host))),
                ),
                Setting::Drain { engine, host, deadline } => {
                    _ = scheduler.drains.insert((engine, host), hosts::Drain { deadline })
                }
                Setting::Secret(sealed) => _ = scheduler.secrets.insert(secrets::key_of(&sealed.secret), sealed),
                Setting::Clock(_) | Setting::Memo { .. } | Setting::Pool(_) | Setting::Token { .. } => {}
            }
        }
        for engine in 0..scheduler.engines.len() {
            for host in scheduler.engines[engine].info.declared_hosts.clone() {
                scheduler.host_reported(EngineId(engine), host);
            }
        }
        let ids: Vec<_> = stored.jobs.iter().map(|job| job.definition.id).collect();
        for mut job in stored.jobs.into_iter().map(Job::restore) {
            scheduler.prepare_job(&mut job).expect("a pool outlasts its jobs");
            // A store may hold a job that was not told when one of its `after` was restarted.
            let rerun: Vec<_> = job.after().filter(|id| scheduler.jobs.contains_key(id)).collect();
            job.stored.waiting_for.extend(rerun);
            scheduler.adopt_job(job);
        }
        let stranded = scheduler.restore_runs(stored.runs);
        posts.into_iter().for_each(|(task, host)| scheduler.restore_post(task, host));
        stranded.into_iter().for_each(|run| scheduler.write_off_run(run));
        for job in ids {
            if scheduler.jobs.contains_key(&job) {
                scheduler.file_job(job);
            }
        }
        scheduler.resume_rewriting();
        scheduler
    }

    /// Takes in what an engine says.
    pub fn report(&mut self, now: Time, engine: EngineId, report: Report) {
        self.advance(now);
        match report {
            Report::Connected => self.engine_connected(engine),
            Report::Disconnected { cause } => self.engine_disconnected(engine, Link::Down { cause }),
            Report::Expelled { cause } => self.engine_disconnected(engine, Link::Expelled { cause }),
            Report::Remember(memo) => self.remember(engine, memo),
            Report::Available(available) => self.room_reported(engine, available),
            Report::Host(host) => self.host_reported(engine, host),
            Report::VolumesDeleted(id) => self.volumes_deleted(&id),
            Report::Run { run, status, receipt } => self.run_reported(engine, run, status, receipt),
        }
    }

    /// The same for many reports.
    pub fn report_all(&mut self, now: Time, engine: EngineId, reports: Vec<Report>) {
        let mut reports = reports.into_iter();
        while reports.len() > 0 {
            self.warm_up(&reports.as_slice()[..reports.len().min(WARMED_AT_ONCE)]);
            reports.by_ref().take(WARMED_AT_ONCE).for_each(|report| self.report(now, engine, report));
        }
    }

    /// Acts on deadlines that have passed and places waiting tasks, for at most `steps` steps.
    pub fn schedule(&mut self, now: Time, steps: usize) {
        self.advance(now);
        for _ in 0..steps {
            match self.timers.pop_due(self.now) {
                Some(Timer::Run(serial)) => self.run_deadline_passed(serial),
                Some(Timer::HostRested(host)) => {
                    self.hosts.resting.remove(&host);
                    self.hosts.update(host, |host| host.resting = false);
                }
                Some(Timer::Quarantine(host)) => self.quarantine_due(host),
                Some(Timer::Absence(host)) => self.absence_due(host),
                Some(Timer::Job(job)) if self.jobs[&job].service.is_some() => self.job_changed(job),
                Some(Timer::Job(job)) => self.tick(job),
                Some(Timer::Backoff(task)) => self.backoff_due(task),
                Some(Timer::Drain(host)) => {
                    self.vacate(host);
                    self.review_daemons_on(host);
                }
                Some(Timer::Hold(hold)) => self.hold_review_due(hold),
                Some(Timer::Reclaim(pool)) => self.reclaim_due(pool),
                Some(Timer::Rewrite) => self.rewrite_some(),
                None if self.release_kill() || self.take_turn() => {}
                // Entitlements are shown to users, so they are kept up to date even while launches are held back.
                None if self.entitlements_due().is_some_and(|due| due <= self.now) => self.update_entitlements(),
                None => return,
            }
        }
    }

    /// When [`schedule`](Self::schedule) next has work to do, if no input comes first.
    pub fn next_wake(&self) -> Option<Time> {
        [self.next_turn(), self.entitlements_due(), self.brakes.next_kill(), self.timers.next()]
            .into_iter()
            .flatten()
            .min()
            .map(|wake| wake.max(self.now))
    }

    /// Whether [`schedule`](Self::schedule) ran out of steps, whatever the caller's clock says.
    pub fn has_work(&self) -> bool {
        self.next_wake() == Some(self.now)
    }

    /// How many jobs have not ended.
    pub fn live_jobs(&self) -> usize {
        self.jobs.len()
    }

    /// How often a host has been tried for a task: a measure of work that needs no clock.
    pub fn hosts_visited(&self) -> u64 {
        self.hosts.visits.get()
    }

    /// Whether this run has yet to end.
    pub fn is_live(&self, run: keirin_model::RunId) -> bool {
        self.runs.contains_key(&run.serial)
    }

    /// Whether no task has a run.
    pub fn is_idle(&self) -> bool {
        self.runs.values().all(|run| run.record.replaced)
    }

    fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
    }
}

/// Puts an item in a set, or takes it out.
fn set<T: Ord>(set: &mut BTreeSet<T>, item: T, is_in: bool) {
    _ = if is_in { set.insert(item) } else { set.remove(&item) };
}
