//! Emptying hosts.

use keirin_model::{Duration, EndReason, api::HostState};
use serde_json::json;

use crate::rig::{Cluster, cores, web};

fn first_host(cluster: &mut Cluster) -> (HostState, String) {
    let host = cluster.listed_hosts().remove(0);
    (host.state, host.message.unwrap_or_default())
}

#[test]
fn the_deadline_wins_over_a_long_grace_and_the_host_is_drained_only_when_its_runs_are_gone() {
    let mut cluster = Cluster::new(&[cores(1), cores(2)]);
    let job = cluster.submit(web(1, json!({"kill_grace": "8m"})));
    cluster.set_drain(json!({"hosts": ["h0"], "deadline": "10s"}), true);
    assert_eq!(cluster.kills_sent(), [(cluster.run(job, 0).id, Duration::seconds(10))]);
    cluster.advance(Duration::seconds(10));
    let (state, message) = first_host(&mut cluster);
    assert!(state == HostState::Draining && message.contains("task 1.0 of web"), "{message}");
    cluster.obey_kills();
    assert_eq!((first_host(&mut cluster).0, cluster.places(job)), (HostState::Drained, "h1".into()));
}

#[test]
fn a_drain_waits_for_the_budget_and_says_so_until_its_deadline() {
    let mut cluster = Cluster::new(&[cores(3)]);
    let job = cluster.submit(web(3, json!({})));
    cluster.set_drain(json!({"engine": "engine", "deadline": "10m"}), true);
    cluster.carry_on(300);
    cluster.restart_server();
    assert_eq!(
        first_host(&mut cluster).1,
        "waits for task 1.1 of web: task 1.0 is unavailable, and `max_unavailable` is 1"
    );
    cluster.carry_on(301);
    assert_eq!((first_host(&mut cluster).0, cluster.tasks(job).pending), (HostState::Drained, 3));
    cluster.set_drain(json!({"engine": "engine"}), false);
    assert_eq!(cluster.tasks(job).running, 3);
}

#[test]
fn a_rollout_and_a_drain_share_one_budget() {
    let mut cluster = Cluster::new(&[cores(4), cores(8)]);
    let job = cluster.submit(web(4, json!({})));
    cluster.carry_on(10);
    cluster.submit(web(4, json!({"command": "second"})));
    cluster.set_drain(json!({"hosts": ["h0"]}), true);
    for _ in 0..60 {
        assert!(cluster.tasks(job).running >= 3);
        cluster.carry_on(1);
    }
    assert_eq!((cluster.versions(job), cluster.places(job)), ("2 2 2 2".into(), "h1 h1 h1 h1".into()));
}

#[test]
fn batch_work_moves_at_once_and_a_daemon_goes_last() {
    let mut cluster = Cluster::new(&[cores(2), cores(3)]);
    let daemon = cluster.submit(json!({"name": "agent", "kind": "daemon"}));
    let batch = cluster.submit(json!({"preemptible": false}));
    cluster.set_drain(json!({"hosts": ["h0"]}), true);
    assert_eq!((cluster.versions(batch), cluster.versions(daemon)), ("1-".into(), "1 1".into()));
    cluster.carry_on(2);
    assert_eq!(cluster.history(batch, 0), [(1, Some(EndReason::Maintenance)), (2, None)]);
    assert_eq!((first_host(&mut cluster).0, cluster.places(daemon)), (HostState::Drained, "h1".into()));
    cluster.set_drain(json!({"hosts": ["h0"]}), false);
    assert_eq!(cluster.places(daemon), "h0 h1");
}
