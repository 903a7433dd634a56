//! Which runs a line may evict, and in which order.

use std::cmp::Reverse;

use keirin_model::{JobKind, Resource, Resources, Time};

use super::{
    holds::binds,
    queue::{claim, fullness, is_reserved},
};
use crate::{
    agenda::{Line, LineState},
    books::runs::Run,
    decide::view::View,
    ids::{HoldId, PoolId, ROOT, Serial},
    terms::{Charge, Claim, Level},
};

/// Since the last input, no more preemptors are evicted in turn than this many for each live run. Evening out ends by
/// itself long before; this is what makes sure.
const MOST_ROUNDS: usize = 4;

/// A line's case for evictions.
#[derive(Clone, Copy)]
pub(crate) struct Grounds {
    /// With what its pool holds once evictions are over.
    pub(crate) claim: Claim,
    /// The nearest pool, its own or one above it, whose reservation has room for it.
    pub(crate) reserved_by: Option<PoolId>,
    /// Its own pool has runs of lower priority.
    outranks: bool,
    /// Its own pool has revocable runs, which have only what firm work leaves.
    displaces_revocable: bool,
    /// Its pool's level with the unit, if another pool may be above that.
    level: Option<Level>,
}

impl Grounds {
    /// Whether its pool is due the room by its reservation or its entitlement.
    pub(crate) fn is_due(&self) -> bool {
        self.claim <= Claim::Entitled || self.reserved_by.is_some()
    }

    /// Whether it is a borrower whose only case is that others hold more for their shares.
    pub(crate) fn is_only_behind(&self) -> bool {
        !(self.is_due() || self.outranks || self.displaces_revocable)
    }

    /// From when on runs may be evicted on these grounds.
    pub(crate) fn valid_from(&self, view: &View, pool: PoolId) -> Time {
        let reclaims = &view.agenda.reclaims;
        if self.is_only_behind() {
            reclaims.evening_out_from(pool, view.now)
        } else {
            reclaims.evictions_from(pool, view.now)
        }
    }
}

/// `None` if the line has no unit left that anything could be evicted for.
pub(crate) fn grounds(view: &View, line: &Line) -> Option<Grounds> {
    let planned = if view.holds.has_evicted_for(line.id) { view.holds.of(line.id).len() as u64 } else { 0 };
    if line.state.is_impossible() || line.units <= planned || waits_behind_own_pools_hold(view, line) {
        return None;
    }
    let (pool, needs, is_undivided) = (&view.pools[line.pool], line.unit.usage.all, view.pools.is_undivided());
    let held = view.usage_soon(line.pool);
    let has_room =
        |&above: &PoolId| above != ROOT && is_reserved(&view.pools[above], view.held_soon(above) + needs, needs);
    let grounds = Grounds {
        claim: if is_undivided { Claim::Borrowing } else { claim(pool, held.all, needs) },
        reserved_by: view.pools.lineage(line.pool).find(has_room).filter(|_| !is_undivided),
        outranks: pool.spec().preempt_lower
            && view.runs.lowest_priority(line.pool).is_some_and(|lowest| lowest < line.first().priority.0),
        displaces_revocable: held.revocable != Resources::ZERO
            && line.unit.usage.revocable == Resources::ZERO
            && claim(pool, held.all - held.revocable, needs) <= Claim::Entitled,
        level: is_behind_in_share(view, line).then(|| view.pools.shares().level(line.pool, held.all + needs, needs)),
    };
    (grounds.level.is_some() || !grounds.is_only_behind()).then_some(grounds)
}

/// If runs were evicted for the line, it would take what its pool leaves unused for an earlier job.
fn waits_behind_own_pools_hold(view: &View, line: &Line) -> bool {
    let is_ahead =
        |&id: &HoldId| view.holds[id].pool() == line.pool && binds(view, id, line) && view.holds[id].start().is_some();
    view.holds.backfill().iter().any(is_ahead)
}

/// Whether some pool would still be above the line's own, once that had one more unit.
pub(crate) fn is_behind_in_share(view: &View, line: &Line) -> bool {
    let (shares, needs) = (view.pools.shares(), line.unit.usage.all);
    let is_at_own_cap = matches!(line.state, LineState::Capped { cap, .. } if cap.pool == line.pool);
    !view.pools.is_undivided()
        && !is_at_own_cap
        && shares.level(line.pool, view.held_soon(line.pool) + needs, needs) < shares.highest(needs)
}

