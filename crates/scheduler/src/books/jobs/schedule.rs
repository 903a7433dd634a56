//! When a schedule next fires. Ticks are on the wall clock.

use std::sync::Arc;

use keirin_model::{Duration, JobId, Time, record::JobDefinition};

use super::job::Job;

/// Leaves room for the number within a name's limit.
const LONGEST_STEM: usize = 100;
/// A clock that goes back further than this was wrong before, and the ticks that it fired count for nothing. Otherwise
/// a schedule would be silent for as long as the clock had been ahead. Cron draws the line at the same place.
const LARGEST_ADJUSTMENT: Duration = Duration::minutes(3 * 60);
/// Each step of the clock, and each absence of the server, starts a new stretch of ticks.
const STRETCHES_KEPT: usize = 8;

/// Every tick is on a whole minute.
fn minute_of(wall: Time) -> Time {
    Time(wall.0 - wall.0.rem_euclid(60_000))
}

impl Job {
    fn tick_after(&self, wall: Time) -> Option<Time> {
        self.spec().schedule.as_ref()?.next_after(wall, self.spec().timezone.as_ref())
    }

    /// The end of the stretch of fired ticks that this minute is in, if it is in one.
    fn fired_until(&self, minute: Time) -> Option<Time> {
        self.stored.fired.iter().find(|&&(first, last)| (first..=last).contains(&minute)).map(|&(_, last)| last)
    }

    /// Chooses the first tick after `wall` that has not fired. Some have, if the clock was stepped back.
    fn plan_tick(&mut self, wall: Time) {
        let stored = &mut self.stored;
        if stored.fired.is_empty() {
            // A store may have only the last tick, and then all before it count as fired.
            stored.fired.extend(stored.last_tick.map(|last| (Time(0), last)));
        }
        stored.fired.retain(|&(_, last)| last - wall <= LARGEST_ADJUSTMENT);
        stored.last_tick = stored.fired.last().map(|&(_, last)| last);
        let mut next = self.tick_after(wall);
        while let Some(tick) = next
            && let Some(last) = self.fired_until(tick)
        {
            next = self.tick_after(last);
        }
        self.stored.next_tick = next;
    }

    /// Notes that the tick that was due fires at `wall`, and chooses the next.
    pub(crate) fn fire_tick(&mut self, wall: Time) {
        // The ticks that a clock jumps over are not used up: they fire if it is put right.
        let minute = minute_of(wall);
        let follows_on = self.stored.last_tick.and_then(|last| self.tick_after(last)) == Some(minute);
        let fired = &mut self.stored.fired;
        match fired.last_mut() {
            Some((_, last)) if follows_on => *last = wall,
            _ => fired.push((minute, wall)),
        }
        fired.drain(..fired.len().saturating_sub(STRETCHES_KEPT));
        // From now rather than from the tick, so that all the ticks that were missed make one job.
        self.plan_tick(wall);
    }

    /// Chooses its tick again, since the wall clock may have been stepped. True if that has changed it.
    pub(crate) fn review_tick(&mut self, wall: Time) -> bool {
        // A tick that is overdue fires now, unless the clock has come back to a minute that has had its job.
        let planned = self.stored.next_tick;
        if planned.is_some_and(|tick| tick > wall || self.fired_until(minute_of(wall)).is_some()) {
            self.plan_tick(wall);
        }
        self.stored.next_tick != planned
    }

    /// Gives a schedule a new version.
    pub(crate) fn reschedule(&mut self, definition: Arc<JobDefinition>, wall: Time) {
        self.definition = definition;
        self.plan_tick(wall);
    }

    /// The job that a tick makes.
    pub(crate) fn definition_of_tick(&self, id: JobId) -> JobDefinition {
        let (mut spec, stem) = (self.spec().clone(), self.spec().name());
        spec.name = format!("{}-{id}", &stem[..stem.len().min(LONGEST_STEM)]).parse().ok();
        (spec.schedule, spec.timezone) = (None, None);
        JobDefinition { id, version: 1, spec, idempotency_key: None, ..JobDefinition::clone(&self.definition) }
    }

    pub(crate) fn note_made(&mut self, made: JobId) {
        self.stored.last_made = Some(made);
    }
}
