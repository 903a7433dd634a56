//! Owners take turns, past use counts, and pools keep to their budgets.

use keirin_sim::Report;
use serde_json::{Value, json};

use crate::{cores, job, simulate};

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;

fn started(report: &Report, name: &str) -> f64 {
    job(report, name).started.unwrap()
}

/// What each owner of the first pool holds at the end, in cores.
fn holdings(report: &Report) -> Vec<(&str, u64)> {
    report.pools[0].owners.iter().map(|owner| (owner.name.as_str(), owner.allocation.cpu / 1000)).collect()
}

#[test]
fn nobody_gains_by_priority_or_by_splitting_work_into_more_jobs() {
    let many = (0..100).map(
        |number| json!({"name": format!("bob-{number}"), "owner": "bob", "priority": 1_000_000, "duration": "10m"}),
    );
    let few = ["ada", "eve"].map(|owner| json!({"owner": owner, "at": "1m", "instances": 100, "duration": "10m"}));
    let report = simulate(json!({
        "hosts": [{"resources": {"cpu": 12}}], "pools": [{"path": "/default", "fair_by": "owner"}],
        "preemption": {"for": "reservations"}, "jobs": many.chain(few).collect::<Vec<_>>(), "until": "35m",
    }));
    assert_eq!(holdings(&report), [("ada", 4), ("bob", 4), ("eve", 4)]);
    assert_eq!((report.summary.preemptions, job(&report, "bob-0").owner.as_deref()), (0, Some("bob")));
}

#[test]
fn owners_take_turns_on_a_single_gpu_and_priority_orders_only_their_own_jobs() {
    for fairness in [json!({}), json!({"half_life": "7d"})] {
        let task = |name: &str, priority| json!({"name": name, "owner": &name[..3], "priority": priority, "resources": {"gpu": 1}, "duration": "1m"});
        let names = ["ada1", "ada2", "ada3", "bob1", "bob2", "eve1", "eve2"];
        let jobs: Vec<_> = names.into_iter().map(|name| task(name, i32::from(name == "bob2"))).collect();
        let report = simulate(json!({
            "hosts": [{"resources": {"cpu": 8, "gpu": 1}}], "pools": [{"path": "/default", "fair_by": "owner"}],
            "fairness": fairness, "jobs": jobs,
        }));
        let mut order = names.to_vec();
        order.sort_by_key(|name| started(&report, name) as u64);
        assert_eq!(order, ["ada1", "bob2", "eve1", "ada2", "bob1", "eve2", "ada3"], "{fairness}");
    }
}

#[test]
fn owners_are_level_in_their_dominant_resources() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 90, memory: 180GiB}}]
        pools: [{path: /default, fair_by: owner}]
        jobs:
          - {owner: ada, instances: 100, resources: {cpu: 1, memory: 4GiB}}
          - {owner: bob, instances: 100, resources: {cpu: 3, memory: 1GiB}}
        until: 1m",
    );
    // Ada has two thirds of the memory, and Bob two thirds of the cores.
    assert_eq!(holdings(&report), [("ada", 30), ("bob", 60)]);
}

#[test]
fn each_owner_is_kept_to_the_pools_caps_for_one() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 64}}]
        pools: [{path: /default, per_owner: {limit: {cpu: 8}, max_running: 5}}]
        jobs:
          - {owner: ada, instances: 20}
          - {owner: bob, instances: 20, resources: {cpu: 4}}
          - {name: more, owner: bob, at: 10s}
        until: 1m",
    );
    assert_eq!(holdings(&report), [("ada", 5), ("bob", 8)]);
    let why = job(&report, "more").message.as_ref().unwrap();
    assert!(why.contains("bob in /default may have at most 8 cpu"), "{why}");
}

#[test]
fn whoever_used_the_cluster_all_week_goes_behind_whoever_did_not_at_every_level() {
    // Each case has the heavy user's pool and owner, and then those of one who comes with as much work a week later.
    let cases =
        [[("/a/x", "ada"), ("/b/z", "ada")], [("/a/x", "ada"), ("/a/y", "ada")], [("/a/x", "ada"), ("/a/x", "bob")]];
    for [(pool, owner), (other_pool, other)] in cases {
        let report = simulate(format!(
            "
            hosts: [{{resources: {{cpu: 8}}}}]
            pools: [{{path: /a, fair_by: owner}}, {{path: /a/x}}, {{path: /a/y}}, {{path: /b/z}}]
            fairness: {{half_life: 7d}}
            jobs:
              - {{pool: {pool}, owner: {owner}, instances: 8, duration: 7d}}
              - {{name: more, pool: {pool}, owner: {owner}, at: 167h59m50s, instances: 16, duration: 1h}}
              - {{name: new, pool: {other_pool}, owner: {other}, at: 167h59m55s, instances: 16, duration: 1h}}"
        ));
        assert_eq!(
            [started(&report, "new"), started(&report, "more")],
            [7.0 * DAY, 7.0 * DAY + 2.0 * HOUR],
            "{other_pool} {other}"
        );
    }
}

