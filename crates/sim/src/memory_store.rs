//! What a store would hold.

use std::collections::{BTreeMap, BTreeSet};

use keirin_model::{
    Incarnation, JobId,
    record::{Changes, Counters, RunRecord, Setting, Snapshot, StoredJob},
};
use keirin_scheduler::EndedJobs;

/// All that was committed, but for the events.
#[derive(Default)]
pub struct MemoryStore {
    /// Live or not.
    pub jobs: BTreeMap<JobId, StoredJob>,
    /// By serial number, live or not.
    pub runs: BTreeMap<u64, RunRecord>,
    pub(crate) settings: BTreeMap<String, Option<Setting>>,
    counters: Counters,
    incarnations: BTreeSet<Incarnation>,
}

impl MemoryStore {
    /// Applies one batch.
    pub fn commit(&mut self, changes: &Changes) {
        for (id, progress) in &changes.progress {
            let new = changes.jobs.iter().filter(|job| job.id == *id);
            let old = self.jobs.remove(id);
            let versions = old.iter().flat_map(|old| old.other_versions.iter().chain([&old.definition])).chain(new);
            let mut versions: BTreeMap<_, _> =
                versions.map(|definition| (definition.version, definition.clone())).collect();
            let definition = versions.remove(&progress.version).expect("a version is stored before it is used");
            let tasks = old.map(|old| old.tasks).unwrap_or_default();
            self.jobs.insert(
                *id,
                StoredJob {
                    definition,
                    other_versions: versions.into_values().collect(),
                    progress: progress.clone(),
                    tasks,
                },
            );
        }
        for rewrite in &changes.tasks {
            self.jobs.entry(rewrite.job).and_modify(|job| {
                job.tasks.retain(|(range, _)| !rewrite.span().contains(&range.start));
                job.tasks.extend(rewrite.ranges.iter().cloned());
                job.tasks.sort_by_key(|(range, _)| range.start);
            });
        }
        for run in &changes.runs {
            let before = self.runs.insert(run.id.serial, run.clone());
            assert!(before.is_none_or(|before| before.end.is_none()), "usage would count {:?} twice", run.id);
        }
        self.settings.extend(changes.settings.clone());
        self.counters = changes.counters;
    }

    /// What a new server starts from.
    pub fn load(&mut self) -> (Incarnation, Snapshot) {
        let incarnation = Incarnation(self.incarnations.len() as u32);
        self.incarnations.insert(incarnation);
        let snapshot = Snapshot {
            incarnations: self.incarnations.clone(),
            counters: self.counters,
            jobs: self.jobs.values().filter(|job| !job.progress.state.has_ended()).cloned().collect(),
            runs: self.live_runs().cloned().collect(),
            settings: self.settings.values().flatten().cloned().collect(),
        };
        (incarnation, snapshot)
    }

    /// Oldest first.
    pub fn live_runs(&self) -> impl Iterator<Item = &RunRecord> {
        self.runs.values().filter(|run| run.end.is_none())
    }

    /// How each job that has ended did.
    pub fn ended_jobs(&self) -> EndedJobs {
        self.jobs.iter().map(|(&id, job)| (id, job.progress.state)).filter(|(_, state)| state.has_ended()).collect()
    }
}
