//! The cgroups that this process is in, and the limits that they put on it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use procfs::process::Process;

/// This process's place in the hierarchy that has one controller.
pub(super) struct Place {
    pub(super) folder: PathBuf,
    pub(super) mount: PathBuf,
    pub(super) is_second_version: bool,
}

impl Place {
    pub(super) fn of(controller: &str) -> Option<Self> {
        let own = Process::myself().ok()?;
        let groups = own.cgroups().ok()?.0;
        let first_version = groups.iter().find(|group| group.controllers.iter().any(|one| one == controller));
        let group = first_version.or_else(|| groups.iter().find(|group| group.hierarchy == 0))?;
        // The latest mount is the one that hides the others.
        own.mountinfo().ok()?.0.into_iter().rev().find_map(|mount| {
            let is_its_mount = match first_version {
                Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
                None => mount.fs_type == "cgroup2",
            };
            let below = Path::new(&group.pathname).strip_prefix(&mount.root).ok().filter(|_| is_its_mount)?;
            let folder = mount.mount_point.join(below).components().collect();
            Some(Self { folder, mount: mount.mount_point, is_second_version: first_version.is_none() })
        })
    }

    /// What this file holds here and in each cgroup above, since all their limits apply.
    fn settings(&self, file: &str) -> impl Iterator<Item = String> {
        let folders = self.folder.ancestors().take_while(|folder| folder.starts_with(&self.mount));
        folders.filter_map(move |folder| fs::read_to_string(folder.join(file)).ok())
    }
}

/// The most bytes that this process's cgroups let it and its children have.
pub(crate) fn memory_limit() -> Option<u64> {
    let place = Place::of("memory")?;
    let file = if place.is_second_version { "memory.max" } else { "memory.limit_in_bytes" };
    place.settings(file).filter_map(|bytes| bytes.trim().parse().ok()).min()
}

/// Likewise, the microseconds of CPU in each second. It is known only for version 2.
pub(super) fn cpu_limit() -> Option<u64> {
    let each_second = |setting: String| {
        let (quota, period) = setting.trim().split_once(' ')?;
        (quota.parse::<u64>().ok()? * 1_000_000).checked_div(period.parse().ok()?)
    };
    Place::of("cpu")?.settings("cpu.max").filter_map(each_second).min()
}
