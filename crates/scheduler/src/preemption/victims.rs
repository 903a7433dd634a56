//! Which runs a line may evict, and in which order.

use std::cmp::Reverse;

use keirin_model::{Resource, Resources};

use super::Grounds;
use crate::{
    Scheduler,
    pools::{Claim, Level, Pool, PoolId},
    queue::LineId,
    runs::Run,
};

/// Since the last input, no more winners of evictions are evicted in turn than this many for each live run. Evening out
/// ends by itself long before; this is what makes sure.
const MOST_ROUNDS: usize = 4;

/// The run to evict first sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Harm {
    pub(super) breaks_budget: bool,
    pub(super) is_service: bool,
    /// What others have borrowed is taken before a pool's own work.
    pub(super) is_own: bool,
    /// It is within its pool's entitlement, and in the way of another's reservation.
    pub(super) is_entitled: bool,
    pub(super) priority: i32,
    /// Of its pool.
    pub(super) level: Reverse<Level>,
    pub(super) serial: Reverse<u64>,
}

impl Scheduler {
    /// A run, and the rest of its gang: all that is lost if it is evicted.
    pub(super) fn casualties(&self, run: &Run) -> Vec<u64> {
        let (task, job) = (run.record.id.task, &self.jobs[&run.record.id.task.job]);
        let gang = job.spec().gang_size();
        let serials = job
            .runs
            .range(if task.index < gang { 0..gang } else { task.index..task.index + 1 })
            .map(|(_, &serial)| serial);
        serials.filter(|serial| self.runs[serial].record.stop.is_none()).collect()
    }

    /// The pools that may have runs to evict for this line: those over their entitlement first, then by level, and its own last.
    pub(super) fn debtors(&self, line: LineId, grounds: Grounds) -> Vec<PoolId> {
        let (own, needs) = (self.queue[line].pool, self.queue[line].unit.usage.all);
        let others = self.pools.iter().filter(|&(id, pool)| id != own && !pool.evictable.is_empty());
        let is_over =
            |pool: &Pool| (pool.usage.all - pool.leaving.all - pool.entitlement).least(needs) != Resources::ZERO;
        let level =
            |id: PoolId| self.pools.shares.level(id, self.pools[id].usage.all - self.pools[id].leaving.all, needs);
        let owes = |&(id, pool): &(PoolId, &Pool)| {
            grounds.reserved_by.is_some()
                || grounds.claim <= Claim::Entitled && is_over(pool)
                || grounds.level.is_some_and(|ours| ours < level(id))
        };
        let mut pools: Vec<_> = others.filter(owes).map(|(id, _)| id).collect();
        pools.sort_by_cached_key(|&id| Reverse((is_over(&self.pools[id]), level(id))));
        pools.extend((grounds.outranks || grounds.displaces_revocable).then_some(own));
        pools
    }

    pub(crate) fn may_evict(&self, run: &Run, line: LineId, grounds: Grounds, doomed: &[u64]) -> bool {
        self.harm(run, line, grounds, Resources::ZERO, doomed).is_some()
    }

