//! What runs hold on one host: now, or as it will be once some have ended.

use std::{collections::VecDeque, sync::Arc};

use keirin_model::{
    JobId, PortGrant, PortSet, Resources,
    record::{JobDefinition, RunRecord},
};

/// What one run holds, or would.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Grant {
    pub(crate) resources: Resources,
    pub(crate) ports: Vec<PortGrant>,
    pub(crate) gpus: Vec<u32>,
}

impl From<&RunRecord> for Grant {
    fn from(run: &RunRecord) -> Self {
        Self { resources: run.resources, ports: run.ports.to_vec(), gpus: run.gpus.to_vec() }
    }
}

/// A job, and one of its versions.
type Version = (JobId, u32);

#[derive(Clone, Default)]
pub(crate) struct Load {
    pub(crate) used: Resources,
    pub(crate) runs: u32,
    pub(crate) ports: PortSet,
    /// For each GPU, the thousandths of it that are used.
    gpus: Vec<u64>,
    /// Whose runs they are, in order, and how many each. Each version of a service has labels of its own.
    jobs: VecDeque<(Version, u32, Arc<JobDefinition>)>,
}

impl Load {
    /// `job` is `None` for a run that its task has moved on from.
    pub(crate) fn add(&mut self, job: Option<&Arc<JobDefinition>>, grant: &Grant) {
        self.used += grant.resources;
        self.runs += 1;
        self.ports.extend(grant.ports.iter().map(PortGrant::range));
        for &device in &grant.gpus {
            self.gpus.resize(self.gpus.len().max(device as usize + 1), 0);
            self.gpus[device as usize] += grant.resources.gpu.min(1000);
        }
        if let Some(job) = job {
            match self.place_of((job.id, job.version)) {
                Ok(at) => self.jobs[at].1 += 1,
                Err(at) => self.jobs.insert(at, ((job.id, job.version), 1, job.clone())),
            }
        }
    }

    pub(crate) fn remove(&mut self, run: &RunRecord) {
        self.used -= run.resources;
        self.runs -= 1;
        run.ports.iter().for_each(|port| self.ports.remove(port.range()));
        run.gpus.iter().for_each(|&device| self.gpus[device as usize] -= run.resources.gpu.min(1000));
        if !run.replaced {
            self.disown(run);
        }
    }

    /// The run no longer counts as its job's.
    pub(crate) fn disown(&mut self, run: &RunRecord) {
        match self.place_of((run.id.task.job, run.version)) {
            Ok(at) if self.jobs[at].1 > 1 => self.jobs[at].1 -= 1,
            Ok(at) => _ = self.jobs.remove(at),
            Err(_) => {}
        }
    }

    fn place_of(&self, version: Version) -> Result<usize, usize> {
        self.jobs.binary_search_by_key(&version, |&(other, ..)| other)
    }

    pub(crate) fn runs_of(&self, job: JobId) -> u32 {
        let first = self.jobs.partition_point(|&((other, _), ..)| other < job);
        self.jobs.range(first..).take_while(|&&((other, _), ..)| other == job).map(|&(_, count, _)| count).sum()
    }

    pub(crate) fn jobs(&self) -> impl Iterator<Item = &JobDefinition> {
        self.jobs.iter().map(|(.., job)| &**job)
    }

    pub(crate) fn gpu_use(&self, device: u32) -> u64 {
        self.gpus.get(device as usize).copied().unwrap_or(0)
    }

    /// How many devices are unused, and what is left of each that is partly used.
    pub(crate) fn free_gpus(&self, capacity: u64) -> (u64, impl Iterator<Item = u64> + Clone) {
        let in_use = self.gpus.iter().take((capacity / 1000) as usize).filter(|&&used| used > 0);
        (
            capacity / 1000 - in_use.clone().count() as u64,
            in_use.map(|&used| 1000 - used.min(1000)).filter(|&left| left > 0),
        )
    }

    /// Whole devices that are unused or, for a fraction, the fullest device that has room.
    pub(crate) fn choose_gpus(&self, needs: u64, capacity: u64) -> Option<Vec<u32>> {
        let fitting = (0..(capacity / 1000) as u32).filter(|&device| self.gpu_use(device) + needs.min(1000) <= 1000);
        match needs {
            0 => Some(Vec::new()),
            1..1000 => fitting.rev().max_by_key(|&device| self.gpu_use(device)).map(|device| vec![device]),
            _ => Some(fitting.take((needs / 1000) as usize).collect::<Vec<_>>())
                .filter(|devices| devices.len() as u64 * 1000 == needs),
        }
    }
}

impl PartialEq for Load {
    fn eq(&self, other: &Self) -> bool {
        let devices = self.gpus.len().max(other.gpus.len()) as u32;
        (self.used, self.runs, &self.ports, self.jobs.len()) == (other.used, other.runs, &other.ports, other.jobs.len())
            && (0..devices).all(|device| self.gpu_use(device) == other.gpu_use(device))
            && self.jobs.iter().zip(&other.jobs).all(|(ours, theirs)| (ours.0, ours.1) == (theirs.0, theirs.1))
    }
}
