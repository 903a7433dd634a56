//! The binary under libfaketime, whose wall clock is stepped through a file. The machine's own clock is left alone.
//!
//! These need Debian's package `faketime`, or `KEIRIN_LIBFAKETIME` with the path of `libfaketimeMT.so.1`.

mod support;

use std::{
    env, fs,
    path::PathBuf,
    process::{Child, Stdio},
    thread,
    time::SystemTime,
};

use keirin_model::{Duration, Time};
use serde_json::{Value, json};
use support::{AWAIT_GO, Sandbox, until};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const CONFIG: &str = "engines: [{name: box, type: local, resources: {cpu: 8, memory: 8GiB}}]\nretention: {age: 1d}";

/// How much of the world sees the steps.
#[derive(Clone, Copy, Debug)]
struct Fake {
    /// The C library's monotonic clocks jump too, as on no real machine.
    monotonic: bool,
    /// Otherwise the runner is on the true clock.
    runner: bool,
}

struct Bed {
    sandbox: Sandbox,
    fake: Fake,
    server: Option<Child>,
}

fn library() -> PathBuf {
    let debians = || format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", env::consts::ARCH).into();
    let path: PathBuf = env::var_os("KEIRIN_LIBFAKETIME").map_or_else(debians, PathBuf::from);
    assert!(path.exists(), "there is no {}; install `faketime`, or set KEIRIN_LIBFAKETIME", path.display());
    path
}

/// Runs a test in each way of faking the clock, all at once.
fn in_each_way(test: impl Fn(Bed) + Sync) {
    thread::scope(|threads| {
        for (monotonic, runner) in [(false, false), (false, true), (true, false), (true, true)] {
            let (fake, test) = (Fake { monotonic, runner }, &test);
            thread::Builder::new()
                .name(format!("{fake:?}"))
                .spawn_scoped(threads, move || test(Bed::new(fake)))
                .unwrap();
        }
    });
}

fn time(value: &Value) -> Time {
    value.as_str().unwrap().parse().unwrap()
}

fn true_now() -> Time {
    SystemTime::now().into()
}

impl Bed {
    fn new(fake: Fake) -> Self {
        let mut bed = Self { sandbox: Sandbox::with_config(CONFIG), fake, server: None };
        if !fake.runner {
            // A runner that has a task outlives its server.
            bed.sandbox.ok("submit --name keeper -- sleep 600");
            bed.sandbox.await_tasks("keeper", "running", 1);
            bed.sandbox.ok("server stop");
        }
        bed.set_clock(0);
        bed.start_server();
        bed
    }

    /// Puts the wall clock this many seconds ahead of the true one.
    fn set_clock(&self, ahead: i64) {
        self.sandbox.write("faketime.new", format!("{ahead:+}\n"));
        fs::rename(self.sandbox.path("faketime.new"), self.sandbox.path("faketime")).unwrap();
    }

    fn start_server(&mut self) {
        let mut server = self.sandbox.command("server");
        server.env("LD_PRELOAD", library()).env("FAKETIME_TIMESTAMP_FILE", self.sandbox.path("faketime"));
        server
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", if self.fake.monotonic { "0" } else { "1" });
        let log = fs::File::options().create(true).append(true).open(self.sandbox.home.join("server.log")).unwrap();
        let server = self.server.insert(server.stdout(Stdio::null()).stderr(log).spawn().unwrap());
        until("the server to listen", || {
            self.sandbox.server_pid() == Some(server.id() as i32)
                && std::os::unix::net::UnixStream::connect(self.sandbox.home.join("keirin.sock")).is_ok()
        });
    }

