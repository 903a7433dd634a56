//! Callers who ask too much, or too slowly.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
    thread,
};

use serde_json::{Value, json};

use crate::support::{Sandbox, exchange, finish, until};

const JOB: &str = r#"{"command": "sleep 600", "resources": {"cpu": 8}}"#;

#[test]
fn a_flood_of_submits_gets_429_and_keeps_out_neither_a_kill_nor_another_caller() {
    let sandbox = Sandbox::listening("limits: {requests_per_second: 5}");
    let (flooder, other) = (sandbox.caller("flooder", "--role submitter"), sandbox.caller("other", "--role submitter"));
    let refusal =
        std::iter::repeat_with(|| flooder.http("POST /v1/jobs", JOB)).find(|reply| reply.status != 201).unwrap();
    assert!(
        refusal.status == 429
            && refusal.head.contains("retry-after: 1")
            && refusal.body.contains("5 requests a second"),
        "{refusal:?}"
    );
    assert_eq!([flooder.http("POST /v1/jobs/1/kill", "").status, other.http("POST /v1/jobs", JOB).status], [200, 201]);

    let before = sandbox.metric("keirin_jobs_submitted_total");
    thread::scope(|threads| (0..12).for_each(|_| drop(threads.spawn(|| flooder.keirin("submit -- true").exits(0)))));
    assert_eq!(sandbox.metric("keirin_jobs_submitted_total"), before + 12.0);
}

#[test]
fn past_the_limit_of_live_jobs_a_submit_waits_for_room() {
    let sandbox = Sandbox::with_config("limits: {live_jobs: 1}");
    sandbox.ok("submit -- sleep 600");
    let waiting = sandbox.start("submit -- true");
    until("a refusal", || sandbox.metric("keirin_requests_refused_total{status=\"429\"}") > 2.0);
    sandbox.ok("kill 1");
    assert_eq!(finish(waiting).exits(0).says("limit of 1 live jobs").out, "2\n");
}

#[test]
fn connections_and_heads_have_limits_and_the_socket_stays_free() {
    let sandbox = Sandbox::listening("limits: {connections: 3}");
    let ada = sandbox.caller("ada", "--role viewer");
    assert_eq!(exchange(ada.connect(), "GET /v1/jobs", &format!("long: {}\r\n", "x".repeat(70_000)), "").status, 431);
    let silent = [(); 4].map(|()| ada.connect());
    let refusal = ada.http("GET /v1/jobs", "");
    assert!(refusal.status == 429 && refusal.body.contains("3 connections"), "{refusal:?}");
    assert_eq!(sandbox.json("jobs"), json!([]));
    drop(silent);
    ada.keirin("jobs").exits(0);
}

#[test]
fn readers_and_writers_that_stall_hold_nobody_up() {
    let sandbox = Sandbox::listening("");
    let ada = sandbox.caller("ada", "--role submitter");
    sandbox.ok("submit --wait -- head -c 2000000 /dev/zero");
    let stall = |request: &str, rest: &str| {
        let mut stream = ada.connect();
        stream
            .write_all(format!("{request} HTTP/1.1\r\nhost: keirin\r\n{}{rest}", ada.header()).repeat(10).as_bytes())
            .unwrap();
        stream
    };
    let _stalled: Vec<_> = (0..20)
        .map(|_| {
            [
                stall("GET /v1/jobs/1/tasks/0/logs", "\r\n"),
                stall("GET /v1/events?after=999999&wait=5m", "\r\n"),
                stall("POST /v1/jobs", "content-length: 99999\r\n\r\n"),
            ]
        })
        .collect();
    assert_eq!(ada.keirin("run -n 50 -- echo done").exits(0).out.lines().count(), 50);
}

/// A request on the socket, after which its caller falls silent.
fn begin(sandbox: &Sandbox, request: &str, rest: &[u8]) -> UnixStream {
    let mut stream = UnixStream::connect(sandbox.home.join("keirin.sock")).unwrap();
    stream.write_all(format!("{request} HTTP/1.1\r\nhost: keirin\r\n").as_bytes()).unwrap();
    stream.write_all(rest).unwrap();
    stream
}

/// Reads no more of a reply than its status.
fn status(mut stream: impl Read) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

fn submission_of(megabytes: usize) -> String {
    json!({"job": {"command": "true"}}).to_string() + &" ".repeat(megabytes << 20)
}

#[test]
fn uploads_that_declare_much_and_send_little_take_no_room() {
    let sandbox = Sandbox::new();
    sandbox.ok("hosts");
    let head = format!("content-length: {}\r\nexpect: 100-continue\r\n\r\n{{", 64 << 20);
    let stalled: Vec<_> = (0..20).map(|_| begin(&sandbox, "POST /v1/submissions", head.as_bytes())).collect();
    assert!(stalled.iter().all(|stream| status(stream) == 100));
    assert_eq!(sandbox.http("POST /v1/jobs", "", JOB).0, 201);
    assert_eq!(sandbox.http("POST /v1/submissions", "", &submission_of(8)).0, 201);
    assert_eq!(sandbox.metric("keirin_requests_refused_total{status=\"429\"}"), 0.0);
}

