//! Separate submits to the binary over HTTP, and how a kill and a status fare beside them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use keirin_bench::{
    Options,
    measure::{Target, print_row},
};
use keirin_client::Client;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    task::JoinSet,
};

use crate::{
    latency::{probe, probe_beside_costly_requests},
    support::Sandbox,
};

const CONNECTIONS: usize = 128;
const EACH: usize = 1000;

/// By hand, since the caller shares the server's two cores.
async fn submit_many(address: String, request: String, count: usize) {
    let (mut stream, mut line) = (BufReader::new(TcpStream::connect(address).await.unwrap()), String::new());
    for _ in 0..count {
        stream.write_all(request.as_bytes()).await.unwrap();
        line.clear();
        while !line.ends_with("\r\n\r\n") {
            assert!(stream.read_line(&mut line).await.unwrap() > 0);
        }
        assert!(line.starts_with("HTTP/1.1 201"), "{line}");
        let length = line.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap();
        stream.read_exact(&mut vec![0; length]).await.unwrap();
    }
}

/// Has a server's queue fill up with jobs of one task.
fn flood(sandbox: &Sandbox, each: usize) -> JoinSet<()> {
    let caller = sandbox.caller("bench", "--role submitter");
    let job = r#"{"name": "work", "command": ["sleep", "600"], "resources": {"cpu": 1, "memory": "1G"}}"#;
    let request = format!(
        "POST /v1/jobs HTTP/1.1\r\nhost: keirin\r\n{}content-length: {}\r\n\r\n{job}",
        caller.header(),
        job.len()
    );
    (0..CONNECTIONS).map(|_| submit_many(sandbox.address(), request.clone(), each)).collect()
}

fn start() -> (Sandbox, Arc<Client>) {
    let sandbox = Sandbox::listening("limits: {requests_per_second: 1000000}");
    let client = Client::new(sandbox.home.join("keirin.sock")).unwrap();
    (sandbox, Arc::new(client))
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(_: &Options) {
    let (sandbox, client) = start();
    let (callers, began) = (flood(&sandbox, EACH), Instant::now());
    let all = tokio::spawn(async move { (callers.join_all().await, began.elapsed()).1 });
    probe(&client, "beside a flood of submits", || all.is_finished()).await;
    let rate = (CONNECTIONS * EACH) as f64 / all.await.unwrap().as_secs_f64();
    print_row(
        "separate submits a second over HTTP, each durable before its reply",
        "",
        rate,
        Target::AtLeast(10_000.0),
    );
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn beside_backlog(options: &Options) {
    let (sandbox, client) = start();
    flood(&sandbox, 60_000_usize.div_ceil(CONNECTIONS)).join_all().await;
    let until = Instant::now() + Duration::from_secs_f64(options.seconds.unwrap_or(10.0));
    probe_beside_costly_requests(&client, "behind 60,000 waiting jobs", until).await;
}
