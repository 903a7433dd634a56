//! The two clocks: the steady one that durations follow, and the wall clock that schedules and people follow.
//!
//! Steady time equals the wall clock when a store is first used, and from then on counts the time that passes. The
//! scheduler works in it, and stores its times in it. A step of the wall clock changes only the [`Offset`] between the
//! two. A store that has no [`Clock`] has an offset of zero, so its times mean the same on both clocks.

use std::ops;

use serde::{Deserialize, Serialize};

use crate::{
    Duration, Time,
    record::{Setting, Snapshot},
};

/// The two clocks cannot be read at one instant, so a smaller change between them is taken for noise.
const SMALLEST_STEP: Duration = Duration(250);
/// How far apart two clocks that agree may seem. Kubernetes, for one, gives its times in whole seconds.
const TOLERANCE: Duration = Duration::seconds(2);
/// A time that comes from outside is tried against this many former offsets.
const FORMER_OFFSETS_KEPT: usize = 8;

/// How many milliseconds the wall clock is ahead of steady time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offset(pub i64);

impl Offset {
    /// The offset at a moment that has these two readings.
    pub fn between(steady: Time, wall: Time) -> Self {
        Self(wall.0.saturating_sub(steady.0))
    }

    /// Whether the two clocks agree.
    pub fn is_zero(&self) -> bool {
        self.0 == 0
    }

    /// What the wall clock says at this steady time.
    pub fn to_wall(self, steady: Time) -> Time {
        Time(steady.0.saturating_add(self.0))
    }

    /// The steady time at which the wall clock says this.
    pub fn to_steady(self, wall: Time) -> Time {
        Time(wall.0.saturating_sub(self.0))
    }
}

/// A machine's two clocks at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// The wall clock.
    pub wall: Time,
    /// The time since the machine booted, including any that it spent suspended.
    pub uptime: Duration,
}

/// A jump of the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Step {
    Forward(Duration),
    Back(Duration),
}

/// How a machine's clocks give steady time. It is stored, so that steady time goes on across restarts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// Names the boot that `booted` is for. `None` on a machine that cannot tell its boots apart.
    boot: Option<String>,
    /// The steady time at which that boot's uptime was zero.
    booted: Time,
    offset: Offset,
    /// The offsets before each of the latest steps, oldest first.
    former_offsets: Vec<Offset>,
    /// Steady time has been at least this.
    reached: Time,
}

impl Clock {
    /// The clock of a server that starts from `stored`. It has yet to [`observe`](Self::observe) the reading.
    ///
    /// On the same boot, the uptime says exactly how long no server ran. Otherwise only the wall clock can say.
    pub fn resume(stored: &Snapshot, boot: Option<String>, reading: Reading) -> Self {
        let mut clock = Self::stored_in(stored);
        clock.reached = clock.reached.max(latest_moment_in(stored));
        // A virtual machine that is restored from a snapshot has the same boot, and an earlier uptime.
        let is_same_boot = boot.is_some() && boot == clock.boot && clock.steady(reading) >= clock.reached;
        if !is_same_boot {
            // A reboot often undoes a step. Taking the shortest absence that fits ends no run before its time.
            let candidates = clock.offsets().map(|offset| offset.to_steady(reading.wall));
            let soonest = candidates.filter(|&now| now + TOLERANCE >= clock.reached).min();
            let now = soonest.unwrap_or(clock.reached).max(clock.reached);
            clock.boot = boot;
            clock.booted = now - reading.uptime;
            // A difference that is too small to be observed as a step would otherwise stay for good.
            let offset = Offset::between(now, reading.wall);
            if offset.0.abs_diff(clock.offset.0) < SMALLEST_STEP.0 {
                clock.offset = offset;
            }
        }
        clock
    }

    /// The clock as the last server left it.
    pub fn stored_in(stored: &Snapshot) -> Self {
        let clock = stored.settings.iter().find_map(|setting| match setting {
            Setting::Clock(clock) => Some(clock.clone()),
            _ => None,
        });
        clock.unwrap_or_default()
    }

    /// The steady time of a reading.
    pub fn steady(&self, reading: Reading) -> Time {
        self.booted + reading.uptime
    }

    /// How far the wall clock was ahead when it was last observed.
    pub fn offset(&self) -> Offset {
        self.offset
    }

    /// The latest steady time that is known to have come.
    pub fn reached(&self) -> Time {
        self.reached
    }

    /// Notes that this steady time has come, so that a server on another boot never starts before it.
    pub fn reach(&mut self, now: Time) {
        self.reached = self.reached.max(now);
    }

    /// Takes on the offset of this reading, if the wall clock has been stepped.
    pub fn observe(&mut self, reading: Reading) -> Option<Step> {
        let (before, after) = (self.offset, Offset::between(self.steady(reading), reading.wall));
        let size = Duration(after.0.abs_diff(before.0));
        if size < SMALLEST_STEP {
            return None;
        }
        self.offset = after;
        if self.former_offsets.len() == FORMER_OFFSETS_KEPT {
            self.former_offsets.remove(0);
        }
        self.former_offsets.push(before);
        Some(if after.0 > before.0 { Step::Forward(size) } else { Step::Back(size) })
    }