#[test]
fn uploads_that_stall_near_their_end_give_their_room_to_others() {
    let sandbox = Sandbox::new();
    sandbox.ok("hosts");
    let nearly_all = format!("content-length: {}\r\n\r\n{}", 64 << 20, submission_of(63));
    let stalled = [(); 4].map(|()| begin(&sandbox, "POST /v1/submissions", nearly_all.as_bytes()));
    assert_eq!(sandbox.http("POST /v1/jobs", "", JOB).0, 201);
    assert_eq!(sandbox.http("POST /v1/submissions", "", &submission_of(8)).0, 201);
    let last_words = stalled.map(|mut stream| {
        let mut reply = String::new();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        let _ = stream.read_to_string(&mut reply);
        reply
    });
    assert!(last_words.iter().any(|reply| reply.contains("429") && reply.contains("came slowly")), "{last_words:?}");
}

#[test]
fn one_token_cannot_take_all_connections() {
    let sandbox = Sandbox::listening("limits: {connections: 10}");
    let (greedy, other) = (sandbox.caller("greedy", "--role submitter"), sandbox.caller("other", "--role submitter"));
    let upload = || {
        let mut stream = greedy.connect();
        let head = format!("host: keirin\r\n{}content-length: 9\r\nexpect: 100-continue\r\n", greedy.header());
        stream.write_all(format!("POST /v1/jobs HTTP/1.1\r\n{head}\r\n").as_bytes()).unwrap();
        (status(&stream) == 100).then_some(stream)
    };
    let held: Vec<_> = std::iter::from_fn(upload).collect();
    assert_eq!(held.len(), 8);
    assert_eq!(other.http("POST /v1/jobs", JOB).status, 201);
    until("the cause to show", || greedy.http("GET /v1/jobs", "").body.contains("`greedy` has its whole share"));
    drop(held);
    greedy.keirin("jobs").exits(0);
}

#[test]
fn replies_and_backups_that_are_not_read_count_only_against_their_caller() {
    let sandbox = Sandbox::new();
    sandbox.write("items", format!("{}\n", "x".repeat(100_000)).repeat(40));
    sandbox.ok("submit --wait -- head -c 2000000 /dev/zero");
    sandbox.ok("submit --wait --each-line items -- true");
    for (request, most, own_command) in
        [("GET /v1/jobs/1/tasks/0/logs", 128, "logs 1"), ("GET /v1/backup", 2, "backup b")]
    {
        let ask = || Some(begin(&sandbox, request, b"\r\n")).filter(|stream| status(stream) == 200);
        let unread: Vec<_> = std::iter::from_fn(ask).take(most + 1).collect();
        assert_eq!(unread.len(), most, "{request}");
        assert!(sandbox.http(request, "", "").1.contains("yet to read"));
        sandbox.ok(own_command);
        drop(unread);
        until("the share to be free again", || ask().is_some());
    }
}

#[test]
fn the_limits_of_a_job_file_hold_in_json_before_the_job_is_built() {
    let sandbox = Sandbox::new();
    sandbox.ok("hosts");
    let map = |count: usize| Vec::from_iter((0..count).map(|key| format!(r#""k{key}":"""#))).join(",");
    let job = |keys: String| format!(r#"{{"job": {{"command": "true", {keys}}}}}"#);
    let many = map(1_000_000);
    for (body, cause) in [
        (job(format!(r#""labels": {{{many}}}"#)), "`job` is past a job file's limit of 200000 values"),
        (job(format!(r#""labels": {{"a": "{}"}}"#, "x".repeat(5 << 20))), "4MiB of text"),
        (format!(r#"{{"job": {{"command": "true"}}, "origin": {{"folder": "/", "env": {{{many}}}}}}}"#), "`origin`"),
        (format!(r#"[{{"command": "true", "labels": {{{many}}}}}]"#), "a map with the key `job`"),
    ] {
        for route in ["POST /v1/submissions", "POST /v1/previews"] {
            let (status, refusal) = sandbox.http(route, "", &body);
            assert!(status == 400 && refusal.contains(cause), "{route}: {status} {cause}");
        }
    }
    assert_eq!(sandbox.json("jobs"), json!([]));

    // The command line adds defaults to a file that is just within the limit.
    let labels = Vec::from_iter((0..99_995).map(|key| format!("k{key:x}: v"))).join(",");
    sandbox.write("job.yaml", format!("{{command: x, labels: {{{labels}}}}}"));
    sandbox.ok("lock launches");
    assert_eq!(sandbox.ok("submit job.yaml"), "1");
}

#[test]
fn a_large_job_cannot_be_multiplied_by_its_overrides() {
    let sandbox = Sandbox::new();
    sandbox.ok("lock launches");
    let overrides = Value::from_iter((0..1000).map(|index| (index.to_string(), json!({}))));
    let job = |labels: Value| json!({"command": "x", "instances": 1000, "overrides": overrides, "labels": labels});
    let labels = |count: u32| Value::from_iter((0..count).map(|key| (format!("k{key}"), "v")));
    for (job, cause) in [(job(labels(1000)), "limit of 1000000"), (job(json!({"a": "x".repeat(300_000)})), "256MiB")] {
        for (route, body) in [("POST /v1/jobs", job.clone()), ("POST /v1/submissions", json!({"job": job}))] {
            let (status, refusal) = sandbox.http(route, "", &body.to_string());
            assert!(status == 400 && refusal.contains("1000 copies") && refusal.contains(cause), "{route}: {refusal}");
        }
    }
    assert_eq!(sandbox.http("POST /v1/jobs", "", &job(labels(900)).to_string()).0, 201);
}
