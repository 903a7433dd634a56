//! Getting a cgroup in which the runner may make one for each run.
//!
//! Version 1 lets root do that anywhere. Version 2 allows it only below a cgroup that holds no process itself, and
//! systemd wants to be asked first. So the runner takes a cgroup that is its alone: its packaged unit's, a scope that
//! it asks systemd for, or, where there is no systemd, the one that it is in. It then moves down into a leaf.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    Cgroups, Limits,
    own::{Place, cpu_limit, memory_limit},
    write_setting,
};

/// Holds the runner, and the runs that have no limits. Those that have go beside it.
const LEAF: &str = "keirin-server";
/// How the names of the runner's own units and scopes begin.
const OWN_UNIT: &str = "keirin-runner";
/// systemd signals every process of a scope that it stops. Programs ignore this signal, so runs hear only from the
/// runner, which gives each its own grace period and knows that they did not fail by themselves.
pub(crate) const END_SIGNAL: i32 = signal_hook::consts::SIGURG;
/// How long systemd lets the runs' grace periods hold up a shutdown.
const LONGEST_STOP: Duration = Duration::from_secs(15 * 60);
const SYSTEMD_PATIENCE: Duration = Duration::from_secs(5);

/// Which limits a runner can enforce.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Enforcement {
    parents: Option<Cgroups>,
    cpu: bool,
    memory: bool,
    /// Why it cannot enforce them all, and what to do.
    obstacle: Option<String>,
}

impl Enforcement {
    pub(crate) fn none(obstacle: impl Into<String>) -> Self {
        Self { parents: None, cpu: false, memory: false, obstacle: Some(obstacle.into()) }
    }

    /// For a runner that is starting. It may move this process to another cgroup.
    pub(crate) fn arrange() -> Self {
        Self::within(take_cgroup)
    }

    /// For a runner that has arranged nothing, and is taken to be in the same cgroups as this process.
    pub(crate) fn as_things_are() -> Self {
        let obstacle = "its runner was started without them; once no task runs, restart the server";
        Self::within(|place| parent_of_leaf(&place.folder).ok_or_else(|| obstacle.to_owned()))
    }

    fn within(take_cgroup: impl FnOnce(Place) -> Result<PathBuf, String>) -> Self {
        let parents = match (Place::of("cpu"), Place::of("memory")) {
            (_, Some(place)) if place.is_second_version => match take_cgroup(place) {
                Ok(parent) => Cgroups { cpu: parent.clone(), memory: parent },
                Err(obstacle) => return Self::none(obstacle),
            },
            (Some(cpu), Some(memory)) => Cgroups { cpu: cpu.folder, memory: memory.folder },
            _ => return Self::none("the cgroups for CPU and memory are not mounted; mount them at /sys/fs/cgroup"),
        };
        let cpu = try_limit("cpu", Limits { parents: parents.clone(), cpu: Some(1000), memory: None });
        let memory = try_limit("memory", Limits { parents: parents.clone(), cpu: None, memory: Some(1 << 30) });
        Self { parents: Some(parents), cpu: cpu.is_ok(), memory: memory.is_ok(), obstacle: memory.and(cpu).err() }
    }

    /// Those of a run's limits that can be enforced. A cgroup slows a launch, so a run with none gets none.
    pub(crate) fn limits(&self, cpu: Option<u64>, memory: Option<u64>) -> Option<Limits> {
        let (cpu, memory) = (cpu.filter(|_| self.cpu), memory.filter(|_| self.memory));
        cpu.or(memory).and(self.parents.clone()).map(|parents| Limits { parents, cpu, memory })
    }

    /// What `hosts` is to say.
    pub(crate) fn note(&self) -> Option<String> {
        let which = match (self.cpu, self.memory) {
            (false, true) => "CPU limits",
            (true, false) => "memory limits",
            _ => "limits",
        };
        self.obstacle.as_ref().map(|obstacle| format!("{which} are not enforced: {obstacle}"))
    }
}

/// Each controller is tried by itself, since systemd before 252 gives users `memory` and not `cpu`.
fn try_limit(controller: &str, trial: Limits) -> Result<(), String> {
    let parent = &trial.parents.memory;
    if let Ok(available) = fs::read_to_string(parent.join("cgroup.controllers")) {
        if !available.split_whitespace().any(|one| one == controller) {
            let fix = match has_systemd() && !rustix::process::geteuid().is_root() {
                true => "have root add it to `Delegate=` with `systemctl edit user@.service`, and log in afresh",
                false => "enable it in `cgroup.subtree_control` of the cgroups above that, and in the kernel",
            };
            return Err(format!("{} has no `{controller}` controller; {fix}", parent.display()));
        }
        write_setting(&parent.join("cgroup.subtree_control"), &format!("+{controller}"))
            .map_err(|error| format!("cannot enable `{controller}` in {}: {error}", parent.display()))?;
    }
    trial.create(&format!("trial-{}", process::id())).map(drop).map_err(|error| {
        format!(
            "cannot make cgroups: {error}; run the server as root or by its systemd unit, with /sys/fs/cgroup writable"
        )
    })
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").exists()
}

