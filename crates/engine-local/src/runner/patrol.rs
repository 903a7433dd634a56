//! Bringing back the processes that have got out of another user's run's cgroups.
//!
//! Only root can move a process out, but systemd does that for any user who asks it for a scope. Such a process is
//! still in its run's family, so a thread goes through those. The meter cannot do it: on a busy machine it may not
//! come round for minutes.

use std::{
    io,
    path::PathBuf,
    sync::{Weak, mpsc},
    thread,
    time::Duration,
};

use procfs::process::Process;
use rustix::time::{ClockId, clock_gettime};

use super::{memory::Gauge, processes};
use crate::cgroup;

/// Between two rounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause is longer where the rounds would otherwise take more than one part in this many of a core.
const SHARE: u32 = 20;

pub(super) struct Confined {
    pub(super) user: u32,
    pub(super) cgroups: Vec<PathBuf>,
    /// It knows the roots of the run's family, and is gone once the run has ended.
    pub(super) gauge: Weak<Gauge>,
}

/// Its thread starts with the first run.
#[derive(Default)]
pub(super) struct Patrol(Option<mpsc::Sender<Confined>>);

impl Patrol {
    pub(super) fn watch(&mut self, run: Confined) {
        // If there can be no thread now, the next run tries again.
        let Ok(runs) = self.0.take().map_or_else(start, Ok) else { return };
        let _ = self.0.insert(runs).send(run);
    }
}

fn start() -> io::Result<mpsc::Sender<Confined>> {
    let (sender, new_runs) = mpsc::channel();
    thread::Builder::new().name("patrol".to_owned()).spawn(move || make_rounds(&new_runs))?;
    Ok(sender)
}

fn make_rounds(new_runs: &mpsc::Receiver<Confined>) {
    let _ = nix::sys::signal::SigSet::all().thread_block();
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    // While no run is left it waits here, and costs nothing.
    while let Ok(first) = new_runs.recv() {
        let (mut runs, mut pause) = (vec![first], SHORTEST_PAUSE);
        while !runs.is_empty() {
            thread::sleep(pause);
            let before = cpu_time();
            runs.extend(new_runs.try_iter());
            runs.retain(|run| run.gauge.upgrade().inspect(|gauge| run.bring_back(gauge)).is_some());
            pause = SHORTEST_PAUSE.max((cpu_time() - before) * SHARE);
        }
    }
}

impl Confined {
    fn bring_back(&self, gauge: &Gauge) {
        let family = processes::families(gauge.roots());
        // A root's id may have gone to someone else's process, if its launcher has yet to report its exit.
        let is_the_users =
            |pid| Process::new(pid).and_then(|process| process.status()).is_ok_and(|status| status.ruid == self.user);
        for folder in &self.cgroups {
            let inside = cgroup::processes_in(folder);
            for stray in family.iter().filter(|stat| !inside.contains(&stat.pid) && is_the_users(stat.pid)) {
                // It may have ended.
                let _ = cgroup::move_into(folder, stray.pid);
            }
        }
    }
}
