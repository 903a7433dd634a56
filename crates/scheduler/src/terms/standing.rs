//! The figures by which waiting work is put in order. The rules that work them out are in `decide::order`.

use std::cmp::{Ordering, Reverse};

use keirin_model::JobId;

/// Levels that differ by a smaller part than this differ only by rounding.
const ROUNDING: f64 = 1e-9;

/// A job's place in its pool: higher priority first, then earlier arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) priority: Reverse<i32>,
    pub(crate) job: JobId,
}

impl Rank {
    pub(crate) const FIRST: Self = Self { priority: Reverse(i32::MAX), job: JobId(0) };
    pub(crate) const LAST: Self = Self { priority: Reverse(i32::MIN), job: JobId(u64::MAX) };
}

/// How good a pool's claim to one more unit is. The strongest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claim {
    /// With the unit, the pool is still within what it reserves.
    Reserved,
    /// With the unit, the pool is still within its entitlement.
    Entitled,
    /// The unit takes the pool past its entitlement, but leaves it nearer to that than it is now.
    Short,
    Borrowing,
}

/// A pool's place in the order of pools, for one unit. Lower goes first, and the fields are compared in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    /// For an owner, this is about the pool that it is in.
    pub(crate) is_unreserved: bool,
    pub(crate) claim: Claim,
    /// It is of no account within a reservation.
    pub(crate) level: Level,
    /// When an owner last started something, so that owners who are level take turns. It is 0 for any other pool.
    pub(crate) last_turn: u64,
    pub(crate) fullness: Level,
}

/// A line's place at a cap that several pools or owners share. Lower goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PlaceAtCap {
    /// It has its entitlement already.
    pub(crate) borrows: bool,
    /// When it last started something, if owners take turns under this cap.
    pub(crate) last_turn: u64,
}

/// What a pool holds for its share, in whichever of some resources that is highest. Lower goes first.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Level(pub(crate) f64);

impl Level {
    /// Whether it is no higher than `other`, but for rounding.
    pub(crate) fn is_at_most(self, other: Self) -> bool {
        self.0 <= other.0 + other.0.abs() * ROUNDING
    }
}

impl Ord for Level {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Level {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Level {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Level {}
