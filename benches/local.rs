//! Real processes on this machine, with the store on, beside `xargs`.
//!
//! It needs root. `cargo bench --bench local -- --peers` adds HyperQueue, Slurm and Nomad, and `-- --users` times only
//! tasks as another user.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{thread, time::Duration};

use keirin_bench::measure::{Target, median, memory, print_header, print_row, seconds};
use serde_json::Value;
use support::{KEIRIN, Sandbox, finish, lab::Lab};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testbed/peers");
const TASKS: u32 = 10_000;
const ROUNDS: usize = 5;

fn main() {
    let with_peers = std::env::args().any(|argument| argument == "--peers");
    if with_peers {
        assert!(std::process::Command::new(PEERS).arg("install").status().unwrap().success());
    }
    print_header();
    if std::env::args().any(|argument| argument == "--users") {
        return as_another_user();
    }
    for slots in [4, 32] {
        throughput(slots, with_peers);
    }
    with_limits();
    as_another_user();
    beside_others();
    through_a_pipe();
    many_logs();
    latency(with_peers);
    large_submit();
    idle();
}

/// A server that has run one task, so that nothing is left to start up.
fn warm_server(slots: u32) -> Sandbox {
    let sandbox = Sandbox::with_config(&format!("engines: [{{name: box, type: local, resources: {{cpu: {slots}}}}}]"));
    sandbox.ok("run -- /bin/true");
    sandbox
}

fn peer(arguments: &str, figure: &str) -> f64 {
    let output = std::process::Command::new(PEERS).args(arguments.split(' ')).output().unwrap();
    serde_json::from_str::<Value>(&support::Ran::from(output).exits(0).out).unwrap()[figure].as_f64().unwrap()
}

fn throughput(slots: u32, with_peers: bool) {
    let sandbox = warm_server(slots);
    sandbox.write("lines", "task\n".repeat(TASKS as usize));
    let rate = |work: &dyn Fn()| f64::from(TASKS) / seconds(work);
    let xargs = || {
        let mut xargs = sandbox.program("xargs");
        finish(xargs.args(["--arg-file=lines", &format!("-P{slots}"), "-I{}", "/bin/true"]).spawn().unwrap()).exits(0);
    };
    let keirin = || drop(sandbox.ok(&format!("run -n {TASKS} -- /bin/true")));
    let of_peer = |name: &str, tasks: u32| {
        peer(&format!("run {} --tasks {tasks} --slots {slots}", name.to_lowercase()), "tasks_per_second")
    };
    // In turns, so that a slow spell of the machine hits all.
    let round = |_| [rate(&xargs), rate(&keirin), if with_peers { of_peer("HyperQueue", 4000) } else { 0.0 }];
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let [xargs, ours, hyperqueue] = [0, 1, 2].map(|runner| median(rounds.iter().map(|round| round[runner])));

    let row = |name: &str, theirs: f64, target| {
        print_row(
            &format!("tasks a second at {slots} slots, over {name}'s"),
            &format!("{ours:.0} / {theirs:.0}"),
            ours / theirs,
            target,
        );
    };
    row("xargs", xargs, Target::AtLeast(0.85));
    if with_peers {
        row("HyperQueue", hyperqueue, Target::AtLeast(1.5));
        row("Slurm", of_peer("Slurm", 500), Target::None);
        row("Nomad", of_peer("Nomad", 10 * slots), Target::None);
    }
}

fn with_limits() {
    let sandbox = warm_server(4);
    assert!(!sandbox.ok("hosts").contains("not enforced"), "this needs root");
    let rate = |flags| 4000.0 / seconds(|| drop(sandbox.ok(&format!("run -n 4000 {flags} -- /bin/true"))));
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [rate("--cpu 1 --mem 64M"), rate("")]).collect();
    let [limited, free] = [0, 1].map(|kind| median(rounds.iter().map(|round| round[kind])));
    let figures = format!("{limited:.0} / {free:.0}");
    print_row("tasks a second with limits enforced, over without", &figures, limited / free, Target::AtLeast(0.5));
}

fn as_another_user() {
    let lab = Lab::with_config("engines: [{name: box, type: local, resources: {cpu: 4}}]");
    let line = "run -n 4000 -- /bin/true";
    let as_user = || drop(lab.ada.ok(&format!("keirin {line}")));
    // With an environment as small as the user's, since each variable costs a little.
    let mut own = lab.root.command(line);
    own.env_clear().env("KEIRIN_HOME", &lab.root.home);
    let rounds: Vec<_> =
        (0..ROUNDS).map(|_| [seconds(as_user), seconds(|| drop(finish(own.spawn().unwrap()).exits(0)))]).collect();
    let [user, own] = [0, 1].map(|kind| median(rounds.iter().map(|round| round[kind])) / 4000.0 * 1e6);
    let measure = "a short task as another user, over one as the server's own";
    print_row(measure, &format!("{user:.0} / {own:.0} µs"), user / own, Target::AtMost(1.3));
}

