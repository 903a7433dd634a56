//! All that each view of the web page asks for, from a server with 50,000 hosts and a million tasks.

use std::{sync::Arc, time::Instant};

use keirin_client::{Client, JobSpec, Program};
use keirin_web::Session;
use tokio::net::TcpListener;

use keirin_bench::measure::{Target, median, print_row};

pub(crate) async fn run(client: Arc<Client>) {
    let mut array = JobSpec::new(Program::Shell("work".to_owned()));
    (array.instances, array.pool, array.resources.cpu) =
        (1_000_000, "/a0/b0/p0".parse().unwrap(), Some(keirin_client::Cores(8000)));
    let job = client.submit(&array.into()).await.unwrap().id;
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, http) = (listener.local_addr().unwrap(), keirin_engine::http_client().build().unwrap());
    let session = Session::new(address.port()).unwrap();
    let link = session.link();
    tokio::spawn(keirin_web::serve(listener, session, client));
    let cookie = http.get(link).send().await.unwrap().headers()["set-cookie"].clone();
    let views = [
        ("the overview", "pools?limit=1 locks samples pools?limit=150".to_owned()),
        ("the jobs", "jobs?limit=50".to_owned()),
        (
            "a job of a million tasks",
            format!(
                "jobs/{job} jobs/{job}/why jobs/{job}/grid runs?job={job}&tasks=0-24&limit=400 tasks?job={job}&tasks=0 jobs/{job}/versions"
            ),
        ),
        ("the hosts", "engines hosts?limit=48".to_owned()),
    ];
    for (view, reads) in views {
        let reads = reads.split(' ').chain(["me"]).map(|read| format!("v1/{read}"));
        let paths: Vec<_> = keirin_web::ASSETS
            .iter()
            .map(|(name, _)| format!("assets/{name}"))
            .chain([String::new()])
            .chain(reads)
            .collect();
        let (mut times, mut bytes) = (Vec::new(), 0);
        for _ in 0..9 {
            let began = Instant::now();
            bytes = 0;
            for path in &paths {
                bytes += http
                    .get(format!("http://{address}/{path}"))
                    .header("cookie", &cookie)
                    .send()
                    .await
                    .unwrap()
                    .error_for_status()
                    .unwrap()
                    .bytes()
                    .await
                    .unwrap()
                    .len();
            }
            times.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        print_row(&format!("web page, {view}: kB"), "", bytes as f64 / 1000.0, Target::AtMost(500.0));
        print_row(
            &format!("web page, {view}: ms, with its requests one after another"),
            "",
            median(times),
            Target::AtMost(200.0),
        );
    }
}
