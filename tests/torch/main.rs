//! Gangs of real PyTorch and Lightning, on the CPU, with a stand-in for the GPUs' driver. `KEIRIN_TORCH_PYTHON` names a
//! Python that has both.

#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;

use serde_json::Value;
use support::{Sandbox, bed::Bed};

const SCRIPTS: [&str; 2] = ["for_torchrun.py", "for_lightning.py"];

/// Gives the devices that the ranks would have taken.
fn train(sandbox: &Sandbox, size: u32, flags: &str, script: &str) -> BTreeSet<String> {
    let python =
        std::env::var("KEIRIN_TORCH_PYTHON").expect("KEIRIN_TORCH_PYTHON names a Python with PyTorch and Lightning");
    let script = format!("{}/tests/torch/{script}", env!("CARGO_MANIFEST_DIR"));
    let flags = format!("-n {size} --gang --gpu 1 --env GLOO_SOCKET_IFNAME=lo {flags}");
    let printed = sandbox.ok(&format!("run {flags} -- {python} {script}"));

    let ranks: Vec<Value> = printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let distinct = |key: &str| BTreeSet::from_iter(ranks.iter().map(|rank| rank[key].to_string()));
    assert_eq!(distinct("rank"), (0..size).map(|rank| rank.to_string()).collect(), "{printed}");
    // Each rank's gradient is its number, so this shows that all took part in the mean.
    assert!(ranks.iter().all(|rank| rank["mean_rank"] == f64::from(size - 1) / 2.0), "{printed}");
    distinct("device")
}

#[test]
#[ignore = "needs PyTorch and Lightning"]
fn on_one_host_each_rank_takes_a_device_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.start_with_gpus(4, Some("3,1,0"));
    for script in SCRIPTS {
        assert_eq!(Vec::from_iter(train(&sandbox, 3, "", script)), [r#""GPU-0""#, r#""GPU-1""#, r#""GPU-3""#]);
    }
}

#[test]
#[ignore = "needs PyTorch, Lightning and Mesos"]
fn on_hosts_with_two_ranks_and_one_each_takes_the_one_device_that_it_is_shown() {
    let bed = Bed::up("--agents 2 --fast --resources 'cpus:4;mem:8192;gpus:2'");
    let sandbox = bed.sandbox("");
    for script in SCRIPTS {
        // The variable stands in for the agent's isolator, which shows a task only its own device.
        assert_eq!(Vec::from_iter(train(&sandbox, 3, "--env CUDA_VISIBLE_DEVICES=own", script)), [r#""own""#]);
    }
    assert_eq!(
        BTreeSet::from_iter(sandbox.column("runs last", "host").as_array().unwrap().iter().map(Value::to_string)).len(),
        2
    );
}
