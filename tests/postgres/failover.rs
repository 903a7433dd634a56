//! Two servers on one database, with work coming in and running on real Mesos.

use std::{
    collections::BTreeSet,
    fs::File,
    process::Child,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    relay::{Loss, Relay},
    support::{
        AWAIT_GO, Sandbox, bed::Bed, finish, network::Caller, postgres::Postgres, signal, until,
        usage::assert_equals_the_runs,
    },
};

struct Server {
    sandbox: Sandbox,
    process: Child,
}

impl Server {
    fn spawn(sandbox: &Sandbox) -> Child {
        let log = File::options().create(true).append(true).open(sandbox.home.join("server.log")).unwrap();
        let process = sandbox.command("server").stderr(log).spawn().unwrap();
        until("the server to start", || sandbox.server_pid().is_some());
        process
    }

    fn start(config: &str) -> Self {
        let sandbox = Sandbox::with_config(&format!("{config}\nlisten: 127.0.0.1:0"));
        let process = Self::spawn(&sandbox);
        sandbox.configure(&format!("{config}\nlisten: {}", sandbox.address()));
        Self { sandbox, process }
    }

    fn leads(&self) -> bool {
        self.sandbox.http("GET /healthz", "", "").0 == 200
    }
}

/// Waits until one leads, and puts it first.
fn await_leader(servers: &mut [Server; 2]) {
    until("a leader", || {
        servers.swap(0, 1);
        servers[0].leads()
    });
    thread::sleep(Duration::from_millis(700));
}

/// Whatever `faults` does, each accepted task runs once, and those who wait and follow miss nothing.
fn survives(store: &str, faults: impl FnOnce(&mut [Server; 2])) {
    let (bed, desk) = (Bed::up("--fast --agents 2 --resources 'cpus:2;mem:2048'"), Sandbox::bare());
    let mut servers = [(); 2].map(|()| Server::start(&format!("{}\nstore: {store}", bed.config(""))));
    assert_eq!(servers.each_ref().map(Server::leads), [true, false]);
    let urls = format!("http://{},http://{}", servers[1].sandbox.address(), servers[0].sandbox.address());
    let chief = Caller { sandbox: &desk, urls, token: servers[0].sandbox.ok("token create chief --role admin") };
    let job =
        |then: &str| format!("--workdir {:?} -- sh -c 'echo $KEIRIN_JOB.$KEIRIN_INDEX >> ran; {then}'", desk.path(""));
    let run = chief.command(&format!("run {}", job(&format!("echo early; {AWAIT_GO}; echo late")))).spawn().unwrap();
    until("the first job to run", || !desk.read("ran").is_empty());
    let [waiter, follower] = ["wait 1", "events 1 -f --json"].map(|line| chief.command(line).spawn().unwrap());

    let is_over = AtomicBool::new(false);
    let accepted = thread::scope(|threads| {
        let submitter = threads.spawn(|| {
            let mut accepted = 0;
            while !is_over.load(Ordering::Relaxed) {
                chief.keirin(&format!("submit -n 2 {}", job("true"))).exits(0);
                thread::sleep(Duration::from_millis(250));
                accepted += 1;
            }
            accepted
        });
        let faulted = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| faults(&mut servers)));
        is_over.store(true, Ordering::Relaxed);
        faulted.and(submitter.join()).unwrap()
    });
    desk.write("go", "");
    assert_eq!(finish(run).exits(0).out, "early\nlate\n");
    finish(waiter).exits(0);
    let followed: Value = finish(follower).exits(0).out.lines().map(|line| line.parse::<Value>().unwrap()).collect();
    assert_eq!(followed, chief.json("events 1"));
    until("all jobs to end", || chief.json("jobs --state pending,running") == json!([]));
    assert_eq!(chief.json("jobs --state succeeded").as_array().unwrap().len(), 1 + accepted);
    let ran = desk.read("ran");
    assert_eq!([ran.lines().count(), ran.lines().collect::<BTreeSet<_>>().len()], [1 + 2 * accepted; 2]);
    assert_equals_the_runs(&chief.json("usage"), &chief.json("runs"));
    await_leader(&mut servers);
    bed.await_same_books(&servers[0].sandbox);
    assert_eq!(bed.list("GET_FRAMEWORKS", "frameworks").len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL and the Mesos test bed"]
fn the_leader_is_killed_again_and_again() {
    let database = Postgres::up();
    survives(&database.url_with_tls(), |servers| {
        for _ in 0..4 {
            servers[0].process.kill().and_then(|()| servers[0].process.wait()).unwrap();
            until("the standby to lead", || servers[1].leads());
            servers[0].process = Server::spawn(&servers[0].sandbox);
            await_leader(servers);
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL and the Mesos test bed"]
fn a_leader_that_was_paused_wakes_up_to_stand_by() {
    let database = Postgres::up();
    survives(&database.url, |servers| {
        for _ in 0..2 {
            let pid = servers[0].process.id() as i32;
            signal(pid, Signal::STOP);
            until("the standby to lead", || servers[1].leads());
            thread::sleep(Duration::from_secs(2));
            signal(pid, Signal::CONT);
            until("the old leader to stand by", || {
                servers[0].sandbox.http("GET /healthz", "", "").1.contains("stands by")
            });
            await_leader(servers);
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL and the Mesos test bed"]
fn the_database_crashes_or_is_cut_off_in_the_middle_of_a_commit() {
    let database = Postgres::up();
    let relay = Relay::to(&database.url);
    survives(&relay.url, |servers| {
        for _ in 0..2 {
            [Loss::Commit, Loss::Reply].into_iter().for_each(|loss| relay.lose(loss));
            await_leader(servers);
            database.run("restart", &[]);
        }
    });
}