#[test]
fn a_fresh_pool_of_a_busy_team_goes_behind_another_team() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 8}}]
        pools: [{path: /a/x}, {path: /a/y}, {path: /b/z}]
        fairness: {half_life: 7d}
        preemption: {for: nothing}
        jobs:
          - {pool: /a/x, instances: 8, duration: 7d}
          - {name: sibling, pool: /a/y, at: 1d, instances: 8, duration: 1h}
          - {name: other, pool: /b/z, at: 2d, instances: 8, duration: 1h}",
    );
    assert_eq!([started(&report, "other"), started(&report, "sibling")], [7.0 * DAY, 7.0 * DAY + HOUR]);
}

#[test]
fn past_use_takes_nothing_from_a_reservation() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 8}}]
        pools: [{path: /a, reservation: {cpu: 3}}, {path: /b}]
        fairness: {half_life: 7d}
        jobs:
          - {pool: /a, instances: 10000, duration: 1h}
          - {pool: /b, at: 7d, instances: 10000, duration: 1h}
        until: 8d",
    );
    assert_eq!(["/a", "/b"].map(|pool| cores(&report, pool, (7.5 * DAY) as u64)), [3, 5]);
}

#[test]
fn teams_whose_gangs_need_the_whole_cluster_get_it_in_the_ratio_of_their_shares_over_a_month() {
    for (shares, hours) in [([1, 1], [2, 2]), ([3, 1], [2, 2]), ([2, 3], [1, 6]), ([5, 1], [4, 1]), ([1, 1], [1, 12])] {
        let gangs = |(pool, hours): (&'static str, u64)| {
            (0..30 * 24 / hours).map(move |_| json!({"pool": pool, "instances": 4, "gang": true, "resources": {"cpu": 8}, "duration": format!("{hours}h")}))
        };
        let jobs: Vec<Value> = ["/a", "/b"].into_iter().zip(hours).flat_map(gangs).collect();
        let report = simulate(json!({
            "hosts": [{"count": 4, "resources": {"cpu": 8}}], "fairness": {"half_life": "7d"}, "until": "30d",
            "pools": [{"path": "/a", "share": shares[0]}, {"path": "/b", "share": shares[1]}], "jobs": jobs,
        }));
        let held = |pool: &str| -> f64 {
            let jobs = report.jobs.iter().filter(|job| *job.pool == *pool);
            jobs.filter_map(|job| Some(job.finished.unwrap_or(30.0 * DAY) - job.started?)).sum()
        };
        let ratio = (held("/a") / held("/b")) / (f64::from(shares[0]) / f64::from(shares[1]));
        assert!((ratio - 1.0).abs() < 0.05, "{shares:?} {hours:?}: {ratio}");
        assert_eq!(report.summary.preemptions, 0);
    }
}

#[test]
fn runs_are_evicted_only_for_what_the_config_says() {
    for (evict_for, held) in [("all", [3, 2, 3]), ("reservations", [6, 2, 0]), ("nothing", [8, 0, 0])] {
        let report = simulate(format!(
            "
            hosts: [{{resources: {{cpu: 8}}}}]
            pools: [{{path: /a}}, {{path: /b, reservation: {{cpu: 2}}}}, {{path: /c}}]
            preemption: {{for: {evict_for}}}
            jobs: [{{pool: /a, instances: 8}}, {{pool: /b, at: 1m, instances: 2}}, {{pool: /c, at: 2m, instances: 8}}]
            until: 2h"
        ));
        assert_eq!(["/a", "/b", "/c"].map(|pool| cores(&report, pool, 7000)), held, "{evict_for}");
    }
}

#[test]
fn a_run_is_not_evicted_for_a_share_before_its_min_run_but_is_for_a_reservation() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 8}}]
        pools: [{path: /a, min_run: 45m}, {path: /b}, {path: /c, reservation: {cpu: 2}}]
        jobs:
          - {pool: /a, instances: 8}
          - {name: share, pool: /b, at: 1m, instances: 8}
          - {name: reserved, pool: /c, at: 2m, instances: 2}
        until: 2h",
    );
    assert_eq!(started(&report, "reserved"), 150.0);
    assert!((2700.0..=2730.0).contains(&started(&report, "share")), "{}", started(&report, "share"));
}

