//! `keirin usage`.

use std::{thread, time::Duration};

use keirin_model::{Resources, TaskId, Time, record::Changes};
use serde_json::{Value, json};

use crate::support::{
    AWAIT_GO, Sandbox, finish,
    history::{add_job, add_run, end_run, take},
    until,
    usage::assert_equals_the_runs,
};

#[test]
fn usage_equals_the_runs_through_crashes_and_outlives_their_jobs() {
    let sandbox = Sandbox::new();
    sandbox.start_with_gpus(2, None);
    assert_eq!(sandbox.json("usage"), json!([]));
    sandbox.ok("submit -n 150 --cpu 0.5 --retries 1 --label team=a -- sh -c 'sleep 0.05; test $KEIRIN_ATTEMPT = 2'");
    for _ in 0..3 {
        thread::sleep(Duration::from_millis(150));
        sandbox.crash_server();
        sandbox.start_with_gpus(2, None);
    }
    sandbox.ok("wait 1");
    sandbox.ok("run --gpu 1 --mem 100M -- sleep 0.2");
    sandbox.keirin("run -- no-such-program").exits(127);
    let (runs, before) = (sandbox.json("runs"), sandbox.json("usage --by label:team"));
    for by in ["owner", "pool", "label:team"] {
        assert_equals_the_runs(&sandbox.json(&format!("usage --by {by}")), &runs);
    }
    assert_eq!(sandbox.column("usage --by label:team", "runs"), json!([2, 300]));

    sandbox.ok("server stop");
    sandbox.configure("retention: {age: 1s}");
    until("the jobs to go", || sandbox.json("jobs") == json!([]));
    assert_eq!(sandbox.json("usage --by label:team"), before);
}

#[test]
fn a_live_run_counts_so_far_and_a_period_cuts_it() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("submit --cpu 3.6 -- sh -c '{AWAIT_GO}'"));
    sandbox.await_tasks("1", "running", 1);
    // At 3.6 cores, each second is a thousandth of a CPU-hour.
    let seconds = |flags: &str| 1000.0 * sandbox.json(&format!("usage {flags}"))[0]["cpu_hours"].as_f64().unwrap();
    until("it to have run for a while", || seconds("") > 1.0);
    let started: Time = sandbox.json("runs 1")[0]["started"].as_str().unwrap().parse().unwrap();
    let [since, until] = [200, 700].map(|millis| started + keirin_model::Duration(millis));
    let period = format!("--since {since} --until {until}");
    assert!((seconds(&period) - 0.5).abs() < 1e-9);
    assert_eq!(sandbox.column("usage", "measured"), json!([null]));

    sandbox.write("go", "");
    sandbox.ok("wait 1");
    assert!((seconds(&period) - 0.5).abs() < 1e-9);
    for flags in [format!("--until {started}"), "--since 2100-01-01".to_owned(), "--pool /other".to_owned()] {
        assert_eq!(sandbox.json(&format!("usage {flags}")), json!([]), "{flags}");
    }
    sandbox.keirin("usage --since 1h --until 2h").exits(2).says("swap them");
    sandbox.keirin("usage --by colour").exits(2).says("label:KEY");
    sandbox.keirin("usage --csv --json").exits(2).says("choose one");
    sandbox.keirin("usage --svg no/such/folder.svg").exits(1).says("cannot write the chart");
}

#[test]
fn what_was_used_stands_beside_what_was_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.ok("run --cpu 4 --mem 2G -- sh -c 'head -c 20000000 /dev/zero | sha256sum'");
    let (run, item) = (&sandbox.json("runs 1")[0], &sandbox.json("usage")[0]);
    let figure = |value: &Value| value.as_f64().unwrap();
    let measured = &item["measured"];
    assert_eq!(
        (&measured["cpu_hours"], &measured["memory_gib_hours"]),
        (&item["cpu_hours"], &item["memory_gib_hours"])
    );
    assert!((figure(&measured["used_cpu_hours"]) * 3600.0 / figure(&run["cpu_seconds"]) - 1.0).abs() < 1e-9);
    let part = figure(&measured["peak_memory_gib_hours"]) / figure(&measured["memory_gib_hours"]);
    assert!((part * 2.0 * f64::from(1 << 30) - figure(&run["peak_memory"])).abs() < 1.0);
    assert!(sandbox.ok("usage").ends_with(&format!("({:.0}%)", 100.0 * part)));
}

#[test]
fn a_viewer_sees_each_owners_usage() {
    let sandbox = Sandbox::listening("");
    for (name, tasks) in [("ada", 1), ("bo", 2)] {
        sandbox.caller(name, "--role submitter").keirin(&format!("run -n {tasks} -- true")).exits(0);
    }
    let viewer = sandbox.caller("cy", "--role viewer");
    assert_equals_the_runs(&viewer.json("usage"), &viewer.json("runs"));
    let own = viewer.json("usage --owner bo");
    assert_eq!((own.as_array().unwrap().len(), &own[0]["key"], &own[0]["runs"]), (1, &json!("bo"), &json!(2)));
}

#[test]
fn users_text_stays_text_in_a_spreadsheet_and_in_the_chart() {
    let sandbox = Sandbox::new();
    let values = ["=1+1", " @SUM(A1)", "\t-2", "a;+3", "b,\"c\"\nd", "</text><script>&\u{ffff}"];
    for value in values {
        sandbox.write(
            "job.yaml",
            json!({"command": "sleep 0.02", "labels": {"<k>": value}}).to_string().replace('\u{ffff}', "\\uffff"),
        );
        sandbox.ok("run job.yaml");
    }
    let printed = sandbox.ok("usage --by label:<k> --csv --svg chart.svg");
    assert!(printed.starts_with("key,cpu_hours,gpu_hours,memory_gib_hours,runs,"));
    let rows = csv::Reader::from_reader(printed.as_bytes()).into_records();
    let mut keys = Vec::from_iter(rows.map(|row| row.unwrap()[0].to_owned()));
    keys.sort();
    assert_eq!(keys, ["' -2", "' @SUM(A1)", "'=1+1", values[5], "a;'+3", "b,\"c\" d"]);

    let areas = "import xml.dom.minidom as xml
for title in xml.parse('chart.svg').getElementsByTagName('title'): print(ascii(title.firstChild.data))";
    let titles = finish(sandbox.program("python3").args(["-c", areas]).spawn().unwrap()).exits(0).out;
    assert_eq!(titles.lines().count(), 1 + values.len(), "{titles}");
    assert!(titles.contains("'Usage by label:<k>'") && titles.contains(r"'</text><script>&\ufffd'"), "{titles}");
}

#[test]
fn the_server_folds_runs_into_totals_by_itself() {
    let (sandbox, mut changes) = (Sandbox::new(), Changes::default());
    let job = add_job(&mut changes, "ada", json!({}), Some(Time(1)));
    let core = Resources { cpu: 1000, ..Resources::ZERO };
    for index in 0..25_000 {
        let run = add_run(&mut changes, TaskId { job, index }, core, Time(0));
        end_run(run, Time(3_600_000), None);
    }
    let path = sandbox.home.join("keirin.db");
    keirin_store::Store::sqlite(&path).unwrap().commit(&take(&mut changes)).unwrap();
    sandbox.ok("run -- true");
    let store = rusqlite::Connection::open(path).unwrap();
    until("totals", || store.query_row("SELECT 1 FROM usage_totals", [], |_| Ok(())).is_ok());
    assert_eq!(sandbox.column("usage --owner ada", "cpu_hours"), json!([25_000.0]));
}
