//! Holding a run to its CPU and memory, in a cgroup of its own beside the runner's.

mod delegation;
mod fence;
mod own;

use std::{
    ffi::OsString,
    fs, io,
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};

pub(crate) use self::{
    delegation::{END_SIGNAL, Enforcement},
    fence::{Fences, kill_all_in, move_into, processes_in},
    own::memory_limit,
};

const PERIOD_MICROS: u64 = 100_000;
/// A run's cgroup is called this, and then the run's name.
const PREFIX: &str = "keirin-";

/// Where runs' cgroups are made. With version 2, both are the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cgroups {
    cpu: PathBuf,
    memory: PathBuf,
}

/// What one run is held to: thousandths of a core, and bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    parents: Cgroups,
    cpu: Option<u64>,
    memory: Option<u64>,
}

/// Dropping it removes it, if its processes are gone.
#[derive(Default)]
pub(crate) struct Cgroup {
    /// One for each hierarchy that it is in. A fence comes first.
    folders: Vec<PathBuf>,
    /// As it was when it was closed.
    ran_out_of_memory: bool,
}

impl Limits {
    fn are_second_version(&self) -> bool {
        self.parents.cpu == self.parents.memory
    }

    /// Whether a run can be started [`from_within`], which is far quicker than through [`enter`]. The thread that does
    /// it is held to these limits for that moment, so they must leave it something.
    pub(crate) fn admit_a_thread(&self) -> bool {
        !self.are_second_version()
            && self.cpu.is_none_or(|cpu| cpu >= 100)
            && self.memory.is_none_or(|bytes| bytes >= 16 << 20)
    }

    pub(crate) fn create(&self, run: &str) -> io::Result<Cgroup> {
        let (mut made, is_second_version) = (Cgroup::default(), self.are_second_version());
        let mut set = |parent: &Path, file: &str, value: u64| {
            let folder = parent.join(format!("{PREFIX}{run}"));
            if !made.folders.contains(&folder) {
                make(&folder)?;
                made.folders.push(folder.clone());
            }
            write_setting(&folder.join(file), &value.to_string())
        };
        if let Some(quota) = self.cpu.map(|cpu| (cpu.min(1 << 20) * PERIOD_MICROS / 1000).max(1000)) {
            let file = if is_second_version { "cpu.max" } else { "cpu.cfs_quota_us" };
            // Version 1 refuses more than the runner itself may have, and that limit then holds anyway.
            set(&self.parents.cpu, file, quota)
                .or_else(|error| if error.kind() == io::ErrorKind::InvalidInput { Ok(()) } else { Err(error) })?;
        }
        if let Some(bytes) = self.memory {
            let (limit, swap, no_swap) = if is_second_version {
                ("memory.max", "memory.swap.max", 0)
            } else {
                ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes)
            };
            set(&self.parents.memory, limit, bytes)?;
            // A kernel that does not count swap has no such file.
            let _ = set(&self.parents.memory, swap, no_swap);
            if is_second_version {
                // The run has failed once any of its processes is killed, so the rest need not go on.
                set(&self.parents.memory, "memory.oom.group", 1)?;
            }
        }
        Ok(made)
    }
}

/// Whatever the umask, no other user can make a cgroup inside it.
fn make(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o755).create(folder)
}

/// Unlike `fs::write`, it never tries to make the file, so one that the kernel lacks is "not found".
fn write_setting(path: &Path, value: &str) -> io::Result<()> {
    io::Write::write_all(&mut fs::File::options().write(true).open(path)?, value.as_bytes())
}

impl Cgroup {
    /// The names of the runs whose cgroups a process is in.
    pub(crate) fn runs_of(process: &procfs::process::Process) -> impl Iterator<Item = String> {
        let groups = process.cgroups().into_iter().flat_map(|groups| groups.0);
        groups.filter_map(|group| Some(group.pathname.rsplit('/').next()?.strip_prefix(PREFIX)?.to_owned()))
    }

    pub(crate) fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// Whether the kernel has killed any of its processes for want of memory.
    pub(crate) fn ran_out_of_memory(&self) -> bool {
        let files = self
            .folders
            .iter()
            .flat_map(|folder| ["memory.events", "memory.oom_control"].map(|file| folder.join(file)));
        self.ran_out_of_memory
            || files.filter_map(|path| fs::read_to_string(path).ok()).any(|counts| {
                counts.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
            })
    }
}

impl From<Vec<PathBuf>> for Cgroup {
    fn from(folders: Vec<PathBuf>) -> Self {
        Self { folders, ran_out_of_memory: false }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.folders.iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
}

/// Does `work` with this thread in these cgroups, so that a process which it starts is born there. Only version 1 lets
/// a thread leave its process's cgroup.
pub(crate) fn from_within<T>(cgroups: &[PathBuf], work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let join = |folder: &Path| write_setting(&folder.join("tasks"), "0");
    let done = cgroups.iter().try_for_each(|folder| join(folder)).and_then(|()| work());
    for parent in cgroups.iter().filter_map(|folder| folder.parent()) {
        join(parent).expect("a thread may go back to the cgroup that it came from");
    }
    done
}

/// Moves this process into a cgroup.
pub(crate) fn join(folder: &Path) -> io::Result<()> {
    write_setting(&folder.join("cgroup.procs"), "0")
        .map_err(|error| io::Error::other(format!("cannot join {}: {error}", folder.display())))
}

/// The first argument of a process that is to call [`enter`].
pub const ENTER: &str = "enter";

/// Joins a run's cgroups and becomes its program, since a run must be inside before its first instruction.
/// `arguments` are the cgroups, `--`, the program's path, and its own arguments from the zeroth on.
pub fn enter(mut arguments: impl Iterator<Item = OsString>) -> io::Error {
    for folder in arguments.by_ref().take_while(|argument| argument != "--").map(PathBuf::from) {
        if let Err(error) = join(&folder) {
            return error;
        }
    }
    let (program, name) = (arguments.next().unwrap_or_default(), arguments.next().unwrap_or_default());
    let error = Command::new(program).arg0(&name).args(arguments).exec();
    io::Error::other(format!("cannot start {}: {error}", name.display()))
}