/// The pools that may have runs to evict for this line: those over their entitlement first, then by level, and its own
/// last.
pub(crate) fn victim_pools(view: &View, line: &Line, grounds: Grounds) -> Vec<PoolId> {
    let (needs, mut found) = (line.unit.usage.all, Vec::new());
    for (id, pool) in view.pools.iter().filter(|&(id, _)| id != line.pool && view.runs.has_evictable(id)) {
        let held = view.held_to_stay(id);
        let is_over = (held - pool.entitlement()).least(needs) != Resources::ZERO;
        let level = view.pools.shares().level(id, held, needs);
        if grounds.reserved_by.is_some()
            || grounds.claim <= Claim::Entitled && is_over
            || grounds.level.is_some_and(|ours| ours < level)
        {
            found.push((Reverse((is_over, level)), id));
        }
    }
    found.sort_unstable();
    let own = (grounds.outranks || grounds.displaces_revocable).then_some(line.pool);
    found.into_iter().map(|(_, id)| id).chain(own).collect()
}

/// What it costs to evict a run. The run to evict first sorts first, and the fields are compared in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost {
    /// It takes a service below its availability budget.
    pub(crate) breaks_budget: bool,
    pub(crate) is_service: bool,
    /// What others have borrowed is taken before a pool's own work.
    pub(crate) is_own: bool,
    /// It is within its pool's entitlement, and in the way of another's reservation.
    pub(crate) is_entitled: bool,
    pub(crate) priority: i32,
    /// How many runs go to make the seat, where this stands for the dearest of them.
    pub(crate) runs: usize,
    /// Of its pool.
    pub(crate) level: Reverse<Level>,
    pub(crate) serial: Reverse<Serial>,
}

/// What is to be evicted along with a run, beyond what the view has as doomed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spent {
    pub(crate) of_its_pool: Resources,
    pub(crate) runs_of_its_job: usize,
}

/// A run, and the rest of its gang: all that is lost if it is evicted.
pub(crate) fn casualties<'a>(view: &View<'a>, run: &Run) -> impl Iterator<Item = &'a Run> + use<'a> {
    let (task, runs) = (run.task(), view.runs);
    let job = view.job(task.job);
    let gang = job.spec().gang_size();
    let tasks = if task.index < gang { 0..gang } else { task.index..task.index + 1 };
    job.runs_among(tasks).map(move |(_, serial)| &runs[serial]).filter(|run| !run.is_stopping())
}

pub(crate) fn may_evict(view: &View, run: &Run, line: &Line, grounds: Grounds) -> bool {
    cost_of_evicting(view, run, line, grounds, Spent::default()).is_some()
}

/// `None` if the run may not be evicted for this line.
pub(crate) fn cost_of_evicting(view: &View, run: &Run, line: &Line, grounds: Grounds, spent: Spent) -> Option<Cost> {
    let is_gone = view.trial.is_some_and(|trial| trial.evicted.has(run.serial()));
    let charge = run.charge().filter(|charge| charge.is_evictable() && !run.is_stopping() && !is_gone)?;
    let (needs, held) = (line.unit.usage.all, view.held_to_stay(charge.pool) - spent.of_its_pool);
    let borrowed = (held - view.pools[charge.pool].entitlement()).least(needs).least(run.resources());
    let case = Case { view, run, charge, line, grounds, spent: spent.of_its_pool, held, borrowed };
    if !case.is_fair() {
        return None;
    }
    let (is_own, is_entitled) = (charge.pool == line.pool, borrowed == Resources::ZERO);
    let is_service = charge.kind == JobKind::Service;
    let breaks_budget = is_service && breaks_budget(view, run, spent.runs_of_its_job);
    // That is the last resort, and only for taking back what its pool has borrowed.
    let may_break_budget = grounds.reserved_by.is_some() && !is_own && !is_entitled;
    (!breaks_budget || may_break_budget).then(|| Cost {
        breaks_budget,
        is_service,
        is_own,
        is_entitled,
        priority: charge.priority,
        runs: 1,
        level: Reverse(view.pools.shares().level(charge.pool, held, needs)),
        serial: Reverse(run.serial()),
    })
}

fn breaks_budget(view: &View, run: &Run, others: usize) -> bool {
    let job = view.job(run.task().job);
    let drafts = view.victims.into_iter().chain(view.trial.map(|trial| &trial.evicted));
    let doomed: usize = drafts.map(|victims| victims.of_job(job.id())).sum();
    job.available_since(run.record()).is_some() && !job.can_spare(1 + doomed + others)
}

/// One line against one run.
struct Case<'a> {
    view: &'a View<'a>,
    run: &'a Run,
    charge: Charge,
    line: &'a Line,
    grounds: Grounds,
    /// What is to be taken from the run's pool beside it.
    spent: Resources,
    /// What the run's pool holds after that.
    held: Resources,
    /// How much of the run is beyond its pool's entitlement, in the resources that the line needs.
    borrowed: Resources,
}

