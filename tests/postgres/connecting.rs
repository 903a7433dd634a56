//! Reaching the database in each of the ways that libpq has, and saying truly why it cannot be reached.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Ran, Sandbox, finish, postgres::Postgres, signal, until};

/// Starts a server with this `store`, and with no variables or files of libpq's but those of the test.
fn start(sandbox: &Sandbox, store: &str, variables: &[(&str, &str)]) -> Ran {
    sandbox.ok("server stop");
    sandbox.configure(&format!("engines: [{{name: box, type: local, resources: {{cpu: 8}}}}]\nstore: {store:?}"));
    let mut command = sandbox.command("jobs");
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PG")) {
        command.env_remove(name);
    }
    finish(command.env("HOME", sandbox.path("")).envs(variables.iter().copied()).spawn().unwrap())
}

/// One column about the session that holds the leader's lock.
fn of_leader(database: &Postgres, column: &str) -> String {
    let tables = "pg_locks JOIN pg_stat_activity USING (pid) JOIN pg_stat_ssl USING (pid)";
    database.run("sql", &[&format!("SELECT {column} FROM {tables} WHERE locktype = 'advisory'")])
}

fn health(sandbox: &Sandbox) -> String {
    sandbox.http("GET /healthz", "", "").1
}

fn await_lead(sandbox: &Sandbox) {
    until("the server to lead", || sandbox.http("GET /healthz", "", "").0 == 200);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_the_url_leaves_out_comes_from_a_service_file_the_variables_and_the_password_file() {
    let (database, sandbox) = (Postgres::up(), Sandbox::bare());
    let (password, (host, port)) = (database.password(), database.place().split_once(':').unwrap());
    let url = format!("postgres://keirin@{host}:{port}/postgres");
    start(&sandbox, &url, &[]).exits(1).says("password");
    start(&sandbox, &url, &[("PGPASSWORD", password)]).exits(0);
    start(&sandbox, &database.url, &[("PGPASSWORD", "wrong"), ("PGPORT", "no port")]).exits(0);
    let all = [("PGHOST", host), ("PGPORT", port), ("PGUSER", "keirin"), ("PGDATABASE", "postgres")];
    start(&sandbox, "postgres://", &[&all[..], &[("PGPASSWORD", password), ("PGAPPNAME", "it's ours")]].concat())
        .exits(0);
    await_lead(&sandbox);
    assert_eq!(of_leader(&database, "application_name"), "it's ours");

    sandbox.write(".pgpass", format!("# Ours\n{host}:{port}:other:*:wrong\n{host}:*:postgres:keirin:{password}\n"));
    let set_mode = |mode| fs::set_permissions(sandbox.path(".pgpass"), fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o644);
    start(&sandbox, &url, &[]).exits(1).says("chmod 600");
    set_mode(0o600);
    start(&sandbox, &url, &[]).exits(0);
    fs::rename(sandbox.path(".pgpass"), sandbox.path("moved")).unwrap();
    start(&sandbox, &url, &[("PGPASSFILE", sandbox.path("moved").to_str().unwrap())]).exits(0);

    let service = format!("hostaddr={host}\nport={port}\n# Ours\nuser=keirin\npassword={password}\ndbname=wrong");
    sandbox.write(".pg_service.conf", format!("[other]\nuser=wrong\n[ours]\n{service}\n[next]\nsslmode=wrong\n"));
    start(&sandbox, "postgres:///postgres", &[("PGSERVICE", "ours"), ("PGUSER", "wrong")]).exits(0);
    start(&sandbox, "postgres://?service=absent", &[]).exits(1).says("no service file has `[absent]`");
    start(&sandbox, &database.url, &[("PGREQUIREAUTH", "gss")]).exits(1).says("`require_auth` is not supported");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_mode_of_tls_gives_what_it_says() {
    let (database, sandbox) = (Postgres::up(), Sandbox::bare());
    let has_tls = |store: &str, variables: &[(&str, &str)]| {
        start(&sandbox, store, variables).exits(0);
        await_lead(&sandbox);
        of_leader(&database, "ssl") == "t"
    };
    let (with, authority) = (|query: &str| format!("{}?{query}", database.url), database.file("ca.pem"));
    assert!(has_tls(&with("sslmode=prefer"), &[]));
    assert!(!has_tls(&with("sslmode=allow"), &[]));
    assert!(has_tls(&database.url, &[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", &authority)]));
    assert!(has_tls(&with("sslrootcert=system"), &[("SSL_CERT_FILE", &authority)]));
    start(&sandbox, &with("sslrootcert=system"), &[]).exits(1).says("certificate");
    start(&sandbox, &with("sslrootcert=system&sslmode=prefer"), &[]).exits(1).says("use verify-full");

    database.run("sql", &["CREATE USER certified SUPERUSER"]);
    let certified = |query: &str| format!("postgres://certified@{}/postgres?{query}", database.place());
    let identity = format!("sslcert={}&sslkey={}", database.file("client.pem"), database.file("client.key"));
    start(&sandbox, &certified(&format!("sslrootcert={authority}")), &[]).exits(1).says("client certificate");
    assert!(has_tls(&certified(&format!("sslrootcert={authority}&{identity}")), &[]));
    assert!(has_tls(&certified(&format!("sslmode=allow&{identity}")), &[]));
    fs::create_dir(sandbox.path(".postgresql")).unwrap();
    for (from, to) in [("ca.pem", "root.crt"), ("client.pem", "postgresql.crt"), ("client.key", "postgresql.key")] {
        fs::copy(database.file(from), sandbox.path(".postgresql").join(to)).unwrap();
    }
    assert!(has_tls(&certified("sslmode=verify-full"), &[]));

    database.run("sql", &["ALTER SYSTEM SET ssl = off"]);
    database.run("restart", &[]);
    assert!(!has_tls(&with("sslmode=prefer"), &[]));
    start(&sandbox, &with("sslmode=require"), &[]).exits(1).says("does not support TLS");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_several_hosts_the_primary_is_found_and_so_is_its_successor() {
    let (primary, sandbox) = (Postgres::up(), Sandbox::bare());
    let (standby, silent) = (primary.standby(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = |places: &[&str]| {
        format!("postgres://keirin:{}@{}/postgres?connect_timeout=2", primary.password(), places.join(","))
    };
    let silent_place = silent.local_addr().unwrap().to_string();
    start(&sandbox, &url(&[&silent_place, standby.place()]), &[])
        .exits(1)
        .says("has not answered")
        .says("does not allow writes");
    start(&sandbox, &url(&[&silent_place, standby.place(), primary.place()]), &[]).exits(0);
    sandbox.ok("run -- true");

    let state = "SELECT state FROM job_progress";
    until("the standby to have the job", || {
        let has_table = standby.run("sql", &["SELECT to_regclass('job_progress')"]) == "job_progress";
        has_table && standby.run("sql", &[state]) == "succeeded"
    });
    primary.run("down", &[]);
    standby.run("promote", &[]);
    sandbox.ok("run -- true");
    assert_eq!(sandbox.column("jobs", "id"), json!([1, 2]));
}

/// Processes of the test's own database, which stand still until this is dropped.
struct Frozen(Vec<i32>);

impl Frozen {
    fn new(pids: &str) -> Self {
        let pids: Vec<i32> = pids.lines().map(|pid| pid.parse().unwrap()).collect();
        pids.iter().for_each(|&pid| signal(pid, Signal::STOP));
        Self(pids)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.iter().for_each(|&pid| signal(pid, Signal::CONT));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_frozen_database_is_not_taken_for_another_leader() {
    let (database, servers) = (Postgres::up(), [Sandbox::bare(), Sandbox::bare()]);
    start(&servers[0], &database.url, &[]).exits(0);
    servers[1].configure(&servers[0].read("home/config.yaml"));
    let mut standby = servers[1].start("server");
    until("the standby to start", || servers[1].server_pid().is_some());
    assert!(health(&servers[1]).contains("another leads"));
    let all_say = |cause: &str| until(cause, || servers.iter().all(|server| health(server).contains(cause)));
    let await_a_leader =
        || until("a leader", || servers.iter().any(|server| server.http("GET /healthz", "", "").0 == 200));

    let frozen = Frozen::new(&of_leader(&database, "pid"));
    all_say("has the last leader's lock and does not end");
    assert!(!servers[0].read("home/server.log").contains("standing by"));
    drop(frozen);
    await_a_leader();

    let sessions = database.run("sql", &["SELECT pid FROM pg_stat_activity WHERE application_name = 'keirin'"]);
    let postmaster = fs::read_to_string(database.file("data/postmaster.pid")).unwrap();
    let frozen = Frozen::new(&format!("{}\n{sessions}", postmaster.lines().next().unwrap()));
    all_say("has not answered for 5s; see whether it is frozen");
    drop(frozen);
    await_a_leader();
    standby.kill().and_then(|()| standby.wait()).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_pooler_is_refused_unless_it_keeps_each_connection_to_its_own_session() {
    let (database, sandbox) = (Postgres::up(), Sandbox::bare());
    for mode in ["transaction", "statement"] {
        start(&sandbox, &database.run("pool", &[mode]), &[]).exits(1).says("`pool_mode` to session");
    }
    start(&sandbox, &database.run("pool", &["session"]), &[]).exits(0);
    assert_eq!(sandbox.ok("run -- echo pooled"), "pooled");
}
