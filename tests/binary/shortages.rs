//! Processes that cannot start, and a store that cannot be written.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use crate::support::{AWAIT_GO, Sandbox, finish, until};

#[test]
fn a_process_that_cannot_start_says_why_and_gives_its_room_back() {
    let sandbox = Sandbox::new();
    for (name, content, mode) in
        [("plain", "#!/bin/sh\n", 0o644), ("dos", "#!/bin/sh\r\n", 0o755), ("text", "echo\n", 0o755)]
    {
        sandbox.write(name, content);
        fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    sandbox.keirin("run -- no-such-program").exits(127).says("cannot start `no-such-program`: no such program");
    sandbox.keirin("run -- 'echo hi'").exits(127).says("sh -c");
    sandbox.keirin("run -- ./plain").exits(126).says("chmod +x");
    sandbox.keirin("run -- ./dos").exits(127).says("CRLF");
    sandbox.keirin("run -- ./text").exits(126).says("needs a `#!` line");
    sandbox.keirin("run --workdir gone --retries 2 -n 20 -- true").exits(1).says("cannot enter its folder");
    assert!(sandbox.ok("status last").contains("/gone: No such file"));
    sandbox.assert_all_free();
}

#[test]
fn a_system_short_of_files_delays_tasks_and_spends_no_retry() {
    let sandbox = Sandbox::new();
    sandbox.ok("run -- true");
    let few = Rlimit { current: Some(40), maximum: Some(40) };
    prlimit(Pid::from_raw(sandbox.runner_pids()[0]), Resource::Nofile, few).unwrap();
    sandbox.ok(&format!("submit -n 6 -- sh -c '{AWAIT_GO}; echo $KEIRIN_ATTEMPT'"));
    until("the cause to show", || sandbox.ok("status 2").contains("Too many open files"));

    sandbox.write("go", "");
    sandbox.ok("wait 2");
    assert_eq!(sandbox.ok("logs 2"), ["1"; 6].join("\n"));
    sandbox.assert_all_free();
}

#[test]
fn a_store_that_cannot_grow_refuses_new_work_and_loses_none() {
    let sandbox = Sandbox::new();
    let limit_files_to = |current| {
        prlimit(Pid::from_raw(sandbox.server_pid().unwrap()), Resource::Fsize, Rlimit { current, maximum: None })
            .unwrap();
    };
    survives_a_failing_store(&sandbox, "disk", || limit_files_to(Some(1)), || limit_files_to(None));
}

pub(crate) fn survives_a_failing_store(sandbox: &Sandbox, cause: &str, fail: impl FnOnce(), mend: impl FnOnce()) {
    sandbox.ok(&format!("submit -n 20 -- sh -c '{AWAIT_GO}; echo $KEIRIN_INDEX >> ran'"));
    sandbox.await_tasks("1", "running", 8);
    let server = sandbox.server_pid();

    fail();
    sandbox.keirin("submit -- touch refused").exits(1).says("cannot write to the store").says(cause);
    assert_eq!(sandbox.http("GET /healthz", "", "").0, 503);
    sandbox.write("go", "");
    until("running tasks to end", || sandbox.read("ran").lines().count() == 8);
    assert_eq!(sandbox.column("jobs", "state"), json!(["running"]));

    mend();
    sandbox.ok("wait 1");
    assert_eq!((sandbox.read("ran").lines().count(), sandbox.server_pid()), (20, server));
    assert_eq!(sandbox.ok("submit -- true"), "2");
    assert!(!sandbox.path("refused").exists());
}

/// A home on a file system of its own, of 4 MiB.
struct SmallHome<'a>(&'a Sandbox);

impl<'a> SmallHome<'a> {
    fn mount(sandbox: &'a Sandbox) -> Self {
        let config = sandbox.read("home/config.yaml");
        finish(sandbox.program("mount").args(["-t", "tmpfs", "-o", "size=4m", "tmpfs", "home"]).spawn().unwrap())
            .exits(0);
        sandbox.configure(&config);
        Self(sandbox)
    }
}

