//! What is placed in one step: one task, or a whole gang.

use std::{
    cmp::{Ordering, Reverse},
    collections::BTreeSet,
    ops::Range,
    sync::Arc,
};

use keirin_model::{
    Feature, Features, Placement, Port, PortName, Resources, engine::EngineInfo, record::JobDefinition,
};

use super::{shape::Shape, usage::Usage};
use crate::ids::HostId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unit {
    /// No host with less room can take any of its tasks.
    pub(crate) least: Resources,
    /// In order of index: each shape, and how many tasks in a row have it.
    pub(crate) members: Vec<(Arc<Shape>, u32)>,
    pub(crate) is_gang: bool,
    /// What its tasks ask for together.
    pub(crate) needs: Resources,
    /// The most that it costs its pool, on whichever engine.
    pub(crate) usage: Usage,
    pub(crate) features: Features,
}

impl Ord for Unit {
    /// A unit is mostly compared with itself, and the fields that are left out follow from these.
    fn cmp(&self, other: &Self) -> Ordering {
        if std::ptr::eq(self, other) {
            Ordering::Equal
        } else {
            (self.least, self.is_gang, &self.members).cmp(&(other.least, other.is_gang, &other.members))
        }
    }
}

impl PartialOrd for Unit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The port that a gang's first task gets beside its own, for the others to find it by.
pub(crate) fn master_port() -> PortName {
    "gang-master".parse().expect("a legal name")
}

impl Unit {
    pub(crate) fn single(shape: Arc<Shape>, engines: &[EngineInfo]) -> Self {
        Self::new(vec![(shape, 1)], false, engines)
    }

    pub(crate) fn gang(mut members: Vec<(Arc<Shape>, u32)>, engines: &[EngineInfo]) -> Self {
        let mut first = Shape::clone(&members[0].0);
        if !first.ports.iter().any(|port| port.name == master_port()) {
            first.ports.push(Port::from(master_port()));
        }
        members[0].1 -= 1;
        members.insert(0, (Arc::new(first), 1));
        members.retain(|&(_, count)| count > 0);
        Self::new(members, true, engines)
    }

    fn new(members: Vec<(Arc<Shape>, u32)>, is_gang: bool, engines: &[EngineInfo]) -> Self {
        let mut unit = Self { least: Resources::MAX, is_gang, ..Self::default() };
        for (shape, count) in &members {
            let grants = engines.iter().filter(|engine| shape.suits(engine)).map(|engine| engine.grant(shape.needs));
            unit.usage =
                unit.usage + Usage::new(grants.fold(shape.needs, Resources::most), shape.class, (*count).into());
            unit.needs += shape.needs.times((*count).into());
            (unit.least, unit.features) = (unit.least.least(shape.needs), unit.features | shape.features);
        }
        Self { members, ..unit }
    }

    /// This unit of one task, for one host only. Volumes that it has there already take no more disk.
    pub(crate) fn tied_to(&self, host: HostId, has_volumes: bool, engines: &[EngineInfo]) -> Self {
        let new_disk = if has_volumes { 0 } else { self.shape().new_disk };
        Self::single(Arc::new(Shape { host: Some(host), new_disk, ..self.shape().clone() }), engines)
    }

    /// The shape of its first task, which is the only one unless it is a gang.
    pub(crate) fn shape(&self) -> &Shape {
        &self.members[0].0
    }

    pub(crate) fn shapes(&self) -> impl Iterator<Item = &Shape> + Clone {
        self.members.iter().map(|(shape, _)| &**shape)
    }

    /// Whether it is `other`, or a task that differs from it only in needing more of the same resources.
    pub(crate) fn is_at_least(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.shape(), other.shape());
        let is_larger = || {
            theirs.needs.fits(&ours.needs)
                && ours.needs.present().eq(theirs.needs.present())
                && (&ours.placements, &ours.ports, ours.class) == (&theirs.placements, &theirs.ports, theirs.class)
                && (ours.features, ours.job, ours.host, ours.new_disk)
                    == (theirs.features, theirs.job, theirs.host, theirs.new_disk)
        };
        if self.is_gang || other.is_gang { self == other } else { is_larger() }
    }

    pub(crate) fn size(&self) -> u32 {
        self.members.iter().map(|&(_, count)| count).sum()
    }

    /// Whether its tasks differ in more than the port that a gang's first task gets.
    pub(crate) fn is_mixed(&self) -> bool {
        match &self.members[..] {
            [_] => false,
            [(first, _), (others, _)] => {
                let ports = first.ports.iter().filter(|port| others.ports.contains(port) || port.name != master_port());
                Shape { ports: ports.cloned().collect(), ..Shape::clone(first) } != **others
            }
            _ => true,
        }
    }

    /// Whether seating its tasks one after another may fail where another seating would do.
    pub(crate) fn needs_packing(&self) -> bool {
        self.is_gang && (self.is_mixed() || self.members[0].0.ports.len() > 1)
    }

    pub(crate) fn suits(&self, engine: &EngineInfo) -> bool {
        self.features.are_within(engine.features)
    }

    /// Each task's position and that of its member, the largest first, since the small fit in what those leave.
    pub(crate) fn largest_first(&self) -> Vec<(usize, usize)> {
        let each = self
            .members
            .iter()
            .enumerate()
            .flat_map(|(member, (_, count))| std::iter::repeat_n(member, *count as usize));
        let mut tasks: Vec<_> = each.enumerate().collect();
        tasks.sort_by_key(|&(_, member)| {
            let needs = self.members[member].0.needs;
            Reverse((needs.gpu, needs.cpu, needs.memory))
        });
        tasks
    }
}

/// Consecutive tasks of a job that are alike, with the unit that one of them is by itself.
pub(crate) type Part = (Range<u32>, Arc<Unit>);

/// The last part also stands for any task that is added. `of_pools` are the placements of the job's pools.
pub(crate) fn parts_of(job: &JobDefinition, of_pools: &[Arc<Placement>], engines: &[EngineInfo]) -> Vec<Part> {
    let spec = &job.spec;
    let edges = spec.overrides.keys().flat_map(|span| [span.range().start, span.range().end]);
    let edges: Vec<_> = edges.chain([0, spec.instances.max(1)]).collect::<BTreeSet<_>>().into_iter().collect();
    let mut parts: Vec<Part> = Vec::with_capacity(1);
    for edges in edges.windows(2) {
        let mut shape = Shape::new(job.id, &spec.of_task(edges[0]), spec.is_controller(edges[0]), of_pools);
        shape.features = shape.features.with(Feature::Submitters, job.submitter.is_confined);
        match parts.last_mut().filter(|(_, unit)| *unit.shape() == shape) {
            Some((tasks, _)) => tasks.end = edges[1],
            None => parts.push((edges[0]..edges[1], Arc::new(Unit::single(Arc::new(shape), engines)))),
        }
    }
    parts
}

pub(crate) fn part_of(parts: &[Part], index: u32) -> &Part {
    &parts[parts.partition_point(|(tasks, _)| tasks.end <= index).min(parts.len() - 1)]
}
