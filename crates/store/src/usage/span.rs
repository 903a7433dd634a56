//! What one run held, and when.

use std::ops::{AddAssign, Range};

use keirin_model::{Resources, Time, clock::Offset, record::RunRecord};
use serde::{Deserialize, Serialize};

/// Milliseconds since 1970 on the wall clock. One that is empty stands for the instant at its start.
pub(super) type Period = Range<i64>;

pub(super) const HOUR: i64 = 3_600_000;
pub(super) const DAY: i64 = 24 * HOUR;
pub(super) const WEEK: i64 = 7 * DAY;
/// Steps of time are counted from the first Monday of 1970, in UTC.
const MONDAY: i64 = 4 * DAY;

/// The start of the step of this length that holds `time`.
pub(super) fn floor(time: i64, length: i64) -> i64 {
    time - (time - MONDAY).rem_euclid(length)
}

/// The steps of this length that the period touches.
pub(super) fn steps(period: &Period, length: i64) -> impl Iterator<Item = Period> + use<> {
    let starts = floor(period.start, length)..period.end.max(period.start + 1);
    starts.step_by(length as usize).map(move |start| start..start + length)
}

/// How much of `period` is within `window`, from 0 to 1.
pub(super) fn share(period: &Period, window: &Period) -> f64 {
    if period.is_empty() {
        return window.contains(&period.start).into();
    }
    let overlap = period.end.min(window.end) - period.start.max(window.start);
    overlap.max(0) as f64 / (period.end - period.start) as f64
}

/// Thousandths of a core or a GPU, or bytes, times milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Amounts {
    pub(super) cpu: f64,
    pub(super) revocable_cpu: f64,
    pub(super) gpu: f64,
    pub(super) memory: f64,
    /// What was held by those runs that `used_cpu` is of.
    pub(super) measured_cpu: f64,
    pub(super) used_cpu: f64,
    /// What was held by those runs that `peak_memory` is of.
    pub(super) measured_memory: f64,
    pub(super) peak_memory: f64,
}

impl Amounts {
    /// In the order of the columns of `usage_totals`.
    pub(super) fn to_array(self) -> [f64; 8] {
        let Self { cpu, revocable_cpu, gpu, memory, measured_cpu, used_cpu, measured_memory, peak_memory } = self;
        [cpu, revocable_cpu, gpu, memory, measured_cpu, used_cpu, measured_memory, peak_memory]
    }

    pub(super) fn from_array(amounts: [f64; 8]) -> Self {
        let [cpu, revocable_cpu, gpu, memory, measured_cpu, used_cpu, measured_memory, peak_memory] = amounts;
        Self { cpu, revocable_cpu, gpu, memory, measured_cpu, used_cpu, measured_memory, peak_memory }
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self::from_array(self.to_array().map(|amount| amount * factor))
    }

    pub(super) fn combined(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        let (own, other) = (self.to_array(), other.to_array());
        Self::from_array(std::array::from_fn(|position| combine(own[position], other[position])))
    }
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        *self = self.combined(other, |own, other| own + other);
    }
}

/// Its start, its length, its CPU, revocable CPU, GPU and memory, and its CPU time and peak memory if they were measured.
///
/// This form is part of the store's format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Span(i64, u64, [u64; 4], Option<[u64; 2]>);

impl Span {
    /// `None` while the run is live. It has the times that the run is shown with.
    pub(super) fn of_ended(run: &RunRecord) -> Option<Self> {
        run.end.as_ref().map(|end| Self::new(run, end.at, run.clock_offset))
    }

    /// The run up to the steady time `end`. One that has not started counts as a run, with no length.
    pub(super) fn new(run: &RunRecord, end: Time, offset: Offset) -> Self {
        let Resources { cpu, slack, gpu, memory, .. } = run.resources;
        let start = offset.to_wall(run.started.unwrap_or(run.placed));
        let length = run.started.map_or(0, |started| (end - started).0);
        let usage = run.end.as_ref().and_then(|end| end.usage);
        Self(start.0, length, [cpu, slack, gpu, memory], usage.map(|usage| [usage.cpu_time.0, usage.peak_memory]))
    }

    pub(super) fn period(&self) -> Period {
        self.0..self.0.saturating_add_unsigned(self.1)
    }

    /// Over all of its length.
    pub(super) fn amounts(&self) -> Amounts {
        let &Self(_, length, resources, usage) = self;
        let [cpu, revocable_cpu, gpu, memory] = resources.map(|amount| amount as f64 * length as f64);
        let held = Amounts { cpu, revocable_cpu, gpu, memory, ..Amounts::default() };
        let Some([cpu_time, peak_memory]) = usage else { return held };
        Amounts {
            measured_cpu: cpu + revocable_cpu,
            used_cpu: cpu_time as f64 * 1000.0,
            measured_memory: memory,
            peak_memory: peak_memory as f64 * length as f64,
            ..held
        }
    }
}
