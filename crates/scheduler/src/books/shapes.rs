//! The kinds of task that have been asked for: one copy of each, and how common the ones with GPUs are.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use keirin_model::{Placement, Resources};

use crate::terms::{Shape, Unit};

/// No more GPU shapes than this are counted. The rarest make way.
const COUNTED: usize = 512;
/// Counts are halved at this many tasks, so that an old mix fades.
const MEMORY: u64 = 1 << 15;
/// A job counts as at most this many tasks, or one array would blot out all else.
const MOST_OF_ONE_JOB: u64 = 1000;
/// With fewer units than this, it is not worth looking for those that no job uses any more.
const FEW_UNITS: usize = 256;

/// What a GPU task needs, and where it may go.
pub(crate) type GpuShape = (Resources, Vec<Arc<Placement>>);

#[derive(Default)]
pub(crate) struct Shapes {
    units: BTreeSet<Arc<Unit>>,
    /// How many units were in use when the others were last dropped.
    units_kept: usize,
    gpu_tasks: BTreeMap<GpuShape, u64>,
    gpu_total: u64,
}

impl Shapes {
    /// The shared copy of this unit. Sharing saves memory, and lets equal units be compared by their addresses.
    pub(crate) fn intern(&mut self, unit: &Arc<Unit>) -> Arc<Unit> {
        if let Some(shared) = self.units.get(unit) {
            return shared.clone();
        }
        if self.units.len() >= 2 * self.units_kept + FEW_UNITS {
            self.units.retain(|unit| Arc::strong_count(unit) > 1);
            self.units_kept = self.units.len();
        }
        self.units.insert(unit.clone());
        unit.clone()
    }

    /// Counts a job's tasks of one shape into the mix.
    pub(crate) fn note(&mut self, shape: &Shape, tasks: u64) {
        if shape.needs.gpu > 0 {
            *self.gpu_tasks.entry((shape.needs, shape.placements.clone())).or_default() += tasks.min(MOST_OF_ONE_JOB);
            self.gpu_total += tasks.min(MOST_OF_ONE_JOB);
        }
        if self.gpu_total > MEMORY || self.gpu_tasks.len() > COUNTED {
            let divisor = 1 + u64::from(self.gpu_total > MEMORY);
            let kept = self.commonest(COUNTED / 2).into_iter().map(|(shape, count)| (shape.clone(), count / divisor));
            self.gpu_tasks = kept.filter(|&(_, count)| count > 0).collect();
            self.gpu_total = self.gpu_tasks.values().sum();
        }
    }

    /// How many GPU tasks are counted.
    pub(crate) fn gpu_total(&self) -> u64 {
        self.gpu_total
    }

    /// The commonest GPU shapes, each with its count.
    pub(crate) fn commonest(&self, most: usize) -> Vec<(&GpuShape, u64)> {
        let mut shapes: Vec<_> = self.gpu_tasks.iter().map(|(shape, &count)| (shape, count)).collect();
        shapes.sort_by_key(|&(_, count)| Reverse(count));
        shapes.truncate(most);
        shapes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_units_are_shared_and_unused_ones_are_dropped() {
        let unit = |cpu| {
            let shape = Shape { needs: Resources { cpu, ..Resources::ZERO }, ..Shape::default() };
            Arc::new(Unit::single(Arc::new(shape), &[]))
        };
        let mut shapes = Shapes::default();
        let kept = shapes.intern(&unit(1));
        for cpu in 2..10_000 {
            shapes.intern(&unit(cpu));
        }
        assert!(Arc::ptr_eq(&kept, &shapes.intern(&unit(1))));
        assert!(shapes.units.len() <= 2 * FEW_UNITS);
    }
}