    fn crash_server(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    /// It makes no request, which would wake the server.
    fn await_log(&self, words: &str) {
        until(words, || self.sandbox.read("home/server.log").contains(words));
    }

    fn await_lines(&self, file: &str, count: usize) {
        until(&format!("{count} lines in {file}"), || self.sandbox.read(file).lines().count() >= count);
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        self.crash_server();
    }
}

#[test]
#[ignore = "needs libfaketime"]
fn after_a_step_back_timeouts_restarts_and_rollouts_go_on_also_across_a_restart() {
    in_each_way(|mut bed| {
        let service = |command: &str| json!({"name": "web", "kind": "service", "command": command, "rollout": {"healthy_for": "1s"}});
        bed.sandbox.write("web.yaml", service("sleep 600").to_string());
        bed.sandbox
            .write("flaky.yaml", json!({"name": "flaky", "kind": "service", "command": "echo >> starts"}).to_string());
        bed.sandbox.ok("submit web.yaml");
        bed.sandbox.ok("submit --name short --timeout 3s -- sleep 600");
        bed.sandbox.await_tasks("web", "running", 1);
        bed.set_clock(-HOUR);
        bed.await_log("stepped back by 1h");
        bed.sandbox.ok("submit flaky.yaml");
        bed.await_lines("starts", 2);
        until("the timeout", || bed.sandbox.column("runs short", "reason") == json!(["deadline"]));

        bed.sandbox.ok("submit --name later --timeout 3s -- sleep 600");
        bed.sandbox.write("web.yaml", service("sleep 601").to_string());
        bed.sandbox.ok("submit web.yaml");
        bed.crash_server();
        bed.set_clock(-3 * HOUR);
        bed.start_server();
        bed.await_log("stepped back by 2h");
        until("the timeout", || bed.sandbox.column("runs later", "reason") == json!(["deadline"]));
        until("the rollout", || bed.sandbox.json("status web")["rollout"]["state"] == "succeeded");
    });
}

#[test]
#[ignore = "needs libfaketime"]
fn a_step_forward_kills_no_job_deletes_no_history_and_lengthens_no_run() {
    in_each_way(|mut bed| {
        let began = true_now();
        bed.sandbox.ok("run --name old -- echo kept");
        let history = bed.sandbox.json("runs old");
        bed.sandbox.ok(&format!("submit --name long --timeout 1h -- sh -c '{AWAIT_GO}'"));
        bed.sandbox.await_tasks("long", "running", 1);
        bed.set_clock(2 * HOUR);
        bed.await_log("stepped forward by 2h");
        bed.crash_server();
        bed.set_clock(40 * DAY);
        bed.start_server();
        let held = bed.sandbox.json("usage")[0]["cpu_hours"].as_f64().unwrap();
        assert!(held > 0.0 && held < 1.0, "the live runs' usage is {held} CPU-hours");
        // Retention first looks two seconds after a start.
        bed.sandbox.ok("submit --name fresh --wait --timeout 1h -- sleep 4");
        bed.sandbox.write("go", "");
        bed.sandbox.ok("wait long");

        assert_eq!((bed.sandbox.json("runs old"), bed.sandbox.ok("logs old")), (history, "kept".to_owned()));
        assert!(bed.sandbox.ok("events old").contains("submitted"));
        for job in ["long", "fresh"] {
            let run = &bed.sandbox.json(&format!("runs {job}"))[0];
            let (started, finished) = (time(&run["started"]), time(&run["finished"]));
            assert!((Duration::seconds(3)..=true_now() - began).contains(&(finished - started)), "{run}");
            assert!(finished >= began + Duration::seconds(40 * DAY as u64), "{run}");
        }
        // Runs count at the times that they are shown with.
        let later = bed.sandbox.json(&format!("usage --since {}", began + Duration::seconds(39 * DAY as u64)));
        assert_eq!(later[0]["runs"], if bed.fake.runner { 2 } else { 3 });
    });
}

#[test]
#[ignore = "needs libfaketime"]
fn a_schedule_fires_after_each_step_with_no_request_to_wake_the_server() {
    in_each_way(|bed| {
        // Each step lands five seconds before a tick, so that the test need not wait for a minute.
        let step_to = |ahead: i64| bed.set_clock(ahead + 55 - true_now().0 / 1000 % 60);
        let file = json!({"name": "often", "schedule": "* * * * *", "command": "echo >> ticks"});
        bed.sandbox.write("often.yaml", file.to_string());
        bed.sandbox.ok("submit often.yaml");
        for ahead in [40 * DAY, 5 * 60, -HOUR] {
            let before = bed.sandbox.read("ticks").lines().count();
            step_to(ahead);
            // The ticks that a step forward skips make one job at once.
            bed.await_lines("ticks", before + if ahead == 40 * DAY { 2 } else { 1 });
        }
    });
}
