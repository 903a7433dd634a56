//! What comes with a request to submit or to restart a job.

use std::collections::{BTreeMap, BTreeSet};

use keirin_model::{JobId, JobState, Submission, Submitter, TaskSpan, record::StoredJob};

/// How jobs that have left memory ended, as the caller read it from the store.
pub type EndedJobs = BTreeMap<JobId, JobState>;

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

/// Which tasks to run again.
#[derive(Clone, Debug, Default)]
pub struct Restart {
    /// Just these.
    pub tasks: Option<TaskSpan>,
    /// Just those that ended without succeeding.
    pub only_failed: bool,
    /// The job as the store has it, if it has ended and so left memory.
    pub stored: Option<StoredJob>,
    /// How the jobs of its `after` have ended.
    pub ended: EndedJobs,
}
