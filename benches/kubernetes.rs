//! Binding 8,000 pods to 1,000 fake nodes, beside kube-scheduler and beside creating them already bound.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{process::Command, thread, time::Duration};

use keirin_bench::measure::{Target, median, memory, print_header, print_row, seconds};
use serde_json::Value;
use support::{
    Ran,
    kubernetes::{Kubernetes, SCRIPT},
    until,
};

const PODS: u32 = 8000;
const ROUNDS: usize = 3;

fn main() {
    assert!(Command::new(SCRIPT).arg("install").status().unwrap().success());
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [baseline(), keirin()].concat()).collect();
    let [scheduled, direct, ours, peak] = [0, 1, 2, 3].map(|figure| median(rounds.iter().map(|round| round[figure])));
    print_header();
    for (what, theirs, least) in [("kube-scheduler's", scheduled, 2.0), ("creating them directly", direct, 0.85)] {
        print_row(
            &format!("pods bound a second, over {what}"),
            &format!("{ours:.0} / {theirs:.0}"),
            ours / theirs,
            Target::AtLeast(least),
        );
    }
    print_row("the server's peak MiB meanwhile", "", peak, Target::AtMost(300.0));
}

fn baseline() -> [f64; 2] {
    let folder = tempfile::TempDir::new().unwrap();
    let output = Command::new(SCRIPT).arg("baseline").arg(folder.path()).arg(PODS.to_string()).output().unwrap();
    let figures: Value = serde_json::from_str(&Ran::from(output).exits(0).out).unwrap();
    ["kube_scheduler_pods_per_s", "direct_pods_per_s"].map(|key| figures[key].as_f64().unwrap())
}

/// From the submit until the API server has answered the last create.
fn keirin() -> [f64; 2] {
    let bed = Kubernetes::up("--no-kubelet --fake-nodes 1000");
    let sandbox = bed.sandbox("");
    until("the hosts", || sandbox.json("hosts").as_array().unwrap().len() == 1000);
    let taken = seconds(|| {
        sandbox.ok(&format!("submit -n {PODS} --cpu 0.1 --memory 128M -- sleep 600"));
        while sandbox.metric("keirin_kubernetes_pods_created_total{engine=\"new\"}") < f64::from(PODS) {
            thread::sleep(Duration::from_millis(200));
        }
    });
    let peak = memory(sandbox.server_pid().unwrap()).1;
    assert_eq!(bed.kubectl("get pods -o name --field-selector spec.nodeName!=").lines().count(), PODS as usize);
    [f64::from(PODS) / taken, peak]
}
