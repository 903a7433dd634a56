//! Which runs a line may evict, and in which order.

use std::cmp::Reverse;

use keirin_model::{EvictFor, JobKind, Resource, Resources, Time};

use super::{
    holds::binds,
    queue::{claim, fullness, is_reserved},
};
use crate::{
    agenda::{Line, LineState},
    books::runs::Run,
    decide::view::View,
    ids::{HoldId, PoolId, ROOT, Serial},
    terms::{Claim, Level},
};

/// Since the last input, no more preemptors are evicted in turn than this many for each live run. Evening out ends by
/// itself long before; this is what makes sure.
const MOST_ROUNDS: usize = 4;
/// For a mere share, nothing is taken from a pool that is ahead by less than one part in this many of what it holds. The
/// work that would be lost is worth more than that, and the queue makes up for it as runs end.
const TOLERANCE: u64 = 200;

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

    /// The pool whose reservation has room for it, unless `other` is in that pool too and has the same right to it.
    fn reserved_against(&self, view: &View, other: PoolId) -> Option<PoolId> {
        self.reserved_by.filter(|&reserving| !view.pools.is_within(other, reserving))
    }

    /// Whether it is a borrower whose only case is that others hold more for their shares.
    pub(crate) fn is_only_behind(&self) -> bool {
        !(self.is_due() || self.outranks || self.displaces_revocable)
    }

    /// From when on runs may be evicted on these grounds.
    pub(crate) fn valid_from(&self, view: &View, pool: PoolId) -> Time {
        let reclaims = &view.agenda.reclaims;
        let from = if self.is_only_behind() {
            reclaims.evening_out_from(pool, view.now)
        } else {
            reclaims.evictions_from(pool, view.now)
        };
        if self.is_only_for_share() { from.max(reclaims.paused_until(pool)) } else { from }
    }

    /// Whether its only case is its pool's share, by entitlement or by level.
    pub(crate) fn is_only_for_share(&self) -> bool {
        !(self.reserved_by.is_some() || self.outranks || self.displaces_revocable)
    }
}

