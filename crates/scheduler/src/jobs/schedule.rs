//! Making a batch job at each tick of a schedule. Ticks are on the wall clock.

use keirin_model::{
    Duration, Event, EventKind, JobId, JobSpec, Time,
    record::{JobDefinition, JobProgress},
};

use super::Job;
use crate::{Scheduler, timers::Timer};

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
    pub(super) fn plan_tick(&mut self, wall: Time) {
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

    /// Notes that the tick that was due fires at `wall`.
    fn note_tick(&mut self, wall: Time) {
        // The ticks that a clock jumps over are not used up: they fire if it is put right.
        let minute = minute_of(wall);
        let follows_on = self.stored.last_tick.and_then(|last| self.tick_after(last)) == Some(minute);
        let fired = &mut self.stored.fired;
        match fired.last_mut() {
            Some((_, last)) if follows_on => *last = wall,
            _ => fired.push((minute, wall)),
        }
        fired.drain(..fired.len().saturating_sub(STRETCHES_KEPT));
    }
}

impl Scheduler {
    /// Sets a schedule's timer by the wall clock as it is now, which may have been stepped since its tick was chosen.
    pub(crate) fn await_tick(&mut self, id: JobId) {
        let (wall, offset) = (self.wall_now(), self.clocks.offset());
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.service.is_none()) else { return };
        // A tick that is overdue fires now, unless the clock has come back to a minute that has had its job.
        if let Some(planned) =
            job.stored.next_tick.filter(|&tick| tick > wall || job.fired_until(minute_of(wall)).is_some())
        {
            job.plan_tick(wall);
            if job.stored.next_tick != Some(planned) {
                self.outbox.changed_jobs.push(id);
            }
        }
        self.timers.reset(Timer::Job(id), &mut job.timer, job.stored.next_tick.map(|tick| offset.to_steady(tick)));
    }

    /// The new job and the next tick are stored together, so a tick fires once.
    pub(crate) fn tick(&mut self, id: JobId) {
        let (now, wall) = (self.now, self.wall_now());
        let job = self.job_mut(id);
        let template = job.definition.clone();
        job.note_tick(wall);
        // From now rather than from the tick, so that all the ticks that were missed make one job.
        job.plan_tick(wall);
        self.await_tick(id);
        self.outbox.changed_jobs.push(id);

        let (made, stem) = (JobId(self.outbox.counters.job + 1), template.spec.name());
        let mut spec: JobSpec = template.spec.clone();
        (spec.name, spec.schedule, spec.timezone) =
            (format!("{}-{made}", &stem[..stem.len().min(LONGEST_STEM)]).parse().ok(), None, None);
        let definition =
            JobDefinition { id: made, version: 1, spec, idempotency_key: None, ..JobDefinition::clone(&template) };
        let progress = JobProgress { scheduled_by: Some(id), ..JobProgress::new(now, Default::default()) };
        let message = match (self.dependencies.live_job_of(id), self.new_job(definition, progress)) {
            (Some(last), _) => format!("a tick was skipped, because job {last} has not ended"),
            (None, Err(refusal)) => format!("a tick was skipped: {refusal}"),
            (None, Ok(job)) => {
                self.job_mut(id).stored.last_made = Some(made);
                self.accept(job);
                self.job_changed_by_request(made);
                return self.outbox.tell(
                    Event::new(now, EventKind::Changed, Some(id)).saying(format!("its schedule made job {made}")),
                );
            }
        };
        self.job_mut(id).stored.message = Some(message.clone());
        self.outbox.tell(Event::new(now, EventKind::Warning, Some(id)).saying(message));
    }
}
