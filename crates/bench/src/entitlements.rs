//! Dividing a cluster among many pools.

use std::collections::BTreeMap;

use keirin_model::{
    Incarnation, JobSpec, Policy, Resources, Submission, Time,
    engine::{EngineId, EngineInfo, HostReport, Report},
};
use keirin_scheduler::{Input, Request, Scheduler};
use serde_json::json;

use crate::{
    Options,
    measure::{Target, median, print_row, seconds},
};

pub(crate) fn run(_: &Options) {
    entitlements("all siblings", |number| format!("/p{number}"));
    entitlements("four levels", |number| {
        format!("/a{}/b{}/c{}/p{number}", number % 10, number / 10 % 10, number / 100 % 10)
    });
}

/// Every pool wants more of every resource than it can get, with its own reservation and share.
fn entitlements(tree: &str, path: impl Fn(usize) -> String) {
    const POOLS: usize = 10_000;
    let engines = vec![EngineInfo::new("engine".parse().unwrap())];
    let mut scheduler = Scheduler::new(Time(0), Incarnation(0), &Policy::default(), engines, Default::default());
    let capacity = Resources { cpu: 100_000_000, memory: 1 << 47, disk: 1 << 47, gpu: 50_000_000, slack: 0 };
    for report in [Report::Connected, Report::Host(HostReport::new("host".into(), BTreeMap::new(), capacity))] {
        scheduler.handle(Time(0), Input::report(EngineId(0), report));
    }
    let pool =
        |number| json!({"path": path(number), "reservation": {"cpu": number % 7}, "share": 1 + number * 31 % 17});
    scheduler
        .handle(Time(0), Request::ApplyPools(serde_json::from_value((0..POOLS).map(pool).collect()).unwrap()))
        .into_done()
        .unwrap();
    for number in 0..POOLS {
        let resources = json!({"memory": "1G", "disk": "1G", "gpu": 1});
        let job = json!({"command": "work", "pool": path(number), "instances": 1 + number * 7919 % 101, "resources": resources});
        scheduler
            .handle(Time(0), Request::submit(Submission::from(serde_json::from_value::<JobSpec>(job).unwrap())))
            .into_job()
            .unwrap();
    }
    let millis =
        median((0..51).map(|_| 1000.0 * seconds(|| _ = scheduler.handle(Time(0), Request::RefreshEntitlements))));
    print_row(&format!("entitlements of 10,000 pools, {tree}, in ms"), "", millis, Target::AtMost(10.0));
}