/// `None` if the line has no unit left that anything could be evicted for.
pub(crate) fn grounds(view: &View, line: &Line) -> Option<Grounds> {
    let planned = if view.holds.has_evicted_for(line.id) { view.holds.of(line.id).len() as u64 } else { 0 };
    let evict_for = view.agenda.reclaims.evict_for();
    if evict_for == EvictFor::Nothing
        || line.state.is_impossible()
        || line.units <= planned
        || waits_behind_own_pools_hold(view, line)
    {
        return None;
    }
    let (pool, needs, is_undivided) = (&view.pools[line.pool], line.unit.usage.all, view.pools.is_undivided());
    let held = view.held_soon(line.pool);
    let has_revocable = pool.usage().revocable != Resources::ZERO || pool.promised().revocable != Resources::ZERO;
    let revocable = if has_revocable { view.usage_soon(line.pool).revocable } else { Resources::ZERO };
    let has_room =
        |&above: &PoolId| above != ROOT && is_reserved(&view.pools[above], view.held_soon(above) + needs, needs);
    let grounds = Grounds {
        claim: if is_undivided || evict_for != EvictFor::All { Claim::Borrowing } else { claim(pool, held, needs) },
        reserved_by: view
            .pools
            .lineage(line.pool)
            .take_while(|_| pool.is_under_reservation() && !is_undivided)
            .find(has_room),
        outranks: pool.spec().preempt_lower
            && view.runs.lowest_priority(line.pool).is_some_and(|lowest| lowest < line.first().priority.0),
        displaces_revocable: revocable != Resources::ZERO
            && line.unit.usage.revocable == Resources::ZERO
            && claim(pool, held - revocable, needs) <= Claim::Entitled,
        level: is_behind_in_share(view, line).then(|| view.pools.shares().level(line.pool, held + needs, needs)),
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
        && view.agenda.reclaims.evict_for() == EvictFor::All
        && !is_at_own_cap
        && shares.level(line.pool, view.held_soon(line.pool) + needs, needs) < shares.highest(needs)
}

/// The pools that may have runs to evict for a line.
pub(crate) struct VictimPools {
    /// Those over their entitlement first, then by level, and the line's own last.
    in_order: Vec<PoolId>,
    /// By pool: whether it is one of them.
    members: Vec<bool>,
    lowest_priority: i32,
}

impl VictimPools {
    pub(crate) fn in_order(&self) -> impl Iterator<Item = PoolId> + Clone {
        self.in_order.iter().copied()
    }

    pub(crate) fn has(&self, pool: PoolId) -> bool {
        self.members.get(pool.index()) == Some(&true)
    }

    /// Among the runs of the first few of them.
    pub(crate) fn lowest_priority(&self) -> i32 {
        self.lowest_priority
    }
}

pub(crate) fn victim_pools(view: &View, line: &Line, grounds: Grounds) -> VictimPools {
    const FIRST_FEW: usize = 8;
    let (needs, mut found) = (line.unit.usage.all, Vec::with_capacity(64));
    for (id, pool) in view.pools.iter().filter(|&(id, _)| id != line.pool && view.runs.has_evictable(id)) {
        let (held, shares) = (view.held_to_stay(id), view.pools.shares());
        let is_over = |held: Resources| (held - pool.entitlement()).least(needs) != Resources::ZERO;
        let at_least = Resources::from_fn(|resource| held[resource] - held[resource] / TOLERANCE);
        if grounds.reserved_by.is_some()
            || grounds.claim <= Claim::Entitled && is_over(at_least)
            || grounds.level.is_some_and(|ours| ours < shares.level(id, at_least, needs))
        {
            found.push((Reverse((is_over(held), shares.level(id, held, needs))), id));
        }
    }
    found.sort_unstable();
    let own = (grounds.outranks || grounds.displaces_revocable).then_some(line.pool);
    let in_order: Vec<_> = found.into_iter().map(|(_, id)| id).chain(own).collect();
    let mut members = vec![false; in_order.iter().max().map_or(0, |last| last.index() + 1)];
    for pool in &in_order {
        members[pool.index()] = true;
    }
    let priorities = in_order.iter().take(FIRST_FEW).filter_map(|&pool| view.runs.lowest_priority(pool));
    VictimPools { lowest_priority: priorities.min().unwrap_or(0), in_order, members }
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
pub(crate) fn casualties<'a>(view: &View<'a>, run: &'a Run) -> impl Iterator<Item = &'a Run> + use<'a> {
    let runs = view.runs;
    let job = run.is_in_gang().then(|| view.job(run.task().job));
    let gang =
        job.into_iter().flat_map(|job| job.runs_among(0..job.spec().gang_size())).map(move |(_, serial)| &runs[serial]);
    gang.chain(job.is_none().then_some(run)).filter(|run| !run.is_stopping())
}

pub(crate) fn may_evict(view: &View, run: &Run, line: &Line, grounds: Grounds) -> bool {
    cost_of_evicting(view, run, line, grounds, Spent::default()).is_some()
}

/// False if no run of this size in this pool may be evicted for the line. It spares looking at each of them.
pub(crate) fn may_lose(view: &View, pool: PoolId, size: Resources, line: &Line, grounds: Grounds) -> bool {
    pool == line.pool || Case::new(view, (line, grounds), pool, size, None, Resources::ZERO).is_fair(false)
}

/// `None` if the run may not be evicted for this line.
pub(crate) fn cost_of_evicting(view: &View, run: &Run, line: &Line, grounds: Grounds, spent: Spent) -> Option<Cost> {
    let is_gone = view.trial.is_some_and(|trial| trial.evicted.has(run.serial()));
    let charge = run.charge().filter(|charge| charge.is_evictable() && !run.is_stopping() && !is_gone)?;
    let case = Case::new(view, (line, grounds), charge.pool, run.resources(), Some(run), spent.of_its_pool);
    let (is_own, is_entitled) = (charge.pool == line.pool, case.borrowed == Resources::ZERO);
    let is_preemptor = || view.agenda.reclaims.is_preemptor(run.serial());
    let is_fair = if is_own {
        let is_outranked = grounds.outranks && charge.priority < line.first().priority.0;
        (is_outranked || grounds.displaces_revocable && charge.class.is_revocable) && !is_preemptor()
    } else {
        case.is_fair(is_preemptor())
    };
    if !is_fair {
        return None;
    }
    let is_service = charge.kind == JobKind::Service;
    let breaks_budget = is_service && breaks_budget(view, run, spent.runs_of_its_job);
    // That is the last resort, and only for taking back what its pool has borrowed.
    let may_break_budget = grounds.reserved_against(view, charge.pool).is_some() && !is_entitled;
    (!breaks_budget || may_break_budget).then(|| Cost {
        breaks_budget,
        is_service,
        is_own,
        is_entitled,
        priority: charge.priority,
        runs: 1,
        level: Reverse(view.pools.shares().level(charge.pool, case.held, line.unit.usage.all)),
        serial: Reverse(run.serial()),
    })
}

/// When the run will have lasted its pool's `min_run`, if that has one.
fn ripe_at(view: &View, run: &Run) -> Option<Time> {
    let min_run = view.pools[run.charge()?.pool].rules().min_run()?;
    Some(run.record().started.unwrap_or(run.record().placed) + min_run)
}

/// Whether only the run's age is enough to rule it out for this line.
pub(crate) fn is_too_young(view: &View, run: &Run, line: &Line, grounds: Grounds) -> bool {
    ripe_at(view, run).is_some_and(|ripe| ripe > view.now)
        && run
            .charge()
            .is_some_and(|charge| charge.pool != line.pool && grounds.reserved_against(view, charge.pool).is_none())
}

/// When a run of another pool that is too young to be evicted for a share next comes of age, as far as a bounded look tells.
pub(crate) fn next_ripening(view: &View, claimant: PoolId) -> Option<Time> {
    const MOST_RUNS: usize = 4096;
    let pools = view.pools.iter().filter(|&(id, pool)| id != claimant && pool.rules().min_run().is_some());
    let runs =
        pools.flat_map(|(id, _)| [false, true].into_iter().flat_map(move |kind| view.runs.evictable(id, kind, false)));
    runs.take(MOST_RUNS).filter_map(|run| ripe_at(view, run)).filter(|&ripe| ripe > view.now).min()
}

/// Whether two runs cost the same to evict, but for their age.
pub(crate) fn are_alike(view: &View, one: &Run, other: &Run) -> bool {
    let traits = |run: &Run| {
        let charge = run.charge().filter(|charge| charge.kind == JobKind::Batch && !run.is_stopping())?;
        Some((
            charge.class,
            charge.is_in_gang,
            ripe_at(view, run),
            run.waited_its_turn(),
            view.agenda.reclaims.is_preemptor(run.serial()),
        ))
    };
    one.task().job == other.task().job
        && one.resources() == other.resources()
        && traits(one).is_some_and(|ours| traits(other) == Some(ours))
}

fn breaks_budget(view: &View, run: &Run, others: usize) -> bool {
    let job = view.job(run.task().job);
    let drafts = view.victims.into_iter().chain(view.trial.map(|trial| &trial.evicted));
    let doomed: usize = drafts.map(|victims| victims.of_job(job.id())).sum();
    job.available_since(run.record()).is_some() && !job.can_spare(1 + doomed + others)
}

/// One line against one run of another pool.
struct Case<'a> {
    view: &'a View<'a>,
    line: &'a Line,
    grounds: Grounds,
    pool: PoolId,
    size: Resources,
    /// `None` for the run of this size that would be easiest to evict: in no gang, and started without a wait.
    run: Option<&'a Run>,
    /// What is to be taken from the run's pool beside it.
    spent: Resources,
    /// What the run's pool holds after that.
    held: Resources,
    /// How much of the run is beyond its pool's entitlement, in the resources that the line needs.
    borrowed: Resources,
}