fn parent_of_leaf(folder: &Path) -> Option<PathBuf> {
    folder.parent().filter(|_| folder.ends_with(LEAF)).map(Path::to_owned)
}

fn is_own_unit(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(OWN_UNIT))
}

fn take_cgroup(place: Place) -> Result<PathBuf, String> {
    if let Some(parent) = parent_of_leaf(&place.folder) {
        return Ok(parent);
    }
    // systemd leaves no process at the top, so one that is there is in a container that merely sees systemd's files.
    let is_managed = has_systemd() && place.folder != place.mount;
    let folder = if is_managed && !is_own_unit(&place.folder) { move_to_scope()? } else { place.folder };
    move_all_to_leaf(&folder).map_err(|error| {
        format!(
            "cannot make cgroups in {}: {error}; make it writable for the server's user. In a container that takes \
             `podman run --systemd=always` or `docker run --privileged`",
            folder.display()
        )
    })?;
    Ok(folder)
}

fn move_all_to_leaf(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.join(LEAF))?;
    let move_to_leaf = |pid: &str| write_setting(&folder.join(LEAF).join("cgroup.procs"), pid);
    move_to_leaf("0")?;
    // The machine's root cgroup, the only one with no type, may keep its processes.
    if folder.join("cgroup.type").exists() {
        // Some may fork meanwhile. If any is left all the same, enabling a controller fails and says so.
        for _ in 0..10 {
            fs::read_to_string(folder.join("cgroup.procs"))?.lines().for_each(|pid| _ = move_to_leaf(pid));
        }
    }
    Ok(())
}

/// Has systemd move this process to a new scope that is delegated to it.
fn move_to_scope() -> Result<PathBuf, String> {
    let (user, pid) = (rustix::process::geteuid(), process::id());
    let mut properties = vec![
        format!("PIDs au 1 {pid}"),
        "Delegate b true".to_owned(),
        "CollectMode s inactive-or-failed".to_owned(),
        format!("TasksMax t {}", u64::MAX),
        format!("KillSignal i {END_SIGNAL}"),
        format!("TimeoutStopUSec t {}", LONGEST_STOP.as_micros()),
    ];
    // Whoever limited the server meant its tasks too.
    properties.extend(memory_limit().map(|bytes| format!("MemoryMax t {bytes}")));
    properties.extend(cpu_limit().map(|micros| format!("CPUQuotaPerSecUSec t {micros}")));
    let call = format!(
        "{} --timeout={} call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager \
         StartTransientUnit ssa(sv)a(sa(sv)) {OWN_UNIT}-{pid}.scope fail {} {} 0",
        if user.is_root() { "--system" } else { "--user" },
        SYSTEMD_PATIENCE.as_secs(),
        properties.len(),
        properties.join(" ")
    );
    let mut busctl = Command::new("busctl");
    // `su` and cron do not say where the user's own systemd listens.
    if env::var_os("XDG_RUNTIME_DIR").is_none() {
        busctl.env("XDG_RUNTIME_DIR", format!("/run/user/{}", user.as_raw()));
    }
    let refusal = |cause: &str| {
        let fix = match user.is_root() {
            true => "install and start dbus",
            false => {
                "install dbus-user-session, and start the server from a login session or after `loginctl enable-linger`"
            }
        };
        format!("systemd gave the runner no cgroup ({cause}); {fix}")
    };
    match busctl.args(call.split(' ')).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => {}
        Ok(output) => return Err(refusal(String::from_utf8_lossy(&output.stderr).trim())),
        Err(error) => return Err(refusal(&format!("busctl: {error}"))),
    }
    // The call only queues the move.
    let give_up = Instant::now() + SYSTEMD_PATIENCE;
    while Instant::now() < give_up {
        if let Some(place) = Place::of("memory").filter(|place| is_own_unit(&place.folder)) {
            return Ok(place.folder);
        }
        thread::sleep(Duration::from_millis(2));
    }
    Err(refusal("its scope did not start"))
}
