//! The clocks of the server's machine, which are stepped and rebooted, and those that the engines go by.

use keirin_model::{
    Duration, Time,
    clock::{Offset, Reading},
    engine::{EngineId, Report, RunStatus},
};

use super::Dice;

/// What the wall clock says when a run of chaos begins. It leaves room for steps back.
const START: Offset = Offset(1_800_000_000_000);
const STEP_SIZES: [Duration; 5] = [
    Duration(700),
    Duration::seconds(45),
    Duration::minutes(60),
    Duration::minutes(120),
    Duration::minutes(40 * 24 * 60),
];

/// Everything else in chaos goes by the time that has really passed, which these turn into what machines would say.
pub(super) struct Clocks {
    /// How far the server's wall clock is ahead of that time.
    wall: Offset,
    boots: u32,
    booted: Time,
}

impl Clocks {
    pub(super) fn new() -> Self {
        Self { wall: START, boots: 0, booted: Time(0) }
    }

    pub(super) fn read(&self, now: Time) -> Reading {
        Reading { wall: self.wall.to_wall(now), uptime: now - self.booted }
    }

    pub(super) fn boot(&self) -> Option<String> {
        Some(format!("boot {}", self.boots))
    }

    /// Steps the wall clock, or puts it right.
    pub(super) fn step(&mut self, dice: &mut Dice, moves_uptime: bool) {
        let before = self.wall;
        let size = dice.pick(&STEP_SIZES).0 as i64;
        self.wall = dice.pick(&[Offset(self.wall.0 + size), Offset(self.wall.0 - size), START]);
        if moves_uptime {
            self.booted.0 -= self.wall.0 - before.0;
        }
    }

    pub(super) fn reboot(&mut self, now: Time) {
        self.boots += 1;
        self.booted = now;
    }

    /// Puts a report's times on its engine's wall clock. The first engine is on the server's machine, and nobody
    /// steps the clock of the second.
    pub(super) fn stamp(&self, engine: EngineId, report: &mut Report) {
        let offset = if engine.0 == 0 { self.wall } else { START };
        let Report::Run { status, .. } = report else { return };
        match status {
            RunStatus::Running { since } => *since = offset.to_wall(*since),
            RunStatus::Health(health) => health.since = offset.to_wall(health.since),
            RunStatus::Ended(ending) => ending.at = offset.to_wall(ending.at),
            _ => {}
        }
    }
}
