//! Keeping a gang whole: its tasks start together, and run again together.

use std::collections::BTreeMap;

use keirin_model::{
    EndReason, JobId, TaskState,
    engine::{Member, MemberGpus, Rank},
    record::TaskStatus,
};

use super::Job;
use crate::{Scheduler, placement::master_port};

impl Scheduler {
    /// Draws the consequences for the others, when a task of a gang has moved on from its run.
    pub(crate) fn gang_task_moved_on(&mut self, id: JobId, index: u32, reason: EndReason) {
        let job = self.job_mut(id);
        let gang = 0..job.spec().gang_size();
        let own = job.tasks.status(index);
        let fate = match own.state {
            _ if !gang.contains(&index) || matches!(reason, EndReason::GangRestart | EndReason::GangFailed) => return,
            TaskState::Pending => EndReason::GangRestart,
            TaskState::Failed => EndReason::GangFailed,
            _ => return,
        };
        // The others cannot do their part again without those that had finished theirs.
        job.tasks.change_all(gang.clone(), |task| match (fate, task.state) {
            (EndReason::GangRestart, TaskState::Succeeded) => Some(TaskStatus { state: TaskState::Pending, ..task }),
            (EndReason::GangFailed, TaskState::Pending) => Some(TaskStatus { state: TaskState::Failed, ..task }),
            _ => None,
        });
        let others: Vec<_> = job.runs.range(gang).map(|(_, &serial)| serial).collect();
        for serial in others {
            if self.runs[&serial].record.stop.is_none() {
                self.stop_run(serial, fate, None);
            }
        }
    }

    /// Each run's place in its gang, by its task's index.
    pub(crate) fn ranks(&self, job: &Job) -> BTreeMap<u32, Rank> {
        let runs = || job.runs.range(..job.spec().gang_size()).map(|(&index, serial)| (index, &*self.runs[serial]));
        let master = runs().next().and_then(|(_, run)| run.record.ports.iter().find(|port| port.name == master_port()));
        let Some(master) = master else { return BTreeMap::new() };
        let members = runs().map(|(index, run)| {
            let has_image = job.spec().image.is_some()
                || job.spec().override_of(index).is_some_and(|(_, keys)| keys.image.is_some());
            let gpus = match (run.record.resources.gpu, &*run.record.gpus) {
                (0, _) => MemberGpus::None,
                (1000, &[device]) if !has_image => MemberGpus::Shown(device),
                _ => MemberGpus::Private,
            };
            Member { host: run.host, address: &self.hosts[run.host].address, gpus }
        });
        runs().map(|(index, _)| index).zip(Rank::of_all(&members.collect::<Vec<_>>(), master.first)).collect()
    }
}
