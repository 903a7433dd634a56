//! Accepting a job.

use std::{collections::BTreeSet, sync::Arc};

use keirin_model::{
    Event, EventKind, JobId, JobKind, JobRef, Rollout, Submission, Submitter, Time, api,
    record::{JobDefinition, JobProgress},
};

use super::{EndedJobs, Job, Tasks};
use crate::{Refusal, Scheduler};

/// A submission that has no [problems](Submission::problems), with its `after` looked up.
#[derive(Clone, Debug)]
pub struct NewJob {
    /// What the user sent.
    pub submission: Submission,
    /// Who that is.
    pub submitter: Submitter,
    /// The ids of the jobs that its `after` names.
    pub after: BTreeSet<JobId>,
    /// How those of them that have ended did.
    pub ended: EndedJobs,
    /// Stored with the job, so that a submit that is sent again finds it.
    pub idempotency_key: Option<String>,
}

impl From<Submission> for NewJob {
    fn from(submission: Submission) -> Self {
        Self {
            submission,
            submitter: Submitter::default(),
            after: BTreeSet::new(),
            ended: EndedJobs::new(),
            idempotency_key: None,
        }
    }
}

impl Scheduler {
    /// Queues a job, or changes the service or the schedule that has its name and pool.
    pub fn submit(&mut self, now: Time, new: NewJob) -> Result<api::Job, Refusal> {
        self.advance(now);
        let Submission { job: mut spec, origin, items, if_version, .. } = new.submission;
        spec.name = Some(spec.name());
        let mut existing = self.by_name.get(&(spec.pool.clone(), spec.name())).copied();
        // Not even an admin changes another user's service, since its tasks would get one's variables and the other's rights.
        let is_anothers =
            |id: &mut JobId| self.jobs[id].definition.submitter.sole_owner() != new.submitter.sole_owner();
        if let Some(id) = existing.take_if(is_anothers)
            && spec.is_updatable()
        {
            let (name, owner) = (spec.name(), &self.jobs[&id].stored.owner);
            return Err(Refusal::Conflict(format!(
                "`{name}` is job {id}, which is {owner}'s; choose another name or pool"
            )));
        }
        let version = existing.map_or(0, |id| self.jobs[&id].definition.version);
        if let Some(expected) = if_version.filter(|&expected| expected != version) {
            return Err(Refusal::Stale { expected, version });
        }
        if let Some(id) = existing {
            return self.update(id, spec, origin, new.submitter);
        }
        spec.after = new.after.iter().copied().map(JobRef::Id).collect();
        let id = JobId(self.outbox.counters.job + 1);
        let definition = JobDefinition {
            id,
            version: 1,
            spec,
            submitter: new.submitter,
            origin,
            items,
            idempotency_key: new.idempotency_key,
        };
        let mut job = self.new_job(definition, JobProgress::new(self.now, new.after))?;
        self.check_job(&job)?;
        self.apply_ended_dependencies(&mut job, &new.ended)?;
        self.accept(job);
        self.file_job(id);
        let warning = self.warning_for(id);
        let mut view = self.job_changed_by_request(id);
        view.message = view.message.or(warning);
        Ok(view)
    }

    pub(super) fn new_job(&self, definition: JobDefinition, mut progress: JobProgress) -> Result<Job, Refusal> {
        let spec = &definition.spec;
        let instances = if spec.schedule.is_some() || spec.kind == JobKind::Daemon { 0 } else { spec.instances };
        progress.owner.clone_from(&definition.submitter.name);
        progress.rollout = spec.is_long_lived().then(|| Rollout::new(1, 1, false, self.now));
        progress.next_tick =
            spec.schedule.as_ref().and_then(|schedule| schedule.next_after(self.wall_now(), spec.timezone.as_ref()));
        let mut job = Job::new(Arc::new(definition), progress, Tasks::all_pending(instances));
        self.prepare_job(&mut job)?;
        Ok(job)
    }

    /// Whether each of its tasks could ever start.
    pub(super) fn check_job(&self, job: &Job) -> Result<(), Refusal> {
        self.check_volumes(job)?;
        self.check_secrets(&job.definition)?;
        let gang = job.gang_unit(&self.engines);
        let mut units = gang.iter().chain(job.parts.iter().map(|(_, unit)| &**unit));
        units.try_for_each(|unit| self.check_could_fit(unit))
    }

    /// The caller goes on to [`job_changed`](Self::job_changed).
    pub(super) fn accept(&mut self, job: Job) {
        let id = job.id();
        self.outbox.counters.job = id.0;
        self.outbox.changes.jobs.push(job.definition.clone());
        self.outbox.tell(Event::new(self.now, EventKind::Submitted, Some(id)));
        self.adopt_job(job);
        self.review_posts(id);
    }
}
