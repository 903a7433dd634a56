//! What must hold whatever the workload. A failure prints its seed.

use keirin_sim::chaos::{self, Sabotage};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::{Value, json};

use crate::{cores, job, simulate};

const POOLS: [&str; 4] = ["/a/x", "/a/y", "/b", "/c"];

pub(crate) fn dice(seed: u64) -> impl FnMut(u64) -> u64 {
    println!("seed {seed}");
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    move |bound| random.random_range(0..bound)
}

#[test]
fn chaos_breaks_no_rule_and_all_work_ends() {
    // In the last, kills are lost for so long that only a shutdown ends a run.
    let reports: Vec<_> = (0..40).chain([150]).map(|seed| (seed, chaos::run(seed, None))).collect();
    for (seed, report) in &reports {
        assert_eq!(report.violations, [""; 0], "seed {seed}");
    }
    crate::golden::check("chaos", reports.iter().map(|(seed, report)| (*seed, report)));
}

#[test]
fn chaos_repeats_exactly_from_its_seed() {
    assert_eq!(chaos::run(1000, None), chaos::run(1000, None));
    assert_ne!(chaos::run(1000, None).summary, chaos::run(1001, None).summary);
}

#[test]
fn chaos_finds_each_planted_fault() {
    for (sabotage, finding) in [
        (Sabotage::ForgetfulStore, "before it was stored"),
        (Sabotage::BoastfulHosts, "past what it has"),
        (Sabotage::LostEnds, "never ends"),
        (Sabotage::UnheardLimits, "past its limit"),
        (Sabotage::TighterBudgets, "below its budget"),
        (Sabotage::SteppedUptime, "before its timeout"),
        (Sabotage::ModestHosts, "waits although it fits"),
    ] {
        assert!(
            (0..10).any(|seed| chaos::run(seed, Some(sabotage)).violations.concat().contains(finding)),
            "{sabotage:?}"
        );
    }
}

#[test]
fn a_pool_gets_its_reservation_back_within_the_delay() {
    for seed in 0..60 {
        let mut below = dice(seed);
        let reserved = POOLS.map(|_| below(7));
        let pools: Vec<_> = POOLS
            .iter()
            .zip(reserved)
            .map(|(path, cpu)| json!({"path": path, "reservation": {"cpu": cpu}, "share": below(4)}))
            .collect();
        // The others' tasks have any size, and want any amount of memory.
        let mut jobs: Vec<_> = (0..6).map(|_| {
            let resources = json!({"cpu": 1 + below(4), "memory": format!("{}G", below(3))});
            json!({"pool": POOLS[1 + below(3) as usize], "at": format!("{}s", below(500)), "instances": 2 + below(20), "gang": 2 * below(2), "priority": below(3), "resources": resources})
        }).collect();
        jobs.push(json!({"pool": POOLS[0], "at": "600s", "instances": 1000, "resources": {"memory": "1G"}}));
        let report = simulate(
            json!({"hosts": [{"count": 3, "resources": {"cpu": 8, "memory": "24G"}}], "pools": pools, "jobs": jobs}),
        );
        assert!([630, 100_000].into_iter().all(|second| cores(&report, POOLS[0], second) >= reserved[0]));
    }
}

#[test]
fn with_no_new_input_evictions_stop() {
    for seed in 0..150 {
        let mut below = dice(seed);
        let mut pool = |path: &&str| {
            let reservation = json!({"cpu": below(3) * 2, "memory": format!("{}G", below(3) * 2), "gpu": below(2)});
            json!({"path": path, "reservation": reservation, "share": {"cpu": below(4), "gpu": below(4)}, "preempt_lower": below(2) == 0})
        };
        let pools: Vec<_> = POOLS.iter().map(&mut pool).collect();
        let jobs: Value = (0..10).map(|_| {
            let resources = json!({"cpu": 1 + below(4), "memory": format!("{}G", below(5)), "gpu": below(3) / 2});
            json!({"pool": POOLS[below(4) as usize], "at": format!("{}s", below(300)), "instances": 2 + below(6), "gang": 2 * below(2), "priority": below(3), "resources": resources})
        }).collect();
        let by = |until: &str| {
            simulate(
                json!({"hosts": [{"count": 2, "resources": {"cpu": 8, "memory": "8G", "gpu": 2}}], "pools": pools, "jobs": jobs, "until": until}),
            )
        };
        assert_eq!(by("30m").summary.preemptions, by("100d").summary.preemptions);
    }
}

