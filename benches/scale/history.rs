//! Questions to a store that has many finished jobs.

use std::{cell::RefCell, rc::Rc};

use keirin_bench::{
    Options,
    measure::{Target, median, print_row, seconds},
    rig::Rig,
    workload::{engine, success},
};
use keirin_model::{JobSpec, Program};

use crate::support::Sandbox;

const COMMANDS: [&str; 7] = [
    "jobs",
    "jobs --state running",
    "jobs --state failed",
    "status first",
    "tasks --state running",
    "events 5",
    "run -- true",
];

/// The milliseconds that each command takes, and last a start of the server.
fn times(jobs: usize) -> Vec<f64> {
    let (sandbox, mut rig, batches) = (Sandbox::new(), Rig::new(engine(500)), Rc::new(RefCell::new(Vec::new())));
    let (store, sink) = (keirin_store::Store::sqlite(&sandbox.home.join("keirin.db")).unwrap(), batches.clone());
    rig.store = Box::new(move |changes| sink.borrow_mut().push(changes));
    rig.runs.now = std::time::SystemTime::now().into();
    for thousand in 0..jobs / 1000 {
        (0..1000).for_each(|_| {
            _ = rig.submit(JobSpec::new(Program::Shell(if thousand == 0 { "first" } else { "later" }.to_owned())))
        });
        rig.settle();
        let ends = rig.runs.end(1000).into_iter().map(|(run, _)| success(run, rig.runs.now)).collect();
        rig.report(ends);
        rig.settle();
        store.commit(&batches.take()).unwrap();
    }
    drop(store);
    sandbox.configure("retention: {jobs: 2000000}");
    let time = |command: &str| 1000.0 * seconds(|| drop(sandbox.ok(command)));
    let start = time("hosts");
    COMMANDS.map(|command| median((0..5).map(|_| time(command)))).into_iter().chain([start]).collect()
}

pub(crate) fn run(_: &Options) {
    let [few, many] = [10_000, 1_000_000].map(times);
    let worst =
        (0..many.len()).max_by(|&one, &other| (many[one] / few[one]).total_cmp(&(many[other] / few[other]))).unwrap();
    let figures = format!("`{}`: {:.1} / {:.1} ms", COMMANDS.get(worst).unwrap_or(&"server"), many[worst], few[worst]);
    print_row(
        "a million finished jobs over 10,000: the worst of eight commands",
        &figures,
        many[worst] / few[worst],
        Target::AtMost(2.0),
    );
}
