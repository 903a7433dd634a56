//! How good a pool's claim to more is.

use keirin_model::{Resource, Resources};

use super::{Level, Pool, PoolId, Pools};

/// The strongest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claim {
    /// With it, the pool is still within what it reserves.
    Reserved,
    /// With it, the pool is still within its entitlement.
    Entitled,
    /// It takes the pool past its entitlement, but leaves it nearer to that than it is now.
    Short,
    Borrowing,
}

/// A pool's place in the order of pools, for one unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Standing {
    /// Of those that borrow, the ones that have the least go first, and so too of those that do not.
    borrows: Option<Claim>,
    is_unreserved: bool,
    /// Of no account within a reservation.
    level: Level,
    /// As [`Pool::fullness`] gives it.
    fullness: u64,
}

impl Pool {
    /// Whether `held` is within the reservation, in each reserved resource that `needs` has.
    /// A pool that reserves only CPU thus gets it, whatever memory its tasks need beside it.
    /// GPUs are too scarce for that: those that it does not reserve must be within its entitlement.
    pub(crate) fn is_reserved(&self, held: Resources, needs: Resources) -> bool {
        let mut reserved = needs.present().filter(|&resource| self.reservation[resource] > 0).peekable();
        reserved.peek().is_some()
            && (needs.gpu == 0 || held.gpu <= self.entitlement.gpu)
            && reserved.all(|resource| held[resource] <= self.reservation[resource].min(self.entitlement[resource]))
    }

    /// The claim of a unit that `needs` this, while the pool holds `held`.
    pub(crate) fn claim(&self, held: Resources, needs: Resources) -> Claim {
        let is_within = |part: u64| {
            needs
                .present()
                .all(|resource| held[resource].saturating_add(needs[resource] / part) <= self.entitlement[resource])
        };
        if self.is_reserved(held + needs, needs) {
            Claim::Reserved
        } else if is_within(1) {
            Claim::Entitled
        } else if needs.present().all(|resource| self.entitlement[resource] > 0)
            && (held == Resources::ZERO || is_within(2))
        {
            Claim::Short
        } else {
            Claim::Borrowing
        }
    }

    /// The largest part of its entitlement that `held` takes among these resources, in a form that sorts.
    pub(crate) fn fullness(&self, held: Resources, among: impl Iterator<Item = Resource>) -> u64 {
        among
            .map(|resource| (held[resource] as f64 / self.entitlement[resource].max(1) as f64).to_bits())
            .max()
            .unwrap_or(0)
    }
}

impl Pools {
    pub(crate) fn standing(&self, id: PoolId, needs: Resources) -> Standing {
        let pool = &self[id];
        let claim = pool.claim(pool.usage.all, needs);
        let borrows = (claim > Claim::Entitled).then_some(claim);
        let held = if borrows.is_some() { pool.usage.all + needs } else { pool.usage.all };
        let is_unreserved = claim != Claim::Reserved;
        let level = if is_unreserved { self.shares.level(id, held, needs) } else { Level::default() };
        Standing { borrows, is_unreserved, level, fullness: pool.fullness(held, needs.present()) }
    }
}
