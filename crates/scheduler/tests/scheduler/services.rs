//! Keeping tasks running: backoff, health, scaling, daemons and volumes.

use keirin_model::{
    Duration, EndReason, Feature, JobState, Resources,
    engine::{Command, HostReport, Outcome, Report},
};
use keirin_scheduler::Request;
use serde_json::json;

use crate::rig::{Cluster, cores, web};

#[test]
fn a_clean_exit_backs_off_too_and_a_restart_of_the_server_does_not_reset_that() {
    let mut cluster = Cluster::new(&[cores(10)]);
    let job = cluster.submit(web(10, json!({})));
    for tenth in 0..6000 {
        if tenth == 3000 {
            cluster.restart_server();
        }
        let live: Vec<_> = cluster.live_runs().map(|run| run.id.task.index).collect();
        cluster.advance(Duration(100));
        live.into_iter().for_each(|index| cluster.end(job, index, Outcome::Exited(0)));
    }
    let starts: Vec<_> = cluster.runs_of(job, 9).map(|run| run.placed.0 / 1000).collect();
    assert_eq!(starts, [0, 1, 3, 7, 15, 31, 63, 127, 255, 511]);
    assert_eq!((cluster.state(job), &*cluster.why(job).reasons[0].code), (JobState::Pending, "backoff"));
}

#[test]
fn only_a_sustained_run_resets_the_backoff() {
    let mut cluster = Cluster::new(&[cores(1)]);
    let job = cluster.submit(web(1, json!({})));
    for (lasts, waits) in [(0, 1), (0, 2), (59, 4), (60, 1)] {
        cluster.advance(Duration::seconds(lasts));
        cluster.end(job, 0, Outcome::Exited(1));
        cluster.advance(Duration::seconds(waits));
        assert_eq!(cluster.run(job, 0).placed, cluster.now);
    }
}

#[test]
fn a_run_is_killed_after_enough_failed_checks_in_a_row() {
    let mut cluster = Cluster::new(&[cores(1)]);
    let job = cluster.submit(web(1, json!({"health": {"command": "ok", "interval": "10s", "failures": 3}})));
    cluster.check(job, 0, false);
    cluster.advance(Duration::seconds(20));
    cluster.check(job, 0, true);
    cluster.advance(Duration::minutes(9));
    assert_eq!(cluster.kills_sent(), []);
    cluster.check(job, 0, false);
    cluster.carry_on(30);
    assert_eq!(cluster.history(job, 0), [(1, Some(EndReason::Unhealthy)), (2, None)]);
}

#[test]
fn scaling_takes_the_highest_indexes_and_a_batch_job_only_grows() {
    let mut cluster = Cluster::new(&[cores(9)]);
    let (service, batch) = (cluster.submit(web(3, json!({}))), cluster.submit(json!({"instances": 2})));
    cluster.scale(service, 1).unwrap();
    assert_eq!(cluster.versions(service), "1 1- 1-");
    cluster.obey_kills();
    cluster.restart_server();
    assert_eq!(cluster.tasks(service).total(), 1);
    cluster.scale(service, 2).unwrap();
    assert_eq!(cluster.history(service, 1), [(1, Some(EndReason::Removed)), (2, None)]);
    cluster.scale(batch, 4).unwrap();
    assert_eq!(cluster.tasks(batch).running, 4);
    assert!(cluster.scale(batch, 3).unwrap_err().to_string().contains("can only grow"));
}

#[test]
fn a_restart_keeps_to_the_budget_and_a_killed_task_stays_stopped() {
    let mut cluster = Cluster::new(&[cores(4)]);
    let job = cluster.submit(web(4, json!({"max_unavailable": 2})));
    cluster.restart(job, None, false).unwrap();
    assert_eq!(cluster.versions(job), "1- 1- 1 1");
    cluster.restart_server();
    cluster.obey_kills();
    assert_eq!(cluster.versions(job), "1 1 1- 1-");
    cluster.kill(job, Some("0")).unwrap();
    cluster.carry_on(600);
    assert_eq!((cluster.tasks(job).running, cluster.tasks(job).killed, cluster.run(job, 3).attempt), (3, 1, 2));
}

