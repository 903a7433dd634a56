//! Ending a run's whole process tree, without root or cgroups.
//!
//! A process whose parent exits becomes the runner's child, whatever session it has moved to. So all
//! of a run descends from its leader or from such an orphan, and only the orphans need tracing.

use std::{
    collections::{BTreeSet, HashSet},
    time::{Duration, Instant},
};

use keirin_model::engine::Outcome;
use procfs::process::{FDTarget, Process};
use rustix::process::Signal;

use super::{
    output::Output,
    processes,
    runs::{Key, Run, Runs},
};
use crate::{cgroup::Cgroup, protocol::RUN_VARIABLE};

/// For what a run leaves behind when its leader exits by itself.
const LEFTOVER_GRACE: Duration = Duration::from_secs(1);
/// A process may fork between our look at the tree and the signal.
const KILL_REPEAT: Duration = Duration::from_millis(100);

pub(super) struct Stopping {
    /// `None` once TERM has been sent.
    term_at: Option<Instant>,
    kill_at: Instant,
    /// Its processes when it was last signalled, with their births.
    members: HashSet<(i32, u64)>,
}

impl Stopping {
    pub(super) fn next_signal(&self) -> Instant {
        self.term_at.unwrap_or(self.kill_at)
    }
}

pub(super) enum Orphan {
    Of(Key),
    /// It has shed every mark, and could be from any run that is older.
    Untraced {
        born: u64,
    },
}

