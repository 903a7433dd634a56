//! Who gets room held, and who must leave it alone.

use super::queue::{claim_of, claim_outside, goes_before, is_starving, is_starving_outside};
use crate::{agenda::Line, books::holds::Hold, decide::view::View, ids::HoldId, terms::Claim};

fn are_colleagues(view: &View, one: &Line, other: &Line) -> bool {
    view.pools.named_pool(one.pool) == view.pools.named_pool(other.pool)
}

fn claim_against(view: &View, line: &Line, other: &Line) -> Claim {
    if are_colleagues(view, line, other) { claim_of(view, line) } else { claim_outside(view, line) }
}

/// Whether `line` must leave alone room that is gathered for `holder`.
///
/// Within a pool, the earlier job's hold keeps out the later. A job within its pool's reservation may use room that is
/// kept for another, unless that one is within a reservation too. A borrower's hold keeps out only other borrowers.
pub(crate) fn would_bind(view: &View, holder: &Line, line: &Line) -> bool {
    if holder.pool == line.pool {
        return holder.first() < line.first();
    }
    match (claim_against(view, holder, line), claim_against(view, line, holder)) {
        (theirs, Claim::Reserved) => theirs == Claim::Reserved,
        (Claim::Borrowing, ours) => ours == Claim::Borrowing,
        _ => true,
    }
}

/// Whether `line` must leave alone the room of this hold.
pub(crate) fn binds(view: &View, id: HoldId, line: &Line) -> bool {
    let hold = &view.holds[id];
    if hold.line() == line.id || hold.is_eviction() {
        return hold.line() != line.id;
    }
    let holder = view.holder(hold);
    let has_better_hold = view.holds.of(line.id).last().is_some_and(|&own| view.holds[own].is_eviction() || own < id);
    let is_waived = || {
        let is_entitled = |line: &Line| claim_of(view, line) <= Claim::Entitled;
        hold.waived().is_some_and(|waived| line.since <= waived)
            && line.pool != holder.pool
            && is_entitled(line)
            && !is_entitled(holder)
    };
    !has_better_hold && !is_waived() && would_bind(view, holder, line)
}

/// Whether the hold keeps out every line of every other pool, whatever that is entitled to.
pub(crate) fn binds_all_other_pools(view: &View, hold: &Hold) -> bool {
    let holder = view.holder(hold);
    hold.waived().is_none()
        && match claim_of(view, holder).max(claim_outside(view, holder)) {
            Claim::Reserved => true,
            Claim::Entitled | Claim::Short => !view.pools.has_reservations(),
            Claim::Borrowing => false,
        }
}

/// Whether room should be held for `sleeper` before `line` passes it. `fits_too` says whether the sleeper could have the
/// very room that the line is about to take, and so merely comes later in the order.
pub(crate) fn deserves_hold(view: &View, sleeper: &Line, line: &Line, fits_too: impl Fn() -> bool) -> bool {
    let has_no_claim =
        || claim_against(view, sleeper, line) == Claim::Borrowing && !goes_before(view.pools, sleeper, line);
    // Within its entitlement it has its turn as soon as its pool's level is the lowest, however long that takes. Room
    // that it got out of turn would only be taken back by an eviction.
    let is_in_line = || claim_of(view, sleeper) <= Claim::Entitled && fits_too();
    let starves = if are_colleagues(view, sleeper, line) { is_starving } else { is_starving_outside };
    // A pool of large units starves again as soon as its own run ends. It must not pass one that has starved for longer.
    let is_hungrier =
        || starves(view, sleeper) && !(sleeper.pool != line.pool && line.since < sleeper.since && starves(view, line));
    would_bind(view, sleeper, line) && (is_hungrier() && !is_in_line() || !fits_too() && !has_no_claim())
}
