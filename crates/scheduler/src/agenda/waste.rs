//! How much of a host's free GPUs is likely to go to waste, going by the GPU tasks that have lately come.
//!
//! A task goes where that rises least. The idea is that of Weng et al., "Beware of Fragmentation", USENIX ATC 2023.
//! Here a shape also loses the GPUs that the host's CPU and memory could not feed if only such tasks came.

use keirin_model::Resources;

use crate::{
    books::{
        hosts::{Cohort, Cohorts, Host},
        shapes::{GpuShape, Shapes},
    },
    terms::Vacancy,
};

/// This many of the commonest shapes are weighed.
const WEIGHED: usize = 64;
/// Sums are kept in this many parts, which lets the compiler work on them at once.
const LANES: usize = 8;

type Column = [f32; WEIGHED];

#[derive(Default)]
pub(crate) struct Waste {
    /// The number of GPU tasks, and the cohorts' edition, that the columns are from.
    tasks: u64,
    edition: u64,
    /// The shapes' CPU, memory and GPU.
    needs: Vec<Column>,
    /// For each cohort, and last for a host in none: each shape's part of all tasks, or 0 if it may not go there.
    weights: Vec<Column>,
}

impl Waste {
    /// Whether the cohorts have changed, or the mix has by enough to matter.
    pub(crate) fn is_stale(&self, shapes: &Shapes, cohorts: &Cohorts) -> bool {
        self.edition != cohorts.edition() || shapes.gpu_total().abs_diff(self.tasks) > shapes.gpu_total() / 32
    }

    pub(crate) fn new(shapes: &Shapes, cohorts: &Cohorts) -> Self {
        let common = shapes.commonest(WEIGHED);
        let sum = common.iter().map(|&(_, count)| count).sum::<u64>() as f32;
        let needs = |of: fn(&Resources) -> u64| {
            std::array::from_fn(|at| common.get(at).map_or(1, |((needs, _), _)| of(needs).max(1)) as f32)
        };
        let weights = |cohort: Option<&Cohort>| {
            let weight = |&((_, placements), count): &(&GpuShape, u64)| {
                let may_go = |cohort| placements.iter().all(|placement| cohorts.may_hold(placement, cohort));
                if cohort.is_none_or(may_go) { count as f32 / sum } else { 0.0 }
            };
            std::array::from_fn(|at| common.get(at).map_or(0.0, weight))
        };
        Self {
            tasks: shapes.gpu_total(),
            edition: cohorts.edition(),
            needs: vec![needs(|needs| needs.cpu), needs(|needs| needs.memory), needs(|needs| needs.gpu)],
            weights: cohorts.iter().map(|(_, cohort)| Some(cohort)).chain([None]).map(weights).collect(),
        }
    }

    /// By how many thousandths of a GPU the host's waste rises with this task, which may be less than none.
    pub(crate) fn rise(&self, needs: Resources, host: &Host, vacancy: &Vacancy, cohorts: &Cohorts) -> i32 {
        let weights = &self.weights[vacancy.groups[1].map_or(self.weights.len() - 1, |group| cohorts.position(group))];
        let whole = u64::from(vacancy.whole_gpus.unwrap_or(0)) * 1000;
        let parts = host.load().free_gpus(host.capacity().unwrap_or_default().gpu).1;
        // The device that it would get a part of, as `choose_gpus` has it.
        let shared = parts
            .clone()
            .filter(|&left| left >= needs.gpu)
            .min()
            .or((!needs.gpu.is_multiple_of(1000)).then_some(1000))
            .filter(|_| needs.gpu > 0);
        let mut reach = [0.0; WEIGHED];
        parts.for_each(|left| self.add_device(&mut reach, left, 1.0));
        let mut reach_after = reach;
        let whole_after = match shared {
            Some(left) => {
                self.add_device(&mut reach_after, left % 1000, -1.0);
                self.add_device(&mut reach_after, left - needs.gpu, 1.0);
                whole.saturating_sub(left / 1000 * 1000)
            }
            None => whole.saturating_sub(needs.gpu),
        };
        self.add_device(&mut reach, whole, 1.0);
        self.add_device(&mut reach_after, whole_after, 1.0);
        let lost =
            self.usable(weights, &vacancy.room, &reach) - self.usable(weights, &(vacancy.room - needs), &reach_after);
        (lost - needs.gpu as f32).round() as i32
    }

    /// Counts `left` for each shape that fits in it. Unused devices count as one.
    fn add_device(&self, reach: &mut Column, left: u64, sign: f32) {
        reach
            .iter_mut()
            .zip(&self.needs[2])
            .for_each(|(reach, &gpu)| *reach += if gpu <= left as f32 { sign * left as f32 } else { 0.0 });
    }

    /// Over all shapes: the mean of the GPU that is within reach of one more task, and of what a row of them could use.
    fn usable(&self, weights: &Column, room: &Resources, reach: &Column) -> f32 {
        let ([cpu, memory, gpu], mut sums) = ([0, 1, 2].map(|resource| &self.needs[resource]), [0.0; LANES]);
        let (free_cpu, free_memory) = (room.cpu as f32, room.memory.max(1) as f32);
        let least = |one: f32, other: f32| if one < other { one } else { other };
        let each: Column = std::array::from_fn(|at| {
            let tasks = least(free_cpu / cpu[at], if memory[at] > 1.0 { free_memory / memory[at] } else { f32::MAX });
            if tasks >= 1.0 { weights[at] * (reach[at] + least(tasks * gpu[at], reach[at])) } else { 0.0 }
        });
        each.as_chunks::<LANES>()
            .0
            .iter()
            .for_each(|chunk| sums = std::array::from_fn(|lane| sums[lane] + chunk[lane]));
        sums.iter().sum::<f32>() / 2.0
    }
}