    /// Zero is always among them: it is the offset of every machine whose clock was left alone.
    fn offsets(&self) -> impl Iterator<Item = Offset> {
        [self.offset, Offset(0)].into_iter().chain(self.former_offsets.iter().copied())
    }

    /// The steady time of something that happened within `window`, and that some wall clock stamped with `stamp`.
    ///
    /// The stamp may be from before a step, or from a clock that was not stepped with ours, so each offset is tried.
    /// Of those that fit, the latest wins, since most news is fresh. `None` if the stamp's clock is unlike any of ours.
    pub fn interpret(&self, stamp: Time, window: ops::RangeInclusive<Time>) -> Option<Time> {
        let (earliest, latest) = window.into_inner();
        let candidates = self.offsets().map(|offset| offset.to_steady(stamp));
        let best = candidates.filter(|&time| time + TOLERANCE >= earliest && time <= latest + TOLERANCE).max()?;
        Some(best.max(earliest).min(latest))
    }
}

/// The latest time that live jobs and runs say has passed. The stored clock may lag behind it, or be missing.
fn latest_moment_in(stored: &Snapshot) -> Time {
    let of_jobs = stored.jobs.iter().flat_map(|job| {
        let progress = &job.progress;
        [Some(progress.submitted), progress.started, progress.rollout.as_ref().map(|rollout| rollout.progressed)]
    });
    let of_runs = stored.runs.iter().flat_map(|run| {
        let (checked, stopped) =
            (run.health.as_ref().map(|health| health.since), run.stop().and_then(|stop| stop.since));
        [Some(run.placed), run.started, run.unreachable, checked, stopped]
    });
    of_jobs.chain(of_runs).flatten().max().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: Time = Time(1_000_000_000_000);
    const HOUR: Duration = Duration::minutes(60);

    fn reading(wall: Time, minutes_up: u64) -> Reading {
        Reading { wall, uptime: Duration::minutes(minutes_up) }
    }

    fn resumed(clock: &Clock, boot: &str, reading: Reading) -> Clock {
        let stored = Snapshot { settings: vec![Setting::Clock(clock.clone())], ..Snapshot::default() };
        Clock::resume(&stored, Some(boot.to_owned()), reading)
    }

    /// It was started at noon, an hour after its boot.
    fn started() -> Clock {
        let mut clock = resumed(&Clock::default(), "first", reading(NOON, 60));
        clock.reach(NOON);
        clock
    }

    #[test]
    fn a_step_changes_the_offset_and_noise_does_not() {
        let mut clock = started();
        assert_eq!(clock.observe(reading(NOON + Duration(3), 60)), None);
        assert_eq!(clock.observe(reading(NOON, 120)), Some(Step::Back(HOUR)));
        assert_eq!(clock.steady(reading(NOON, 120)), NOON + HOUR);
        assert_eq!(clock.offset().to_wall(NOON + HOUR), NOON);
    }

    #[test]
    fn on_the_same_boot_the_uptime_says_how_long_no_server_ran() {
        let later = reading(NOON + Duration::minutes(40 * 24 * 60), 120);
        assert_eq!(resumed(&started(), "first", later).steady(later), NOON + HOUR);
    }

    #[test]
    fn on_another_boot_the_wall_clock_says_so_but_time_never_runs_backwards() {
        for (boot, wall, expected) in
            [("second", NOON + HOUR, NOON + HOUR), ("second", NOON - HOUR, NOON), ("first", NOON, NOON)]
        {
            let clock = resumed(&started(), boot, reading(wall, 1));
            assert_eq!([1, 61].map(|minutes| clock.steady(reading(wall, minutes))), [expected, expected + HOUR]);
        }
    }

    #[test]
    fn a_machine_whose_clock_is_a_little_behind_is_followed_exactly() {
        let first = reading(NOON - Duration(100), 1);
        let clock = resumed(&started(), "second", first);
        assert_eq!((clock.steady(first), clock.offset()), (NOON, Offset(-100)));
    }

    #[test]
    fn a_reboot_that_undoes_a_step_adds_no_time() {
        let mut clock = started();
        clock.observe(reading(NOON - HOUR, 60));
        let later = reading(NOON + Duration::minutes(2), 1);
        assert_eq!(resumed(&clock, "second", later).steady(later), later.wall);
    }

    #[test]
    fn a_stamp_is_understood_from_either_side_of_a_step_and_from_no_other_clock() {
        let mut clock = started();
        clock.observe(reading(NOON - HOUR, 60));
        let (then, window) = (NOON + Duration::minutes(1), NOON..=NOON + Duration::minutes(5));
        let understood = [then, then - HOUR, then + HOUR].map(|stamp| clock.interpret(stamp, window.clone()));
        assert_eq!(understood, [Some(then), Some(then), None]);
    }
}
