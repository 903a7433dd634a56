//! The binary on a real PostgreSQL server: `cargo test --test postgres -- --ignored --test-threads 2`.

mod connecting;
mod failover;
mod relay;
#[path = "../support/mod.rs"]
mod support;

use rand::{RngExt, SeedableRng};
use serde_json::json;
use support::{AWAIT_GO, Sandbox, postgres::Postgres, usage::assert_equals_the_runs};

use crate::relay::{Loss, Relay};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_home_moves_to_postgres_and_back_with_its_tasks_running() {
    let (database, sandbox) = (Postgres::up(), Sandbox::new());
    let engines = sandbox.read("home/config.yaml");
    sandbox.ok("run -- echo before");
    sandbox.ok(&format!("submit -n 10 -- sh -c 'echo $$ >> pids; {AWAIT_GO}'"));
    sandbox.await_pids("pids", 8);
    sandbox.ok("server stop");
    sandbox.configure(&format!("{engines}\nstore: {}", database.url_with_tls()));
    sandbox.ok("restore home/keirin.db");
    sandbox.write("go", "");
    sandbox.ok("wait 2");
    assert_eq!((sandbox.ok("logs 1"), sandbox.await_pids("pids", 10).len()), ("before".to_owned(), 10));
    assert_eq!(database.run("sql", &["SELECT count(*) FROM runs"]), "11");

    let elsewhere = Sandbox::new();
    sandbox.ok(&format!("backup {}", elsewhere.path("backup.db").display()));
    elsewhere.ok("restore backup.db");
    assert_eq!(elsewhere.json("runs"), sandbox.json("runs"));
    assert_equals_the_runs(&elsewhere.json("usage"), &sandbox.json("runs"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_run_counts_once_when_the_commit_that_ends_it_or_the_reply_to_that_is_lost() {
    let (database, sandbox) = (Postgres::up(), Sandbox::new());
    let relay = Relay::to(&database.url);
    sandbox.configure(&format!("{}\nstore: {}", sandbox.read("home/config.yaml"), relay.url));
    sandbox.ok("submit -n 100000 -- sleep 0.2");
    for loss in [Loss::Commit, Loss::Reply, Loss::Reply, Loss::Commit] {
        // Only a row of recent usage has a pool just before a list of runs.
        relay.lose_with(loss, r#""pool":"/default"},[["#);
    }
    support::until("the server to lead again", || sandbox.http("GET /healthz", "", "").0 == 200);
    sandbox.ok("kill 1");
    sandbox.keirin("wait 1").exits(1);
    assert_equals_the_runs(&sandbox.json("usage"), &sandbox.json("runs"));
}

/// Letters that PostgreSQL cannot compress, so that they take their whole length in an index.
fn random_path(length: usize) -> String {
    let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(1);
    let letters = (&mut random).sample_iter(rand::distr::Alphabetic).map(char::from);
    letters.take(length).enumerate().map(|(position, letter)| if position % 128 == 0 { '/' } else { letter }).collect()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_longest_and_oddest_inputs_fail_no_commit_even_in_a_database_of_another_encoding() {
    let (database, sandbox) = (Postgres::up(), Sandbox::new());
    database.run("sql", &["CREATE DATABASE western ENCODING 'LATIN1' TEMPLATE template0"]);
    let url = database.url.strip_suffix("postgres").unwrap();
    sandbox.configure(&format!("{}\nstore: {url}western", sandbox.read("home/config.yaml")));
    let host = sandbox.json("hosts")[0]["name"].as_str().unwrap().to_owned();
    let pools = |path: &str| json!({"pools": [{"path": path}]}).to_string();
    let (status, refusal) = sandbox.http("POST /v1/pools", "", &pools(&random_path(7000)));
    assert!(status == 400 && refusal.contains("at most 2048"), "{refusal}");

    let (pool, name, odd) = (random_path(2048), random_path(128).replace('/', "x"), "\u{0}競輪🚴");
    let job = json!({
        "name": name, "pool": pool, "command": "true", "labels": {odd: odd}, "priority": i32::MIN,
        "retries": u32::MAX, "timeout": "36500d", "kill_grace": "36500d",
    });
    for (request, body) in [
        ("POST /v1/pools".to_owned(), pools(&pool)),
        (format!("PUT /v1/secrets/{}/{name}", pool.replace('/', "%2F")), "競輪".to_owned()),
        ("POST /v1/tokens".to_owned(), json!({"name": name, "role": "submitter", "pools": [pool]}).to_string()),
        (format!("PATCH /v1/hosts/{host}/labels"), json!({odd: odd}).to_string()),
        ("POST /v1/submissions".to_owned(), json!({"job": job, "items": ["🚴"]}).to_string()),
    ] {
        let (status, reply) = sandbox.http(&request, &format!("idempotency-key: {}\r\n", random_path(255)), &body);
        assert!((200..300).contains(&status), "{request}: {reply}");
    }
    sandbox.ok("wait 1");
    sandbox.crash_server();
    assert_eq!(sandbox.json("status 1")["labels"], json!({odd: odd}));
    let (_, usage) = sandbox.http("GET /v1/usage?by=label:%00%E7%AB%B6%E8%BC%AA%F0%9F%9A%B4", "", "");
    assert_eq!(usage.parse::<serde_json::Value>().unwrap()["items"][0]["key"], odd);
    assert!(!sandbox.read("home/server.log").contains("ERROR"));
}