impl<'a> Case<'a> {
    fn new(
        view: &'a View<'a>,
        (line, grounds): (&'a Line, Grounds),
        pool: PoolId,
        size: Resources,
        run: Option<&'a Run>,
        spent: Resources,
    ) -> Self {
        let held = view.held_to_stay(pool) - spent;
        let borrowed = (held - view.pools[pool].entitlement()).least(line.unit.usage.all).least(size);
        Self { view, line, grounds, pool, size, run, spent, held, borrowed }
    }

    fn is_fair(&self, is_preemptor: bool) -> bool {
        let Self { view, pool, grounds, .. } = *self;
        let is_owed = || match grounds.reserved_against(view, pool) {
            Some(owner) => {
                let is_lent = |resource| view.pools[owner].reservation()[resource] > 0 && self.is_overdrawn(resource);
                !self.is_reserved() || self.borrowed.present().any(is_lent)
            }
            None => {
                grounds.claim <= Claim::Entitled
                    && self.borrowed != Resources::ZERO
                    && !self.is_reserved()
                    && self.evens_out()
                    && self.may_go_for_share()
            }
        };
        !is_preemptor && is_owed() || self.stays_ahead(is_preemptor) && !self.is_reserved() && self.may_go_for_share()
    }

    /// The run's pools, up to where its branch of the tree meets the line's.
    fn branch(&self) -> impl Iterator<Item = PoolId> {
        let pools = self.view.pools;
        pools.lineage(self.pool).take_while(move |&above| !pools.is_within(self.line.pool, above))
    }

    /// Whether the run is within the reservation of one of those.
    fn is_reserved(&self) -> bool {
        let view = self.view;
        view.pools[self.pool].is_under_reservation()
            && self.branch().any(|id| is_reserved(&view.pools[id], view.held_to_stay(id) - self.spent, self.size))
    }

    /// Whether each of those holds more of this than it reserves.
    fn is_overdrawn(&self, resource: Resource) -> bool {
        self.branch().all(|id| {
            let pool = &self.view.pools[id];
            (self.view.held_to_stay(id) - self.spent)[resource]
                > pool.reservation()[resource].min(pool.entitlement()[resource])
        })
    }

    /// Past use decides who gets room that comes free, but no pool loses a run for it: one that has used more in the past
    /// is brought down no further than to what the other will hold.
    fn may_go_for_share(&self) -> bool {
        let Self { view, line, pool, .. } = *self;
        let (shares, needs) = (view.pools.shares(), line.unit.usage.all);
        let is_ahead_now = || {
            let ours = shares.present_level(line.pool, view.held_soon(line.pool) + needs, needs);
            ours.is_at_most(shares.present_level(pool, self.held - self.lost(), needs))
        };
        self.run.is_none_or(|run| ripe_at(view, run).is_none_or(|ripe| ripe <= view.now))
            && (!view.pools.has_history() || is_ahead_now())
    }

    fn lost(&self) -> Resources {
        self.run
            .filter(|run| run.is_in_gang())
            .map_or(self.size, |run| casualties(self.view, run).map(Run::resources).sum())
    }

    /// For a mere share, the two pools must not just change places, with the victim's work lost on top.
    fn evens_out(&self) -> bool {
        let (view, among) = (self.view, self.borrowed.present());
        let ours = fullness(&view.pools[self.line.pool], view.held_soon(self.line.pool), among.clone());
        !self.run.is_some_and(Run::waited_its_turn)
            && (ours == Level::default() || fullness(&view.pools[self.pool], self.held - self.lost(), among) > ours)
    }

    /// Whether the run's pool would, without it, still hold as much for its share as the line's pool would with its unit.
    /// That is fair whatever the two are entitled to, since they want the same host.
    fn stays_ahead(&self, is_preemptor: bool) -> bool {
        let Self { view, size, pool, line, grounds, held, .. } = *self;
        let Some(ours) = grounds.level.filter(|_| !self.run.is_some_and(Run::waited_its_turn)) else { return false };
        let (shares, needs) = (view.pools.shares(), line.unit.usage.all);
        let contested = needs.least(size);
        if !ours.is_at_most(shares.level(pool, held - size, contested)) {
            return false;
        }
        let lost = self.lost();
        let (ours_after, theirs_after) = (view.held_soon(line.pool) + needs, held - lost);
        let keeps_lead_in = |among: Resources| {
            shares.level(line.pool, ours_after, among).is_at_most(shares.level(pool, theirs_after, among))
        };
        // Otherwise it would go before the borrower in the queue, and could evict it in turn.
        let would_be_due =
            || grounds.claim > Claim::Entitled && claim(&view.pools[pool], theirs_after, lost) <= Claim::Entitled;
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
        ours.is_at_most(shares.level(pool, theirs_after, contested))
            && !would_be_due()
            && borrows_less()
            && (!is_preemptor || may_lose_again())
    }
}
