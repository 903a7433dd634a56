//! When and where a task that has failed runs again.

use keirin_model::{Duration, JobId, JobState, api::HostState, engine::Outcome};
use serde_json::json;

use crate::rig::{Cluster, cores};

/// Ends the task's run, and gives the seconds until its next.
fn pause_after(cluster: &mut Cluster, job: JobId, outcome: Outcome) -> i64 {
    let ended = cluster.now;
    cluster.end(job, 0, outcome);
    while cluster.run(job, 0).end.is_some() {
        cluster.obey_kills();
        cluster.restart_server();
        if cluster.run(job, 0).end.is_some() {
            cluster.advance(Duration::seconds(1));
        }
    }
    (cluster.now.0 - ended.0) / 1000
}

#[test]
fn a_task_or_a_gang_that_keeps_failing_or_getting_lost_backs_off_after_the_first_few_tries() {
    for (outcome, file) in [
        (Outcome::Exited(1), json!({"retries": 100})),
        (Outcome::Lost, json!({})),
        (Outcome::StartFailed(127), json!({"retries": 100, "instances": 2, "gang": true})),
    ] {
        let mut cluster = Cluster::new(&[cores(2)]);
        let job = cluster.submit(file);
        let pauses = [(); 11].map(|()| pause_after(&mut cluster, job, outcome));
        assert_eq!(pauses, [0, 0, 0, 1, 2, 4, 8, 16, 32, 60, 60]);
        cluster.advance(Duration::minutes(1));
        assert_eq!(pause_after(&mut cluster, job, outcome), 0);
    }
}

#[test]
fn a_task_that_backs_off_leaves_its_room_to_the_next_and_says_so_until_it_is_restarted() {
    let mut cluster = Cluster::new(&[cores(1)]);
    let job = cluster.submit(json!({"retries": 9, "instances": 2}));
    (0..4).for_each(|_| cluster.end(job, 0, Outcome::Exited(1)));
    cluster.end(job, 1, Outcome::Exited(0));
    assert_eq!(Vec::from_iter(cluster.why(job).reasons.into_iter().map(|reason| reason.code)), ["backoff"]);
    assert_eq!(cluster.restart(job, None, true).unwrap().affected, 1);
    assert_eq!(cluster.tasks(job).to_string(), "1 running, 1 succeeded");
}

/// For this many tenths of a second, each run fails at once if `fails` says so, and otherwise succeeds after `length`.
fn run_for(cluster: &mut Cluster, tenths: u64, length: Duration, fails: impl Fn(&str, u32) -> bool) {
    for _ in 0..tenths {
        loop {
            let is_due = |run: &&keirin_model::record::RunRecord| {
                fails(&run.site.host, run.id.task.index) || cluster.now - run.placed >= length
            };
            let Some(run) = cluster.live_runs().find(is_due).cloned() else { break };
            let (job, index) = (run.id.task.job, run.id.task.index);
            cluster.end(job, index, Outcome::Exited(fails(&run.site.host, index).into()));
        }
        cluster.advance(Duration(100));
    }
}

fn states(cluster: &mut Cluster) -> Vec<HostState> {
    cluster.listed_hosts().iter().map(|host| host.state).collect()
}

#[test]
fn a_retry_goes_to_each_other_host_before_it_comes_back() {
    for file in [json!({"retries": 3}), json!({"retries": 3, "instances": 2, "gang": true})] {
        let mut cluster = Cluster::new(&[cores(2), cores(3), cores(4)]);
        let job = cluster.submit(file);
        for _ in 0..3 {
            cluster.end(job, 0, Outcome::Exited(1));
            cluster.obey_kills();
        }
        assert_eq!(Vec::from_iter(cluster.runs_of(job, 0).map(|run| &*run.site.host)), ["h0", "h1", "h2", "h0"]);
    }
}

#[test]
fn a_retry_waits_only_a_little_for_a_host_that_stays_full() {
    let mut cluster = Cluster::new(&[cores(1), cores(1)]);
    let [job, _] = [(); 2].map(|()| cluster.submit(json!({"retries": 1})));
    cluster.end(job, 0, Outcome::Exited(1));
    cluster.advance(Duration(9999));
    assert_eq!(cluster.tasks(job).pending, 1);
    cluster.advance(Duration(1));
    assert_eq!(cluster.tasks(job).running, 1);
}

#[test]
fn a_broken_host_is_rested_and_costs_no_task_its_retries_whether_the_good_runs_are_short_or_long() {
    for length in [Duration(300), Duration::seconds(12)] {
        let mut cluster = Cluster::new(&[cores(2); 3]);
        let job = cluster.submit(json!({"instances": 60, "retries": 3}));
        run_for(&mut cluster, 90, length, |host, _| host == "h0");
        assert_eq!(states(&mut cluster), [HostState::Closed, HostState::Up, HostState::Up]);
        assert!(cluster.listed_hosts()[0].message.as_ref().unwrap().contains("runs in a row failed here at once"));
        run_for(&mut cluster, 2500, length, |host, _| host == "h0");
        assert_eq!(cluster.state(job), JobState::Succeeded);
        assert_eq!(states(&mut cluster), [HostState::Up; 3]);
    }
}

#[test]
fn jobs_of_one_task_show_a_host_to_be_broken_by_their_retries_and_undrain_ends_its_rest() {
    let mut cluster = Cluster::new(&[cores(1), cores(2)]);
    for _ in 0..5 {
        cluster.submit(json!({"retries": 1}));
        run_for(&mut cluster, 3, Duration(100), |host, _| host == "h0");
    }
    assert_eq!(states(&mut cluster), [HostState::Closed, HostState::Up]);
    cluster.set_drain(json!({"hosts": ["h0"]}), false);
    assert_eq!(states(&mut cluster), [HostState::Up; 2]);
}

#[test]
fn no_host_is_blamed_for_tasks_that_fail_everywhere() {
    let patterns: [fn(u32) -> bool; 3] = [|_| true, |index| index % 2 == 0, |index| (50..150).contains(&index)];
    for fails in patterns {
        let mut cluster = Cluster::new(&[cores(2); 3]);
        let job = cluster.submit(json!({"instances": 200, "retries": 1}));
        run_for(&mut cluster, 300, Duration(300), |_, index| fails(index));
        assert_eq!(cluster.state(job), JobState::Failed);
        assert!(cluster.events.iter().all(|event| event.kind != keirin_model::EventKind::Warning));
    }
}
