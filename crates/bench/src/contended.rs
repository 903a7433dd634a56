//! A cluster that many teams fight over, so that most tasks wait and many are evicted.
//!
//! 120 pools with unequal shares submit 1,200 jobs within 90 minutes. A job's tasks last from 15 to 150 minutes. One job
//! in five needs one of the two kinds of host. At 500 hosts and 100 tasks a job, the jobs ask for 17 times the cluster.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    time::{self, Instant},
};

use keirin_model::{
    Duration, Feature, Incarnation, JobId, JobSpec, Policy, PoolSpec, Resources, RunId, Submission, Time,
    engine::{Command, EngineId, EngineInfo, HostReport, Report, RunStatus},
    record::Changes,
};
use keirin_scheduler::{Input, Request, Scheduler};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use crate::{
    HOSTS, Options,
    measure::{Target, print_row, seconds},
    rig::{ENDS_A_TURN, STEPS_A_TURN},
    workload::{job, killed, success},
};

const POOLS: usize = 120;
const JOBS: usize = 1200;

struct Arrival {
    at: Time,
    length: Duration,
    job: JobSpec,
}

/// The scheduler and that cluster, on virtual time. Runs start at once, and end at once when they are killed.
pub struct Contended {
    /// What is measured.
    pub scheduler: Scheduler,
    /// Given each turn's changes.
    pub store: Box<dyn FnMut(Changes)>,
    /// How many runs have been evicted.
    pub evictions: usize,
    launches: usize,
    now: Time,
    /// The next one is last.
    arrivals: Vec<Arrival>,
    lengths: FxHashMap<JobId, Duration>,
    ends: BTreeMap<Time, Vec<RunId>>,
    /// The serials of evicted runs that are still in `ends`.
    evicted: FxHashSet<u64>,
}

fn engine(hosts: usize) -> EngineInfo {
    let host = |number: usize| {
        let (kind, cores, gibibytes) = if number < hosts / 2 { ("old", 24, 128) } else { ("new", 64, 256) };
        let capacity = Resources { cpu: cores * 1000, memory: gibibytes << 30, ..Resources::ZERO };
        let labels = BTreeMap::from([("kind".to_owned(), kind.to_owned())]);
        let mut host = HostReport::new(format!("host-{number}").into(), labels, capacity);
        host.ports.insert(20_000..30_000);
        host
    };
    EngineInfo {
        features: [Feature::NoImage].into_iter().collect(),
        declared_hosts: (0..hosts).map(host).collect(),
        ..EngineInfo::new("simulated".parse().unwrap())
    }
}

fn one_of<T: Copy>(random: &mut ChaCha8Rng, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())]
}

fn pool(random: &mut ChaCha8Rng, number: usize) -> PoolSpec {
    let keys = json!({"path": format!("/d{}/t{number}", number % 10), "share": one_of(random, &[1, 1, 2, 4])});
    serde_json::from_value(keys).unwrap()
}

fn arrival(random: &mut ChaCha8Rng, number: usize, pools: &[PoolSpec], tasks: u32) -> Arrival {
    let memory = format!("{}MiB", 128 * random.random_range(4..192));
    let kind = one_of(random, &["old", "new"]);
    let job = job(json!({
        "name": format!("j{number}"),
        "pool": pools[random.random_range(0..pools.len())].path,
        "instances": tasks,
        "resources": {"cpu": one_of(random, &[1, 1, 2, 4, 8]), "memory": memory},
        "placement": if number.is_multiple_of(5) { json!({"require": {"kind": kind}}) } else { json!({}) },
    }));
    let at = Time(0) + Duration::seconds(random.random_range(0..5400));
    Arrival { at, length: Duration::seconds(random.random_range(900..9000)), job }
}

impl Contended {
    /// Each job has `tasks` tasks.
    pub fn new(hosts: usize, tasks: u32, seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let pools: Vec<_> = (0..POOLS).map(|number| pool(&mut random, number)).collect();
        let mut arrivals: Vec<_> = (0..JOBS).map(|number| arrival(&mut random, number, &pools, tasks)).collect();
        arrivals.sort_by_key(|arrival| Reverse(arrival.at));
        let engines = vec![engine(hosts)];
        let mut scheduler = Scheduler::new(Time(0), Incarnation(0), &Policy::default(), engines, Default::default());
        scheduler.handle(Time(0), Input::report(EngineId(0), Report::Connected));
        scheduler.handle(Time(0), Request::ApplyPools(pools)).into_done().unwrap();
        Self {
            scheduler,
            store: Box::new(drop),
            evictions: 0,
            launches: 0,
            now: Time(0),
            arrivals,
            lengths: FxHashMap::default(),
            ends: BTreeMap::new(),
            evicted: FxHashSet::default(),
        }
    }