#[test]
fn a_budget_that_is_spent_stops_new_starts_until_its_next_period() {
    let scenario = |until: &str| {
        simulate(format!(
            "
            hosts: [{{resources: {{cpu: 8, gpu: 2}}}}]
            pools: [{{path: /a, budget: {{gpu_hours: 5, per: day}}}}, {{path: /a/x}}, {{path: /b}}]
            jobs:
              - {{name: first, pool: /a/x, instances: 6, resources: {{gpu: 1}}, duration: 1h}}
              - {{name: late, pool: /a/x, at: 1h, resources: {{gpu: 1}}, duration: 1h}}
              - {{name: other, pool: /b, at: 10h, resources: {{gpu: 1}}, duration: 1h}}
            until: {until}"
        ))
    };
    let report = scenario("2d");
    assert_eq!(job(&report, "first").finished, Some(3.0 * HOUR));
    assert_eq!([started(&report, "other"), started(&report, "late")], [10.0 * HOUR, DAY]);
    let report = scenario("12h");
    let why = job(&report, "late").message.as_ref().unwrap();
    assert!(
        why.contains("/a has used 6 of its 5 GPU hours a day, so nothing new starts in it until 1970-01-02"),
        "{why}"
    );
}

#[test]
fn owners_take_turns_at_their_pools_max_running_whatever_their_priorities() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 64}}]
        pools: [{path: /default, fair_by: owner, max_running: 2}]
        preemption: {for: reservations}
        jobs:
          - {name: ada, owner: ada, instances: 10, duration: 1m}
          - {name: bob, owner: bob, at: 1s, instances: 10, duration: 1m, priority: 1000000}
          - {name: eve, owner: eve, at: 2s, instances: 10, duration: 1m}",
    );
    // Thirty tasks take 15 minutes on two slots, and none of the three is done much before that.
    let ends = ["ada", "bob", "eve"].map(|name| job(&report, name).finished.unwrap() / 60.0);
    assert!(ends.iter().all(|end| (13.0..=15.0).contains(end)), "{ends:?}");
}

#[test]
fn a_pool_of_owners_is_entitled_to_no_more_than_its_max_running_lets_it_use() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 24}}]
        pools: [{path: /a, fair_by: owner, max_running: 2}, {path: /b}, {path: /c}]
        jobs: [{pool: /a, instances: 100}, {pool: /b, at: 1s, instances: 100}, {pool: /c, at: 1m, instances: 100}]
        until: 2h",
    );
    assert_eq!([0, 1, 2].map(|at| report.pools[at].entitlement.cpu / 1000), [2, 11, 11]);
}

#[test]
fn a_pool_gains_nothing_by_having_many_owners() {
    for evict_for in ["reservations", "all"] {
        let tasks = |pool, owner: u32, at| json!({"pool": pool, "owner": format!("u{owner}"), "at": at, "instances": 500, "duration": format!("{}m", 50 + owner), "resources": {"gpu": 1}});
        let jobs: Vec<_> = (1..=12).map(|owner| tasks("/a", owner, "0s")).chain([tasks("/b", 0, "1m")]).collect();
        let report = simulate(json!({
            "hosts": [{"resources": {"cpu": 8, "gpu": 8}}], "preemption": {"for": evict_for}, "jobs": jobs, "until": "1d",
            "pools": [{"path": "/a", "fair_by": "owner"}, {"path": "/b", "fair_by": "owner"}],
        }));
        for hour in 3..24 {
            assert_eq!(["/a", "/b"].map(|pool| cores(&report, pool, hour * 3600 + 30)), [4, 4], "{evict_for} {hour}");
        }
    }
}

#[test]
fn a_run_that_comes_of_age_is_evicted_for_a_colleague_within_their_pools_reservation() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 16, memory: 8GiB}}]
        pools: [{path: /lab, fair_by: owner, min_run: 30m, reservation: {cpu: 16}}]
        jobs:
          - {pool: /lab, owner: ada, instances: 8, resources: {memory: 1GiB}}
          - {name: bob, pool: /lab, owner: bob, at: 1m, instances: 8, resources: {memory: 1GiB}}
        until: 2h",
    );
    assert!((1800.0..=1830.0).contains(&started(&report, "bob")), "{}", started(&report, "bob"));
}

#[test]
fn a_budget_of_nothing_has_no_next_period_to_wait_for() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 8}}]
        pools: [{path: /a, budget: {cpu_hours: 0, per: day}}]
        jobs: [{name: never, pool: /a, duration: 1m}]",
    );
    assert_eq!(job(&report, "never").started, None);
}
