//! A rollout, and the replacement of a crashed instance, beside Nomad. It needs root.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{process::Command, thread, time::Duration};

use keirin_bench::measure::{Target, median, print_header, print_row, seconds};
use rustix::process::Signal;
use serde_json::{Value, json};
use support::{Ran, Sandbox};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testbed/peers");
/// The first backoff of both.
const BACKOFF_MS: f64 = 1000.0;

fn main() {
    assert!(Command::new(PEERS).args(["install", "nomad"]).status().unwrap().success());
    print_header();
    for batch in [1, 4] {
        let nomad = Command::new(PEERS).args(["service", "nomad", "--batch", &batch.to_string()]).output().unwrap();
        let nomad: Value = serde_json::from_str(&Ran::from(nomad).exits(0).out).unwrap();
        let [their_rollout, theirs] = ["rollout_seconds", "replacement_ms"].map(|key| nomad[key].as_f64().unwrap());
        let (rollout, ours) = keirin(batch);
        let row = |measure: &str, ours: f64, theirs: f64, target| {
            print_row(&format!("{measure}, over Nomad's"), &format!("{ours:.1} / {theirs:.1}"), ours / theirs, target)
        };
        row(
            &format!("seconds to roll out 20 instances, {batch} at a time"),
            rollout,
            their_rollout,
            Target::AtMost(1.0),
        );
        if batch == 1 {
            row("ms from a crash to the next process", ours, theirs, Target::None);
            row("the same, beyond the backoff", ours - BACKOFF_MS, theirs - BACKOFF_MS, Target::AtMost(0.5));
        }
    }
}

fn keirin(batch: u32) -> (f64, f64) {
    let sandbox = Sandbox::with_config("engines: [{name: box, type: local, resources: {cpu: 40}}]");
    let rollout = json!({"batch": batch, "healthy_for": "1s"});
    sandbox.write("web.json", json!({"name": "web", "kind": "service", "instances": 20, "command": "echo $$ >> pids; exec sleep 3600", "rollout": rollout}).to_string());
    sandbox.ok("submit web.json --wait");
    let rollout = seconds(|| drop(sandbox.ok("submit web.json --wait --env VERSION=1")));
    let replace = |pid| {
        let before = sandbox.read("pids");
        1000.0
            * seconds(|| {
                support::signal(pid, Signal::KILL);
                while sandbox.read("pids") == before {
                    thread::sleep(Duration::from_millis(1));
                }
            })
    };
    (rollout, median(sandbox.await_pids("pids", 40).into_iter().rev().take(11).map(replace)))
}
