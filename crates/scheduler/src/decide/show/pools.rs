//! The tree of pools.

use keirin_model::{FairBy, Resources, api};

use crate::{
    books::pools::Pool,
    decide::view::View,
    ids::{PoolId, ROOT},
    terms::Demand,
};

/// Thousandths of a core. With a half-life of a week, one core for a second leaves that much for ten weeks.
const LEAST_SHOWN: f64 = 1e-6;

/// Every pool, each followed by those in it. The root comes first.
pub(crate) fn pools(view: &View) -> Vec<api::Pool> {
    let mut shown = Vec::new();
    add_tree(view, ROOT, &mut shown);
    shown
}

/// Gives the demand of the pool and of all below it.
fn add_tree(view: &View, id: PoolId, all: &mut Vec<api::Pool>) -> Demand {
    let (pool, at) = (&view.pools[id], all.len());
    let mut shown = api::Pool::new(pool.spec(), pool.reservation());
    shown.entitlement = pool.entitlement();
    shown.allocation = pool.usage().all;
    shown.revocable_allocation = pool.usage().revocable;
    shown.running = pool.usage().runs;
    shown.preemptions = pool.preemptions();
    shown.revocable_entitlement = revocable_entitlement(pool);
    shown.fair_by = if pool.rules().is_fair_by_owner() { FairBy::Owner } else { FairBy::None };
    shown.past_use = view.pools.past_use(id, view.now).filter(|_| id != ROOT);
    shown.spent = pool.spec().budget.map(|_| spent(view, id));
    shown.owners = pool.owners().filter_map(|leaf| owner(view, leaf)).collect();
    let mut demand = *pool.demand();
    for leaf in pool.owners().map(|leaf| &view.pools[leaf]) {
        demand = demand + *leaf.demand();
        shown.preemptions += leaf.preemptions();
        shown.revocable_entitlement += revocable_entitlement(leaf);
    }
    all.push(shown);

    let mut children = if pool.takes_jobs() { Vec::new() } else { pool.children().to_vec() };
    children.sort_by_key(|&child| view.pools[child].path());
    for child in children {
        let first = all.len();
        demand = demand + add_tree(view, child, all);
        all[at].preemptions += all[first].preemptions;
        all[at].revocable_entitlement = all[at].revocable_entitlement + all[first].revocable_entitlement;
    }
    all[at].demand = (demand.firm + demand.revocable).clamped();
    all[at].pending = demand.tasks;
    demand
}

fn revocable_entitlement(pool: &Pool) -> Resources {
    let (firm, revocable) = pool.wants();
    if pool.children().is_empty() { (pool.entitlement() - firm).least(revocable) } else { Resources::ZERO }
}

fn spent(view: &View, id: PoolId) -> api::Spent {
    let (reading, mut spent) = (view.pools.reading(id, view.now), api::Spent::default());
    (spent.cpu_hours, spent.gpu_hours, spent.until) = (reading.cpu_hours, reading.gpu_hours, reading.period.1);
    spent
}

/// `None` for one that has no jobs, and whose past use is too small to show.
fn owner(view: &View, id: PoolId) -> Option<api::Owner> {
    let (leaf, mut shown) = (&view.pools[id], api::Owner::default());
    shown.name = leaf.owner()?.to_owned();
    shown.entitlement = leaf.entitlement();
    shown.allocation = leaf.usage().all;
    shown.demand = (leaf.demand().firm + leaf.demand().revocable).clamped();
    shown.running = leaf.usage().runs;
    shown.pending = leaf.demand().tasks;
    shown.past_use = view.pools.past_use(id, view.now);
    let has_past =
        view.pools.has_history() && view.pools.reading(id, view.now).past.iter().any(|&past| past >= LEAST_SHOWN);
    (leaf.jobs() > 0 || has_past).then_some(shown)
}
