//! The scheduler with no store.

use serde_json::json;

use crate::{
    HOSTS,
    common::{Target, memory, print_row, seconds},
    rig::Rig,
    support::Sandbox,
    workload::{Workload, engine},
};

const LIVES: usize = 500_000;

/// Task lives a second, once ends have begun to mix with launches.
fn rate(rig: &mut Rig, lives: usize) -> f64 {
    rig.fill();
    rig.live(lives / 5);
    let mut lived = 0;
    let time = seconds(|| lived = rig.live(lives));
    lived as f64 / time
}

pub(crate) fn run() {
    let (mut rig, resident) = (Rig::new(engine(HOSTS)), || memory(std::process::id() as i32).0 * f64::from(1 << 20));
    let before = resident();
    rig.runs.are_endless = true;
    rig.fill();
    let tasks = rig.census().tasks.total() as f64;
    print_row(
        "bytes of a live task, with its part of its job",
        &format!("{tasks} tasks"),
        (resident() - before) / tasks,
        Target::AtMost(500.0),
    );
    drop(rig);
    for (measure, is_scattered) in
        [("task lives a second, scheduler alone", false), ("the same, each task with a length of its own", true)]
    {
        let mut rig = Rig::new(engine(HOSTS));
        rig.runs.is_scattered = is_scattered;
        let rate = rate(&mut rig, LIVES);
        assert!(rig.runs.preempted > 0, "the workload preempts nothing");
        print_row(measure, &format!("{} runs preempted", rig.runs.preempted), rate, Target::AtLeast(200_000.0));
    }
}

pub(crate) fn growth() {
    let row = |what: &str, [small, large]: [f64; 2]| {
        print_row(
            &format!("cost of a task, {what}"),
            &format!("{:.1} / {:.1} µs", 1e6 / large, 1e6 / small),
            small / large,
            Target::AtMost(2.0),
        );
    };
    row("50,000 hosts over 500", [500, HOSTS].map(|hosts| rate(&mut Rig::new(engine(hosts)), LIVES)));
    let with_backlog = |waiting: u64| {
        let mut rig = Rig::new(engine(HOSTS));
        while let missing @ 1.. = waiting.saturating_sub(rig.census().tasks.pending) {
            rig.workload.shortfall[0] += 2000 * missing.max(10_000) as i64;
            rig.fill();
        }
        rate(&mut rig, LIVES / 2)
    };
    row("10 million waiting over 10,000, on a full cluster", [10_000, 10_000_000].map(with_backlog));
}

/// The binary, from reading the file to printing the report.
pub(crate) fn simulate() {
    let (sandbox, engine) = (Sandbox::bare(), engine(HOSTS));
    let mut workload = Workload::new(&engine);
    let amounts = |host: &keirin_model::engine::HostReport| json!({"cpu": host.capacity.cpu / 1000, "memory": format!("{}B", host.capacity.memory), "gpu": host.capacity.gpu / 1000});
    let zones = engine.declared_hosts.chunks(HOSTS / 10).flat_map(|zone| &zone[..10]);
    let hosts: Vec<_> =
        zones.map(|host| json!({"count": HOSTS / 100, "resources": amounts(host), "labels": host.labels})).collect();
    let job = |(number, job): (usize, keirin_model::JobSpec)| json!({"at": format!("{}s", number / 100), "duration": format!("{}s", 120 + number * 7 % 100), "pool": job.pool, "instances": job.instances, "gang": job.gang, "resources": job.resources, "placement": job.placement});
    let jobs: Vec<_> = std::iter::from_fn(|| workload.next_job()).enumerate().map(job).collect();
    sandbox.write("scenario.json", json!({"hosts": hosts, "pools": workload.pools, "jobs": jobs}).to_string());
    let mut lives = 0.0;
    let time = seconds(|| lives = sandbox.json("simulate scenario.json")["summary"]["runs_started"].as_f64().unwrap());
    print_row(
        "task lives a second, `keirin simulate` of a file of that size",
        &format!("{lives} in {time:.1} s"),
        lives / time,
        Target::None,
    );
}