    /// `None` if the run may not be evicted for this line. `spent` is what is to be taken from its pool
    /// beyond what is booked, and `doomed` are the runs that are to be evicted with it.
    pub(super) fn harm(
        &self,
        run: &Run,
        line: LineId,
        grounds: Grounds,
        spent: Resources,
        doomed: &[u64],
    ) -> Option<Harm> {
        let serial = run.record.id.serial;
        let charge = run.charge.filter(|charge| charge.is_evictable() && run.record.stop.is_none())?;
        let (claimant, pool) = (&self.queue[line], &self.pools[charge.pool]);
        let (needs, held) = (claimant.unit.usage.all, pool.usage.all - pool.leaving.all - spent);
        let is_own = charge.pool == claimant.pool;
        let over = (held - pool.entitlement).least(needs).least(run.record.resources).present();
        // The victim's pools, up to where the two branches of the tree meet.
        let branch = || {
            self.pools
                .lineage(charge.pool)
                .take_while(|&above| self.pools.lineage(claimant.pool).all(|ours| ours != above))
        };
        let is_reserved = || {
            branch().any(|above| {
                self.pools[above].is_reserved(
                    self.pools[above].usage.all - self.pools[above].leaving.all - spent,
                    run.record.resources,
                )
            })
        };
        // For a mere share, the two must not just change places, with the victim's work lost on top.
        let evens_out = || {
            let (wronged, lost): (_, Resources) = (
                &self.pools[claimant.pool],
                self.casualties(run).iter().map(|serial| self.runs[serial].record.resources).sum(),
            );
            let ours = wronged.fullness(wronged.usage_soon().all, over.clone());
            !run.waited_its_turn && (ours == 0 || pool.fullness(held - lost, over.clone()) > ours)
        };
        let is_entitled = over.clone().next().is_none();
        let is_winner = self.reclaims.winners.contains(&serial);
        let is_fair = !is_winner
            && match grounds.reserved_by.filter(|&owner| self.pools.lineage(charge.pool).all(|above| above != owner)) {
                _ if is_own => {
                    grounds.outranks && charge.priority < claimant.first().priority.0
                        || grounds.displaces_revocable && charge.class.is_revocable
                }
                Some(owner) => {
                    !is_reserved()
                        || over.clone().any(|resource| {
                            self.pools[owner].reservation[resource] > 0
                                && self.is_overdrawn(charge.pool, claimant.pool, resource, spent)
                        })
                }
                None => grounds.claim <= Claim::Entitled && !is_entitled && !is_reserved() && evens_out(),
            };
        let is_fair = is_fair || !is_own && self.stays_ahead(run, line, grounds, held, is_winner) && !is_reserved();
        let (job, is_service) = (|| &self.jobs[&run.record.id.task.job], charge.kind == keirin_model::JobKind::Service);
        let also =
            || doomed.iter().filter(|other| self.runs[other].record.id.task.job == run.record.id.task.job).count();
        let breaks_budget = is_service && job().available_since(&run.record).is_some() && !job().can_spare(1 + also());
        // That is the last resort, and only for taking back what its pool has borrowed.
        let is_owed = grounds.reserved_by.is_some() && !is_own && !is_entitled;
        (is_fair && (!breaks_budget || is_owed)).then(|| Harm {
            breaks_budget,
            is_service,
            is_own,
            is_entitled,
            priority: charge.priority,
            level: Reverse(self.pools.shares.level(charge.pool, held, needs)),
            serial: Reverse(serial),
        })
    }

    /// Whether the run's pool, which holds `held`, would without it still hold as much for its share as the line's pool
    /// would with its unit. That is fair whatever the two are entitled to, since they want the same host.
    fn stays_ahead(&self, run: &Run, line: LineId, grounds: Grounds, held: Resources, is_winner: bool) -> bool {
        let Some((ours, charge)) = grounds.level.zip(run.charge).filter(|_| !run.waited_its_turn) else { return false };
        let (shares, claimant) = (&self.pools.shares, &self.queue[line]);
        let (needs, contested) = (claimant.unit.usage.all, claimant.unit.usage.all.least(run.record.resources));
        if !ours.is_at_most(shares.level(charge.pool, held - run.record.resources, contested)) {
            return false;
        }
        let lost: Resources = self.casualties(run).iter().map(|serial| self.runs[serial].record.resources).sum();
        // Otherwise it would go before the borrower in the queue, and could evict it in turn.
        let would_be_due =
            grounds.claim > Claim::Entitled && self.pools[charge.pool].claim(held - lost, lost) <= Claim::Entitled;
        // A borrower takes more of what it borrows only from a pool that has more of that very resource.
        let ours_after = self.pools[claimant.pool].usage_soon().all + needs;
        let mut borrowed = (ours_after - self.pools[claimant.pool].entitlement).least(needs).present();
        let borrows_less = borrowed.all(|resource| {
            let only = Resources::from_fn(|other| u64::from(other == resource));
            shares.level(claimant.pool, ours_after, only).is_at_most(shares.level(charge.pool, held - lost, only))
        });
        // Pools could go round in a circle if each were measured in another resource, so a winner is weighed in CPU too.
        let may_lose_again = || {
            let cpu = Resources { cpu: contested.cpu, ..Resources::ZERO };
            let ours = shares.level(claimant.pool, ours_after, cpu);
            ours.is_at_most(shares.level(charge.pool, held - lost, cpu))
                && self.reclaims.winners_evicted < MOST_ROUNDS * self.runs.len()
        };
        ours.is_at_most(shares.level(charge.pool, held - lost, contested))
            && !would_be_due
            && borrows_less
            && (!is_winner || may_lose_again())
    }

    /// Whether `pool`, and each above it that `other` is not in, holds more of this than it reserves.
    fn is_overdrawn(&self, pool: PoolId, other: PoolId, resource: Resource, spent: Resources) -> bool {
        let branch =
            self.pools.lineage(pool).take_while(|&above| self.pools.lineage(other).all(|theirs| theirs != above));
        branch.map(|above| &self.pools[above]).all(|pool| {
            (pool.usage.all - pool.leaving.all - spent)[resource]
                > pool.reservation[resource].min(pool.entitlement[resource])
        })
    }
}
