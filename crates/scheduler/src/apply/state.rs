//! All that the applier writes to.

use std::{cell::Cell, collections::BTreeSet};

use keirin_model::{Event, EventKind, Incarnation, JobId, Time, record::Counters};

use super::outbox::{Effects, Outbox};
use crate::{
    agenda::{Agenda, Change},
    books::Books,
    decide::View,
};

pub(crate) struct State {
    /// Steady time, which never goes back.
    pub(super) now: Time,
    pub(super) incarnation: Incarnation,
    /// Every server that has used the store, this one included.
    pub(super) known_incarnations: BTreeSet<Incarnation>,
    pub(super) books: Books,
    pub(super) agenda: Agenda,
    pub(super) outbox: Outbox,
    visits: Cell<u64>,
}

impl State {
    pub(super) fn new(
        now: Time,
        incarnation: Incarnation,
        mut known_incarnations: BTreeSet<Incarnation>,
        books: Books,
        agenda: Agenda,
        counters: Counters,
    ) -> Self {
        known_incarnations.insert(incarnation);
        Self {
            now,
            incarnation,
            known_incarnations,
            books,
            agenda,
            outbox: Outbox::new(counters),
            visits: Cell::new(0),
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.now
    }

    pub(crate) fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
        self.books.pools.set_time(self.now, self.books.clocks.offset());
    }

    pub(crate) fn books(&self) -> &Books {
        &self.books
    }

    pub(crate) fn agenda(&self) -> &Agenda {
        &self.agenda
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        self.view_at(self.now)
    }

    #[inline]
    pub(crate) fn view_at(&self, now: Time) -> View<'_> {
        View::new(self.now.max(now), &self.books, &self.agenda, &self.visits)
    }

    pub(crate) fn hosts_visited(&self) -> u64 {
        self.visits.get()
    }

    /// The id that the next job will get.
    pub(crate) fn next_job(&self) -> JobId {
        self.outbox.next_job()
    }

    pub(crate) fn take_effects(&mut self) -> Effects {
        self.books.brakes.close_launch();
        self.outbox.take(self.now, &mut self.books)
    }

    /// Lets a test plant a fault.
    #[cfg(test)]
    pub(crate) fn parts_mut(&mut self) -> (&mut Books, &mut Agenda) {
        (&mut self.books, &mut self.agenda)
    }

    /// Tells the agenda what has happened in the books.
    #[inline]
    pub(super) fn note(&mut self, change: Change) {
        self.agenda.note(change, &self.books);
    }

    /// Tells users, with an event.
    pub(super) fn tell(&mut self, kind: EventKind, job: Option<JobId>, message: String) {
        self.outbox.tell(Event::new(self.now, kind, job).saying(message));
    }
}