    /// How many tasks have started and not been evicted. Once all jobs have ended, that is every task, once.
    pub fn lives(&self) -> usize {
        self.launches - self.evictions
    }

    /// Goes to the next instant at which anything happens, and does all of that. False once all jobs have ended.
    pub fn step(&mut self) -> bool {
        if self.arrivals.is_empty() && self.scheduler.live_jobs() == 0 {
            return false;
        }
        let next_arrival = self.arrivals.last().map(|arrival| arrival.at);
        let next = [next_arrival, self.ends.keys().next().copied(), self.scheduler.next_wake()];
        let now = next.into_iter().flatten().min().expect("some job waits for good, on an empty cluster");
        self.now = now;
        for runs in self.ends.remove(&now).unwrap_or_default().chunks(ENDS_A_TURN) {
            let ended = runs.iter().filter(|run| !self.evicted.remove(&run.serial));
            let reports = ended.map(|&run| success(run, now)).collect();
            self.report(reports);
        }
        while let Some(arrival) = self.arrivals.pop_if(|arrival| arrival.at <= now) {
            let job = self.scheduler.handle(now, Request::submit(Submission::from(arrival.job))).into_job().unwrap();
            self.lengths.insert(job.id, arrival.length);
        }
        while self.take_turn() {}
        true
    }

    fn report(&mut self, reports: Vec<Report>) {
        self.scheduler.handle(self.now, Input::Reports { engine: EngineId(0), reports });
    }

    /// False if nothing is left to do at this instant.
    fn take_turn(&mut self) -> bool {
        let now = self.now;
        self.scheduler.schedule(now, STEPS_A_TURN);
        let effects = self.scheduler.take_effects();
        (self.store)(effects.changes);
        let mut reports = Vec::with_capacity(effects.commands.len());
        for (_, command) in effects.commands {
            match command {
                Command::Launch(launch) => {
                    let run = launch.run;
                    self.launches += 1;
                    self.ends.entry(now + self.lengths[&run.task.job]).or_default().push(run);
                    reports.push(Report::Run { run, status: RunStatus::Running { since: now }, receipt: None });
                }
                Command::Kill { run, .. } => {
                    self.evictions += usize::from(self.evicted.insert(run.serial));
                    reports.push(killed(run, now));
                }
                _ => {}
            }
        }
        if reports.is_empty() {
            return self.scheduler.has_work();
        }
        self.report(reports);
        true
    }
}

pub(crate) fn small(options: &Options) {
    run(500, 100, options);
}

pub(crate) fn large(options: &Options) {
    run(HOSTS, 2000, options);
}

fn run(hosts: usize, tasks: u32, options: &Options) {
    let (hosts, tasks) = (options.hosts.unwrap_or(hosts), options.tasks.unwrap_or(tasks));
    let mut cluster = Contended::new(hosts, tasks, options.seed.unwrap_or(1));
    let most_lives = options.lives.unwrap_or(usize::MAX);
    let deadline = options.seconds.map(|seconds| Instant::now() + time::Duration::from_secs_f64(seconds));
    let mut is_cut_short = false;
    let time = seconds(|| {
        while !is_cut_short && cluster.step() {
            is_cut_short = cluster.lives() >= most_lives || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        }
    });
    assert!(is_cut_short || cluster.lives() == JOBS * tasks as usize, "{} tasks ran to their end", cluster.lives());
    let figures = format!(
        "{} lives and {} evictions in {:.1} virtual hours{}",
        cluster.lives(),
        cluster.evictions,
        cluster.now.0 as f64 / 3_600_000.0,
        if is_cut_short { ", cut short" } else { "" }
    );
    print_row(
        &format!("task lives a second, scheduler alone, on {hosts} contended hosts with {tasks} tasks a job"),
        &figures,
        cluster.lives() as f64 / time,
        Target::AtLeast(100_000.0),
    );
}
