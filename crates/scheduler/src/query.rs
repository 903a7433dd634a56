//! Everything that can be asked of the scheduler, as plain data.

use keirin_model::{JobId, RunId, TaskSpan, Time, api::HostQuery};

use crate::{Answer, NewJob, Scheduler};

/// A question about what is live.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Query {
    /// Why a live job's tasks, or some of them, are not running. Gives [`Answer::Why`].
    Why { job: JobId, tasks: Option<TaskSpan> },
    /// Where a job would run, and whom it would evict, if nothing else happened. Gives [`Answer::Preview`].
    Preview(Box<NewJob>),
    /// Gives [`Answer::TaskGrid`].
    TaskGrid(JobId),
    /// Gives [`Answer::Pools`].
    Pools,
    /// Gives [`Answer::Hosts`]. An engine that is down and has shown no host stands in for its hosts.
    Hosts,
    /// Gives [`Answer::HostPage`].
    HostPage(HostQuery),
    /// Gives [`Answer::HostMap`].
    HostMap,
    /// Gives [`Answer::Volumes`].
    Volumes,
    /// Gives [`Answer::Secrets`].
    Secrets,
    /// Gives [`Answer::Locks`].
    Locks,
    /// Gives [`Answer::Census`].
    Census,
    /// Gives [`Answer::Clock`].
    Clock,
    /// Which of these runs have yet to end. Gives [`Answer::Runs`].
    LiveRuns(Vec<RunId>),
}

impl Scheduler {
    /// Answers a question.
    pub fn query(&self, now: Time, query: Query) -> Answer {
        match query {
            Query::Why { job, tasks } => Answer::Why(self.why(now, job, tasks)),
            Query::Preview(job) => Answer::Preview(self.preview(now, *job)),
            Query::TaskGrid(job) => Answer::TaskGrid(self.task_grid(job)),
            Query::Pools => Answer::Pools(self.pools()),
            Query::Hosts => Answer::Hosts(self.hosts()),
            Query::HostPage(page) => Answer::HostPage(self.host_page(&page)),
            Query::HostMap => Answer::HostMap(self.host_map()),
            Query::Volumes => Answer::Volumes(self.volumes()),
            Query::Secrets => Answer::Secrets(self.secrets()),
            Query::Locks => Answer::Locks(self.locks()),
            Query::Census => Answer::Census(self.census()),
            Query::Clock => Answer::Clock(self.clock().clone()),
            Query::LiveRuns(mut runs) => {
                runs.retain(|&run| self.is_live(run));
                Answer::Runs(runs)
            }
        }
    }
}