impl Drop for SmallHome<'_> {
    fn drop(&mut self) {
        // A server that had no room to write down its process id can be found only through its socket.
        self.0.keirin("server stop");
        Command::new("umount").arg("--lazy").arg(&self.0.home).status().unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn privileged_a_server_that_starts_on_a_full_disk_serves_reads_until_there_is_room() {
    for crashes in [false, true] {
        let sandbox = Sandbox::new();
        let _home = SmallHome::mount(&sandbox);
        sandbox.ok("run -- echo kept");
        let events = sandbox.json("events 1");
        if crashes {
            sandbox.crash_server()
        } else {
            drop(sandbox.ok("server stop"))
        }
        let filler = sandbox.home.join("filler");
        assert!(fs::write(&filler, vec![1; 4 << 20]).is_err());

        assert_eq!(sandbox.column("jobs", "state"), json!(["succeeded"]));
        assert_eq!((sandbox.ok("logs 1"), sandbox.json("events 1")), ("kept".to_owned(), events));
        sandbox.ok("status 1");
        sandbox.keirin("submit -- true").exits(1).says("disk is full; free some space");
        assert_eq!(sandbox.http("GET /healthz", "", "").0, 503);

        fs::remove_file(filler).unwrap();
        until("the server to take work", || sandbox.http("GET /healthz", "", "").0 == 200);
        assert_eq!(sandbox.ok("submit --wait -- true"), "2");
        sandbox.ok("server stop --kill-tasks");
        assert_eq!(sandbox.column("jobs", "id"), json!([1, 2]));
    }
}

/// No real disk can be made to fail on demand, so this library fails each sync while a file is there. If that is a
/// link, it fails only the syncs of the file that it leads to.
const FAILING_SYNCS: &str = r#"
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
static int sync_by(long call, int file) {
    struct stat mark, target, synced;
    if (lstat(MARK, &mark) != 0) return syscall(call, file);
    if (S_ISLNK(mark.st_mode) && !stat(MARK, &target) && !fstat(file, &synced) && target.st_ino != synced.st_ino)
        return syscall(call, file);
    errno = EIO;
    return -1;
}
int fsync(int file) { return sync_by(SYS_fsync, file); }
int fdatasync(int file) { return sync_by(SYS_fdatasync, file); }
"#;

/// A server whose syncs fail once the file `failing` is there. It launches nothing.
fn with_failing_syncs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("syncs.c", FAILING_SYNCS);
    let mark = format!("-DMARK={:?}", sandbox.path("failing"));
    finish(sandbox.program("cc").args(["-shared", "-fPIC", &mark, "-o", "syncs.so", "syncs.c"]).spawn().unwrap())
        .exits(0);
    finish(sandbox.command("lock launches").env("LD_PRELOAD", sandbox.path("syncs.so")).spawn().unwrap()).exits(0);
    sandbox
}

#[test]
fn after_a_failed_sync_of_a_checkpoint_the_log_is_kept_for_the_next_server() {
    let sandbox = with_failing_syncs();
    std::os::unix::fs::symlink(sandbox.home.join("keirin.db"), sandbox.path("failing")).unwrap();
    let large = json!({"command": "true", "labels": {"large": "x".repeat(500_000)}}).to_string();
    let mut accepted = 0;
    until("a checkpoint to fail", || {
        let (status, body) = sandbox.http("POST /v1/jobs", "", &large);
        accepted += usize::from(status == 201);
        body.contains("nothing is lost")
    });
    // The disk works again, but SQLite would not write those pages again.
    fs::remove_file(sandbox.path("failing")).unwrap();
    sandbox.keirin("submit -- true").exits(1).says("keirin server stop");
    sandbox.ok("server stop");
    assert!(fs::metadata(sandbox.home.join("keirin.db-wal")).unwrap().len() > 4_000_000);
    assert!(sandbox.column("jobs", "id").as_array().unwrap().len() >= accepted);
    sandbox.ok("submit -- true");
}

#[test]
fn after_a_failed_sync_nothing_is_shown_until_it_is_durable() {
    let sandbox = with_failing_syncs();
    sandbox.write("failing", "");
    sandbox.keirin("submit -- true").exits(1).says("cannot sync the store");
    for request in ["GET /v1/jobs", "GET /v1/jobs/1", "GET /v1/tasks", "GET /v1/backup", "GET /healthz"] {
        assert_eq!(sandbox.http(request, "", "").0, 503, "{request}");
    }
    fs::remove_file(sandbox.path("failing")).unwrap();
    assert_eq!(sandbox.column("jobs", "id"), json!([1]));
    // The log's pages may never reach the disk, so what is shown has to be in the database itself.
    fs::copy(sandbox.home.join("keirin.db"), sandbox.path("alone.db")).unwrap();
    let alone = rusqlite::Connection::open(sandbox.path("alone.db")).unwrap();
    assert_eq!(alone.query_row("SELECT count(*) FROM jobs", [], |row| row.get(0)), Ok(1));
}
