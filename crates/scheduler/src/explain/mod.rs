//! Why work waits. Each reason comes from the state that a decision left, and from the code that made it.

mod pool;
mod preview;
mod room;
mod service;

use keirin_model::{
    JobId, TaskSpan, TaskState, Time,
    api::{Reason, Why},
};

use crate::{
    Refusal, Scheduler,
    holds::UNKNOWN,
    jobs::Job,
    pools::Outlook,
    queue::{LineId, State},
};

impl Scheduler {
    /// Why a live job's tasks, or some of them, are not running.
    pub fn why(&self, now: Time, id: JobId, tasks: Option<TaskSpan>) -> Result<Why, Refusal> {
        // Plans for evictions are tried out on the books themselves, so this needs a copy.
        let mut copy = self.clone();
        copy.advance(now);
        copy.explain(id, tasks)
    }

    fn explain(&mut self, id: JobId, tasks: Option<TaskSpan>) -> Result<Why, Refusal> {
        let job = self.jobs.get(&id).ok_or(Refusal::NotLive(id))?;
        let among = tasks.map_or(0..job.tasks.extent(), TaskSpan::range);
        if among.end > job.tasks.extent() {
            return Err(Refusal::NoSuchTask { job: id, index: among.end - 1, instances: job.tasks.extent() });
        }
        let mut why = Why::default();
        if job.tasks.ranges(among.clone()).any(|(_, task)| task.state == TaskState::Pending) {
            let is_asked = |unit| {
                job.service.as_ref().is_none_or(|service| service.ready[unit].range(among.clone()).next().is_some())
            };
            match job.filed.lines.iter().find(|(unit, _)| is_asked(*unit)) {
                Some((_, &(line, _))) => self.explain_queued(id, line, &mut why),
                None if job.service.is_none() => why.reasons.extend(unqueued(job, among.clone())),
                None => {}
            }
        }
        why.reasons.extend(self.service_reasons(&self.jobs[&id], among.clone()));
        why.reasons.extend(self.placed_reasons(&self.jobs[&id], among));
        let job = &self.jobs[&id];
        if job.tasks.counts().pending + job.tasks.counts().starting > 0
            && why.reasons.iter().all(|reason| reason.code != "backoff")
        {
            why.reasons.extend(job.stored.message.as_ref().map(|message| Reason::new("last_error", message)));
        }
        Ok(why)
    }

    /// For a job that was just accepted, if it cannot start as things are.
    pub(crate) fn warning_for(&mut self, id: JobId) -> Option<String> {
        let &(line, _) = self.jobs[&id].filed.lines.values().next()?;
        // The only pool reserves whatever the cluster has just now.
        if self.pools.is_undivided() {
            self.refresh_stale_entitlements();
        }
        let capped = self
            .cap_on(line, Outlook::Now)
            .filter(|capped| capped.is_for_good && self.hosts.worth != Default::default())?;
        let reason = self.cap_reason(line, capped);
        Some(format!("{}; {}", reason.message, reason.fix.unwrap_or_default()))
    }

    fn explain_queued(&mut self, id: JobId, line: LineId, why: &mut Why) {
        let (rank, pool) = (self.jobs[&id].rank(), self.queue[line].pool);
        let lines = || self.queue.lines_of(pool).map(|line| &self.queue[line].jobs);
        let ahead: usize = lines().map(|jobs| jobs.range(..rank).count()).sum();
        (why.position, why.queued) = (Some(ahead + 1), Some(lines().map(|jobs| jobs.len()).sum()));
        let first = lines().filter_map(|jobs| jobs.first()).min().map_or(id, |first| first.job);

        match (self.brakes.next_launch(), self.queue[line].state) {
            (None, _) => why
                .reasons
                .push(Reason::new("locked", "an operator has locked launches").fixed_by("`keirin unlock launches`")),
            (Some(from), State::Awake) if from > self.now => {
                let message = format!("launches are at their rate limit, and the next is in {:#}", from - self.now);
                why.reasons
                    .push(Reason::new("rate_limited", message).fixed_by("raise `rate_limits.launches` in the config"));
            }
            (_, State::Awake) => why
                .reasons
                .push(Reason::new("queued", "the scheduler is working through a backlog, and has yet to try it")),
            (_, State::Asleep { .. } | State::Capped { .. } | State::Barred | State::Unwelcome) => {
                let capped = self.cap_on(line, Outlook::Now);
                why.reasons.extend(capped.map(|capped| self.cap_reason(line, capped)));
                if capped.is_none() || matches!(self.queue[line].state, State::Asleep { .. } | State::Unwelcome) {
                    why.reasons.extend(self.room_reasons(line));
                    why.forecast = self.forecast(line).filter(|_| capped.is_none());
                }
                if !why.reasons.iter().any(|reason| room::is_lasting(reason) || reason.code == "held") {
                    why.reasons.extend(self.preemption_reason(line));
                }
            }
        }
        if ahead > 0 {
            let jobs =
                if ahead == 1 { format!("job {first} is") } else { format!("{ahead} jobs, job {first} first, are") };
            let message = format!("{jobs} ahead of it in {}", self.pools[pool].spec.path);
            why.reasons.push(Reason::new("queued", message).fixed_by("a higher `priority` goes first"));
        }
    }

