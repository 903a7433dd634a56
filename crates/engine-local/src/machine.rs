//! What this machine has.

use std::{io, path::Path, thread};

use keirin_model::Resources;
use procfs::{Current, Meminfo};

use crate::cgroup::memory_limit;

/// The cores and the memory that this process may use, and the size of the disk that holds `folder`.
pub fn machine_resources(folder: &Path) -> io::Result<Resources> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok(Resources {
        cpu: thread::available_parallelism()?.get() as u64 * 1000,
        memory: Meminfo::current().map_err(io::Error::other)?.mem_total.min(memory_limit().unwrap_or(u64::MAX)),
        disk: disk.f_blocks * disk.f_frsize,
        ..Resources::ZERO
    })
}
