//! Pools that compete for the same hosts end up holding them in the ratio of their shares, whatever else the cluster has.

use serde_json::{Value, json};

use crate::{cores, guarantees::dice, job, simulate};

#[test]
fn shares_are_of_the_hosts_that_the_competing_jobs_can_use() {
    let report = simulate(
        "
        hosts: [{count: 5, resources: {cpu: 15}, labels: {exclusive: admin}}, {count: 5, resources: {cpu: 15}}]
        pools: [{path: /a}, {path: /b}]
        jobs: [{pool: /a, instances: 75}, {pool: /b, at: 5m, instances: 75}]
        until: 3h",
    );
    assert_eq!([330, 10_000].map(|second| [cores(&report, "/a", second), cores(&report, "/b", second)]), [[38, 37]; 2]);
    assert_eq!(report.summary.preemptions, 37);
}

#[test]
fn demand_that_cannot_run_takes_nothing_from_the_others() {
    for (pool, job, held, entitled) in [
        (", max_running: 8", "", 8, Some(8)),
        ("", ", max_parallel: 8", 8, Some(8)),
        ("", ", placement: {require: {zone: none}}", 0, Some(0)),
        (", reservation: {cpu: 1}", ", preemptible: false, resources: {cpu: 2}", 0, Some(0)),
        (", reservation: {cpu: 8}", ", preemptible: false", 8, None),
        ("", ", placement: {max_per_host: 8}", 8, None),
        ("", ", placement: {with: {app: none}}", 0, None),
    ] {
        // Beside the two, and then as the sibling of one.
        for (x, a) in [("/x", "/a"), ("/team/x", "/team/a")] {
            let report = simulate(format!("
                hosts: [{{resources: {{cpu: 32}}}}]
                pools: [{{path: {x}, share: 100{pool}}}, {{path: {a}}}, {{path: /b}}]
                jobs: [{{pool: {x}, instances: 1000{job}}}, {{pool: {a}, at: 1m, instances: 32}}, {{pool: /b, at: 2m, instances: 32}}]
                until: 3h"));
            let [ours, b] = [a, "/b"].map(|pool| cores(&report, pool, 10_000));
            assert_eq!((cores(&report, x, 10_000), ours + b), (held, 32 - held), "{x}{pool}{job}");
            // As a sibling, what it holds or reserves counts for its team.
            if x == "/x" || held == 0 && pool.is_empty() {
                assert_eq!(ours, b, "{x}{pool}{job}");
            }
            let entitlement = report.pools.iter().find(|pool| *pool.path == *x).unwrap().entitlement.cpu / 1000;
            assert!(entitled.is_none_or(|entitled| entitled == entitlement), "{x}{pool}{job}: {entitlement}");
        }
    }
}

/// Hands out `cores` one at a time, each to the pool that has the least for its share and wants more.
fn slowly_divided(cores: u64, shares: &[u64], wants: &[u64]) -> Vec<u64> {
    let mut held = vec![0; shares.len()];
    for _ in 0..cores {
        let level = |&pool: &usize| (held[pool] + 1) * 1_000_000 / shares[pool];
        if let Some(poorest) = (0..shares.len()).filter(|&pool| held[pool] < wants[pool]).min_by_key(level) {
            held[poorest] += 1;
        }
    }
    held
}

#[test]
fn pools_that_compete_for_one_zone_settle_at_their_shares_whatever_happens_in_the_other() {
    for seed in 0..60 {
        let mut below = dice(seed);
        let (hosts, count) = (2 + below(6), 2 + below(4) as usize);
        let shares: Vec<_> = (0..count).map(|_| 1 + below(4)).collect();
        let wants: Vec<_> = (0..count).map(|_| 5 + below(100)).collect();
        // Where tasks come and go, the queue must keep up what evictions have brought about.
        let has_turnover = below(3) == 0;
        let mut pools = vec![json!({"path": "/other", "share": 1 + below(50)})];
        let mut jobs =
            vec![json!({"pool": "/other", "instances": 1 + below(400), "placement": {"require": {"zone": "b"}}})];
        for (number, (share, want)) in shares.iter().zip(&wants).enumerate() {
            let (path, at) = (format!("/p{number}"), format!("{}s", below(100)));
            pools.push(json!({"path": path, "share": share}));
            let mut job = json!({"pool": path, "at": at, "instances": want, "placement": {"require": {"zone": "a"}}});
            if has_turnover {
                (job["instances"], job["max_parallel"]) = (json!(10_000), json!(want));
                job["duration"] = json!(format!("{}s", 200 + below(200)));
            }
            jobs.push(job);
        }
        let zone = |name: &str, count: u64| json!({"count": count, "resources": {"cpu": 8}, "labels": {"zone": name}});
        let scenario = json!({"hosts": [zone("a", hosts), zone("b", 1 + below(30))], "pools": pools, "jobs": jobs});
        let until = |time: &str| {
            let mut scenario: Value = scenario.clone();
            scenario["until"] = json!(time);
            simulate(scenario)
        };
        let (early, report) = (until("10m"), until("30m"));
        for (number, due) in slowly_divided(8 * hosts, &shares, &wants).into_iter().enumerate() {
            let held = cores(&report, &format!("/p{number}"), 1700);
            // One task of a pool with a share of 1 weighs as much as this many of its own.
            assert!(held.abs_diff(due) <= shares[number], "/p{number} holds {held} for {due}: {scenario}");
        }
        assert_eq!(early.summary.preemptions, report.summary.preemptions, "{scenario}");
    }
}

#[test]
fn a_slot_that_is_taken_under_a_shared_max_running_goes_to_the_pool_that_it_was_taken_for() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 32}}]
        pools: [{path: /a, max_running: 6}, {path: /a/x}, {path: /a/y}]
        jobs: [{pool: /a/y, instances: 12}, {pool: /a/x, at: 1m, instances: 12}]
        until: 1d",
    );
    assert_eq!((["/a/x", "/a/y"].map(|pool| cores(&report, pool, 80_000)), report.summary.preemptions), ([3, 3], 3));
}

#[test]
fn a_pool_of_tasks_that_fill_the_cluster_does_not_starve_one_of_small_tasks() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 32, gpu: 4}}]
        pools: [{path: /a}, {path: /b}]
        jobs:
          - {name: small, pool: /a, instances: 20, duration: 47m, resources: {gpu: 1}}
          - {name: large, pool: /b, at: 1m, instances: 500, duration: 1h, resources: {gpu: 4}}
        until: 2d",
    );
    assert!(job(&report, "small").finished.is_some() && job(&report, "large").started.is_some());
}
