//! Health checks. The server makes them, since the tasks are on its own machine.
//!
//! For another user's run, a process of that user's does.

use std::{
    collections::HashMap,
    io,
    net::Ipv4Addr,
    panic::resume_unwind,
    path::PathBuf,
    process::ExitStatus,
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, SystemTime},
};

use keirin_engine::{Reporter, http_client, root_cause};
use keirin_model::{
    HealthCheck, RunId, UnixUser,
    engine::{Launch, Report, RunStatus},
    record::Health,
};
use nix::sched::{CloneFlags, unshare};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::{
    net::TcpStream,
    process::{Child, Command},
    runtime::Handle,
    task::JoinHandle,
    time::{Instant, sleep_until, timeout},
};

use crate::{LocalEngine, protocol::Template, user::Errand};

/// Until its first pass a run is looked at often, so that a rollout waits no longer than it must.
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// The checks that are under way. Dropping one ends it.
pub(crate) struct Checks {
    reports: Reporter,
    by_run: HashMap<RunId, Watcher>,
    /// Of other users' runs. The runner names them once a run has started, which may be before its checks begin, or after.
    cgroups: HashMap<RunId, Arc<OnceLock<Vec<PathBuf>>>>,
}

struct Watcher(JoinHandle<()>);

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Probe {
    Http(String),
    Tcp(u16),
    Command(Box<Template>),
}

/// A probe, and who makes it.
enum Prober {
    Server(Probe),
    User { probe: Probe, user: UnixUser, cgroups: Arc<OnceLock<Vec<PathBuf>>> },
}

impl Checks {
    pub(crate) fn new(reports: Reporter) -> Self {
        Self { reports, by_run: HashMap::new(), cgroups: HashMap::new() }
    }

    pub(crate) fn begin(&mut self, engine: &LocalEngine, launch: &Launch, gpus: &[String], has_grace: bool) {
        let Some(check) = launch.job.spec.health.clone() else { return };
        let port = |name| launch.port(name).unwrap_or_default();
        let probe = match (&check.http, &check.tcp, &check.command) {
            (Some(http), ..) => Probe::Http(format!("http://127.0.0.1:{}{}", port(&http.port), http.path)),
            (_, Some(tcp), _) => Probe::Tcp(port(&tcp.port)),
            (.., Some(command)) => Probe::Command(engine.check_template(launch, command, gpus).into()),
            (None, None, None) => return,
        };
        let probe = match launch.job.submitter.user.clone() {
            Some(user) => Prober::User { probe, user, cgroups: self.cgroups.entry(launch.run).or_default().clone() },
            None if engine.wrong_user(launch).is_some() => return,
            None => Prober::Server(probe),
        };
        self.by_run.insert(
            launch.run,
            Watcher(tokio::spawn(watch(launch.run, check, probe, has_grace, self.reports.clone()))),
        );
    }

    pub(crate) fn note_cgroups(&mut self, run: RunId, cgroups: Vec<PathBuf>) {
        if !cgroups.is_empty() {
            self.cgroups.entry(run).or_default().get_or_init(|| cgroups);
        }
    }

    pub(crate) fn end(&mut self, run: RunId) {
        self.cgroups.remove(&run);
        self.by_run.remove(&run);
    }
}

/// Reports each failure, and the first of each series of passes.
async fn watch(run: RunId, check: HealthCheck, probe: Prober, has_grace: bool, reports: Reporter) {
    let (began, interval) = (Instant::now(), Duration::from(check.interval));
    let grace = if has_grace { interval.max(check.grace.into()) } else { Duration::ZERO };
    let (mut next, mut was_healthy, mut failures) = (began + FIRST_PAUSE, None, 0);
    loop {
        sleep_until(next).await;
        let tried = Instant::now();
        let outcome = timeout(check.timeout.into(), probe.ask()).await;
        let fault = outcome.unwrap_or_else(|_| Err(format!("no answer within {}", check.timeout))).err();
        if fault.is_some() && was_healthy.is_none() && tried - began < grace {
            next = tried + ((tried - began) / 4).max(FIRST_PAUSE).min(interval);
            continue;
        }
        next = tried + interval;
        failures = if fault.is_some() { failures + 1 } else { 0 };
        if was_healthy.replace(fault.is_none()) != Some(fault.is_none()) || (1..=check.failures).contains(&failures) {
            let status = RunStatus::Health(Health { since: SystemTime::now().into(), fault, failures: Some(failures) });
            reports.send(vec![Report::Run { run, status, receipt: None }]).await;
        }
    }
}

impl Prober {
    async fn ask(&self) -> Result<(), String> {
        let (probe, user, cgroups) = match self {
            Self::Server(probe) => return probe.ask().await,
            Self::User { probe, user, cgroups } => (probe, user, cgroups),
        };
        let done = match probe.clone() {
            // The user's own code runs within the run's limits, and whatever it leaves behind ends with the run.
            Probe::Command(template) => {
                Errand::Exec(template).run_as(user, cgroups.get().ok_or("its run has not started")?).await
            }
            probe => Errand::Probe(probe).run_as(user, &[]).await,
        };
        let done = done.map_err(|error| format!("cannot start its check: {error}"))?;
        done.cause.map_or_else(|| verdict(done.status), Err)
    }
}

fn verdict(status: ExitStatus) -> Result<(), String> {
    if status.success() { Ok(()) } else { Err(format!("its command ended with {status}")) }
}

impl Probe {
    /// As this process's own user.
    pub(crate) async fn ask(&self) -> Result<(), String> {
        match self {
            Self::Http(url) => {
                let client = http_client().build();
                let reply = async { client?.get(url).send().await }.await;
                match reply.map_err(|error| format!("GET {url}: {}", root_cause(&error)))?.status() {
                    status if status.is_success() || status.is_redirection() => Ok(()),
                    status => Err(format!("GET {url}: {status}")),
                }
            }
            Self::Tcp(port) => TcpStream::connect((Ipv4Addr::LOCALHOST, *port))
                .await
                .map(drop)
                .map_err(|error| format!("port {port}: {error}")),
            Self::Command(template) => {
                let mut child = start(template).map_err(|error| format!("cannot start its command: {error}"))?;
                let _group = Group::of(&child);
                verdict(child.wait().await.map_err(|error| error.to_string())?)
            }
        }
    }
}

/// A child inherits its umask, and all threads share one, so it is started from a thread that has parted from them.
fn start(template: &Template) -> io::Result<Child> {
    let runtime = Handle::current();
    let spawn = || {
        // Some containers forbid this. The server's own files must not get a submitter's umask.
        if unshare(CloneFlags::CLONE_FS).is_ok() {
            template.adopt_umask();
        }
        let _within = runtime.enter();
        Command::from(template.quiet_command()).process_group(0).spawn()
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, spawn)?.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// A command's processes, none of which outlives its check.
pub(crate) struct Group(Option<Pid>);

impl Group {
    pub(crate) fn of(leader: &Child) -> Self {
        Self(leader.id().and_then(|pid| Pid::from_raw(pid as i32)))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}
