//! Where tasks go.

use keirin_model::{Duration, Feature, Resources, engine::Outcome};
use keirin_scheduler::Request;
use serde_json::{Value, json};

use crate::rig::{Cluster, cores};

/// `h0` and `h1` are in zone a, and `h2` and `h3` in zone b. The odd ones have disks that spin.
fn zoned() -> Cluster {
    Cluster::with(&[cores(4); 4], |cluster| {
        for (number, host) in cluster.hosts.iter_mut().enumerate() {
            host.labels.extend(
                [("zone", ["a", "b"][number / 2]), ("disk", ["ssd", "hdd"][number % 2])]
                    .map(|(key, value)| (key.into(), value.into())),
            );
        }
    })
}

fn place(cluster: &mut Cluster, instances: u32, placement: Value) -> String {
    let job = cluster.submit(json!({"instances": instances, "placement": placement}));
    cluster.places(job)
}

#[test]
fn each_key_of_placement_does_what_it_says() {
    for (placement, places) in [
        (json!({}), "h0 h0 h0 h0 h1"),
        (json!({"require": {"zone": ["b", "c"], "disk": "hdd"}}), "h3 h3 h3 h3"),
        (json!({"exclude": {"zone": "a", "disk": "ssd"}}), "h3 h3 h3 h3"),
        (json!({"prefer": {"zone": "b", "disk": "hdd"}}), "h3 h3 h3 h3 h1"),
        (
            json!({"any_of": [{"host": "h3"}, {"zone": "a", "exclude": {"disk": "hdd"}}], "max_per_host": 2}),
            "h0 h0 h3 h3",
        ),
        (json!({"spread": "zone"}), "h0 h2 h0 h2 h0"),
        (json!({"strategy": "spread"}), "h3 h2 h1 h0 h3"),
        (json!({"max_per_host": 1}), "h0 h1 h2 h3"),
    ] {
        assert_eq!(place(&mut zoned(), 5, placement.clone()), places, "{placement}");
    }
}

#[test]
fn rules_and_wishes_hold_where_labels_are_too_many_to_group_hosts_by() {
    let mut cluster = Cluster::with(&[cores(4); 3000], |cluster| {
        for (number, host) in cluster.hosts.iter_mut().enumerate() {
            host.labels.extend((0..12).map(|bit| (format!("bit{bit}"), (number >> bit & 1).to_string())));
            host.labels.insert("rack".into(), format!("r{}", number / 30));
        }
    });
    let mut numbers = |instances, placement| -> Vec<u32> {
        place(&mut cluster, instances, placement).split(' ').map(|host| host[1..].parse().unwrap()).collect()
    };
    let preferred = numbers(20, json!({"prefer": {"rack": ["r50", "r51", "r52"]}}));
    assert!(preferred.iter().all(|number| (1500..1590).contains(number)), "{preferred:?}");
    for bit in 0..12 {
        let chosen = numbers(5, json!({"require": {format!("bit{bit}"): "1"}}));
        assert_eq!(chosen.iter().filter(|&number| number >> bit & 1 == 1).count(), 5, "{bit}: {chosen:?}");
    }
    let mut in_racks = [0; 100];
    numbers(200, json!({"spread": "rack"})).into_iter().for_each(|number| in_racks[number as usize / 30] += 1);
    assert_eq!(in_racks, [2; 100]);
}

#[test]
fn a_gang_keeps_to_its_placement_within_one_step() {
    let mut cluster = zoned();
    let job = cluster
        .submit(json!({"instances": 2, "gang": true, "placement": {"spread": "zone", "exclude": {"disk": "ssd"}}}));
    assert_eq!(cluster.places(job), "h1 h3");
}

#[test]
fn other_tasks_labels_count_by_key_and_value_also_in_an_alternative() {
    let mut cluster = zoned();
    let beside = cluster.submit(json!({"placement": {"with": {"app": "db"}}}));
    cluster.submit(json!({"labels": {"app": "web"}, "placement": {"require": {"host": "h0"}}}));
    let db = cluster.submit(json!({"labels": {"app": "db"}, "placement": {"require": {"host": "h1"}}}));
    assert_eq!(cluster.places(beside), "h1");
    let apart = cluster.submit(
        json!({"instances": 4, "placement": {"require": {"zone": "a"}, "any_of": [{"apart_from": {"app": "db"}}]}}),
    );
    assert_eq!(cluster.places(apart), "h0 h0 h0");
    cluster.end(db, 0, Outcome::Exited(0));
    assert_eq!(cluster.places(apart), "h0 h0 h0 h1");
}