#[test]
fn a_task_that_a_moved_hold_lets_in_starts_no_evictions() {
    // After 47 minutes, a review moves the hold of the first gang of /c, and /b gets the room that was held.
    let by = |until: &str| {
        simulate(format!(
            "
        hosts: [{{count: 2, resources: {{cpu: 8, memory: 8G, gpu: 2}}}}]
        pools:
          - {{path: /a/x, reservation: {{cpu: 4, gpu: 1}}, share: {{cpu: 2, gpu: 3}}}}
          - {{path: /a/y, reservation: {{cpu: 4, memory: 2G, gpu: 1}}, share: {{cpu: 1, gpu: 2}}}}
          - {{path: /b, reservation: {{cpu: 2, memory: 4G, gpu: 1}}, share: {{cpu: 2, gpu: 2}}}}
          - {{path: /c, reservation: {{cpu: 2, memory: 2G, gpu: 1}}, share: {{cpu: 2, gpu: 1}}, preempt_lower: true}}
        jobs:
          - {{pool: /c, at: 16s, instances: 2, gang: 2, priority: 2, resources: {{cpu: 3, memory: 3G}}}}
          - {{pool: /c, at: 76s, instances: 6, gang: 2, resources: {{cpu: 3, memory: 3G}}}}
          - {{pool: /c, at: 94s, instances: 3, gang: 2, resources: {{cpu: 3, memory: 3G, gpu: 1}}}}
          - {{pool: /c, at: 105s, instances: 3, resources: {{cpu: 2, memory: 3G}}}}
          - {{pool: /a/x, at: 113s, instances: 2, priority: 1, resources: {{cpu: 1, memory: 1G, gpu: 1}}}}
          - {{pool: /b, at: 186s, instances: 6, gang: 2, resources: {{cpu: 1, memory: 3G}}}}
          - {{pool: /b, at: 189s, instances: 3, gang: 2, priority: 2, resources: {{cpu: 2, memory: 3G}}}}
          - {{pool: /a/y, at: 218s, instances: 2, gang: 2, priority: 1}}
          - {{pool: /b, at: 233s, instances: 6, gang: 2, priority: 2, resources: {{cpu: 2, memory: 4G, gpu: 1}}}}
          - {{pool: /a/x, at: 246s, instances: 2, priority: 1, resources: {{cpu: 1, memory: 2G}}}}
        until: {until}"
        ))
        .summary
    };
    let (early, late) = (by("10m"), by("100d"));
    assert_eq!((late.preemptions, late.runs_started), (early.preemptions, early.runs_started + 1));
}

#[test]
fn a_job_that_fits_the_cluster_starts_once_the_jobs_before_it_have_had_their_time() {
    const LONGEST: u64 = 120;
    for seed in 0..40 {
        let mut below = dice(seed);
        let mut small = |number: u64| {
            let mut job =
                json!({"at": format!("{}s", 15 * number), "duration": format!("{}s", 30 + below(LONGEST - 30))});
            if below(2) == 0 {
                job["timeout"] = json!(format!("{LONGEST}s"));
            }
            job
        };
        let mut jobs: Vec<_> = (0..120).map(&mut small).collect();
        let (tasks, cpu) = [(1, 4), (3, 4), (12, 1), (5, 2)][below(4) as usize];
        jobs.push(json!({"name": "large", "at": "300s", "duration": "10s", "instances": tasks, "gang": true, "resources": {"cpu": cpu}}));
        let report = simulate(json!({"hosts": [{"count": 3, "resources": {"cpu": 4}}], "jobs": jobs}));
        assert!(job(&report, "large").started.unwrap() <= (300 + 2 * LONGEST) as f64);
    }
}
