//! What a runner leaves for its successor, in case it dies.
//!
//! It is never synced: it only has to outlast the runner, and no process outlasts the machine.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Write,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use keirin_model::{
    Time,
    engine::{Ending, Outcome},
};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::processes::{self, Table};
use crate::{
    cgroup::{self, Cgroup},
    protocol::{self, JOURNAL, RUN_VARIABLE, RUNNER_VARIABLE},
};

/// A run's first process. The moment of its birth tells it from a later one with the same number.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Leader {
    /// 0 for another user's run that was only ordered. Its cgroups tell which processes it has.
    pub(super) pid: i32,
    pub(super) born: RangeInclusive<u64>,
    pub(super) since: Time,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) cgroups: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    Boot(String),
    Started(String, Leader),
    Ended(String, Ending),
}

#[derive(Default)]
struct Contents {
    same_boot: bool,
    /// Of the runs that have not ended.
    leaders: BTreeMap<String, Leader>,
    ends: BTreeMap<String, Ending>,
}

/// Whether the runner of any folder in `engines` had live runs when it last wrote.
pub fn has_live_runs(engines: &Path) -> bool {
    let folders = fs::read_dir(engines).into_iter().flatten().flatten();
    folders.filter_map(|folder| Journal::new(&folder.path()).read()).any(|contents| !contents.leaders.is_empty())
}

pub(super) struct Journal {
    path: PathBuf,
    /// `None` while the disk is full. Runs go on, and can still be found by their environment.
    file: Option<File>,
    pub(super) lines: usize,
}

impl Journal {
    pub(super) fn new(folder: &Path) -> Self {
        Self { path: folder.join(JOURNAL), file: None, lines: 0 }
    }

    pub(super) fn add(&mut self, entry: &Entry) {
        let mut line = Vec::new();
        protocol::write_line(&mut line, entry);
        self.file.take_if(|file| file.write_all(&line).is_err());
        self.lines += 1;
    }

    /// Starts afresh with just these entries.
    pub(super) fn rewrite(&mut self, entries: impl Iterator<Item = Entry>) {
        let fresh = self.path.with_extension("new");
        (self.file, self.lines) = (File::create(&fresh).ok(), 0);
        self.add(&Entry::Boot(boot_id()));
        entries.for_each(|entry| self.add(&entry));
        self.file.take_if(|_| fs::rename(&fresh, &self.path).is_err());
    }

    pub(super) fn is_broken(&self) -> bool {
        self.file.is_none()
    }

    /// Tells the next runner that this one ended with nothing to hand over.
    pub(super) fn remove(self) {
        // It may have gone with its folder.
        let _ = fs::remove_file(&self.path);
    }

    fn read(&self) -> Option<Contents> {
        let mut contents = Contents::default();
        for line in fs::read(&self.path).ok()?.split(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Entry::Boot(id)) => contents.same_boot = id == boot_id(),
                Ok(Entry::Started(run, leader)) => drop(contents.leaders.insert(run, leader)),
                Ok(Entry::Ended(run, ending)) => {
                    contents.leaders.remove(&run);
                    contents.ends.insert(run, ending);
                }
                // The last line may be cut short.
                Err(_) => {}
            }
        }
        Some(contents)
    }

    /// Ends every process of the runner that wrote it, whose folder was called `folder`, and says how its runs ended.
    /// `None` if there is no journal.
    pub(super) fn kill_survivors(&self, folder: &Path) -> Option<BTreeMap<String, Ending>> {
        let Contents { same_boot, leaders, mut ends } = self.read()?;
        kill_all(folder, &leaders.values().filter(|_| same_boot).collect::<Vec<_>>());
        if same_boot {
            // If the home has been moved, their mark names another folder.
            kill_runs(folder, &leaders.keys().cloned().collect());
        }

        leaders.values().for_each(|leader| drop(Cgroup::from(leader.cgroups.clone())));
        let cause = if same_boot { "its runner died, so it was killed" } else { "the machine restarted" };
        let lost = Ending::new(SystemTime::now().into(), Outcome::Lost, Some(cause.to_owned()));
        ends.extend(
            leaders.into_iter().map(|(run, leader)| (run, Ending { started: Some(leader.since), ..lost.clone() })),
        );
        Some(ends)
    }
}

fn boot_id() -> String {
    procfs::sys::kernel::random::boot_id().unwrap_or_default()
}

/// Kills these leaders' groups and cgroups, our children and all that carries the mark of the runner in `folder`.
/// Only a parent learns how a process ends, so another runner's cannot be taken over.
pub(super) fn kill_all(folder: &Path, leaders: &[&Leader]) {
    let own = processes::own_id();
    let cgroups = || leaders.iter().filter_map(|leader| leader.cgroups.first());
    cgroups().for_each(|folder| cgroup::kill_all_in(folder));
    kill_families(|table| {
        let is_alive = |leader: &&&Leader| {
            table.processes.get(&leader.pid).is_some_and(|stat| leader.born.contains(&stat.starttime))
        };
        let groups: BTreeSet<_> = leaders.iter().filter(is_alive).map(|leader| leader.pid).collect();
        let is_marked =
            |pid| processes::variable(pid, RUNNER_VARIABLE).is_some_and(|marker| Path::new(&marker) == folder);
        let roots = table.processes.values();
        let roots = roots.filter(|stat| groups.contains(&stat.pgrp) || stat.ppid == own || is_marked(stat.pid));
        roots.map(|stat| stat.pid).chain(cgroups().flat_map(|folder| cgroup::processes_in(folder))).collect()
    });
}

/// Kills all that carries the name of one of these runs, unless it is another home's. One that is restored from a
/// backup has the same runs as the home that the backup was made of.
pub(super) fn kill_runs(folder: &Path, runs: &BTreeSet<String>) {
    let is_anothers = |pid| {
        let runner = processes::variable(pid, RUNNER_VARIABLE).map(PathBuf::from);
        runner.is_some_and(|runner| runner != folder && runner.exists())
    };
    let is_marked =
        |&pid: &i32| processes::variable(pid, RUN_VARIABLE).is_some_and(|run| runs.contains(&run)) && !is_anothers(pid);
    if !runs.is_empty() {
        kill_families(|table| table.processes.keys().copied().filter(is_marked).collect());
    }
}

fn kill_families(roots: impl Fn(&Table) -> Vec<i32>) {
    let give_up = Instant::now() + Duration::from_secs(10);
    let own = processes::own_id();
    while Instant::now() < give_up {
        let table = Table::read();
        let mut survivors = table.families(roots(&table));
        survivors.retain(|stat| stat.state != 'Z' && stat.pid != own);
        if survivors.is_empty() {
            return;
        }
        survivors.iter().for_each(|stat| processes::signal(stat.pid, Signal::KILL));
        thread::sleep(Duration::from_millis(10));
    }
    eprintln!("some processes of the last runner would not end");
}
