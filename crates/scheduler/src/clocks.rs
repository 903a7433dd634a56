//! Following the wall clock. The scheduler's own time is steady, so a step moves only schedules and what is shown.

use keirin_model::{
    Duration, Event, EventKind, JobId, Time,
    clock::{Clock, Offset, Reading, Step},
    engine::RunStatus,
    record::{Changes, RunRecord, Setting},
};

use crate::{Scheduler, timers::Timer};

/// The clock is stored again with the first commit that comes this long after it last was.
const STORED_EVERY: Duration = Duration::seconds(10);
/// How many jobs and runs are written again in one turn after a step. More would hold up the requests behind them.
const REWRITTEN_AT_ONCE: usize = 2000;

/// A live job or run, which may be stored with an offset that is out of date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Record {
    Job(JobId),
    Run(u64),
}

/// The clock, and what the store has yet to be told of it.
#[derive(Clone)]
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

impl Scheduler {
    /// How steady time relates to the wall clock.
    pub fn clock(&self) -> &Clock {
        &self.clocks.clock
    }

    /// Takes on the clock that a server [resumed](Clock::resume), before its first [`read_clock`](Self::read_clock).
    pub fn set_clock(&mut self, clock: Clock) {
        self.clocks.is_stored &= clock == self.clocks.clock;
        let before = std::mem::replace(&mut self.clocks.clock, clock);
        if before.offset() != self.clocks.offset() {
            self.follow_offset();
        }
    }

    /// Gives the steady time of this reading, which is the `now` of every other call, and follows any step.
    pub fn read_clock(&mut self, reading: Reading) -> Time {
        self.advance(self.clocks.clock.steady(reading));
        if let Some(step) = self.clocks.clock.observe(reading) {
            self.follow_step(step);
        }
        self.now
    }

    /// What the wall clock says now.
    pub(crate) fn wall_now(&self) -> Time {
        self.clocks.offset().to_wall(self.now)
    }

    fn follow_step(&mut self, step: Step) {
        let (direction, size) = match step {
            Step::Forward(size) => ("forward", size),
            Step::Back(size) => ("back", size),
        };
        // To the nearest second, or a step of an hour could read as 59m59s.
        let size = if size.0 < 1000 { size } else { Duration::seconds((size.0 + 500) / 1000) };
        let message = format!(
            "the system clock was stepped {direction} by {size}, to {}; schedules and shown times follow it, and \
             timeouts and other durations do not",
            self.wall_now()
        );
        self.outbox.tell(Event::new(self.now, EventKind::Warning, None).saying(message));
        self.clocks.is_stored = false;
        self.follow_offset();
    }

    fn follow_offset(&mut self) {
        for id in self.by_name.values().copied().collect::<Vec<_>>() {
            self.await_tick(id);
        }
        let (jobs, runs) = (self.jobs.keys().copied().map(Record::Job), self.runs.keys().copied().map(Record::Run));
        self.start_rewriting(jobs.chain(runs).collect());
    }

    /// The last server may have stopped before it had written everything again after a step.
    pub(crate) fn resume_rewriting(&mut self) {
        let offset = self.clocks.offset();
        let jobs = self.jobs.values().filter(|job| job.stored.clock_offset != offset).map(|job| Record::Job(job.id()));
        let runs = self.runs.iter().filter(|(_, run)| run.record.clock_offset != offset);
        self.start_rewriting(jobs.chain(runs.map(|(&serial, _)| Record::Run(serial))).collect());
    }

    /// Clients work out how long something has run from its start and their own clock, so a live record must be stored
    /// with the current offset. One that has ended keeps the offset that it ended with.
    fn start_rewriting(&mut self, mut records: Vec<Record>) {
        records.sort_unstable();
        if !records.is_empty() {
            self.timers.set(Timer::Rewrite, self.now);
        }
        self.clocks.to_rewrite = records;
    }

    pub(crate) fn rewrite_some(&mut self) {
        let left = self.clocks.to_rewrite.len().saturating_sub(REWRITTEN_AT_ONCE);
        for record in self.clocks.to_rewrite.drain(left..) {
            match record {
                Record::Job(id) => self.outbox.changed_jobs.push(id),
                Record::Run(serial) => self.outbox.changed_runs.push(serial),
            }
        }
        match left {
            0 => self.clocks.to_rewrite.shrink_to_fit(),
            _ => self.timers.set(Timer::Rewrite, self.now + Duration(1)),
        }
    }
}
