//! The shell that a command is typed in: its descriptors, its umask, its pipes and its signals.

use rustix::process::Signal;

use crate::support::{AWAIT_GO, KEIRIN, Ran, Sandbox, finish, signal, until};

fn shell(sandbox: &Sandbox, script: &str) -> Ran {
    finish(sandbox.program("sh").args(["-c", script, KEIRIN]).spawn().unwrap())
}

#[test]
fn a_server_and_its_tasks_inherit_no_descriptor() {
    let sandbox = Sandbox::new();
    // This would never end if the server kept the pipe.
    let ran = shell(&sandbox, r#"id=$("$0" submit -- sh -c 'test ! -e /proc/$$/fd/7' 7>&1); "$0" wait "$id""#);
    ran.exits(0);
}

#[test]
fn a_task_has_its_submitters_umask() {
    let sandbox = Sandbox::new();
    for mask in ["0077", "0002"] {
        assert_eq!(shell(&sandbox, &format!(r#"umask {mask}; "$0" run -- sh -c umask"#)).exits(0).out.trim(), mask);
    }
}

#[test]
fn a_health_command_has_its_submitters_umask() {
    let sandbox = Sandbox::new();
    for mask in ["0077", "0002"] {
        let keys = "kind: service, kill_grace: 0s, rollout: {healthy_for: 0s}, command: sleep 600";
        let check = format!("umask > new{mask}; mv new{mask} mask{mask}");
        sandbox.write("web.yaml", format!("{{name: web{mask}, {keys}, health: {{command: '{check}'}}}}"));
        shell(&sandbox, &format!(r#"umask {mask}; "$0" submit web.yaml --wait"#)).exits(0);
        assert_eq!(sandbox.read(&format!("mask{mask}")).trim(), mask);
    }
}

#[test]
fn a_program_on_the_path_that_is_not_executable_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("tool", "#!/bin/sh\n");
    shell(&sandbox, r#"PATH=$PWD:$PATH "$0" run -- tool"#).exits(126).says("permission denied");
}

#[test]
fn ctrl_c_kills_the_job_even_while_nobody_reads_its_output() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("run -- sh -c 'head -c 5000000 /dev/zero; echo $$ > pids; sleep 600'");
    sandbox.await_pids("pids", 1);
    let process = procfs::process::Process::new(run.id() as i32).unwrap();
    until("it to have output to print", || {
        process.io().unwrap().rchar > 100_000 || process.wchan().unwrap().contains("pipe")
    });
    signal(process.pid, Signal::INT);
    sandbox.await_tasks("last", "killed", 1);
    finish(run).exits(130);
}

#[test]
fn wait_times_out_on_a_server_that_hangs() {
    let sandbox = Sandbox::new();
    sandbox.ok("submit -- sleep 600");
    signal(sandbox.server_pid().unwrap(), Signal::STOP);
    sandbox.keirin("wait last --timeout 1s").exits(124);
}

#[test]
fn a_task_never_becomes_the_parent_of_its_own_server() {
    let sandbox = Sandbox::new();
    let job = sandbox.ok(&format!("submit -- sh -c '{AWAIT_GO}; echo $$ > pids; {KEIRIN} jobs 2> said'"));
    sandbox.await_tasks(&job, "running", 1);
    sandbox.crash_server();
    sandbox.write("go", "");
    sandbox.await_pids("pids", 1);
    std::thread::sleep(std::time::Duration::from_millis(300));
    sandbox.keirin(&format!("wait {job}")).exits(0).says("started a server");
    assert_eq!(sandbox.read("said"), "");
}

#[test]
fn without_podman_an_image_is_refused_with_what_to_install() {
    let sandbox = Sandbox::new();
    finish(sandbox.command("run --image debian:12 -- true").env("PATH", "").spawn().unwrap())
        .exits(2)
        .says("needs podman");
}
