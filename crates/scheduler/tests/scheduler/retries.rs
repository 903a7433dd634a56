//! When and where a task that has failed runs again.

use keirin_model::{Duration, JobId, engine::Outcome};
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
