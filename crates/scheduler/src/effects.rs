//! What the scheduler asks of the world.

use std::{mem, sync::Arc};

use keirin_model::{
    Event, EventKind, JobId, Time,
    engine::{Command, EngineId},
    record::{Changes, Counters, Setting},
};

use crate::{Scheduler, jobs::Job};

/// The outcome of some inputs.
#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    /// To store first.
    pub changes: Changes,
    /// To send, in this order, once the changes are stored.
    pub commands: Vec<(EngineId, Command)>,
}

/// Effects in the making. A job or a run that changes many times in a batch is written once.
#[derive(Clone)]
pub(crate) struct Outbox {
    pub(crate) counters: Counters,
    pub(crate) changes: Changes,
    pub(crate) changed_jobs: Vec<JobId>,
    pub(crate) changed_runs: Vec<u64>,
    commands: Vec<(EngineId, Command)>,
    /// Whose request is being carried out.
    pub(crate) actor: Option<Arc<str>>,
}

impl Outbox {
    pub(crate) fn new(counters: Counters) -> Self {
        Self {
            counters,
            changes: Changes::default(),
            changed_jobs: Vec::new(),
            changed_runs: Vec::new(),
            commands: Vec::new(),
            actor: None,
        }
    }

    pub(crate) fn tell(&mut self, mut event: Event) {
        event.actor = self.actor.clone().filter(|_| event.index.is_none());
        self.changes.events.push(event);
    }

    pub(crate) fn command(&mut self, engine: EngineId, command: Command) {
        self.commands.push((engine, command));
    }

    pub(crate) fn write_job(&mut self, job: &mut Job) {
        self.changes.progress.push((job.id(), job.progress()));
        self.changes.tasks.extend(job.tasks.take_rewrites(job.definition.id));
    }
}

fn each_once<T: Ord>(items: &mut Vec<T>) -> std::vec::IntoIter<T> {
    items.dedup();
    items.sort_unstable();
    items.dedup();
    mem::take(items).into_iter()
}

impl Scheduler {
    pub(crate) fn tell_of_setting(&mut self, message: String) {
        self.outbox.tell(Event::new(self.now, EventKind::SettingChanged, None).saying(message));
    }

    /// Has the events of `request`, but for those of single runs, name who made it.
    pub fn act_as<T>(&mut self, actor: Arc<str>, request: impl FnOnce(&mut Self) -> T) -> T {
        self.outbox.actor = Some(actor);
        let answer = request(self);
        self.outbox.actor = None;
        answer
    }

    /// Stores or deletes a setting, and tells of that.
    pub fn keep(&mut self, now: Time, setting: Setting, is_kept: bool, message: String) {
        self.advance(now);
        self.outbox.changes.settings.insert(setting.key(), is_kept.then_some(setting));
        self.tell_of_setting(message);
    }

    /// Everything that the inputs since the last call have caused.
    pub fn take_effects(&mut self) -> Effects {
        self.brakes.close_launch();
        self.withdraw_demand();
        let outbox = &mut self.outbox;
        // Jobs and runs that have ended were written as they left memory.
        for id in each_once(&mut outbox.changed_jobs) {
            if let Some(job) = self.jobs.get_mut(&id) {
                outbox.write_job(job);
            }
        }
        let changed_runs = each_once(&mut outbox.changed_runs);
        outbox.changes.runs.extend(changed_runs.filter_map(|serial| Some(self.runs.get(&serial)?.record.clone())));
        // A job's events of one turn are stored as one row, so their offsets must follow each other.
        if !outbox.changes.events.is_sorted_by_key(|event| event.job) {
            outbox.changes.events.sort_by_cached_key(|event| event.job);
        }
        for event in &mut outbox.changes.events {
            outbox.counters.event += 1;
            event.offset = outbox.counters.event;
        }
        outbox.changes.counters = outbox.counters;
        self.clocks.stamp(self.now, &mut outbox.changes);
        let effects = Effects { changes: mem::take(&mut outbox.changes), commands: mem::take(&mut outbox.commands) };
        // The next turn is likely to be as large, and growing a list copies it.
        outbox.changes.events.reserve(effects.changes.events.len());
        outbox.changes.runs.reserve(effects.changes.runs.len());
        effects
    }
}
