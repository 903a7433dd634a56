//! What runs hold on one host: now, or as it will be once some have ended.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use keirin_model::{
    JobId, PortGrant, PortSet, Resources,
    record::{JobDefinition, RunRecord},
};

use crate::terms::{Grant, add_held, take_held};

/// The runs of one version of a job. Each version of a service has labels of its own.
#[derive(Clone)]
struct Tenant {
    job: JobId,
    version: u32,
    runs: u32,
    /// It is kept only if it has labels, since counting references would make every copy of a load slow.
    labelled: Option<Arc<JobDefinition>>,
}

#[derive(Clone, Default)]
pub(crate) struct Load {
    used: Resources,
    runs: u32,
    ports: PortSet,
    /// For each GPU, the thousandths of it that are used.
    gpus: Vec<u64>,
    /// In order of job and version.
    tenants: VecDeque<Tenant>,
}

impl Load {
    pub(crate) fn used(&self) -> Resources {
        self.used
    }

    pub(crate) fn runs(&self) -> u32 {
        self.runs
    }

    pub(crate) fn ports(&self) -> &PortSet {
        &self.ports
    }

    /// `job` is `None` for a run that is nobody's neighbour, such as one that its task has moved on from.
    pub(crate) fn add(&mut self, job: Option<&Arc<JobDefinition>>, grant: &Grant) {
        add_held(&mut self.used, &grant.resources);
        self.runs += 1;
        self.ports.extend(grant.ports.iter().map(PortGrant::range));
        for &device in &grant.gpus {
            self.gpus.resize(self.gpus.len().max(device as usize + 1), 0);
            self.gpus[device as usize] += grant.resources.gpu.min(1000);
        }
        let Some(job) = job else { return };
        match self.place_of(job.id, job.version) {
            Ok(at) => self.tenants[at].runs += 1,
            Err(at) => {
                let labelled = (!job.spec.labels.is_empty()).then(|| job.clone());
                self.tenants.insert(at, Tenant { job: job.id, version: job.version, runs: 1, labelled });
            }
        }
    }

    pub(crate) fn remove(&mut self, run: &RunRecord) {
        take_held(&mut self.used, &run.resources);
        self.runs = self.runs.checked_sub(1).expect("a run is booked on its host");
        for port in &run.ports {
            self.ports.remove(port.range());
        }
        for &device in &run.gpus {
            self.gpus[device as usize] -= run.resources.gpu.min(1000);
        }
        if !run.replaced {
            self.disown(run);
        }
    }

    /// The run no longer counts as its job's.
    pub(super) fn disown(&mut self, run: &RunRecord) {
        match self.place_of(run.id.task.job, run.version) {
            Ok(at) if self.tenants[at].runs > 1 => self.tenants[at].runs -= 1,
            Ok(at) => _ = self.tenants.remove(at),
            Err(_) => {}
        }
    }

    fn place_of(&self, job: JobId, version: u32) -> Result<usize, usize> {
        self.tenants.binary_search_by_key(&(job, version), |tenant| (tenant.job, tenant.version))
    }

    pub(crate) fn runs_of(&self, job: JobId) -> u32 {
        let first = self.tenants.partition_point(|tenant| tenant.job < job);
        self.tenants.range(first..).take_while(|tenant| tenant.job == job).map(|tenant| tenant.runs).sum()
    }

    /// The labels of each job that has any, and has a run here.
    pub(crate) fn labels(&self) -> impl Iterator<Item = &BTreeMap<String, String>> {
        self.tenants.iter().filter_map(|tenant| Some(&tenant.labelled.as_ref()?.spec.labels))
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
        let key = |tenant: &Tenant| (tenant.job, tenant.version, tenant.runs);
        (self.used, self.runs, &self.ports) == (other.used, other.runs, &other.ports)
            && (0..devices).all(|device| self.gpu_use(device) == other.gpu_use(device))
            && self.tenants.iter().map(key).eq(other.tenants.iter().map(key))
    }
}
