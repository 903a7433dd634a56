//! A home that is damaged, moved or shared, and a server or a runner that stands still.

use std::{
    fs,
    io::{BufRead, BufReader},
};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{AWAIT_GO, KEIRIN, Sandbox, finish, is_alive, signal, until};

/// Job 1, whose task prints before and after it waits for `go`. Gives its process.
fn start_task(sandbox: &Sandbox) -> i32 {
    sandbox.ok(&format!("submit -- sh -c 'echo $$ >> pids; echo before; {AWAIT_GO}; echo after; echo too >&2'"));
    sandbox.await_tasks("1", "running", 1);
    until("its first line", || sandbox.ok("logs 1") == "before");
    sandbox.await_pids("pids", 1)[0]
}

#[track_caller]
fn assert_ran_once(sandbox: &Sandbox) {
    sandbox.write("go", "");
    sandbox.ok("wait 1");
    assert_eq!(sandbox.column("runs 1", "reason"), json!(["succeeded"]));
    assert_eq!([sandbox.ok("logs 1"), sandbox.ok("logs 1 --stderr")], ["before\nafter", "too"]);
}

#[test]
fn a_task_outlives_the_removal_of_its_runners_socket_or_folder() {
    let sandbox = Sandbox::new();
    start_task(&sandbox);
    for path in ["engines/box/runner.sock", "engines"].map(|name| sandbox.home.join(name)) {
        sandbox.ok("server stop");
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        until("the host to be up", || sandbox.column("hosts", "state") == json!(["up"]));
    }
    assert_eq!(sandbox.runner_pids().len(), 1);
    assert_ran_once(&sandbox);
}

#[test]
fn with_runner_and_journal_both_gone_a_task_is_killed_before_it_runs_again() {
    let sandbox = Sandbox::new();
    let first = start_task(&sandbox);
    sandbox.ok("server stop");
    signal(sandbox.runner_pids()[0], Signal::KILL);
    fs::remove_dir_all(sandbox.home.join("engines")).unwrap();
    sandbox.ok("hosts");
    sandbox.await_pids("pids", 2);
    assert!(!is_alive(first));
}

#[test]
fn a_home_is_moved_with_its_task_running() {
    let mut sandbox = Sandbox::new();
    start_task(&sandbox);
    let (server, old) = (sandbox.server_pid().unwrap(), sandbox.home.clone());
    sandbox.home = sandbox.path("moved");
    fs::rename(&old, &sandbox.home).unwrap();
    until("the server to notice", || !is_alive(server));
    assert_ran_once(&sandbox);
    assert_eq!(sandbox.ok("run -- echo new"), "new");
    assert!(!old.exists());
}

#[test]
fn a_server_and_its_runner_leave_when_their_home_is_deleted() {
    let sandbox = Sandbox::new();
    start_task(&sandbox);
    let server = sandbox.server_pid().unwrap();
    fs::remove_dir_all(&sandbox.home).unwrap();
    until("the server to notice", || !is_alive(server));
    sandbox.write("go", "");
    until("the runner to leave", || sandbox.runner_pids().is_empty());
}

#[test]
fn a_server_stays_the_only_one_and_within_reach_without_its_lock_or_socket() {
    let sandbox = Sandbox::new();
    start_task(&sandbox);
    let server = sandbox.server_pid();
    for name in ["server.lock", "keirin.sock"] {
        fs::remove_file(sandbox.home.join(name)).unwrap();
    }
    sandbox.keirin("server").exits(1).says("already runs");
    assert_ran_once(&sandbox);
    assert_eq!(sandbox.server_pid(), server);
    fs::remove_file(sandbox.home.join("keirin.sock")).unwrap();
    sandbox.ok("server stop");
    assert!(!is_alive(server.unwrap()) || sandbox.server_pid().is_none());
}