/// Of all its threads.
fn nanoseconds_run(pid: i32) -> u64 {
    let threads = procfs::process::Process::new(pid).unwrap().tasks().unwrap();
    threads.map(|thread| thread.unwrap().schedstat().unwrap().sum_exec_runtime).sum()
}

fn beside_others() {
    let sandboxes = [5000, 50].map(|others| {
        let sandbox = warm_server(others + 4);
        sandbox.ok(&format!("submit -n {others} -- sleep 3600"));
        sandbox.await_tasks("last", "running", others.into());
        sandbox
    });
    let cost = |sandbox: &Sandbox| {
        let runner = sandbox.runner_pids()[0];
        let before = nanoseconds_run(runner);
        sandbox.ok("run -n 1000 -- /bin/true");
        (nanoseconds_run(runner) - before) as f64 / 1e6
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| sandboxes.each_ref().map(cost)).collect();
    let [many, few] = [0, 1].map(|size| median(rounds.iter().map(|round| round[size])));
    let measure = "a task's CPU in the runner, beside 5,000 running tasks over beside 50";
    print_row(measure, &format!("{many:.0} / {few:.0} µs"), many / few, Target::AtMost(1.5));
}

fn through_a_pipe() {
    let sandbox = warm_server(1);
    let shell = |script: &str| finish(sandbox.program("sh").args(["-c", script, KEIRIN]).spawn().unwrap()).exits(0).out;
    shell("head -c 1000000000 /dev/urandom > big; sync big");
    let rate =
        |command: &str| 1000.0 / seconds(|| assert_eq!(shell(&format!("{command} big | wc -c")).trim(), "1000000000"));
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [rate(r#""$0" run -- cat"#), rate("cat")]).collect();
    let [ours, plain] = [0, 1].map(|way| median(rounds.iter().map(|round| round[way])));
    let figures = format!("{ours:.0} / {plain:.0}");
    print_row("MB a second through `run` into a pipe, over `cat`'s", &figures, ours / plain, Target::AtLeast(0.33));
}

fn many_logs() {
    let sandbox = warm_server(32);
    let ran = seconds(|| drop(sandbox.ok("submit --wait -n 50000 -- echo line")));
    let read = seconds(|| assert_eq!(sandbox.ok("logs last").lines().count(), 50_000));
    let measure = "`logs` of 50,000 one-line tasks, over the time that they ran";
    print_row(measure, &format!("{read:.1} / {ran:.1} s"), read / ran, Target::AtMost(0.1));
}

fn latency(with_peers: bool) {
    let sandbox = warm_server(1);
    let ours = median((0..21).map(|_| {
        thread::sleep(Duration::from_millis(100));
        1000.0 * seconds(|| drop(sandbox.ok("run -- /bin/true")))
    }));
    print_row("one task, from command to exit code, in ms", "", ours, Target::None);
    for name in ["Slurm", "Nomad"].into_iter().filter(|_| with_peers) {
        let theirs = peer(&format!("latency {}", name.to_lowercase()), "median_ms");
        print_row(
            &format!("the same, over {name}'s"),
            &format!("{ours:.1} / {theirs:.0} ms"),
            ours / theirs,
            Target::AtMost(0.1),
        );
    }
}

fn large_submit() {
    let submit = |instances: u32| {
        let samples = (0..11).map(|_| {
            let sandbox = warm_server(1);
            let millis = 1000.0 * seconds(|| drop(sandbox.ok(&format!("submit -n {instances} -- sleep 600"))));
            sandbox.await_tasks("last", "running", 1);
            (millis, memory(sandbox.server_pid().unwrap()).1)
        });
        let (times, peaks): (Vec<_>, Vec<_>) = samples.unzip();
        (median(times), median(peaks))
    };
    let ((one_time, one_peak), (time, peak)) = (submit(1), submit(1_000_000));
    print_row(
        "submitting a million tasks, over one",
        &format!("{time:.1} / {one_time:.1} ms"),
        time / one_time,
        Target::AtMost(3.0),
    );
    print_row(
        "the server's extra MiB for that million",
        &format!("{peak:.1} − {one_peak:.1}"),
        peak - one_peak,
        Target::AtMost(5.0),
    );
}

fn idle() {
    let sandbox = warm_server(4);
    sandbox.ok(&format!("run -n {TASKS} -- /bin/true"));
    let (server, runner) = (sandbox.server_pid().unwrap(), sandbox.runner_pids()[0]);
    let nanoseconds_run = || nanoseconds_run(server) + nanoseconds_run(runner);
    // The threads that served reads linger for ten seconds.
    thread::sleep(Duration::from_secs(12));
    let before = nanoseconds_run();
    thread::sleep(Duration::from_secs(10));
    let used = (nanoseconds_run() - before) as f64 / 1e6;
    let (server, runner) = (memory(server).0, memory(runner).0);
    print_row(
        "idle server and runner, in MiB",
        &format!("{server:.1} + {runner:.1}"),
        server + runner,
        Target::AtMost(38.0),
    );
    print_row("their ms of CPU in 10 idle seconds", "", used, Target::AtMost(0.0));
}
