//! A made-up cluster that is kept busy, and what stands in for its engine.

use std::collections::{BTreeMap, VecDeque};

use keirin_model::{
    Duration, Feature, Gang, JobSpec, PoolPath, PoolSpec, Resources, RunId, Time,
    engine::{Command, Ending, EngineInfo, HostReport, Outcome, Report, RunStatus},
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

const POOLS: usize = 1000;
const ZONES: usize = 10;
const CPU_SHAPES: usize = 300;
const GPU_SHAPES: usize = 40;
const TICK: Duration = Duration(10);

/// Every tenth has GPUs.
pub fn engine(hosts: usize) -> EngineInfo {
    let host = |number: usize| {
        let (cores, gpus) = [(96, 8), (32, 0), (96, 0)].get(number % 10).copied().unwrap_or((64, 0));
        let capacity = Resources { cpu: cores * 1000, memory: (cores * 6) << 30, gpu: gpus * 1000, ..Resources::ZERO };
        let labels = BTreeMap::from([("zone".to_owned(), format!("z{}", number * ZONES / hosts))]);
        let mut host = HostReport::new(format!("host-{number}").into(), labels, capacity);
        host.ports.insert(20_000..30_000);
        host
    };
    let features = [Feature::NoImage, Feature::GpuFractions].into_iter().collect();
    EngineInfo {
        features,
        declared_hosts: (0..hosts).map(host).collect(),
        ..EngineInfo::new("simulated".parse().unwrap())
    }
}

/// From the keys of a job file, less its command.
pub fn job(mut keys: Value) -> JobSpec {
    keys["command"] = json!("work");
    serde_json::from_value(keys).unwrap()
}

/// Jobs, of which as many are submitted as keep the cluster's CPU and GPUs asked for to a given degree.
pub struct Workload {
    random: ChaCha8Rng,
    shapes: Vec<JobSpec>,
    /// A thousand, three levels deep.
    pub pools: Vec<PoolSpec>,
    /// What is to be asked for, and has not been.
    pub shortfall: [i64; 2],
}

impl Workload {
    /// 90% of the CPU is asked for, and 105% of the GPUs, so that pools contend for those and preempt.
    pub fn new(engine: &EngineInfo) -> Self {
        let capacity: Resources = engine.declared_hosts.iter().map(|host| host.capacity).sum();
        let pool = |number: usize| {
            let path: PoolPath = format!("/a{}/b{}/p{number}", number % 10, number / 10 % 10).parse().unwrap();
            let reservation = json!({"cpu": format!("{}m", capacity.cpu / POOLS as u64 / 4)});
            serde_json::from_value(json!({"path": path, "share": 1 + number % 3, "reservation": reservation})).unwrap()
        };
        let shape = |number: usize| {
            let (cpu, zone) = ([0.5, 1.0, 1.0, 2.0, 2.0, 4.0, 8.0][number % 7], format!("z{}", number / 20 % ZONES));
            let resources = match number.checked_sub(CPU_SHAPES) {
                Some(number) => {
                    json!({"cpu": 2 + number % 7, "memory": format!("{}G", 8 + number), "gpu": ([0.25, 0.5, 1.0, 1.0, 2.0][number % 5])})
                }
                None => json!({"cpu": cpu, "memory": format!("{}M", cpu * (1000 + 20 * number) as f64)}),
            };
            let placement = match number % 20 {
                0 | 1 => json!({"require": {"zone": zone}}),
                2 => json!({"exclude": {"zone": zone}}),
                3 => json!({"prefer": {"zone": zone}}),
                4 => json!({"spread": "zone"}),
                _ => json!({}),
            };
            let timeout = number.is_multiple_of(3).then_some("10m");
            serde_json::from_value(json!({"name": "work", "command": "work", "resources": resources, "placement": placement, "timeout": timeout})).unwrap()
        };
        Self {
            random: ChaCha8Rng::seed_from_u64(1),
            shapes: (0..CPU_SHAPES + GPU_SHAPES).map(shape).collect(),
            pools: (0..POOLS).map(pool).collect(),
            shortfall: [capacity.cpu * 90 / 100, capacity.gpu * 105 / 100].map(|amount| amount as i64),
        }
    }

    /// One in twenty is a gang. The others have 100 tasks on average.
    pub fn job(&mut self, has_gpus: bool) -> JobSpec {
        let shape = self.random.random_range(if has_gpus { CPU_SHAPES..self.shapes.len() } else { 0..CPU_SHAPES });
        let (mut job, is_gang) = (self.shapes[shape].clone(), self.random.random_ratio(1, 20));
        job.pool = self.pools[self.random.random_range(0..self.pools.len())].path.clone();
        (job.gang, job.instances) =
            (Gang::All(is_gang), self.random.random_range(if is_gang { 2..33 } else { 1..200 }));
        job
    }

    /// `None` while enough is asked for.
    pub fn next_job(&mut self) -> Option<JobSpec> {
        let [cpu, gpu] = self.shortfall;
        let job = (cpu > 0 || gpu > 0).then(|| self.job(gpu > 0 && cpu < 100 * gpu))?;
        let needs = job.needs().times(job.instances.into());
        self.shortfall = [cpu - needs.cpu as i64, gpu - needs.gpu as i64];
        Some(job)
    }

    /// What the task held is to be asked for again.
    pub fn task_ended(&mut self, held: Resources) {
        self.shortfall = [self.shortfall[0] + held.cpu as i64, self.shortfall[1] + held.gpu as i64];
    }
}

/// Runs start at once, and last from 10 to 110 virtual seconds.
#[derive(Default)]
pub struct Runs {
    /// Each task has a length of its own, rather than its job's.
    pub is_scattered: bool,
    /// None ends, and none is remembered.
    pub are_endless: bool,
    /// The virtual time.
    pub now: Time,
    /// For each tick from now on.
    ends: VecDeque<Vec<(RunId, Resources)>>,
    killed: FxHashSet<u64>,
    pub(crate) preempted: u64,
}

impl Runs {
    /// Has a run that is live end some day.
    pub fn adopt(&mut self, run: RunId, holds: Resources) {
        if !self.are_endless {
            let seed = if self.is_scattered { run.serial } else { run.task.job.0 };
            let ticks = 1000 + (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % 10_000;
            self.ends.resize_with(self.ends.len().max(ticks + 1), Vec::new);
            self.ends[ticks].push((run, holds));
        }
    }

    /// What an engine would report in answer.
    pub fn obey(&mut self, now: Time, command: Command) -> Option<Report> {
        match command {
            Command::Launch(launch) => {
                self.adopt(launch.run, launch.resources);
                Some(Report::Run { run: launch.run, status: RunStatus::Running { since: now }, receipt: None })
            }
            Command::Kill { run, .. } => {
                self.killed.insert(run.serial);
                self.preempted += 1;
                Some(killed(run, now))
            }
            _ => None,
        }
    }

    /// The next runs to end, with what they held. Time passes until there are this many, or no more.
    pub fn end(&mut self, count: usize) -> Vec<(RunId, Resources)> {
        let mut ended = Vec::new();
        while ended.len() < count
            && let Some(due) = self.ends.pop_front()
        {
            self.now = self.now + TICK;
            ended.extend(due.into_iter().filter(|(run, _)| !self.killed.remove(&run.serial)));
        }
        ended
    }
}

pub(crate) fn killed(run: RunId, now: Time) -> Report {
    let ending = Ending { was_killed: true, ..Ending::new(now, Outcome::Signalled(15), None) };
    Report::Run { run, status: RunStatus::Ended(ending), receipt: None }
}

/// The run has exited 0.
pub fn success(run: RunId, now: Time) -> Report {
    Report::Run { run, status: RunStatus::Ended(Ending::new(now, Outcome::Exited(0), None)), receipt: None }
}
