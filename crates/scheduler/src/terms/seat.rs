//! Room on a host: what one run is given, and what is left for others.

use keirin_model::{PortGrant, Resources, record::RunRecord};

use crate::ids::{Group, HostId};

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

/// A place for one task.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Seat {
    pub(crate) host: HostId,
    pub(crate) grant: Grant,
}

/// What the index of hosts knows of one host's room.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Vacancy {
    pub(crate) room: Resources,
    /// How many devices are unused, or `None` if it has no GPUs. Hosts with GPUs are tried after all others.
    pub(crate) whole_gpus: Option<u16>,
    /// The most thousandths that are left of a device in use.
    pub(crate) part_of_gpu: u16,
    pub(crate) is_idle: bool,
    /// Its engine's group and its cohort, as far as it can be found through them.
    pub(crate) groups: [Option<Group>; 2],
}
