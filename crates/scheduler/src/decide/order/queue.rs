//! The two measures, and the order that they give to lines that could use the same free room.

use keirin_model::{Duration, Resource, Resources};

use crate::{
    agenda::{Line, LineState},
    books::pools::{Pool, Pools},
    decide::view::View,
    terms::{Cap, Claim, Level, PlaceAtCap, Standing},
};

/// A line that has started nothing for this long, while its pool has less than its entitlement, gets room held for it
/// even out of turn.
pub(crate) const STARVING_AFTER: Duration = Duration::minutes(5);
/// A streak takes at most one part in this many of what its pool is still due, so it cannot upset the shares.
const STREAK_DIVISOR: u64 = 32;
const LONGEST_STREAK: u64 = 32;

/// Whether `held` is within the pool's reservation, in each reserved resource that `needs` has.
///
/// A pool that reserves only CPU thus gets it, whatever memory its tasks need beside it. GPUs are too scarce for that:
/// those that it does not reserve must be within its entitlement.
pub(super) fn is_reserved(pool: &Pool, held: Resources, needs: Resources) -> bool {
    let (reservation, entitlement) = (pool.reservation(), pool.entitlement());
    if reservation == Resources::ZERO {
        return false;
    }
    let mut reserved = needs.present().filter(|&resource| reservation[resource] > 0).peekable();
    reserved.peek().is_some()
        && (needs.gpu == 0 || held.gpu <= entitlement.gpu)
        && reserved.all(|resource| held[resource] <= reservation[resource].min(entitlement[resource]))
}

/// The claim of a unit that `needs` this, while the pool holds `held`.
pub(super) fn claim(pool: &Pool, held: Resources, needs: Resources) -> Claim {
    let entitlement = pool.entitlement();
    let is_within = |part: u64| {
        needs.present().all(|resource| held[resource].saturating_add(needs[resource] / part) <= entitlement[resource])
    };
    if is_reserved(pool, held + needs, needs) {
        Claim::Reserved
    } else if is_within(1) {
        Claim::Entitled
    } else if needs.present().all(|resource| entitlement[resource] > 0) && (held == Resources::ZERO || is_within(2)) {
        Claim::Short
    } else {
        Claim::Borrowing
    }
}

/// The largest part of its entitlement that `held` takes, among these resources.
pub(super) fn fullness(pool: &Pool, held: Resources, among: impl Iterator<Item = Resource>) -> Level {
    let entitlement = pool.entitlement();
    Level(among.map(|resource| held[resource] as f64 / entitlement[resource].max(1) as f64).fold(0.0, f64::max))
}

/// The place of the line's pool in the order of pools. A borrower is measured as it would be with its unit, so that a
/// small unit goes before a large one.
pub(crate) fn standing(pools: &Pools, line: &Line) -> Standing {
    let (pool, needs) = (&pools[line.pool], line.unit.usage.all);
    let claim = claim(pool, pool.usage().all, needs);
    let held = if claim > Claim::Entitled { pool.usage().all + needs } else { pool.usage().all };
    let level = if claim == Claim::Reserved { Level::default() } else { pools.shares().level(line.pool, held, needs) };
    let is_unreserved = claim != Claim::Reserved && !is_owner_within_reservation(pools, line);
    // Owners who are level differ in their entitlements only by rounding, so the older job goes first.
    let fullness = if pool.owner().is_some() { Level::default() } else { fullness(pool, held, needs.present()) };
    Standing { is_unreserved, claim, level, last_turn: pool.last_turn(), fullness }
}

/// An owner reserves nothing itself, but against other pools it has the claim of the pool that it is in.
fn is_owner_within_reservation(pools: &Pools, line: &Line) -> bool {
    let (pool, needs) = (&pools[pools.named_pool(line.pool)], line.unit.usage.all);
    pools[line.pool].owner().is_some() && is_reserved(pool, pool.usage().all + needs, needs)
}

