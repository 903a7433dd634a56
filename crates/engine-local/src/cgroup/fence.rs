//! A cgroup around every run of another user, even one with no limits.
//!
//! A process can shed any other mark of its run. These cgroups are root's, so it cannot leave them, and what they
//! hold is the run. One that has no controller for CPU or memory costs little to make.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::Path,
};

use rustix::process::{Pid, Signal, kill_process};

use super::{Cgroup, Limits, PREFIX, make, own::Place, write_setting};

/// Where fences are made: below this process's own cgroup. With version 1, that is in the hierarchy of `pids`.
pub(crate) struct Fences(Place);

/// A way into one cgroup and out again. A process goes through by writing `0` to either file, and the kernel then
/// checks the rights of whoever opened it.
pub(crate) struct Door {
    pub(crate) inside: File,
    pub(crate) outside: File,
}

impl Fences {
    pub(crate) fn find() -> io::Result<Self> {
        let missing = "a user's task needs one, and none is mounted; mount them at /sys/fs/cgroup";
        Place::of("pids").map(Self).ok_or_else(|| io::Error::other(missing))
    }

    /// With a door to each of its folders.
    pub(crate) fn create(&self, run: &str, limits: Option<&Limits>) -> io::Result<(Cgroup, Vec<Door>)> {
        let own = &self.0;
        let mut cgroup = limits.map(|limits| limits.create(run)).transpose()?.unwrap_or_default();
        let limits_are_second_version = limits.is_some_and(Limits::are_second_version);
        let mut doors = Vec::new();
        for folder in &cgroup.folders {
            doors.push(match limits_are_second_version {
                true => Door::open(folder, &own.folder, true)?,
                false => Door::open(folder, &folder.with_file_name(""), false)?,
            });
        }
        // With version 2 a process is in just one cgroup, so the one with its limits is its fence too.
        if !limits_are_second_version {
            let fence = own.folder.join(format!("{PREFIX}{run}"));
            make(&fence)?;
            doors.push(Door::open(&fence, &own.folder, own.is_second_version)?);
            cgroup.folders.insert(0, fence);
        }
        Ok((cgroup, doors))
    }
}

impl Door {
    fn open(inside: &Path, outside: &Path, is_second_version: bool) -> io::Result<Self> {
        // Moving one thread takes no lock of the whole machine's, but only version 1 allows it.
        let name = if is_second_version { "cgroup.procs" } else { "tasks" };
        let open = |folder: &Path| File::options().write(true).open(folder.join(name));
        Ok(Self { inside: open(inside)?, outside: open(outside)? })
    }
}

/// The processes in a cgroup. One that is gone has none.
pub(crate) fn processes_in(folder: &Path) -> HashSet<i32> {
    let listed = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
    listed.lines().filter_map(|pid| pid.parse().ok()).filter(|&pid| pid > 0).collect()
}

/// In a fence, this gets them all however fast they fork.
pub(crate) fn kill_all_in(folder: &Path) {
    if write_setting(&folder.join("cgroup.kill"), "1").is_err() {
        let _ = write_setting(&folder.join("pids.max"), "0");
        for pid in processes_in(folder).into_iter().filter_map(Pid::from_raw) {
            // It may have ended.
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

pub(crate) fn move_into(folder: &Path, pid: i32) -> io::Result<()> {
    write_setting(&folder.join("cgroup.procs"), &pid.to_string())
}

impl Cgroup {
    /// Of a fence.
    pub(crate) fn processes(&self) -> HashSet<i32> {
        self.folders.first().map(|fence| processes_in(fence)).unwrap_or_default()
    }

    pub(crate) fn kill(&self) {
        self.folders.first().inspect(|fence| kill_all_in(fence));
    }

    /// Removes a fence unless a process is in it. After that nothing can join it.
    pub(crate) fn close(&mut self) -> bool {
        self.ran_out_of_memory = self.ran_out_of_memory();
        let removed = self.folders.first().map_or(Ok(()), fs::remove_dir);
        !removed.is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy)
    }
}