impl Runs<'_> {
    pub(super) fn kill(&mut self, key: Key, grace: Duration) {
        // A run that has just ended by itself keeps its own outcome.
        self.reap_leader(key);
        if let Some(run) = self.live.get_mut(&key).filter(|run| run.exit.is_none() || run.was_killed) {
            run.was_killed = true;
            self.stop(key, grace);
        }
    }

    /// Stops every run with its own grace period, and takes no more.
    pub(super) fn shut_down(&mut self) {
        self.is_shutting_down = true;
        self.await_starts();
        for key in self.live.keys().copied().collect::<Vec<_>>() {
            self.reap_leader(key);
            // Whoever signalled us may have signalled the runs too, so only a success is known to be a run's own doing.
            if let Some(run) = self.live.get_mut(&key).filter(|run| run.exit != Some(Outcome::Exited(0))) {
                run.was_killed = true;
                let grace = run.kill_grace;
                self.stop(key, grace);
            }
        }
    }

    pub(super) fn has_shut_down(&self) -> bool {
        self.is_shutting_down && self.live.is_empty()
    }

    fn stop(&mut self, key: Key, grace: Duration) {
        let now = Instant::now();
        let stopping = Stopping { term_at: Some(now), kill_at: now + grace, members: HashSet::new() };
        self.stopping
            .entry(key)
            .and_modify(|earlier| earlier.kill_at = earlier.kill_at.min(now + grace))
            .or_insert(stopping);
    }

    /// The runs of which nothing is left. Those that left something behind are stopped.
    pub(super) fn take_finished(&mut self) -> Vec<Key> {
        self.trace_orphans();
        let owners: BTreeSet<_> = self.orphans.values().filter_map(Orphan::owner).collect();
        let finished: Vec<_> = self.exited.extract_if(.., |key| !owners.contains(key)).collect();
        finished.iter().for_each(|key| drop(self.stopping.remove(key)));
        for key in self.exited.clone() {
            if !self.stopping.contains_key(&key) {
                self.stop_leftovers(key);
            }
        }
        finished
    }

    fn stop_leftovers(&mut self, key: Key) {
        let Some(run) = self.live.get_mut(&key) else { return };
        // A `tee` may still hold the last of the output, which it could not write while we made it wait.
        let waited = run.outputs.iter_mut().map(Output::stop_pausing).fold(false, |any, one| any | one);
        let term_at = Instant::now() + if waited { LEFTOVER_GRACE } else { Duration::ZERO };
        let stopping = Stopping { term_at: Some(term_at), kill_at: term_at + LEFTOVER_GRACE, members: HashSet::new() };
        self.stopping.insert(key, stopping);
    }

    fn trace_orphans(&mut self) {
        let mut adopted = processes::adopted();
        if adopted.iter().any(|pid| !self.orphans.contains_key(pid)) {
            // It may be from a run that we have yet to hear of.
            self.await_starts();
            adopted = processes::adopted();
        }
        for pid in adopted {
            let is_leader = self.by_group.get(&pid).is_some_and(|key| self.live[key].exit.is_none());
            if !is_leader && !self.orphans.contains_key(&pid) {
                let orphan = self.trace(pid).unwrap_or(Orphan::Untraced { born: u64::MAX });
                orphan.owner().inspect(|key| self.live[key].gauge.add_root(pid));
                self.orphans.insert(pid, orphan);
            }
        }
        // An untraced process is spared for as long as any run that it could be from goes on.
        let is_ending = |key| self.exited.contains(key) || self.stopping.contains_key(key);
        for orphan in self.orphans.values_mut() {
            let Orphan::Untraced { born } = *orphan else { continue };
            let older = || self.live.iter().take_while(|(_, run)| *run.leader.born.start() <= born).map(|(key, _)| key);
            if let Some(&youngest) = older().all(is_ending).then(|| older().last()).flatten() {
                *orphan = Orphan::Of(youngest);
            }
        }
    }

    /// By its group, our last look at a tree, its environment, its cgroup or its output.
    fn trace(&self, pid: i32) -> Option<Orphan> {
        let process = Process::new(pid).ok()?;
        let stat = process.stat().ok()?;
        let run_that = |test: &dyn Fn(&Run) -> bool| self.live.iter().find(|(_, run)| test(run)).map(|(&key, _)| key);
        let writing_to = |descriptor| match process.fd_from_fd(descriptor).ok()?.target {
            FDTarget::Pipe(inode) => {
                run_that(&|run| run.outputs.iter().any(|output| output.pipe_inode() == Some(inode)))
            }
            _ => None,
        };
        let seen = self.stopping.iter().find(|(_, stopping)| stopping.members.contains(&(pid, stat.starttime)));
        let owner = self
            .by_group
            .get(&stat.pgrp)
            .copied()
            .or(seen.map(|(&key, _)| key))
            .or_else(|| self.by_name.get(&processes::variable(pid, RUN_VARIABLE)?).copied())
            .or_else(|| Cgroup::runs_of(&process).find_map(|run| self.by_name.get(&run).copied()))
            .or_else(|| writing_to(1))
            .or_else(|| writing_to(2));
        Some(owner.map_or(Orphan::Untraced { born: stat.starttime }, Orphan::Of))
    }

    pub(super) fn send_due_signals(&mut self) {
        let now = Instant::now();
        if self.stopping.values().all(|stopping| stopping.next_signal() > now) {
            return;
        }
        self.trace_orphans();
        for (key, stopping) in self.stopping.iter_mut().filter(|(_, stopping)| stopping.next_signal() <= now) {
            // Once the leader is reaped, its number may be someone else's.
            let leader = self.live.get(key).filter(|run| run.exit.is_none()).map(|run| run.leader.pid);
            let orphans = self.orphans.iter().filter(|(_, orphan)| orphan.owner() == Some(*key)).map(|(&pid, _)| pid);
            let members = processes::families(orphans.chain(leader));
            stopping.members = members.iter().map(|stat| (stat.pid, stat.starttime)).collect();

            let signals: &[_] = match stopping.term_at.take() {
                // A stopped process would never see its TERM.
                Some(_) => &[Signal::TERM, Signal::CONT],
                None => {
                    stopping.kill_at = now + KILL_REPEAT;
                    &[Signal::KILL]
                }
            };
            for &signal in signals {
                leader.into_iter().for_each(|leader| processes::signal_group(leader, signal));
                let outside_group = members.iter().filter(|stat| Some(stat.pgrp) != leader);
                outside_group.for_each(|stat| processes::signal(stat.pid, signal));
            }
        }
    }
}

impl Orphan {
    pub(super) fn owner(&self) -> Option<Key> {
        match *self {
            Self::Of(key) => Some(key),
            Self::Untraced { .. } => None,
        }
    }
}
