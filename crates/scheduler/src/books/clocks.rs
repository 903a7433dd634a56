//! Following the wall clock. The scheduler's own time is steady, so a step moves only schedules and what is shown.

use keirin_model::{
    Duration, JobId, Time,
    clock::{Clock, Offset, Reading, Step},
    engine::RunStatus,
    record::{Changes, RunRecord, Setting},
};

use crate::ids::Serial;

/// The clock is stored again with the first commit that comes this long after it last was.
const STORED_EVERY: Duration = Duration::seconds(10);
/// How many jobs and runs are written again in one turn after a step. More would hold up the requests behind them.
const REWRITTEN_AT_ONCE: usize = 2000;

/// A live job or run, which may be stored with an offset that is out of date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Record {
    Job(JobId),
    Run(Serial),
}

/// The clock, and what the store has yet to be told of it.
pub(crate) struct Clocks {
    clock: Clock,
    is_stored: bool,
    to_rewrite: Vec<Record>,
}

impl Clocks {
    pub(crate) fn new(stored: Clock) -> Self {
        Self { clock: stored, is_stored: true, to_rewrite: Vec::new() }
    }

    pub(crate) fn offset(&self) -> Offset {
        self.clock.offset()
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    /// True if the offset has changed.
    pub(crate) fn replace(&mut self, clock: Clock) -> bool {
        self.is_stored &= clock == self.clock;
        std::mem::replace(&mut self.clock, clock).offset() != self.offset()
    }

    pub(crate) fn observe(&mut self, reading: Reading) -> Option<Step> {
        self.clock.observe(reading).inspect(|_| self.is_stored = false)
    }

    pub(crate) fn set_outdated(&mut self, mut records: Vec<Record>) {
        records.sort_unstable();
        self.to_rewrite = records;
    }

    pub(crate) fn has_outdated(&self) -> bool {
        !self.to_rewrite.is_empty()
    }

    /// As many as may be written again in one turn.
    pub(crate) fn take_outdated(&mut self) -> Vec<Record> {
        match self.to_rewrite.len().saturating_sub(REWRITTEN_AT_ONCE) {
            0 => std::mem::take(&mut self.to_rewrite),
            left => self.to_rewrite.split_off(left),
        }
    }

    /// Gives changes that are about to be stored the offset that they are shown with.
    pub(crate) fn stamp(&mut self, now: Time, changes: &mut Changes) {
        let offset = self.offset();
        changes.clock_offset = offset;
        for (_, progress) in &mut changes.progress {
            progress.clock_offset = offset;
        }
        for run in &mut changes.runs {
            run.clock_offset = offset;
        }
        for event in &mut changes.events {
            event.time = offset.to_wall(event.time);
        }
        if !self.is_stored || !changes.is_empty() && now - self.clock.reached() >= STORED_EVERY {
            self.clock.reach(now);
            self.is_stored = true;
            changes.set(Setting::Clock(self.clock.clone()));
        }
    }

    /// Turns the times in an engine's report on `run` into steady ones.
    ///
    /// They are believed only between the run's placement and now. Where the engine's clock is unlike ours, its news
    /// is taken to be fresh, and only the length that it gives for a run is used.
    pub(crate) fn interpret(&self, now: Time, run: &RunRecord, status: &mut RunStatus) {
        let since_placed = |stamp| self.clock.interpret(stamp, run.placed..=now);
        match status {
            RunStatus::Running { since } => *since = since_placed(*since).unwrap_or(now),
            RunStatus::Health(health) => health.since = since_placed(health.since).unwrap_or(now),
            RunStatus::Ended(ending) => {
                let length = ending.started.filter(|&started| started <= ending.at).map(|started| ending.at - started);
                let started = run.started.or(ending.started.and_then(since_placed));
                let by_length = started.zip(length).map(|(started, length)| started + length);
                ending.at = self
                    .clock
                    .interpret(ending.at, started.unwrap_or(run.placed)..=now)
                    .or(by_length)
                    .unwrap_or(now)
                    .min(now);
                let inferred = (ending.at - length.unwrap_or_default()).max(run.placed);
                ending.started = ending.started.map(|_| started.unwrap_or(inferred));
            }
            RunStatus::Starting | RunStatus::Stuck(_) | RunStatus::Unreachable | RunStatus::Unknown => {}
        }
    }
}
