//! Gangs, overrides and controllers.

use std::collections::BTreeMap;

use keirin_model::{
    Duration,
    EndReason::*,
    Feature, JobState, Resources,
    engine::{Command, Launch, Outcome},
};
use serde_json::json;

use crate::rig::{Cluster, cores};

#[test]
fn each_task_of_a_gang_is_told_of_the_others_and_the_rest_are_independent() {
    let mut cluster = Cluster::new(&[cores(2), cores(2)]);
    let job = cluster.submit(json!({"instances": 5, "gang": 3, "overrides": {"1": {"env": {"MASTER_PORT": "1"}}}}));
    let launches = cluster
        .commands
        .iter()
        .filter_map(|command| if let Command::Launch(launch) = command { Some(launch) } else { None });
    let variables: Vec<BTreeMap<_, _>> = launches.map(|launch| launch.variables().into_iter().collect()).collect();
    let of = |task: usize| {
        ["RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "KEIRIN_PEERS"]
            .map(|name| variables[task].get(name).map_or("", String::as_str))
    };
    assert_eq!([of(1), of(2), of(3)], [["1", "1", "3", "h0", "h0,h0,h1"], ["2", "0", "3", "h0", "h0,h0,h1"], [""; 5]]);
    assert_eq!(variables[2]["MASTER_PORT"], cluster.run(job, 0).ports[0].first.to_string());
    assert!(!variables[1].contains_key("MASTER_PORT"));
}

#[test]
fn a_gang_that_restarts_is_admitted_whole_again_within_its_pools_limit() {
    let mut cluster = Cluster::new(&[cores(64)]);
    cluster.apply(json!([{"path": "/a", "limit": {"cpu": 48}}]));
    let gang =
        cluster.submit(json!({"pool": "/a", "instances": 3, "gang": true, "retries": 1, "resources": {"cpu": 16}}));
    (0..2).for_each(|index| cluster.end(gang, index, Outcome::Exited(0)));
    let other = cluster.submit(json!({"pool": "/a", "resources": {"cpu": 16}}));
    cluster.end(gang, 2, Outcome::Exited(1));
    cluster.restart_server();
    assert_eq!((cluster.tasks(gang).pending, cluster.pool("/a").allocation.cpu), (3, 16_000));
    cluster.end(other, 0, Outcome::Exited(0));
    assert_eq!((cluster.tasks(gang).running, cluster.pool("/a").allocation.cpu), (3, 48_000));
}

#[test]
fn a_gang_spends_its_retries_together_and_fails_together() {
    let mut cluster = Cluster::new(&[cores(4)]);
    let job = cluster.submit(json!({"instances": 3, "gang": true, "retries": 1}));
    cluster.end(job, 0, Outcome::Exited(1));
    // It crashes for want of its peer, which is not a second failure.
    cluster.end(job, 1, Outcome::Exited(1));
    cluster.obey_kills();
    cluster.end(job, 2, Outcome::Exited(1));
    cluster.obey_kills();
    assert_eq!(cluster.history(job, 1), [(1, Some(GangRestart)), (2, Some(GangFailed))]);
    assert_eq!((cluster.state(job), cluster.message(job)), (JobState::Failed, "task 2: exited with code 1"));
}

#[test]
fn a_task_that_is_refused_or_never_starts_takes_its_gang_back_to_the_queue() {
    let mut cluster = Cluster::new(&[cores(2)]);
    cluster.starts_at_once = false;
    let job = cluster.submit(json!({"instances": 2, "gang": true}));
    cluster.end(job, 1, Outcome::Refused);
    assert_eq!(
        (cluster.tasks(job).to_string(), cluster.why(job).reasons[0].code.as_str()),
        ("1 pending, 1 stopping".to_owned(), "gang_stopping")
    );
    cluster.obey_kills();
    cluster.advance(Duration::minutes(11));
    cluster.obey_kills();
    assert_eq!((cluster.tasks(job).starting, cluster.run(job, 0).attempt, cluster.run(job, 1).attempt), (2, 3, 3));
}

#[test]
fn the_rest_of_a_gang_carries_on_without_a_task_that_was_killed_while_it_waited() {
    let mut cluster = Cluster::new(&[cores(2)]);
    let job = cluster.submit(json!({"instances": 3, "gang": true}));
    assert_eq!(cluster.why(job).reasons[0].code, "never_fits");
    cluster.kill(job, Some("1")).unwrap();
    assert_eq!(cluster.tasks(job).to_string(), "2 running, 1 killed");
}

#[test]
fn a_gang_is_evicted_whole_and_comes_back_whole() {
    let mut cluster = Cluster::new(&[cores(2), cores(2)]);
    cluster.apply(json!([{"path": "/a"}, {"path": "/b", "reservation": {"cpu": 1}}]));
    let gang = cluster.submit(json!({"pool": "/a", "instances": 4, "gang": true}));
    let owner = cluster.submit(json!({"pool": "/b"}));
    cluster.advance(Duration::seconds(30));
    cluster.obey_kills();
    assert_eq!((cluster.tasks(gang).pending, cluster.history(gang, 0)), (4, vec![(1, Some(Preempted))]));
    cluster.end(owner, 0, Outcome::Exited(0));
    assert_eq!(cluster.tasks(gang).running, 4);
}

#[test]
fn a_controllers_outcome_is_the_jobs_once_all_tasks_have_ended() {
    for (chief, worker, state) in [(0, 1, JobState::Succeeded), (1, 0, JobState::Failed)] {
        let mut cluster = Cluster::new(&[cores(2)]);
        let job = cluster.submit(json!({"instances": 2, "overrides": {"0": {"controller": true}}}));
        cluster.end(job, 0, Outcome::Exited(chief));
        assert_eq!(cluster.state(job), JobState::Running);
        cluster.end(job, 1, Outcome::Exited(worker));
        assert_eq!(cluster.state(job), state);
    }
}

#[test]
fn an_override_changes_only_what_it_names() {
    let host = keirin_model::Resources { slack: 8000, ..cores(1) };
    let mut cluster = Cluster::with(&[host], |cluster| {
        cluster.engine.features =
            [keirin_model::Feature::NoImage, keirin_model::Feature::Revocable].into_iter().collect()
    });
    let job = cluster.submit(json!({"instances": 4, "revocable": true, "resources": {"memory": "1G"}, "overrides": {"1-2": {"resources": {"cpu": 2}}}}));
    let held = [0, 1, 2, 3].map(|index| cluster.run(job, index).resources.to_string());
    assert_eq!(held, [1, 2, 2, 1].map(|cpu| format!("1GiB memory, {cpu} revocable cpu")));
}

/// Of a gang that fills hosts with so many GPUs, one to a task unless `keys` say otherwise.
fn launches_on(gpus: &[u64], keys: serde_json::Value) -> Vec<Launch> {
    let hosts: Vec<_> = gpus.iter().map(|gpus| Resources { gpu: gpus * 1000, ..cores(64) }).collect();
    let mut cluster = Cluster::with(&hosts, |cluster| {
        cluster.engine.features = cluster.engine.features.with(Feature::GpuFractions, true).with(Feature::Image, true);
    });
    let mut job = json!({"instances": gpus.iter().sum::<u64>(), "gang": true, "resources": {"gpu": 1}});
    job.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    cluster.submit(job);
    let launch = |command| if let Command::Launch(launch) = command { Some(launch) } else { None };
    cluster.commands.into_iter().filter_map(launch).collect()
}

#[test]
fn the_device_at_a_ranks_local_rank_is_its_own_and_nodes_are_of_one_size() {
    let cases = [
        (&[4][..], json!({}), 4),
        (&[3, 1], json!({}), 1),
        (&[4], json!({"image": "a"}), 1),
        (&[4], json!({"resources": {"gpu": 0.5}}), 1),
        (&[4], json!({"instances": 2, "resources": {"gpu": 2}}), 1),
    ];
    for (gpus, keys, node_size) in cases {
        let launches = launches_on(gpus, keys.clone());
        assert!(launches.len() > 1);
        for (rank, launch) in launches.iter().enumerate() {
            let variables: BTreeMap<_, _> = launch.variables().into_iter().collect();
            let number = |name: &str| variables[name].parse::<usize>().unwrap();
            assert_eq!((number("RANK"), number("LOCAL_WORLD_SIZE")), (rank, node_size), "{gpus:?} {keys}");
            assert_eq!(number("NODE_RANK") * node_size + number("LOCAL_RANK"), rank);
            assert_eq!(number("GROUP_WORLD_SIZE") * node_size, number("WORLD_SIZE"));
            assert_eq!(launch.visible_gpus()[number("LOCAL_RANK")], launch.gpus[0]);
        }
    }
}

#[test]
fn a_gang_that_sets_its_own_local_rank_sees_only_its_own_devices() {
    let launches = launches_on(&[2], json!({"env": {"LOCAL_RANK": "0"}}));
    assert_eq!(launches.iter().map(Launch::visible_gpus).collect::<Vec<_>>(), [[0], [1]]);
}
