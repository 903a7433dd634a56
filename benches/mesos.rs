//! The Mesos engine: on the real test bed beside a bare framework, and against a scripted master of 10,000 agents.
//!
//! `cargo bench --bench mesos -- --scripted` leaves out the test bed.

#[path = "../tests/support/mod.rs"]
mod support;

use keirin_bench::measure::{Target, median, memory, print_header, print_row, seconds};
use serde_json::{Value, json};
use support::{Sandbox, bed::Bed, scripted::ScriptedMaster, until};

const ROUNDS: usize = 3;

fn main() {
    print_header();
    if !std::env::args().any(|argument| argument == "--scripted") {
        real_bed("offers every 50 ms", "--fast", 160);
        real_bed("offers every second", "", 80);
    }
    for cores in [8, 1] {
        scripted(cores);
    }
}

fn real_bed(timing: &str, option: &str, tasks: u32) {
    let bed = Bed::up(&format!("{option} --agents 2 --resources 'cpus:4;mem:4096'"));
    let (sandbox, master) = (bed.sandbox(""), bed.masters().remove(0));
    sandbox.ok("run -- /bin/true");
    // Dropping it closes the stream, which ends the framework.
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let rate = |work: &dyn Fn()| {
        until("all to be quiet", || {
            bed.list("GET_AGENTS", "agents").iter().all(|agent| agent["offered_resources"].is_null())
        });
        f64::from(tasks) / seconds(work)
    };
    let bare = || runtime().block_on(bare_framework(&master, tasks));
    let keirin = || drop(sandbox.ok(&format!("submit --wait -n {tasks} -- /bin/true")));
    // In turns, so that a slow spell of the machine hits both.
    let (theirs, ours): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| (rate(&bare), rate(&keirin))).unzip();
    let (theirs, ours) = (median(theirs), median(ours));
    let measure = format!("real Mesos, {timing}: tasks a second, over a bare framework's");
    print_row(&measure, &format!("{ours:.1} / {theirs:.1}"), ours / theirs, Target::AtLeast(0.9));
}

/// Fills each offer with tasks and acknowledges each update, with no store.
async fn bare_framework(master: &str, tasks: u32) {
    let client = keirin_engine::http_client().build().unwrap();
    let post = |call: &Value| client.post(format!("http://{master}/api/v1/scheduler")).json(call);
    let user = uzers::get_effective_username().unwrap().into_string().unwrap();
    let info = json!({"user": user, "name": "bare", "checkpoint": true});
    let mut stream = post(&json!({"type": "SUBSCRIBE", "subscribe": {"framework_info": info}})).send().await.unwrap();
    let stream_id = stream.headers()["mesos-stream-id"].clone();
    let call = async |framework: &Value, kind: &str, part: Value| {
        let call = json!({"framework_id": framework, "type": kind, kind.to_lowercase(): part});
        post(&call).header("mesos-stream-id", &stream_id).send().await.unwrap().error_for_status().unwrap();
    };
    let (mut buffer, mut framework, mut launched, mut finished) = (String::new(), Value::Null, 0, 0);
    while finished < tasks {
        let record = buffer
            .split_once('\n')
            .and_then(|(length, rest)| Some((length.len() + 1, rest.get(..length.parse().ok()?)?)));
        let Some((start, record)) = record else {
            buffer += str::from_utf8(&stream.chunk().await.unwrap().unwrap()).unwrap();
            continue;
        };
        let event: Value = serde_json::from_str(record).unwrap();
        buffer.drain(..start + record.len());
        if event["type"] == "SUBSCRIBED" {
            framework = event["subscribed"]["framework_id"].clone();
        }
        for offer in event["offers"]["offers"].as_array().into_iter().flatten() {
            let cpus = offer["resources"].as_array().unwrap().iter().find(|entry| entry["name"] == "cpus");
            let count =
                (cpus.map_or(0.0, |cpus| cpus["scalar"]["value"].as_f64().unwrap()) as u32).min(tasks - launched);
            let scalar = |name, value| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}});
            let infos = (launched..launched + count).map(|number| {
                json!({
                    "name": "true", "task_id": {"value": number.to_string()}, "agent_id": offer["agent_id"],
                    "resources": [scalar("cpus", 1), scalar("mem", 256)],
                    "command": {"shell": false, "value": "/bin/true", "arguments": ["/bin/true"]},
                })
            });
            let launch = json!({"type": "LAUNCH", "launch": {"task_infos": Value::from_iter(infos)}});
            call(
                &framework,
                "ACCEPT",
                json!({"offer_ids": [offer["id"]], "operations": [launch], "filters": {"refuse_seconds": 0}}),
            )
            .await;
            launched += count;
        }
        let status = &event["update"]["status"];
        if status["uuid"].is_string() {
            assert_ne!(status["state"], "TASK_FAILED");
            finished += u32::from(status["state"] == "TASK_FINISHED");
            call(
                &framework,
                "ACKNOWLEDGE",
                json!({"agent_id": status["agent_id"], "task_id": status["task_id"], "uuid": status["uuid"]}),
            )
            .await;
        }
    }
}

fn scripted(cores: u32) {
    const TASKS: u64 = 300_000;
    let master = ScriptedMaster::start(10_000, cores);
    let sandbox = Sandbox::with_config(&master.config());
    sandbox.ok("submit --wait -- work");
    let took = seconds(|| {
        sandbox.ok(&format!("submit --wait -n {TASKS} -- work"));
        until("the last acknowledgement", || master.state().finished == TASKS + 1);
    });
    assert_eq!(master.state().launched, TASKS + 1);
    let measure = format!("scripted master, 10,000 agents of {cores} cores: launches a second");
    print_row(&measure, &format!("{TASKS} in {took:.1} s"), TASKS as f64 / took, Target::AtLeast(10_000.0));
    print_row("the server's peak MiB meanwhile", "", memory(sandbox.server_pid().unwrap()).1, Target::AtMost(953.0));
}
