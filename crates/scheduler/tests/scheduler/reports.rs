//! Reports that come twice, late, or about runs that are not ours.

use keirin_model::{
    Duration, EndReason, EventKind, Incarnation, JobState, RunId, Time,
    engine::{Command, Ending, Outcome, Receipt, Report, RunStatus},
};
use serde_json::json;

use crate::rig::{Cluster, cores};

#[test]
fn a_repeated_failure_is_acknowledged_again_and_starts_nothing() {
    let mut cluster = Cluster::new(&[cores(4)]);
    let job = cluster.submit(json!({"retries": 5}));
    let status = RunStatus::Ended(Ending::new(Time(0), Outcome::Exited(1), None));
    let failure = Report::Run { run: cluster.run(job, 0).id, status, receipt: Some(Receipt(7)) };
    cluster.report(failure.clone());
    cluster.report(failure);

    assert_eq!(cluster.history(job, 0), [(1, Some(EndReason::Failed)), (2, None)]);
    assert_eq!(cluster.commands.iter().filter(|&command| *command == Command::Acknowledge(Receipt(7))).count(), 2);
}

#[test]
fn a_run_that_was_written_off_is_killed_on_sight() {
    let mut cluster = Cluster::new(&[cores(4)]);
    let job = cluster.submit(json!({}));
    let old = cluster.run(job, 0).id;
    cluster.end(job, 0, Outcome::Lost);
    cluster.restart_server();
    cluster.report_run(old, RunStatus::Running { since: Time(0) });
    assert_eq!(cluster.kills_sent(), [(old, Duration::ZERO)]);
    assert_eq!(cluster.tasks(job).running, 1);
}

#[test]
fn a_run_of_an_unknown_server_is_reported_once_and_left_alone() {
    let mut cluster = Cluster::new(&[cores(4)]);
    let job = cluster.submit(json!({}));
    let stranger = RunId { incarnation: Incarnation(99), ..cluster.run(job, 0).id };
    (0..2).for_each(|_| cluster.report_run(stranger, RunStatus::Running { since: Time(0) }));
    cluster.report_run(stranger, RunStatus::Ended(Ending::new(Time(0), Outcome::Exited(0), None)));

    assert_eq!(cluster.kills_sent(), []);
    assert_eq!(cluster.state(job), JobState::Running);
    assert_eq!(cluster.events.iter().filter(|event| event.kind == EventKind::Warning).count(), 1);
}

#[test]
fn after_a_restart_only_launches_never_heard_of_are_in_doubt() {
    let mut cluster = Cluster::new(&[cores(2)]);
    cluster.starts_at_once = false;
    let job = cluster.submit(json!({"instances": 3}));
    cluster.report_run(cluster.run(job, 0).id, RunStatus::Running { since: Time(0) });
    cluster.commands.clear();
    cluster.restart_server();

    let [Command::Reconcile(expected)] = &cluster.commands[..] else { panic!("{:?}", cluster.commands) };
    let doubts: Vec<_> = expected.iter().map(|run| (run.run.task.index, run.launch_in_doubt.is_some())).collect();
    assert_eq!(doubts, [(0, false), (1, true)]);
}

#[test]
fn a_disconnected_engine_gets_no_launches_and_its_runs_are_not_replaced() {
    let mut cluster = Cluster::new(&[cores(2)]);
    let old = cluster.submit(json!({}));
    cluster.report(Report::Disconnected { cause: "cable".into() });
    let new = cluster.submit(json!({}));
    cluster.advance(Duration::minutes(600));
    assert_eq!((cluster.history(old, 0), cluster.state(new)), (vec![(1, None)], JobState::Pending));
    assert_eq!(cluster.listed_hosts()[0].message.as_deref(), Some("cable"));

    cluster.report(Report::Connected);
    assert_eq!(
        cluster.listed_hosts()[0].state,
        keirin_model::api::HostState::Unreachable,
        "until it is reported again"
    );
    cluster.connect();
    assert_eq!(cluster.state(new), JobState::Running);
}

#[test]
fn the_runs_of_an_engine_that_left_the_config_run_again_elsewhere() {
    let mut cluster = Cluster::new(&[cores(2)]);
    let job = cluster.submit(json!({}));
    cluster.engine.name = "another".parse().unwrap();
    cluster.restart_server();
    assert_eq!(cluster.history(job, 0), [(1, Some(EndReason::Lost)), (2, None)]);
}
