//! Health checks. The server makes them, since the tasks are on its own machine.

use std::{
    collections::HashMap,
    net::Ipv4Addr,
    process::Stdio,
    time::{Duration, SystemTime},
};

use keirin_engine::{Reporter, http_client, root_cause};
use keirin_model::{
    HealthCheck, RunId,
    engine::{Launch, Report, RunStatus},
    record::Health,
};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    net::TcpStream,
    process::Command,
    task::JoinHandle,
    time::{Instant, sleep_until, timeout},
};

use crate::{LocalEngine, protocol::Template};

/// Until its first pass a run is looked at often, so that a rollout waits no longer than it must.
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// The checks that are under way. Dropping one ends it.
pub(crate) struct Checks {
    reports: Reporter,
    by_run: HashMap<RunId, Watcher>,
}

struct Watcher(JoinHandle<()>);

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.abort();
    }
}

enum Probe {
    Http(String),
    Tcp(u16),
    Command(Template),
}

impl Checks {
    pub(crate) fn new(reports: Reporter) -> Self {
        Self { reports, by_run: HashMap::new() }
    }

    pub(crate) fn begin(&mut self, engine: &LocalEngine, launch: &Launch, gpus: &[String], has_grace: bool) {
        let Some(check) = launch.job.spec.health.clone() else { return };
        let port = |name| launch.port(name).unwrap_or_default();
        let probe = match (&check.http, &check.tcp, &check.command) {
            (Some(http), ..) => Probe::Http(format!("http://127.0.0.1:{}{}", port(&http.port), http.path)),
            (_, Some(tcp), _) => Probe::Tcp(port(&tcp.port)),
            (.., Some(command)) => Probe::Command(engine.check_template(launch, command, gpus)),
            (None, None, None) => return,
        };
        self.by_run.insert(
            launch.run,
            Watcher(tokio::spawn(watch(launch.run, check, probe, has_grace, self.reports.clone()))),
        );
    }

    pub(crate) fn end(&mut self, run: RunId) {
        self.by_run.remove(&run);
    }
}

/// Reports each failure, and the first of each series of passes.
async fn watch(run: RunId, check: HealthCheck, probe: Probe, has_grace: bool, reports: Reporter) {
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

impl Probe {
    async fn ask(&self) -> Result<(), String> {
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
            Self::Command(Template { argv, folder, env, .. }) => {
                let mut command = Command::new(&argv[0]);
                command.args(&argv[1..]).current_dir(folder).env_clear().envs(env).process_group(0);
                let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
                let mut child = child.map_err(|error| format!("cannot start its command: {error}"))?;
                let _group = Group(child.id().and_then(|pid| Pid::from_raw(pid as i32)));
                match child.wait().await.map_err(|error| error.to_string())? {
                    status if status.success() => Ok(()),
                    status => Err(format!("its command ended with {status}")),
                }
            }
        }
    }
}

/// A command's processes, none of which outlives its check.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}