#[test]
fn a_home_that_another_machine_uses_is_refused_until_it_is_idle_or_taken_over() {
    let sandbox = Sandbox::new();
    let pretend = || sandbox.write("home/machine.json", r#"{"name": "node7", "id": "7", "boot": "7"}"#);
    start_task(&sandbox);
    sandbox.ok("server stop");
    pretend();
    for command in ["jobs", "server", "server stop"] {
        sandbox.keirin(command).exits(1).says("another machine, `node7`").says("--take-over");
    }
    let server = sandbox.start("server --take-over");
    until("the server to start", || sandbox.server_pid().is_some());
    assert_ran_once(&sandbox);
    sandbox.ok("server stop");
    finish(server).exits(0);
    until("the runner to leave", || sandbox.runner_pids().is_empty());
    pretend();
    sandbox.ok("run -- true");
}

#[test]
fn a_runner_that_stands_still_is_shown_and_loses_nothing() {
    let sandbox = Sandbox::new();
    start_task(&sandbox);
    let runner = sandbox.runner_pids()[0];
    signal(runner, Signal::STOP);
    until("the host to show it", || sandbox.ok("hosts").contains("its runner does not answer"));
    sandbox.ok("submit -- true");
    signal(runner, Signal::CONT);
    sandbox.ok("wait 2");
    assert_ran_once(&sandbox);
}

#[test]
fn a_command_says_that_the_server_stands_still_and_carries_on_when_it_moves() {
    let sandbox = Sandbox::new();
    sandbox.ok("hosts");
    signal(sandbox.server_pid().unwrap(), Signal::STOP);
    let mut submit = sandbox.start("submit -- true");
    let said = BufReader::new(submit.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(said.contains("does not answer"), "{said}");
    signal(sandbox.server_pid().unwrap(), Signal::CONT);
    assert_eq!(finish(submit).exits(0).out, "1\n");
}

#[test]
fn a_command_whose_binary_was_upgraded_starts_the_new_one() {
    let sandbox = Sandbox::new();
    let install = || finish(sandbox.program("install").args([KEIRIN, "keirin"]).spawn().unwrap()).exits(0);
    install();
    start_task(&sandbox);
    let mut follow = sandbox.program("./keirin").args(["logs", "-f", "1"]).spawn().unwrap();
    let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "before");
    install();
    sandbox.crash_server();
    sandbox.write("go", "");
    finish(follow).exits(0).says("started a server");
}

#[test]
fn a_runner_that_is_told_to_end_gives_each_task_its_grace_and_the_tasks_run_again() {
    let sandbox = Sandbox::new();
    let task = |on_term: &str| {
        format!(
            "sh -c '[ $KEIRIN_ATTEMPT = 2 ] && exit; trap \"{on_term}\" TERM; echo $$ >> pids; while :; do sleep 0.05; done'"
        )
    };
    sandbox.ok(&format!("submit -- {}", task("sleep 1; touch saved; exit 0")));
    sandbox.ok(&format!("submit --kill-grace 200ms -- {}", task("")));
    sandbox.await_pids("pids", 2);
    signal(sandbox.runner_pids()[0], Signal::TERM);
    for job in [1, 2] {
        sandbox.ok(&format!("wait {job}"));
        let mut reasons = sandbox.column(&format!("runs {job}"), "reason").as_array().unwrap().clone();
        reasons.retain(|reason| reason != "refused");
        assert_eq!(reasons, ["lost", "succeeded"]);
    }
    assert!(sandbox.path("saved").exists());
}

#[test]
fn a_restored_backup_or_a_copy_of_a_home_leaves_the_originals_tasks_alone() {
    let (sandbox, restored, copied) = (Sandbox::new(), Sandbox::new(), Sandbox::bare());
    let task = start_task(&sandbox);
    sandbox.ok("lock launches");
    sandbox.ok("backup backup.db");
    restored.ok(&format!("restore {}", sandbox.path("backup.db").display()));
    until("its run to be lost there", || restored.column("runs 1", "reason") == json!(["lost"]));
    finish(sandbox.program("cp").arg("-a").args([&sandbox.home, &copied.home]).spawn().unwrap()).exits(0);
    copied.keirin("jobs").exits(1).says("is a copy of");
    assert!(is_alive(task));
    assert_ran_once(&sandbox);
}
