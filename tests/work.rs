//! How much work a task takes, counted rather than timed, on the benchmark's workload.

use std::{cell::Cell, rc::Rc};

use keirin_bench::{
    contended::Contended,
    rig,
    workload::{self, job},
};
use keirin_model::record::Changes;
use serde_json::json;

/// Has `store` count the rows that each turn's changes would write.
fn count_rows(store: &mut Box<dyn FnMut(Changes)>) -> Rc<Cell<usize>> {
    let rows = Rc::new(Cell::new(0));
    let counter = rows.clone();
    *store = Box::new(move |changes| {
        let ranges: usize = changes.tasks.iter().map(|rewrite| rewrite.ranges.len()).sum();
        counter.update(|rows| rows + changes.jobs.len() + changes.progress.len() + ranges + changes.runs.len());
    });
    rows
}

/// For each task life: hosts visited, and rows to write.
fn work(hosts: usize, backlog: i64) -> [f64; 2] {
    let mut rig = rig::Rig::new(workload::engine(hosts));
    rig.workload.shortfall[0] += backlog * 1000;
    rig.fill();
    let (visited, rows) = (rig.scheduler.hosts_visited(), count_rows(&mut rig.store));
    let lives = rig.live(30_000) as f64;
    rig.scheduler.check_invariants().unwrap();
    [(rig.scheduler.hosts_visited() - visited) as f64 / lives, rows.get() as f64 / lives]
}

#[test]
fn a_task_visits_few_hosts_and_writes_few_rows_on_a_cluster_of_any_size_and_behind_any_backlog() {
    for (hosts, backlog, most) in [(500, 0, [4.0, 4.0]), (5000, 0, [5.0, 4.0]), (2000, 500_000, [30.0, 5.0])] {
        let counts = work(hosts, backlog);
        println!("{hosts} hosts, {backlog} cores behind: {counts:.1?}");
        assert!(counts[0] <= most[0] && counts[1] <= most[1], "the most is {most:?}");
    }
}

#[test]
fn a_task_takes_little_work_on_a_cluster_that_many_pools_fight_over() {
    let mut cluster = Contended::new(100, 10, 1);
    let rows = count_rows(&mut cluster.store);
    while cluster.step() {}
    cluster.scheduler.check_invariants().unwrap();
    assert_eq!(cluster.lives(), 12_000);
    let counts = [cluster.scheduler.hosts_visited() as usize, rows.get(), cluster.evictions];
    let counts = counts.map(|count| count as f64 / cluster.lives() as f64);
    println!("contended: hosts visited, rows and evictions: {counts:.2?}");
    let most = [60.0, 17.0, 0.55];
    assert!(counts.iter().zip(most).all(|(&count, most)| count <= most), "the most is {most:?}");
}

#[test]
fn jobs_that_wait_for_full_hosts_are_not_tried_on_the_others() {
    for placement in [json!({"require": {"zone": "z0"}}), json!({"exclude": {"zone": "z1"}})] {
        let mut rig = rig::Rig::new(workload::engine(20));
        rig.runs.are_endless = true;
        rig.submit(job(json!({"instances": 2000, "priority": 2, "placement": placement})));
        rig.settle();
        (rig.runs.are_endless, rig.runs.is_scattered, rig.workload.shortfall) = (false, true, [i64::MIN / 2; 2]);
        for memory in 1..=1000 {
            let resources = json!({"cpu": 1, "memory": format!("{memory}M")});
            rig.submit(job(json!({"resources": resources, "priority": 1, "placement": placement})));
        }
        rig.submit(job(json!({"instances": 100_000})));
        rig.settle();
        let (visited, lives) = (rig.scheduler.hosts_visited(), rig.live(2000));
        let each = (rig.scheduler.hosts_visited() - visited) as f64 / lives as f64;
        assert!(each <= 10.0, "{placement}: {each}");
    }
}
