//! Finding hosts for a unit now.

use std::{cell::Cell, collections::BTreeSet};

use keirin_model::engine::EngineId;

use super::{
    broken_hosts::hosts_to_avoid,
    eligible,
    gang::{self, Horizon, Unseated},
    packing::Bin,
    room,
    select::{Seeker, best_seat},
    view::View,
};
use crate::{
    agenda::{Line, LineState},
    books::hosts::{HostsDraft, HostsView},
    ids::HostId,
    terms::{Domains, Seat},
};

/// What a search has found.
pub(crate) struct Search {
    /// A seat for each task of the unit, in order of index.
    pub(crate) seats: Result<Vec<Seat>, Unseated>,
    /// Where the line's next search in order of hosts is to go on.
    pub(crate) cursor: HostId,
}

/// The line's [`Eligible`](crate::agenda::Eligible) cohorts must be up to date.
pub(crate) fn search(view: &View, line: &Line) -> Search {
    let (cursor, avoided) = (Cell::new(line.cursor), hosts_to_avoid(view, line));
    let seeker = Seeker { line, domains: eligible::domains_of(view, line), avoided: &avoided, cursor: &cursor };
    let engines = view.engines.ids().filter(|&engine| line.unit.suits(&view.engines[engine]));
    let seats = if line.unit.is_gang {
        seat_gang(view, seeker, engines)
    } else {
        let best = engines.filter_map(|engine| best_seat(view, seeker, 0, engine)).min_by_key(|&(merit, _)| merit);
        best.map(|(_, seat)| vec![seat]).ok_or(Unseated { missing: 1, gave_up: false })
    };
    Search { seats, cursor: cursor.get() }
}

/// The state in which a line waits that has found no room.
pub(crate) fn state_without_room(line: &Line) -> LineState {
    if line.eligible.is_lacking() { LineState::Unmatched } else { LineState::Asleep { is_unholdable: false } }
}

fn seat_gang(view: &View, seeker: Seeker, engines: impl Iterator<Item = EngineId>) -> Result<Vec<Seat>, Unseated> {
    let line = seeker.line;
    let mut unseated = Unseated { missing: if line.unit.is_mixed() { 1 } else { line.unit.size() }, gave_up: false };
    for engine in engines {
        match gang::place(view, line, Some(engine), &mut Now::new(view, seeker, Choice::BestOn(engine))) {
            Ok(seats) => return Ok(seats),
            Err(also) => unseated = unseated.or(also),
        }
    }
    // Taking the best host for each task can miss the one way in which the room that was gathered for it fits.
    let Some(&hold) = view.holds.of(line.id).first() else { return Err(unseated) };
    let mut as_held = Now::new(view, seeker, Choice::AsHeld(view.holds[hold].seats()));
    gang::seat_in_turn(line, &mut as_held).map_err(|also| unseated.or(also))
}

/// How each task's host is chosen.
#[derive(Clone, Copy)]
enum Choice<'a> {
    BestOn(EngineId),
    /// By the task's position.
    AsHeld(&'a [Seat]),
}

/// The room that is free now.
struct Now<'a> {
    view: &'a View<'a>,
    seeker: Seeker<'a>,
    choice: Choice<'a>,
    /// The hosts and the job's runs, with the seats that have been given.
    draft: HostsDraft,
    domains: Domains,
}

impl<'a> Now<'a> {
    fn new(view: &'a View<'a>, seeker: Seeker<'a>, choice: Choice<'a>) -> Self {
        Self { view, seeker, choice, draft: view.hosts.fork(), domains: seeker.domains.clone() }
    }

    fn seat_one(&mut self, member: usize, position: usize) -> Option<Seat> {
        let (line, hosts) = (self.seeker.line, self.view.hosts.book());
        let (shape, view) =
            (&line.unit.members[member].0, View { hosts: HostsView::new(hosts, Some(&self.draft)), ..*self.view });
        let seat = match self.choice {
            Choice::BestOn(engine) => {
                best_seat(&view, Seeker { domains: &self.domains, ..self.seeker }, member, engine)?.1
            }
            Choice::AsHeld(seats) => {
                let host = seats[position].host;
                Seat { host, grant: room::fit(&view, line, shape, host)? }
            }
        };
        if let Some(value) = shape.spread().and_then(|key| hosts[seat.host].labels().get(key)) {
            self.domains.count(value, 1);
        }
        self.draft.seat(hosts, self.view.first_job(line).definition(), &seat);
        Some(seat)
    }
}

impl<'a> Horizon<'a> for Now<'a> {
    type Plan = Vec<Seat>;

    fn seat(&mut self, member: usize, positions: &[usize]) -> Vec<Seat> {
        positions.iter().map_while(|&position| self.seat_one(member, position)).collect()
    }

    fn conclude(&mut self, seats: Vec<Seat>) -> Option<Vec<Seat>> {
        Some(seats)
    }

    fn start_over(&mut self) {
        *self = Self::new(self.view, self.seeker, self.choice);
    }

    fn bins(&self, engine: EngineId) -> impl Iterator<Item = Bin<'a>> {
        let (view, line, mut seen) = (self.view, self.seeker.line, BTreeSet::new());
        let groups = eligible::all_groups_for(view, line).into_iter();
        let hosts = groups.flat_map(move |group| view.hosts.by_room().roomiest(group, line.unit.least));
        hosts.filter(move |&id| view.hosts[id].engine() == engine && seen.insert(id)).map(move |id| {
            view.count_visit();
            let mut load = view.hosts[id].load().clone();
            for grant in room::holds_in_the_way(view, line, id).flat_map(|hold| hold.grants_on(id)) {
                // The tasks that the room is held for are nobody's neighbours yet.
                load.add(None, grant);
            }
            Bin::now(view.hosts.get(id), load)
        })
    }

    fn adopt(&mut self, packed: Vec<(usize, Seat)>) -> Option<Vec<Seat>> {
        Some(gang::in_order(packed))
    }
}