/// Whether `one` gets room that both could use.
pub(crate) fn goes_before(pools: &Pools, one: &Line, other: &Line) -> bool {
    let place = |line: &Line| (standing(pools, line), line.first().job);
    if one.pool == other.pool { one.first() < other.first() } else { place(one) < place(other) }
}

/// The one of these lines that gets room which all could use.
pub(crate) fn first_of<'a>(pools: &Pools, lines: impl Iterator<Item = &'a Line>) -> Option<&'a Line> {
    let placed = lines.map(|line| ((standing(pools, line), line.first().job), line));
    let is_before = |one: &(_, &Line), other: &(_, &Line)| {
        if one.1.pool == other.1.pool { one.1.first() < other.1.first() } else { one.0 < other.0 }
    };
    placed.reduce(|one, other| if is_before(&one, &other) { one } else { other }).map(|(_, line)| line)
}

/// How many more units the line may start in a row. Going from pool to pool for each would miss the cache each time.
pub(crate) fn streak(pools: &Pools, line: &Line) -> u64 {
    let (pool, needs) = (&pools[line.pool], line.unit.usage.all);
    let due = pool.entitlement() - pool.usage().all;
    let units = needs.present().map(|resource| due[resource] / needs[resource]).min().unwrap_or(0);
    (units / STREAK_DIVISOR).min(LONGEST_STREAK)
}

/// Whether the line has waited long while its pool has less than its entitlement.
pub(crate) fn is_starving(view: &View, line: &Line) -> bool {
    view.now - line.since >= STARVING_AFTER && is_below_entitlement(&view.pools[line.pool], line)
}

/// Whether the pool holds less than its entitlement, in each resource that the line needs.
fn is_below_entitlement(pool: &Pool, line: &Line) -> bool {
    line.unit.needs.present().all(|resource| pool.usage().all[resource] < pool.entitlement()[resource])
}

/// The line's claim as things are. One that starves is no mere borrower, however large its unit is.
pub(super) fn claim_of(view: &View, line: &Line) -> Claim {
    let pool = &view.pools[line.pool];
    let claim = claim(pool, pool.usage().all, line.unit.usage.all);
    if is_starving(view, line) { claim.min(Claim::Short) } else { claim }
}

/// Whether an owner's line has waited long while the pool that it is in has less than its entitlement too. Otherwise a
/// pool would gain by having many owners, of whom some always hold nothing.
pub(super) fn is_starving_outside(view: &View, line: &Line) -> bool {
    is_starving(view, line) && is_below_entitlement(&view.pools[view.pools.named_pool(line.pool)], line)
}

/// The line's claim against other pools than the one that its jobs name. An owner has no better one than that pool.
pub(super) fn claim_outside(view: &View, line: &Line) -> Claim {
    let named = view.pools.named_pool(line.pool);
    if named == line.pool {
        return claim_of(view, line);
    }
    match claim(&view.pools[named], view.pools[named].usage().all, line.unit.usage.all) {
        Claim::Reserved => Claim::Reserved,
        Claim::Borrowing if is_starving_outside(view, line) => Claim::Short,
        claim => claim.max(claim_of(view, line)),
    }
}

/// The line's place among those that wait at this cap, before its job's rank counts.
pub(crate) fn place_at(pools: &Pools, line: &Line, cap: Cap) -> PlaceAtCap {
    let (pool, is_shared) = (&pools[line.pool], cap.pool != line.pool);
    PlaceAtCap {
        borrows: is_shared && pool.usage().all[cap.resource] >= pool.entitlement()[cap.resource],
        last_turn: if is_shared && pools[cap.pool].rules().is_fair_by_owner() { pool.last_turn() } else { 0 },
    }
}

/// Whether a line that goes before this one waits at this cap.
pub(crate) fn is_behind_at(view: &View, line: &Line, cap: Cap) -> bool {
    view.agenda.queue.first_at(cap).is_some_and(|first| {
        let LineState::Capped { place, .. } = first.state else { return false };
        first.id != line.id && (place, first.first()) < (place_at(view.pools, line, cap), line.first())
    })
}
