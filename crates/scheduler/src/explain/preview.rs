//! What a submit would do, found by doing it to a copy.

use keirin_model::{
    EndReason, JobId, Time,
    api::{Eviction, Preview},
    engine::{Ending, Outcome},
};

use crate::{NewJob, Refusal, Scheduler};

/// It bounds the time that the real scheduler stands still.
const MOST_STEPS: usize = 20_000;

impl Scheduler {
    /// Where the job would run, and whom it would evict, if nothing else happened. It changes nothing.
    pub fn preview(&self, now: Time, new: NewJob) -> Result<Preview, Refusal> {
        let mut copy = self.clone();
        // Room that is free would be offered once it was asked for.
        for host in (0..copy.hosts.len() as u32).map(crate::hosts::HostId) {
            copy.hosts.update(host, |host| host.ration = None);
        }
        let mut preview = Preview::default();
        preview.update = self.preview_update(&new.submission.job);
        let job = copy.submit(now, new)?;
        if preview.update.is_some() {
            return Ok(preview);
        }
        copy.settle(&mut preview);
        preview.why = copy.explain(job.id, None).ok().filter(|_| copy.waiting(job.id) > 0 || job.next_tick.is_some());
        let Some(pool) = copy.jobs.get(&job.id).map(|job| job.pool) else { return Ok(preview) };
        let at_once = copy.outbox.counters.run;

        // Runs' own deadlines are left out: they are not this job's doing.
        copy.timers = Default::default();
        let grounds = copy.jobs[&job.id].filed.lines.values().find_map(|&(line, _)| copy.grounds(line));
        copy.now = copy.now.max(grounds.map_or(copy.evictions_from(pool), |grounds| copy.evictions_on(pool, grounds)));
        copy.reclaim_due(pool);
        copy.settle(&mut preview);
        let is_victim = |run: &&crate::runs::Run| {
            run.record.stop().is_some_and(|stop| stop.reason == EndReason::Preempted && stop.for_job == Some(job.id))
        };
        let mut victims: Vec<_> =
            copy.runs.values().map(Box::as_ref).filter(is_victim).map(|run| run.record.clone()).collect();
        victims.sort_by_key(|run| run.id.task);
        for run in victims {
            preview.evictions.push(Eviction::new(&run, copy.jobs[&run.id.task.job].spec().pool.clone()));
            copy.end_run(run.id.serial, Ending { was_killed: true, ..Ending::new(copy.now, Outcome::Failed, None) });
        }
        copy.settle(&mut preview);

        for &serial in copy.jobs[&job.id].runs.values() {
            let starts = if serial <= at_once { &mut preview.starts } else { &mut preview.starts_after_evictions };
            *starts.entry(copy.runs[&serial].record.site.host.clone()).or_default() += 1;
        }
        preview.waiting = copy.waiting(job.id);
        Ok(preview)
    }

    fn settle(&mut self, preview: &mut Preview) {
        preview.partial |= (0..MOST_STEPS).all(|_| self.take_turn());
    }

    fn waiting(&self, job: JobId) -> u64 {
        self.jobs.get(&job).map_or(0, |job| job.tasks.counts().pending)
    }
}
