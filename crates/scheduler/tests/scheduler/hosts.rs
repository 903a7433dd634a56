//! Hosts that come and go.

use std::collections::BTreeMap;

use keirin_model::{
    Duration,
    engine::{Condition, HostReport, Outcome, Report},
};
use keirin_scheduler::Request;
use serde_json::json;

use crate::rig::{Cluster, cores, web};

fn is_known(cluster: &mut Cluster, host: &str) -> bool {
    cluster
        .scheduler
        .handle(cluster.now, Request::LabelHost { host: host.to_owned(), changes: BTreeMap::new() })
        .into_host()
        .is_ok()
}

#[test]
fn a_host_that_is_gone_counts_for_nothing_and_is_forgotten_with_its_last_run() {
    let mut cluster = Cluster::new(&[cores(4), cores(8)]);
    let job = cluster.submit(json!({"resources": {"cpu": 8}}));
    cluster.set_condition(1, Condition::Gone);
    assert_eq!(cluster.census().engines[0].capacity, cores(4));
    assert!(cluster.try_apply(json!([{"path": "/a", "reservation": {"cpu": 5}}])).is_err());
    assert!(is_known(&mut cluster, "h1"));

    cluster.end(job, 0, Outcome::Lost);
    assert!(!is_known(&mut cluster, "h1"));
    cluster.set_condition(1, Condition::Up);
    assert_eq!(cluster.places(job), "h1");
}

#[test]
fn a_host_that_is_silent_for_a_day_is_forgotten_unless_it_has_volumes() {
    let mut cluster = Cluster::with(&[keirin_model::Resources { disk: 1 << 40, ..cores(1) }, cores(1)], |cluster| {
        cluster.engine.features = cluster.engine.features.with(keirin_model::Feature::Volumes, true);
    });
    let job = cluster.submit(web(1, json!({"volumes": [{"name": "data", "path": "data", "size": "1G"}]})));
    (0..2).for_each(|host| cluster.set_condition(host, Condition::Unreachable));
    cluster.end(job, 0, Outcome::Lost);
    cluster.advance(Duration::minutes(23 * 60));
    assert_eq!(cluster.listed_hosts().len(), 2);
    cluster.advance(Duration::minutes(60));
    assert_eq!(["h0", "h1"].map(|host| is_known(&mut cluster, host)), [true, false]);
}

#[test]
fn nodes_that_come_and_go_leave_nothing_behind_in_a_daemon_or_in_the_store() {
    let mut cluster = Cluster::new(&[cores(1)]);
    let daemon = cluster.submit(json!({"name": "agent", "kind": "daemon"}));
    for number in 0..50 {
        let node = HostReport::new(format!("node-{number}").into(), BTreeMap::new(), cores(1));
        cluster.report(Report::Host(node.clone()));
        assert_eq!(cluster.places(daemon), format!("h0 node-{number}"));
        cluster.report(Report::Host(HostReport { condition: Condition::Gone, ..node }));
        cluster.end(daemon, 1, Outcome::Lost);
    }
    assert_eq!(cluster.store.jobs[&daemon].progress.extent, 2);
    assert!(!format!("{:?}", cluster.store.load().1.settings).contains("node-"));
}
