//! Runs that do not start, hosts that go silent, and hosts that must be emptied.

use keirin_model::{
    Duration,
    EndReason::*,
    JobId, JobState, RunId, TaskState,
    api::HostState,
    engine::{Command, Condition, Ending, Outcome, Report, RunStatus},
};
use serde_json::{Value, json};

use crate::rig::{Cluster, cores};

/// One task, whose host `h0` has just gone silent.
fn silent(hosts: usize, job: Value) -> (Cluster, JobId, RunId) {
    let mut cluster = Cluster::new(&vec![cores(1); hosts]);
    let job = cluster.submit(job);
    let run = cluster.run(job, 0).id;
    cluster.set_condition(0, Condition::Unreachable);
    cluster.report_run(run, RunStatus::Unreachable);
    (cluster, job, run)
}

#[test]
fn a_host_that_comes_back_within_the_grace_keeps_its_run() {
    let (mut cluster, job, run) = silent(2, json!({"unreachable_grace": "1m"}));
    cluster.advance(Duration(59_999));
    cluster.report_run(run, RunStatus::Running { since: cluster.now });
    cluster.advance(Duration::minutes(60));
    assert_eq!((cluster.history(job, 0), cluster.kills_sent()), (vec![(1, None)], vec![]));
}

#[test]
fn a_replaced_run_holds_its_host_until_its_own_end_which_leaves_the_new_run_alone() {
    let (mut cluster, job, old) = silent(2, json!({"unreachable_grace": "1m"}));
    cluster.advance(Duration::minutes(1));
    cluster.restart_server();
    assert_eq!((cluster.history(job, 0), cluster.kills_sent()), (vec![(1, None), (2, None)], vec![]));
    let census = cluster.census();
    assert_eq!((census.replaced_runs, census.engines[0].free.cpu), (1, 0));
    assert_eq!(
        census.runs.iter().map(|&(state, count, held)| (state, count, held.cpu)).collect::<Vec<_>>(),
        [(TaskState::Starting, 0, 0), (TaskState::Running, 1, 1000), (TaskState::Stopping, 1, 1000)]
    );

    cluster.report_run(old, RunStatus::Running { since: cluster.now });
    assert_eq!(cluster.kills_sent(), [(old, Duration::seconds(30))]);
    cluster.obey_kills();
    assert_eq!(cluster.history(job, 0), [(1, Some(Lost)), (2, None)]);
    assert_eq!((cluster.tasks(job).running, cluster.census().engines[0].free.cpu), (1, 1000));
}

#[test]
fn a_replaced_run_may_outlive_its_job() {
    let (mut cluster, job, old) = silent(2, json!({"unreachable_grace": "0"}));
    cluster.end(job, 0, Outcome::Exited(0));
    cluster.restart_server();
    assert_eq!((cluster.state(job), cluster.live_runs().count()), (JobState::Succeeded, 1));
    cluster.report_run(old, RunStatus::Unknown);
    assert_eq!(cluster.live_runs().count(), 0);
}

#[test]
fn the_late_success_of_a_replaced_run_counts_if_the_task_still_waits() {
    let (mut cluster, job, old) = silent(1, json!({"unreachable_grace": "0"}));
    assert_eq!(cluster.tasks(job).pending, 1);
    cluster.report_run(old, RunStatus::Ended(Ending::new(cluster.now, Outcome::Exited(0), None)));
    assert_eq!((cluster.state(job), cluster.history(job, 0).len()), (JobState::Succeeded, 1));
}

#[test]
fn a_run_in_doubt_is_not_replaced_until_its_engine_has_spoken_of_it() {
    let (mut cluster, job, run) = silent(2, json!({"unreachable_grace": "1m"}));
    cluster.report(Report::Disconnected { cause: "cable".into() });
    cluster.advance(Duration::minutes(10));
    cluster.restart_server();
    cluster.advance(Duration::minutes(10));
    assert_eq!(cluster.history(job, 0).len(), 1);
    cluster.report_run(run, RunStatus::Unreachable);
    assert_eq!(cluster.history(job, 0).len(), 2);
}

#[test]
fn forever_waits_even_through_a_restart_but_a_kill_does_not() {
    let (mut cluster, job, _) = silent(2, json!({"unreachable_grace": "forever"}));
    cluster.restart(job, None, false).unwrap();
    cluster.advance(Duration::minutes(1_000_000));
    assert_eq!(cluster.history(job, 0), [(1, None)]);
    cluster.kill(job, None).unwrap();
    assert_eq!(cluster.state(job), JobState::Killed);
    assert!(cluster.scheduler.is_idle() && cluster.run(job, 0).replaced);
}

#[test]
fn a_run_that_does_not_start_is_killed_and_placed_again_at_no_cost() {
    let mut cluster = Cluster::new(&[cores(1)]);
    cluster.starts_at_once = false;
    let job = cluster.submit(json!({}));
    cluster.advance(Duration(599_999));
    assert_eq!(cluster.kills_sent(), []);
    cluster.advance(Duration(1));
    cluster.obey_kills();
    assert_eq!(cluster.history(job, 0), [(1, Some(StartDeadline)), (2, None)]);
}

#[test]
fn a_run_that_outlives_its_kill_by_a_minute_is_shut_down() {
    let mut cluster = Cluster::new(&[cores(1)]);
    let job = cluster.submit(json!({"kill_grace": "5s"}));
    let shutdown = Command::Shutdown(cluster.run(job, 0).id);
    cluster.kill(job, None).unwrap();
    cluster.advance(Duration::seconds(64));
    assert!(!cluster.commands.contains(&shutdown));
    cluster.advance(Duration::seconds(1));
    assert!(cluster.commands.contains(&shutdown));
}

#[test]
fn a_host_that_must_be_vacated_loses_its_runs_and_one_that_is_closed_keeps_them() {
    let mut cluster = Cluster::new(&[cores(2), cores(4)]);
    let job = cluster.submit(json!({}));
    cluster.set_condition(0, Condition::Closed);
    let later = cluster.submit(json!({}));
    assert_eq!((&*cluster.run(later, 0).site.host, cluster.kills_sent()), ("h1", vec![]));
    cluster.set_condition(0, Condition::Vacate);
    assert_eq!(cluster.listed_hosts()[0].state, HostState::Draining);
    cluster.obey_kills();
    assert_eq!(cluster.history(job, 0), [(1, Some(Maintenance)), (2, None)]);
    assert_eq!(cluster.listed_hosts()[0].state, HostState::Drained);
}