#[test]
fn operators_labels_outlive_the_server_and_an_exclusive_host_takes_only_those_that_name_it() {
    let mut cluster = zoned();
    let waiting = cluster.submit(json!({"placement": {"require": {"exclusive": "ml"}}}));
    assert_eq!(cluster.why(waiting).reasons[0].code, "constraint");
    cluster
        .scheduler
        .handle(
            cluster.now,
            Request::LabelHost {
                host: "h0".to_owned(),
                changes: [("exclusive".to_owned(), Some("ml".to_owned()))].into(),
            },
        )
        .into_host()
        .unwrap();
    cluster.settle();
    cluster.restart_server();
    assert_eq!(
        (cluster.places(waiting), place(&mut cluster, 5, json!({"require": {"zone": "a"}}))),
        ("h0".into(), "h1 h1 h1 h1".into())
    );
}

#[test]
fn a_pools_placement_holds_below_it_beside_the_jobs_own_and_follows_changes() {
    let mut cluster = zoned();
    cluster.apply(json!([{"path": "/a", "placement": {"require": {"zone": "b"}}}, {"path": "/a/x"}]));
    let job = cluster.submit(json!({"pool": "/a/x", "instances": 5, "placement": {"require": {"disk": "hdd"}}}));
    assert_eq!(cluster.places(job), "h3 h3 h3 h3");
    cluster.apply(json!([{"path": "/a"}]));
    assert_eq!(cluster.places(job), "h3 h3 h3 h3 h1");
}

#[test]
fn work_without_gpus_keeps_off_a_gpu_host_while_others_have_room_even_if_its_gpus_are_taken() {
    let mut cluster = Cluster::new(&[Resources { gpu: 1000, ..cores(2) }, cores(2)]);
    cluster.submit(json!({"resources": {"gpu": 1}}));
    assert_eq!(place(&mut cluster, 3, json!({})), "h1 h1 h0");
}

#[test]
fn fractions_share_one_device_and_never_add_up_to_more_than_it() {
    let host = Resources { gpu: 2000, ..cores(64) };
    let mut cluster = Cluster::with(&[host], |cluster| {
        cluster.engine.features = [Feature::NoImage, Feature::GpuFractions].into_iter().collect()
    });
    let whole = cluster.submit(json!({"resources": {"gpu": 1}}));
    let slices = cluster.submit(json!({"instances": 24, "resources": {"gpu": 0.043}}));
    assert_eq!(
        (cluster.tasks(slices).running, &cluster.run(whole, 0).gpus, &cluster.run(slices, 22).gpus),
        (23, &[0].into(), &[1].into())
    );

    cluster.kill(slices, None).unwrap();
    cluster.obey_kills();
    cluster.end(whole, 0, Outcome::Exited(0));
    let large = cluster.submit(json!({"instances": 3, "resources": {"gpu": 0.6}}));
    assert!(cluster.why(large).reasons[0].message.contains("parts of several devices"));
}

#[test]
fn a_run_that_is_evicted_for_a_task_that_must_be_apart_from_it_does_not_come_back_first() {
    let mut cluster = Cluster::new(&[cores(8)]);
    cluster.apply(json!([{"path": "/a", "reservation": {"cpu": 2}}, {"path": "/b"}]));
    let db = cluster.submit(json!({"pool": "/b", "labels": {"app": "db"}, "instances": 2}));
    let web =
        cluster.submit(json!({"pool": "/a", "resources": {"cpu": 2}, "placement": {"apart_from": {"app": "db"}}}));
    cluster.advance(Duration::seconds(31));
    assert_eq!(cluster.tasks(db).stopping, 2);
    cluster.end(db, 0, Outcome::Signalled(15));
    cluster.advance(Duration::seconds(2));
    assert_eq!((cluster.tasks(db).pending, cluster.tasks(db).stopping), (1, 1));
    cluster.obey_kills();
    assert_eq!(cluster.tasks(web).pending, 0);
}
