//! What the scheduler's state adds to the resident size of its process.

use keirin_model::Gang;

use crate::{
    HOSTS, Options,
    measure::{Target, memory, print_row},
    rig::Rig,
    workload::engine,
};

const WAITING_JOBS: usize = 200_000;
const SUBMITS_A_TURN: usize = 500;

fn resident_bytes() -> f64 {
    memory(std::process::id() as i32).0 * f64::from(1 << 20)
}

pub(crate) fn of_live_task(options: &Options) {
    let mut rig = Rig::new(engine(options.hosts.unwrap_or(HOSTS)));
    rig.runs.are_endless = true;
    let before = resident_bytes();
    rig.fill();
    let tasks = rig.census().tasks.total() as f64;
    print_row(
        "bytes of a live task, with its part of its job",
        &format!("{tasks} tasks"),
        (resident_bytes() - before) / tasks,
        Target::AtMost(500.0),
    );
}

/// The jobs have the large cluster's shapes and pools. They wait because the few hosts are full.
pub(crate) fn of_waiting_job(_: &Options) {
    let mut rig = Rig::new(engine(100));
    rig.runs.are_endless = true;
    rig.fill();
    let (before, waited) = (resident_bytes(), rig.census().tasks.pending);
    for _ in 0..WAITING_JOBS / SUBMITS_A_TURN {
        for _ in 0..SUBMITS_A_TURN {
            let mut job = rig.workload.job(false);
            (job.instances, job.gang) = (1, Gang::All(false));
            rig.submit(job);
        }
        rig.settle();
    }
    let waiting = rig.census().tasks.pending - waited;
    assert!(waiting as usize >= WAITING_JOBS * 99 / 100, "only {waiting} jobs wait");
    print_row(
        "bytes of a waiting job of one task",
        &format!("{WAITING_JOBS} jobs"),
        (resident_bytes() - before) / WAITING_JOBS as f64,
        Target::AtMost(1000.0),
    );
}
