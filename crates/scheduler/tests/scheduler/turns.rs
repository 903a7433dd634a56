//! Owners, past use, budgets and timeouts, through restarts and changes to their pools.

use keirin_model::{Duration, EvictFor, JobId, JobSpec, JobState, Submission, engine::Outcome};
use keirin_scheduler::{NewJob, Refusal, Request};
use serde_json::{Value, json};

use crate::rig::{Cluster, cores};

fn submit_as(cluster: &mut Cluster, owner: &str, mut file: Value) -> JobId {
    file["command"] = json!("work");
    let mut new = NewJob::from(Submission::from(serde_json::from_value::<JobSpec>(file).unwrap()));
    new.submitter.name = owner.to_owned();
    let job = cluster.scheduler.handle(cluster.now, Request::submit(new)).into_job().unwrap();
    cluster.settle();
    job.id
}

fn lab(count: u64) -> Cluster {
    let mut cluster = Cluster::with(&[cores(count)], |cluster| {
        cluster.policy.fairness.half_life = Some(Duration::minutes(24 * 60));
        cluster.policy.preemption.evict_for = Some(EvictFor::Reservations);
    });
    cluster.apply(json!([{"path": "/default", "fair_by": "owner"}]));
    cluster
}

fn past_use(cluster: &mut Cluster) -> Vec<(String, u64)> {
    cluster.pool("/default").owners.into_iter().map(|owner| (owner.name, owner.past_use.unwrap().cpu)).collect()
}

#[test]
fn past_use_halves_in_a_half_life_survives_a_restart_and_is_given_by_why() {
    let mut cluster = lab(4);
    let first = submit_as(&mut cluster, "ada", json!({"resources": {"cpu": 4}}));
    cluster.advance(Duration::minutes(24 * 60));
    cluster.restart_server();
    assert_eq!(past_use(&mut cluster), [("ada".to_owned(), 2000)]);
    cluster.end(first, 0, Outcome::Exited(0));
    let blocker = submit_as(&mut cluster, "eve", json!({"resources": {"cpu": 4}}));
    cluster.advance(Duration::minutes(24 * 60));
    cluster.restart_server();
    assert_eq!(past_use(&mut cluster), [("ada".to_owned(), 1000), ("eve".to_owned(), 2000)]);

    let [again, new] = ["ada", "bob"].map(|owner| submit_as(&mut cluster, owner, json!({"resources": {"cpu": 4}})));
    let why = cluster.why(again);
    assert_eq!(
        why.reasons.iter().find(|reason| reason.code == "fair_share").unwrap().message,
        format!(
            "it is the turn of job {new}: bob in /default holds 0 cpu, and has held 0 cpu on average; \
             ada in /default holds 0 cpu, and has held 1 cpu on average"
        )
    );
    cluster.end(blocker, 0, Outcome::Exited(0));
    assert_eq!([again, new].map(|job| cluster.state(job)), [JobState::Pending, JobState::Running]);
}

#[test]
fn owners_can_be_made_to_take_turns_and_to_cease_to_while_their_jobs_run() {
    let mut cluster =
        Cluster::with(&[cores(2)], |cluster| cluster.policy.preemption.evict_for = Some(EvictFor::Nothing));
    let [ada, bob] = ["ada", "bob"].map(|owner| submit_as(&mut cluster, owner, json!({"instances": 9})));
    cluster.apply(json!([{"path": "/default", "fair_by": "owner"}]));
    cluster.end(ada, 0, Outcome::Exited(0));
    assert_eq!([ada, bob].map(|job| cluster.tasks(job).running), [1, 1]);
    assert_eq!(cluster.pool("/default").owners.iter().map(|owner| owner.pending).collect::<Vec<_>>(), [7, 8]);

    cluster.apply(json!([{"path": "/default"}]));
    cluster.end(bob, 0, Outcome::Exited(0));
    assert_eq!([ada, bob].map(|job| cluster.tasks(job).running), [2, 0]);
    assert_eq!(cluster.pool("/default").owners, []);
}

#[test]
fn a_spent_budget_stays_spent_through_a_restart_until_it_is_raised() {
    let mut cluster = Cluster::new(&[cores(2)]);
    cluster.apply(json!([{"path": "/a", "budget": {"cpu_hours": 3, "per": "week"}}]));
    let job = cluster.submit(json!({"pool": "/a", "instances": 2, "resources": {"cpu": 2}}));
    cluster.advance(Duration::minutes(120));
    cluster.end(job, 0, Outcome::Exited(0));
    cluster.restart_server();
    assert_eq!((cluster.tasks(job).pending, cluster.why(job).reasons[0].code.as_str()), (1, "budget"));
    let spent = cluster.pool("/a").spent.unwrap();
    // The first of January 1970 was a Thursday.
    assert_eq!((spent.cpu_hours.0, spent.until.0), (4.0, Duration::minutes(4 * 24 * 60).0 as i64));

    cluster.apply(json!([{"path": "/a", "budget": {"cpu_hours": 5, "per": "week"}}]));
    assert_eq!(cluster.tasks(job).running, 1);
}

#[test]
fn a_batch_job_gets_its_pools_default_timeout_and_no_more_than_the_lowest_maximum() {
    let mut cluster = Cluster::new(&[cores(8)]);
    cluster.apply(json!([
        {"path": "/a", "max_timeout": "2h"},
        {"path": "/a/x", "default_timeout": "10m", "max_timeout": "9h"},
        {"path": "/a/y"},
    ]));
    let mut timeout = |file| {
        let job = cluster.try_submit(file)?;
        Ok(cluster.store.jobs[&job].definition.spec.timeout.map(|timeout| timeout.0 / 60_000))
    };
    assert_eq!(timeout(json!({"pool": "/a/x"})), Ok(Some(10)));
    assert_eq!(timeout(json!({"pool": "/a/x", "timeout": "1h"})), Ok(Some(60)));
    assert_eq!(timeout(json!({"pool": "/a/y"})), Ok(Some(120)));
    assert_eq!(timeout(json!({"name": "web", "pool": "/a/y", "kind": "service"})), Ok(None));
    assert!(matches!(timeout(json!({"pool": "/a/x", "timeout": "3h"})), Err(Refusal::TimeoutTooLong { .. })));
}

#[test]
fn a_job_that_has_ended_is_not_restarted_past_a_newer_max_timeout() {
    let mut cluster = Cluster::new(&[cores(8)]);
    let jobs = [json!({}), json!({"timeout": "2h"}), json!({"timeout": "1h"})].map(|file| cluster.submit(file));
    for job in jobs {
        cluster.end(job, 0, Outcome::Exited(0));
    }
    cluster.apply(json!([{"path": "/default", "max_timeout": "1h"}]));
    assert_eq!(jobs.map(|job| cluster.restart(job, None, false).is_ok()), [false, false, true]);
}
