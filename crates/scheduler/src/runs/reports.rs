//! What engines say of runs, which may come twice, late or out of order.

use keirin_model::{
    Event, EventKind, RunId, TaskState, Time,
    engine::{Command, Ending, EngineId, Outcome, Receipt, RunStatus},
    record::Health,
};

use crate::{Scheduler, brakes::Force};

impl Scheduler {
    pub(crate) fn run_reported(&mut self, engine: EngineId, run: RunId, status: RunStatus, receipt: Option<Receipt>) {
        match (self.runs.get(&run.serial).is_some_and(|live| live.record.id == run), &status) {
            (true, _) => self.live_run_reported(run, status),
            (false, RunStatus::Starting | RunStatus::Stuck(_) | RunStatus::Running { .. }) => {
                self.unwanted_run_seen(engine, run)
            }
            (false, RunStatus::Ended(_)) => self.brakes.forget_kills_of(run),
            (false, RunStatus::Health(_) | RunStatus::Unreachable | RunStatus::Unknown) => {}
        }
        if let Some(receipt) = receipt {
            self.outbox.command(engine, Command::Acknowledge(receipt));
        }
    }

    fn live_run_reported(&mut self, id: RunId, mut status: RunStatus) {
        self.clocks.interpret(self.now, &self.runs[&id.serial].record, &mut status);
        let run = self.run_mut(id.serial);
        run.is_reconciled = true;
        match status {
            RunStatus::Starting => self.run_seen(id),
            RunStatus::Stuck(obstacle) => {
                if run.record.started.is_none() {
                    run.record.obstacle = Some(obstacle.into());
                    self.outbox.changed_runs.push(id.serial);
                }
                self.run_seen(id);
            }
            RunStatus::Health(health) => self.run_checked(id, health),
            RunStatus::Running { since } => {
                self.run_seen(id);
                self.run_started(id, since);
            }
            RunStatus::Unknown if run.record.replaced => {
                let cause = "its host never came back".to_owned();
                self.end_run(id.serial, Ending::new(self.now, Outcome::Lost, Some(cause)));
            }
            RunStatus::Unreachable | RunStatus::Unknown => self.run_unseen(id),
            RunStatus::Ended(ending) => {
                if let Some(since) = ending.started {
                    self.run_started(id, since);
                }
                self.end_run(id.serial, ending);
            }
        }
    }

    fn run_checked(&mut self, id: RunId, health: Health) {
        // A pass can overtake the news of the start.
        if health.fault.is_none() {
            self.run_started(id, health.since);
        }
        let run = &mut self.run_mut(id.serial).record;
        // Of several like outcomes only a higher count is news, and one that comes late is none.
        let is_like = run.health.as_ref().is_some_and(|last| last.fault.is_some() == health.fault.is_some());
        if run.stop.is_some()
            || run
                .health
                .as_ref()
                .is_some_and(|last| is_like && health.failures <= last.failures || last.since > health.since)
        {
            return;
        } else if is_like {
            run.health = Some(Box::new(health));
            self.outbox.changed_runs.push(id.serial);
            return self.reset_deadline(id.serial);
        }
        let kind = if health.fault.is_none() { EventKind::Healthy } else { EventKind::Unhealthy };
        run.health = Some(Box::new(health));
        self.run_changed(id.serial, kind);
        self.service_run_changed(id.serial);
    }

    fn run_seen(&mut self, id: RunId) {
        if self.run_mut(id.serial).record.unreachable.take().is_some() {
            self.send_kill(id.serial);
            self.run_changed(id.serial, EventKind::Reachable);
            self.service_run_changed(id.serial);
        }
    }

    fn run_unseen(&mut self, id: RunId) {
        let now = self.now;
        let since = &mut self.run_mut(id.serial).record.unreachable;
        if since.is_some() {
            return self.reset_deadline(id.serial);
        }
        *since = Some(now);
        self.run_changed(id.serial, EventKind::Unreachable);
        if self.give_up_if_unheard(id.serial) {
            self.job_changed(id.task.job);
        } else {
            self.service_run_changed(id.serial);
        }
    }

    fn run_started(&mut self, id: RunId, since: Time) {
        let run = self.run_mut(id.serial);
        if run.record.started.is_some() || run.record.replaced {
            return;
        }
        (run.record.started, run.record.obstacle) = (Some(since), None);
        let (host, state) = (run.host, run.record.state());
        if self.hosts[host].rests > 0 {
            self.hosts.update(host, |host| host.rests = 0);
        }
        let job = self.job_mut(id.task.job);
        job.stored.started.get_or_insert(since);
        if state == TaskState::Running {
            job.tasks.change(id.task.index, |task| task.state = state);
        }
        self.note_volumes_made(id.task);
        self.run_changed(id.serial, EventKind::Started);
        self.job_changed(id.task.job);
    }

    fn unwanted_run_seen(&mut self, engine: EngineId, run: RunId) {
        if self.known_incarnations.contains(&run.incarnation) {
            // It was written off, and another run may be doing its work.
            self.ask_to_end(Force::Kill, run, engine);
        } else if self.engines[engine.0].strangers.insert(run.incarnation) {
            let message = format!(
                "engine `{}` has runs, such as one of task {}, from a server that this store does not know; \
                 they are left alone",
                self.engines[engine.0].info.name, run.task
            );
            self.outbox.tell(Event::new(self.now, EventKind::Warning, None).saying(message));
        }
    }
}
