//! What one pool has used: on average, for fairness, and in all, for its budget.

use keirin_model::{Duration, Hours, Period, Resource, Resources, Time, clock::Offset, record::UseReading};

const MILLISECONDS_AN_HOUR: f64 = 3_600_000.0;

/// What meters go by.
#[derive(Clone, Copy, Default)]
pub(super) struct Calendar {
    pub(super) now: Time,
    pub(super) offset: Offset,
    pub(super) half_life: Option<Duration>,
}

/// The reading now of a meter that read `last` and has held `held` ever since.
pub(super) fn read(last: &UseReading, held: Resources, period: Option<Period>, calendar: Calendar) -> UseReading {
    let (mut reading, elapsed) = (UseReading { at: calendar.now, ..*last }, calendar.now - last.at);
    if let Some(half_life) = calendar.half_life.filter(|_| elapsed > Duration::ZERO) {
        let kept = kept_after(elapsed, half_life);
        for (past, resource) in reading.past.iter_mut().zip(Resource::ALL) {
            *past = *past * kept + held[resource] as f64 * (1.0 - kept);
        }
    }
    if let Some(period) = period {
        let (wall, mut counted) = (calendar.offset.to_wall(calendar.now), elapsed);
        if !(last.period.0..last.period.1).contains(&wall) {
            (reading.period, reading.cpu_hours, reading.gpu_hours) = (period.around(wall), Hours(0.0), Hours(0.0));
            counted = counted.min(wall - reading.period.0);
        }
        let hours = counted.0 as f64 / MILLISECONDS_AN_HOUR;
        reading.cpu_hours.0 += hours * Resource::Cpu.in_units(held.cpu.saturating_add(held.slack));
        reading.gpu_hours.0 += hours * Resource::Gpu.in_units(held.gpu);
    }
    reading
}

/// The last gang that a pool ran.
///
/// If the next turn simply went to whoever has used least, a pool with long gangs would always be further ahead after its
/// turns than one with short gangs, and would keep the difference. So each is judged as it would be halfway through
/// another turn like its last.
#[derive(Clone, Copy, Default)]
pub(super) struct LastGang {
    placed: Time,
    ended: Time,
    held: Resources,
}

impl LastGang {
    pub(super) fn add_member(&mut self, held: Resources, placed: Time, ended: Time) {
        let others = if placed == self.placed { self.held } else { Resources::ZERO };
        *self = Self { placed, ended, held: others + held };
    }

    /// Half of what it counts for in the pool's average now. A very long one says little about the next, so it is cut short.
    pub(super) fn half(&self, now: Time, half_life: Duration) -> [f64; Resource::ALL.len()] {
        if self.held == Resources::ZERO {
            return Default::default();
        }
        let length = (self.ended - self.placed).min(Duration(half_life.0 / 4));
        let weight = (1.0 - kept_after(length, half_life)) * kept_after(now - self.ended, half_life) / 2.0;
        Resource::ALL.map(|resource| self.held[resource] as f64 * weight)
    }
}

/// How much of an average is left after this long.
fn kept_after(elapsed: Duration, half_life: Duration) -> f64 {
    (-(elapsed.0 as f64) / half_life.0 as f64).exp2()
}
