//! The one way in which a unit is seated, whether now, later or by eviction.
//!
//! Its tasks are given seats one after another, the largest first. If that fails, and they differ enough that another
//! seating might do, they are [packed](super::packing). What a seat costs, and when it can be had, is up to a [`Horizon`].

use keirin_model::engine::EngineId;

use super::{
    packing::{Bin, Unpacked, enough_bins, pack},
    view::View,
};
use crate::{agenda::Line, terms::Seat};

/// The room that a unit may be seated in.
pub(super) trait Horizon<'a> {
    type Plan;

    /// Seats tasks of one member of the unit, beside those that it has seated already. `positions` are theirs in the unit.
    /// It stops at the first that has no seat.
    fn seat(&mut self, member: usize, positions: &[usize]) -> Vec<Seat>;

    /// Makes a plan of the seats that it has given, which are in order of position.
    fn conclude(&mut self, seats: Vec<Seat>) -> Option<Self::Plan>;

    /// Forgets the seats that it has given.
    fn start_over(&mut self);

    /// The engine's hosts, each with the most room that it could have.
    fn bins(&self, engine: EngineId) -> impl Iterator<Item = Bin<'a>>;

    /// Makes a plan of seats in those bins, each with its task's position, in an order in which they can be taken.
    fn adopt(&mut self, packed: Vec<(usize, Seat)>) -> Option<Self::Plan>;
}

/// Why a unit was not seated.
#[derive(Clone, Copy)]
pub(crate) struct Unseated {
    /// At least this many more seats are needed.
    pub(crate) missing: u32,
    /// The search for a seating reached its limit, so there may be one.
    pub(crate) gave_up: bool,
}

impl Unseated {
    /// After two tries, such as on two engines.
    pub(super) fn or(self, other: Self) -> Self {
        Self { missing: self.missing.min(other.missing), gave_up: self.gave_up || other.gave_up }
    }
}

/// Seats the line's unit. A gang keeps to one engine, and only a single task may be seated with none given.
pub(super) fn place<'a, H: Horizon<'a>>(
    view: &View,
    line: &Line,
    engine: Option<EngineId>,
    horizon: &mut H,
) -> Result<H::Plan, Unseated> {
    let unseated = match seat_in_turn(line, horizon) {
        Ok(plan) => return Ok(plan),
        Err(unseated) => unseated,
    };
    let unit = &line.unit;
    let Some(id) = engine.filter(|&engine| unit.needs_packing() && unit.suits(&view.engines[engine])) else {
        return Err(unseated);
    };
    horizon.start_over();
    let (engine, job) = (&view.engines[id], view.first_job(line).definition());
    match pack(unit, job, engine, enough_bins(unit, engine, horizon.bins(id))) {
        Ok(packed) => horizon.adopt(packed).ok_or(unseated),
        Err(cause) => Err(Unseated { gave_up: cause == Unpacked::GaveUp, ..unseated }),
    }
}

pub(super) fn seat_in_turn<'a, H: Horizon<'a>>(line: &Line, horizon: &mut H) -> Result<H::Plan, Unseated> {
    let (tasks, mut seats) = (line.unit.largest_first(), Vec::new());
    for alike in tasks.chunk_by(|(_, one), (_, other)| one == other) {
        let positions: Vec<_> = alike.iter().map(|&(position, _)| position).collect();
        let found = horizon.seat(alike[0].1, &positions);
        let is_whole = found.len() == positions.len();
        seats.extend(positions.into_iter().zip(found));
        if !is_whole {
            // The first task needs a port more, so its failure says nothing of the others. Nor does one task's of
            // another that differs from it.
            let says_nothing = seats.is_empty() || line.unit.is_mixed();
            return Err(Unseated {
                missing: if says_nothing { 1 } else { (tasks.len() - seats.len()) as u32 },
                gave_up: false,
            });
        }
    }
    horizon.conclude(in_order(seats)).ok_or(Unseated { missing: 1, gave_up: false })
}

/// Puts seats in the order of their tasks' positions.
pub(super) fn in_order(mut seats: Vec<(usize, Seat)>) -> Vec<Seat> {
    seats.sort_by_key(|&(position, _)| position);
    seats.into_iter().map(|(_, seat)| seat).collect()
}
