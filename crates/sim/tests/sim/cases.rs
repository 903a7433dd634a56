//! Public data: Peloton's entitlement cases, a real machine's job log, and a GPU cluster's trace.

use std::{collections::BTreeMap, fs, path::PathBuf};

use keirin_files::{LARGEST_WORKLOAD, Source, Trace};
use keirin_model::{
    Feature, Incarnation, JobSpec, Lock, Policy, Resource, Resources, Submission, Time,
    engine::{EngineId, EngineInfo, HostReport, Report},
    record::{Setting, Snapshot},
};
use keirin_scheduler::{Input, Query, Request, Scheduler};
use serde_json::{Value, json};

const KEYS: [(&str, Resource, f64); 4] = [
    ("cpu", Resource::Cpu, 1000.0),
    ("memory_mb", Resource::Memory, 1_048_576.0),
    ("disk_mb", Resource::Disk, 1_048_576.0),
    ("gpu", Resource::Gpu, 1000.0),
];

fn cases(folder: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("KEIRIN_CASES").expect("KEIRIN_CASES names the folder of test data")).join(folder)
}

/// A part of a case's amounts, as a file gives them.
fn amounts(case: &Value, parts: f64) -> Value {
    let part = |key: &str| case[key].as_f64().unwrap_or(0.0) / parts;
    json!({"cpu": part("cpu"), "memory": format!("{}M", part("memory_mb")), "disk": format!("{}M", part("disk_mb")), "gpu": part("gpu")})
}

/// Its pools come from the store, since some of the trees could not be applied.
fn scheduler_for(case: &Value) -> Scheduler {
    let pool = |pool: &Value| {
        let share = json!({"cpu": pool["share"]["cpu"], "memory": pool["share"]["memory_mb"], "disk": pool["share"]["disk_mb"], "gpu": pool["share"]["gpu"]});
        let (reservation, limit) = (amounts(&pool["reservation"], 1.0), amounts(&pool["limit"], 1.0));
        let spec = json!({"path": pool["path"], "reservation": reservation, "limit": limit, "share": share, "static": pool["static"] == true});
        Setting::Pool(serde_json::from_value(spec).unwrap())
    };
    let stored =
        Snapshot { settings: case["pools"].as_array().unwrap().iter().map(pool).collect(), ..Snapshot::default() };
    let engine = EngineInfo {
        features: [Feature::NoImage, Feature::Revocable, Feature::GpuFractions].into_iter().collect(),
        ..EngineInfo::new("engine".parse().unwrap())
    };
    let mut scheduler = Scheduler::new(Time(0), Incarnation(0), &Policy::default(), vec![engine], stored);
    scheduler.handle(Time(0), Request::SetLock { lock: Lock::Launches, is_locked: true });
    for (key, is_revocable) in [("demand", false), ("revocable_demand", true)] {
        for (pool, demand) in case[key].as_object().into_iter().flatten().filter(|(_, demand)| demand["cpu"] != 0) {
            let job =
                json!({"command": "work", "pool": pool, "revocable": is_revocable, "resources": amounts(demand, 1.0)});
            scheduler
                .handle(Time(0), Request::submit(Submission::from(serde_json::from_value::<JobSpec>(job).unwrap())))
                .into_job()
                .unwrap();
        }
    }
    let slack = Resources { slack: case["revocable_capacity"]["cpu"].as_u64().unwrap_or(0) * 1000, ..Resources::ZERO };
    let capacity = serde_json::from_value::<keirin_model::Amounts>(amounts(&case["capacity"], 1.0)).unwrap().or(slack);
    for report in [Report::Connected, Report::Host(HostReport::new("host".into(), BTreeMap::new(), capacity))] {
        scheduler.handle(Time(0), Input::report(EngineId(0), report));
    }
    scheduler.handle(Time(0), Request::RefreshEntitlements);
    scheduler
}

#[test]
#[ignore = "needs outside data"]
fn entitlements_are_exactly_max_min_fair() {
    let files = fs::read_dir(cases("entitlement"))
        .unwrap()
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "json"));
    let mut compared = 0;
    for file in files {
        let case: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        for pool in scheduler_for(&case).query(Time(0), Query::Pools).into_pools() {
            let revocable = Resources { cpu: pool.revocable_entitlement.slack, ..pool.revocable_entitlement };
            // A static pool is entitled to its reservation even where it has no use for it.
            let usable = if pool.is_static { pool.entitlement.least(pool.demand) } else { pool.entitlement };
            for (expected, ours) in [
                (&case["max_min_usable"][&*pool.path], usable),
                (&case["expected_revocable_usable"][&*pool.path], revocable),
            ] {
                for (key, resource, unit) in KEYS.into_iter().filter(|_| expected.is_object()) {
                    let ours = ours[resource] as f64 / unit;
                    assert!(
                        (ours - expected[key].as_f64().unwrap()).abs() < 0.01,
                        "{}: {} has {ours} {key}, not {}",
                        file.display(),
                        pool.path,
                        expected[key]
                    );
                    compared += 1;
                }
            }
        }
    }
    assert!(compared > 100);
}

#[test]
#[ignore = "needs outside data"]
fn on_the_kth_log_slowdown_beats_easy_backfilling_and_no_job_waits_much_longer() {
    const EASYS_LONGEST_WAIT: f64 = 262_194.0;
    let trace = Trace::read(&Source::open(&cases("swf").join("KTH-SP2.swf"), LARGEST_WORKLOAD).unwrap()).unwrap();
    let report = keirin_sim::simulate(trace.scenario).unwrap();
    assert_eq!((trace.dropped, report.summary.runs_started, report.summary.violations), (8, 28_481, 0));
    assert!(
        report.summary.mean_bounded_slowdown <= 70.0 && report.summary.max_wait_seconds <= 1.5 * EASYS_LONGEST_WAIT,
        "{:?}",
        report.summary
    );
    crate::golden::check("kth", [(0, &report)]);
}

#[test]
#[ignore = "needs KEIRIN_CASES"]
fn on_alibabas_trace_more_gpus_are_allocated_than_by_fragmentation_gradient_descent() {
    let [nodes, pods] = ["openb_node_list_gpu_node.csv", "openb_pod_list_default.csv"]
        .map(|file| Source::open(&cases("openb").join(file), LARGEST_WORKLOAD).unwrap());
    let reports = Vec::from_iter((42..52).map(|seed| {
        (seed, keirin_sim::pack(keirin_files::GpuTrace::read(&nodes, &pods).unwrap(), Some(1.3), seed).unwrap())
    }));
    let mean = reports.iter().map(|(_, report)| report.summary.gpu_allocated_percent).sum::<f64>() / 10.0;
    assert!(mean >= 95.4 && reports.iter().all(|(_, report)| report.summary.violations == 0), "{mean}");
    crate::golden::check("openb", reports.iter().map(|(seed, report)| (*seed, report)));
}
