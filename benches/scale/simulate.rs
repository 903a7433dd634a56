//! `keirin simulate`, on a file as large as the large cluster.

use keirin_bench::{
    HOSTS, Options,
    measure::{Target, print_row, seconds},
    workload::{Workload, engine},
};
use serde_json::json;

use crate::support::Sandbox;

/// The binary, from reading the file to printing the report.
pub(crate) fn run(_: &Options) {
    let (sandbox, engine) = (Sandbox::bare(), engine(HOSTS));
    let mut workload = Workload::new(&engine);
    let amounts = |host: &keirin_model::engine::HostReport| json!({"cpu": host.capacity.cpu / 1000, "memory": format!("{}B", host.capacity.memory), "gpu": host.capacity.gpu / 1000});
    let zones = engine.declared_hosts.chunks(HOSTS / 10).flat_map(|zone| &zone[..10]);
    let hosts: Vec<_> =
        zones.map(|host| json!({"count": HOSTS / 100, "resources": amounts(host), "labels": host.labels})).collect();
    let job = |(number, job): (usize, keirin_model::JobSpec)| json!({"at": format!("{}s", number / 100), "duration": format!("{}s", 120 + number * 7 % 100), "pool": job.pool, "instances": job.instances, "gang": job.gang, "resources": job.resources, "placement": job.placement});
    let jobs: Vec<_> = std::iter::from_fn(|| workload.next_job()).enumerate().map(job).collect();
    sandbox.write("scenario.json", json!({"hosts": hosts, "pools": workload.pools, "jobs": jobs}).to_string());
    let mut lives = 0.0;
    let time = seconds(|| lives = sandbox.json("simulate scenario.json")["summary"]["runs_started"].as_f64().unwrap());
    print_row(
        "task lives a second, `keirin simulate` of a file of that size",
        &format!("{lives} in {time:.1} s"),
        lives / time,
        Target::None,
    );
}
