//! Jobs that are made at each tick.

use keirin_model::{Duration, JobId, engine::Outcome};
use serde_json::json;

use crate::rig::{Cluster, cores};

fn at(time: &str, schedule: &str) -> Cluster {
    let mut cluster = Cluster::with(&[cores(1)], |cluster| cluster.now = time.parse().unwrap());
    cluster.submit(json!({"name": "nightly", "schedule": schedule, "timezone": "America/New_York"}));
    cluster
}

/// When each job was made, from the day to the minute, in UTC.
fn ticks(cluster: &Cluster) -> Vec<String> {
    cluster.store.jobs.values().skip(1).map(|job| job.progress.submitted.to_string()[8..16].to_owned()).collect()
}

fn run_for(cluster: &mut Cluster, hours: u64) {
    for _ in 0..hours * 6 {
        cluster.advance(Duration::minutes(10));
        let live: Vec<_> = cluster.live_runs().map(|run| run.id.task.job).collect();
        live.into_iter().for_each(|job| cluster.end(job, 0, Outcome::Exited(0)));
    }
}

#[test]
fn a_time_that_is_skipped_or_comes_twice_fires_once() {
    for (start, schedule, expected) in [
        ("2026-03-07T00:00:00Z", "0 2 * * *", ["07T07:00", "08T07:00", "09T06:00"]),
        ("2026-10-31T00:00:00Z", "30 1 * * *", ["31T05:30", "01T05:30", "02T06:30"]),
    ] {
        let mut cluster = at(start, schedule);
        run_for(&mut cluster, 72);
        assert_eq!(ticks(&cluster), expected);
    }
}

#[test]
fn a_tick_fires_once_across_restarts_and_a_clock_that_is_stepped_back() {
    let mut cluster = at("2026-01-01T00:30:00Z", "0 * * * *");
    run_for(&mut cluster, 1);
    cluster.now = cluster.now - Duration::minutes(45);
    cluster.restart_server();
    run_for(&mut cluster, 2);
    assert_eq!(ticks(&cluster), ["01T01:00", "01T02:00"]);
}

#[test]
fn a_change_to_a_schedule_after_the_clock_was_stepped_back_repeats_no_tick() {
    let mut cluster = at("2026-01-01T00:30:00Z", "0 * * * *");
    run_for(&mut cluster, 1);
    cluster.now = cluster.now - Duration::minutes(45);
    cluster.restart_server();
    cluster.submit(json!({"name": "nightly", "schedule": "0 * * * *"}));
    run_for(&mut cluster, 2);
    assert_eq!(ticks(&cluster), ["01T01:00", "01T02:00"]);
}

#[test]
fn missed_ticks_make_one_job_and_a_tick_is_skipped_while_the_last_job_goes_on() {
    let mut cluster = at("2026-01-01T00:30:00Z", "0 * * * *");
    cluster.now = cluster.now + Duration::minutes(300);
    cluster.restart_server();
    cluster.advance(Duration::minutes(60));
    assert_eq!(ticks(&cluster), ["01T05:30"]);
    assert_eq!(cluster.message(JobId(1)), "a tick was skipped, because job 2 has not ended");
    cluster.kill(JobId(1), None).unwrap();
    run_for(&mut cluster, 5);
    assert_eq!(ticks(&cluster).len(), 1);
}

#[test]
fn a_tick_is_skipped_while_any_earlier_job_runs_again() {
    let mut cluster = at("2026-01-01T00:30:00Z", "0 * * * *");
    run_for(&mut cluster, 2);
    cluster.restart(JobId(2), None, false).unwrap();
    cluster.advance(Duration::minutes(60));
    assert_eq!(cluster.message(JobId(1)), "a tick was skipped, because job 2 has not ended");
}