#[test]
fn services_are_the_last_victims_and_go_below_their_budget_only_for_a_reservation() {
    for (owner, victims) in
        [(json!({"path": "/owner", "share": 100}), 1), (json!({"path": "/owner", "reservation": {"cpu": 5}}), 3)]
    {
        let mut cluster = Cluster::new(&[cores(6)]);
        cluster.apply(json!([owner]));
        let batch = cluster.submit(json!({"instances": 2, "priority": 9}));
        let service = cluster.submit(web(4, json!({})));
        cluster.submit(json!({"pool": "/owner", "instances": 2}));
        cluster.carry_on(60);
        assert_eq!((cluster.tasks(batch).running, cluster.tasks(service).running), (0, 4));
        cluster.submit(json!({"pool": "/owner", "instances": 3}));
        cluster.carry_on(600);
        assert_eq!(cluster.tasks(service).pending, victims);
    }
}

#[test]
fn a_daemon_follows_the_hosts_that_match_and_is_never_preempted() {
    let mut cluster = Cluster::new(&[cores(1), cores(1)]);
    let job = cluster.submit(json!({"name": "agent", "kind": "daemon", "placement": {"exclude": {"quiet": "yes"}}}));
    cluster.hosts.push(HostReport::new("h2".into(), Default::default(), cores(1)));
    cluster.restart_server();
    assert_eq!(cluster.places(job), "h0 h1 h2");
    cluster.apply(json!([{"path": "/owner", "reservation": {"cpu": 3}}]));
    let owner = cluster.submit(json!({"pool": "/owner", "instances": 3}));
    cluster.carry_on(100);
    assert_eq!(cluster.kills_sent(), []);
    cluster
        .scheduler
        .handle(
            cluster.now,
            Request::LabelHost {
                host: "h1".to_owned(),
                changes: [("quiet".to_owned(), Some("yes".to_owned()))].into(),
            },
        )
        .into_host()
        .unwrap();
    cluster.carry_on(3);
    assert_eq!(
        (cluster.places(job), cluster.places(owner), cluster.tasks(job).total()),
        ("h0 h2".into(), "h1".into(), 2)
    );
}

#[test]
fn volumes_tie_a_task_to_its_host_and_outlive_its_job_until_they_are_deleted() {
    let host = Resources { disk: 10 << 30, ..cores(4) };
    let mut cluster = Cluster::with(&[host, host], |cluster| {
        cluster.engine.features = [Feature::NoImage, Feature::Volumes].into_iter().collect()
    });
    let file = web(1, json!({"volumes": [{"name": "data", "path": "data", "size": "6G"}]}));
    let delete = |cluster: &mut Cluster| {
        cluster
            .scheduler
            .handle(cluster.now, Request::DeleteVolumes { service: "web".parse().unwrap(), tasks: None, force: false })
            .into_done()
    };
    let first = cluster.submit(file.clone());
    assert!(delete(&mut cluster).unwrap_err().to_string().contains("has them"));
    cluster.kill(first, None).unwrap();
    cluster.obey_kills();
    cluster.set_drain(json!({"hosts": ["h0"]}), true);
    cluster.restart_server();
    let second = cluster.submit(file);
    assert_eq!((&*cluster.why(second).reasons[0].code, cluster.listed_hosts()[0].free.disk), ("no_hosts", 4 << 30));
    cluster.kill(second, Some("0")).unwrap();
    delete(&mut cluster).unwrap();
    cluster.restart(second, None, false).unwrap();
    cluster.restart_server();
    let Some(Command::DeleteVolumes(volumes)) = cluster.commands.last().cloned() else {
        panic!("{:?}", cluster.commands)
    };
    assert_eq!(cluster.places(second), "");
    cluster.report(Report::VolumesDeleted(volumes.id()));
    assert_eq!(cluster.places(second), "h1");
}
