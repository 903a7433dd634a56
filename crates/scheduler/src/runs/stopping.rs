//! Telling runs to stop, and moving on without those that cannot hear it.

use keirin_model::{
    Duration, EndReason, EventKind, JobId, RunId, TaskState,
    engine::{Command, EngineId},
    record::Stop,
};

use super::ending::{is_final, move_on};
use crate::{Scheduler, brakes::Force};

impl Scheduler {
    /// Tells a task's run to stop. The caller goes on to [`job_changed`](Self::job_changed).
    pub(crate) fn stop_run(&mut self, serial: u64, reason: EndReason, for_job: Option<JobId>) {
        if self.runs[&serial].record.stop.is_none() {
            self.book_stopping(serial);
        }
        let task = self.runs[&serial].record.id.task;
        let job = self.job_mut(task.job);
        let grace = job.spec().kill_grace;
        job.tasks.change(task.index, |task| task.state = TaskState::Stopping);
        let deadline = self.hosts[self.runs[&serial].host].drain.and_then(|drain| drain.deadline);
        let grace = deadline.map_or(grace, |deadline| grace.min(deadline - self.now));
        // The latest request decides what becomes of the task; the first started its grace period.
        let stop = &mut self.run_mut(serial).record.stop;
        *stop = Some(Box::new(Stop { reason, since: stop.as_ref().and_then(|stop| stop.since), grace, for_job }));
        self.send_kill(serial);
        self.update_forecasts(self.runs[&serial].host);
        self.run_changed(serial, EventKind::Stopping);
        self.give_up_if_unheard(serial);
    }

    /// Has a run that is stopping killed now.
    pub(crate) fn cut_grace(&mut self, serial: u64) {
        let now = self.now;
        if let Some(stop) =
            self.run_mut(serial).record.stop.as_mut().filter(|stop| stop.since.unwrap_or(now) + stop.grace > now)
        {
            stop.grace = now - stop.since.unwrap_or(now);
            self.outbox.changed_runs.push(serial);
            self.send_kill(serial);
            self.reset_deadline(serial);
        }
    }

    pub(crate) fn stop_run_and_settle(&mut self, serial: u64, reason: EndReason) {
        let job = self.runs[&serial].record.id.task.job;
        self.stop_run(serial, reason, None);
        self.job_changed(job);
    }

    /// A task that will not run again need not wait for a silent host. True if it moved on.
    pub(super) fn give_up_if_unheard(&mut self, serial: u64) -> bool {
        let run = &self.runs[&serial].record;
        let gives_up = !run.replaced
            && run.unreachable.is_some()
            && run.stop().is_some_and(|stop| is_final(stop.reason, self.jobs[&run.id.task.job].spec()));
        if gives_up {
            self.replace_run(serial);
        }
        gives_up
    }

    /// Moves a task on from its run, which is killed if it is ever seen again.
    /// The caller goes on to [`job_changed`](Self::job_changed).
    pub(super) fn replace_run(&mut self, serial: u64) {
        let task = self.runs[&serial].record.id.task;
        let grace = self.jobs[&task.job].spec().kill_grace;
        self.discharge(serial);
        if self.runs[&serial].record.stop.is_none() {
            self.book_stopping(serial);
        }
        self.hosts.update(self.runs[&serial].host, |host| host.load.disown(&self.runs[&serial].record));
        self.hosts.look_again_at(self.runs[&serial].host);
        let run = &mut self.run_mut(serial).record;
        run.replaced = true;
        let reason = run
            .stop
            .get_or_insert(Box::new(Stop { reason: EndReason::Lost, since: None, grace, for_job: None }))
            .reason;
        let (message, run, now) =
            (format!("task {}: its host {} stopped answering", task.index, run.site.host), run.clone(), self.now);
        let job = self.job_mut(task.job);

        match job.service {
            Some(_) => _ = job.service_run_ended(&run, reason, now),
            None => _ = job.tasks.change(task.index, |status| move_on(status, reason, &job.definition.spec)),
        }
        job.stored.message = Some(message);
        self.run_changed(serial, EventKind::Replaced);
        self.gang_task_moved_on(task.job, task.index, reason);
        self.note_input();
        // Not now: the job may be in the midst of a change.
        self.timers.set(crate::timers::Timer::Drain(self.runs[&serial].host), now);
    }

    /// Kills a run that is to stop, if a kill can reach it.
    pub(crate) fn send_kill(&mut self, serial: u64) {
        let run = &self.runs[&serial];
        if run.record.stop.is_some() && run.record.unreachable.is_none() {
            self.ask_to_end(Force::Kill, run.record.id, self.hosts[run.host].engine);
        }
    }

    /// Every kill comes through here, so that none gets past the brakes.
    pub(super) fn ask_to_end(&mut self, force: Force, run: RunId, engine: EngineId) {
        if self.engines[engine.0].trouble().is_none() && self.brakes.allow_kill(self.now, force, run, engine) {
            self.command_end(force, run, engine);
        }
    }

    /// Sends one kill that the brakes had put off. False if none is due.
    pub(crate) fn release_kill(&mut self) -> bool {
        self.brakes.pop_kill(self.now).map(|(force, run, engine)| self.command_end(force, run, engine)).is_some()
    }

    fn command_end(&mut self, force: Force, run: RunId, engine: EngineId) {
        let known = self.runs.get_mut(&run.serial).filter(|known| known.record.id == run);
        let mut grace = Duration::ZERO;
        if let Some(stop) = known.and_then(|known| known.record.stop.as_mut()) {
            let is_first = stop.since.is_none();
            grace = *stop.since.get_or_insert(self.now) + stop.grace - self.now;
            if is_first {
                self.outbox.changed_runs.push(run.serial);
                self.reset_deadline(run.serial);
            }
        }
        let command = match force {
            Force::Kill => Command::Kill { run, grace },
            Force::Shutdown => Command::Shutdown(run),
        };
        self.outbox.command(engine, command);
    }

    /// What keeps some task's run from being killed now, if anything does.
    pub fn obstacle_to_kills(&self) -> Option<String> {
        let mut engines =
            self.runs.values().filter(|run| !run.record.replaced).map(|run| self.hosts[run.host].engine).peekable();
        if engines.peek().is_some() && self.brakes.locks.kills {
            return Some("kills are locked; `keirin unlock kills` lifts that".to_owned());
        }
        let down = engines.filter(|engine| self.engines[engine.0].is_down()).min()?;
        let engine = &self.engines[down.0];
        Some(format!("engine `{}` is unreachable: {}", engine.info.name, engine.trouble()?))
    }
}