    fn forecast(&self, line: LineId) -> Option<Time> {
        let start = match self.queue[line].holds.first().map(|&hold| &self.holds[hold]).filter(|hold| !hold.is_eviction)
        {
            Some(hold) => hold.start(),
            None => self.plan(line, &[]).map(|plan| plan.at),
        };
        start.filter(|&start| start != UNKNOWN && start > self.now).map(|start| self.clocks.offset().to_wall(start))
    }

    /// For those of the tasks that are not pending.
    fn placed_reasons(&self, job: &Job, among: std::ops::Range<u32>) -> Vec<Reason> {
        let count = |state| {
            job.tasks
                .ranges(among.clone())
                .filter(|(_, task)| task.state == state)
                .map(|(tasks, _)| tasks.len())
                .sum::<usize>()
        };
        let tasks = |count: usize| if count == 1 { "1 task is".to_owned() } else { format!("{count} tasks are") };
        let runs = || job.runs.range(among.clone()).map(|(_, serial)| &self.runs[serial].record);
        let mut reasons = Vec::new();
        if let Some(run) = runs().find(|run| run.unreachable.is_some()) {
            let (silent, grace) = (self.now - run.unreachable.unwrap_or_default(), job.spec().unreachable_grace);
            let message = format!(
                "host {} of task {} has been silent for {silent:#}; its `unreachable_grace` is {grace}",
                run.site.host, run.id.task
            );
            reasons.push(
                Reason::new("unreachable", message)
                    .fixed_by(format!("`keirin kill {0}` and `keirin restart {0}` move it now", run.id.task)),
            );
        }
        if let Some(run) = runs().find(|run| run.state() == TaskState::Starting) {
            let message = format!(
                "{} starting; task {} was given host {} {:#} ago",
                tasks(count(TaskState::Starting)),
                run.id.task,
                run.site.host,
                self.now - run.placed
            );
            let obstacle = runs().find_map(|run| Some(format!("; task {}: {}", run.id.task, run.obstacle.as_ref()?)));
            reasons.push(Reason::new("starting", message + &obstacle.unwrap_or_default()));
        }
        if let Some(stop) = runs().find_map(|run| run.stop()) {
            let message = format!("{} stopping ({})", tasks(count(TaskState::Stopping)), stop.reason);
            reasons.push(match stop.since {
                Some(since) => Reason::new(
                    "stopping",
                    format!("{message}, with {:#} of grace left", since + stop.grace - self.now),
                ),
                None if self.brakes.locks.kills => {
                    Reason::new("locked", format!("{message}, but an operator has locked kills"))
                        .fixed_by("`keirin unlock kills`")
                }
                None if self.brakes.kills_waiting() > 0 => {
                    Reason::new("rate_limited", format!("{message}, and kills are at their rate limit"))
                }
                None => Reason::new("stopping", format!("{message}, once a kill can reach the host")),
            });
        }
        if let running @ 1.. = count(TaskState::Running) {
            reasons.push(Reason::new("running", format!("{} running", tasks(running))));
        }
        if reasons.is_empty() && count(TaskState::Pending) == 0 && !among.is_empty() {
            reasons.push(Reason::new(
                "ended",
                format!("{} over; `keirin runs {}` says how", tasks(among.len()), job.id()),
            ));
        }
        reasons
    }
}

/// For a job that has pending tasks, and does not ask for room.
fn unqueued(job: &Job, among: std::ops::Range<u32>) -> Option<Reason> {
    if job.stored.waiting_for.is_empty() && (job.is_held_back() || job.tasks.count_ready(among) == 0) {
        // Its backoff is told of elsewhere.
        return None;
    }
    let jobs: Vec<_> = job.stored.waiting_for.iter().map(ToString::to_string).collect();
    Some(match (jobs.first(), job.spec().max_parallel) {
        (Some(first), _) => Reason::new("after", format!("it waits for job {} to succeed", jobs.join(", ")))
            .fixed_by(format!("`keirin why {first}` says where that stands")),
        (None, Some(most)) if job.vacancies() == 0 || !job.is_gang_placed() => {
            let message =
                format!("{} of its tasks are placed, and its `max_parallel` is {most}", job.tasks.counts().placed());
            Reason::new("max_parallel", message).fixed_by("the next starts when one ends")
        }
        (None, _) => Reason::new("gang_stopping", "its gang starts again once all of its runs have stopped"),
    })
}
