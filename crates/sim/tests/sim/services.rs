//! Services and schedules in scenarios.

use serde_json::json;

use crate::{cores, simulate};

#[test]
fn a_scenario_rolls_a_service_out_and_fires_a_schedule() {
    let web = |at, command| json!({"name": "web", "kind": "service", "instances": 4, "at": at, "command": command, "health": {"command": "ok"}});
    let nightly = json!({"name": "hourly", "schedule": "0 * * * *", "duration": "10m"});
    let report = simulate(
        json!({"hosts": [{"resources": {"cpu": 8}}], "jobs": [web("0s", "a"), web("100s", "b"), nightly], "until": "150m"}),
    );
    let outcomes: Vec<_> = report.jobs.iter().map(|job| (&*job.state, job.finished)).collect();
    assert_eq!(
        outcomes,
        [
            ("running", None),
            ("succeeded", Some(120.0)),
            ("pending", None),
            ("succeeded", Some(4200.0)),
            ("succeeded", Some(7800.0))
        ]
    );
    assert_eq!((cores(&report, "/default", 110), report.summary.runs_started), (4, 10));
}

#[test]
fn a_hundred_thousand_steady_tasks_leave_the_scheduler_nothing_to_do() {
    let web = json!({"name": "web", "kind": "service", "instances": 100_000, "health": {"command": "ok"}});
    let report =
        simulate(json!({"hosts": [{"count": 1000, "resources": {"cpu": 100}}], "jobs": [web], "until": "365d"}));
    // One instant to start them, and one when they have been healthy for long enough.
    assert_eq!((cores(&report, "/default", 3600), report.summary.instants), (100_000, 2));
}

#[test]
fn with_and_apart_from_see_each_runs_own_labels_after_a_rollout() {
    let report = simulate(
        "
        hosts: [{resources: {cpu: 8}}]
        jobs:
          - {name: db, kind: service, instances: 2, labels: {app: old}}
          - {name: db, kind: service, instances: 2, labels: {app: new}, at: 1m}
          - {name: beside, at: 30m, duration: 1m, placement: {with: {app: new}}}
          - {name: apart, at: 30m, duration: 1m, placement: {apart_from: {app: new}}}
        until: 2h",
    );
    assert_eq!(["beside", "apart"].map(|name| crate::job(&report, name).started), [Some(1800.0), None]);
}