impl Case<'_> {
    fn is_fair(&self) -> bool {
        let Self { view, charge, line, grounds, .. } = *self;
        let is_preemptor = view.agenda.reclaims.is_preemptor(self.run.serial());
        if charge.pool == line.pool {
            let is_outranked = grounds.outranks && charge.priority < line.first().priority.0;
            return !is_preemptor && (is_outranked || grounds.displaces_revocable && charge.class.is_revocable);
        }
        let is_owed = || match grounds.reserved_by.filter(|&owner| !view.pools.is_within(charge.pool, owner)) {
            Some(owner) => {
                let is_lent = |resource| view.pools[owner].reservation()[resource] > 0 && self.is_overdrawn(resource);
                !self.is_reserved() || self.borrowed.present().any(is_lent)
            }
            None => {
                grounds.claim <= Claim::Entitled
                    && self.borrowed != Resources::ZERO
                    && !self.is_reserved()
                    && self.evens_out()
            }
        };
        !is_preemptor && is_owed() || self.stays_ahead(is_preemptor) && !self.is_reserved()
    }

    /// The run's pools, up to where its branch of the tree meets the line's.
    fn branch(&self) -> impl Iterator<Item = PoolId> {
        let pools = self.view.pools;
        pools.lineage(self.charge.pool).take_while(move |&above| !pools.is_within(self.line.pool, above))
    }

    /// Whether the run is within the reservation of one of those.
    fn is_reserved(&self) -> bool {
        let view = self.view;
        self.branch().any(|id| is_reserved(&view.pools[id], view.held_to_stay(id) - self.spent, self.run.resources()))
    }

    /// Whether each of those holds more of this than it reserves.
    fn is_overdrawn(&self, resource: Resource) -> bool {
        self.branch().all(|id| {
            let pool = &self.view.pools[id];
            (self.view.held_to_stay(id) - self.spent)[resource]
                > pool.reservation()[resource].min(pool.entitlement()[resource])
        })
    }

    fn lost(&self) -> Resources {
        casualties(self.view, self.run).map(Run::resources).sum()
    }

    /// For a mere share, the two pools must not just change places, with the victim's work lost on top.
    fn evens_out(&self) -> bool {
        let (view, among) = (self.view, self.borrowed.present());
        let ours = fullness(&view.pools[self.line.pool], view.held_soon(self.line.pool), among.clone());
        !self.run.waited_its_turn()
            && (ours == Level::default()
                || fullness(&view.pools[self.charge.pool], self.held - self.lost(), among) > ours)
    }

    /// Whether the run's pool would, without it, still hold as much for its share as the line's pool would with its unit.
    /// That is fair whatever the two are entitled to, since they want the same host.
    fn stays_ahead(&self, is_preemptor: bool) -> bool {
        let Self { view, run, charge, line, grounds, held, .. } = *self;
        let Some(ours) = grounds.level.filter(|_| !run.waited_its_turn()) else { return false };
        let (shares, needs) = (view.pools.shares(), line.unit.usage.all);
        let contested = needs.least(run.resources());
        if !ours.is_at_most(shares.level(charge.pool, held - run.resources(), contested)) {
            return false;
        }
        let lost = self.lost();
        let (ours_after, theirs_after) = (view.held_soon(line.pool) + needs, held - lost);
        let keeps_lead_in = |among: Resources| {
            shares.level(line.pool, ours_after, among).is_at_most(shares.level(charge.pool, theirs_after, among))
        };
        // Otherwise it would go before the borrower in the queue, and could evict it in turn.
        let would_be_due = || {
            grounds.claim > Claim::Entitled && claim(&view.pools[charge.pool], theirs_after, lost) <= Claim::Entitled
        };
        // A borrower takes more of what it borrows only from a pool that has more of that very resource.
        let borrows_less = || {
            let mut borrowed = (ours_after - view.pools[line.pool].entitlement()).least(needs).present();
            borrowed.all(|resource| keeps_lead_in(Resources::from_fn(|other| u64::from(other == resource))))
        };
        // Pools could go round in a circle if each were measured in another resource, so a preemptor is weighed in CPU too.
        let may_lose_again = || {
            keeps_lead_in(Resources { cpu: contested.cpu, ..Resources::ZERO })
                && view.agenda.reclaims.preemptors_evicted() < MOST_ROUNDS * view.runs.len()
        };
        ours.is_at_most(shares.level(charge.pool, theirs_after, contested))
            && !would_be_due()
            && borrows_less()
            && (!is_preemptor || may_lose_again())
    }
}
