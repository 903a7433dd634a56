//! The tree of pools.

use keirin_model::{Resources, api};

use crate::{
    decide::view::View,
    ids::{PoolId, ROOT},
    terms::Demand,
};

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
    let (firm, revocable) = pool.wants();
    shown.revocable_entitlement =
        if pool.children().is_empty() { (pool.entitlement() - firm).least(revocable) } else { Resources::ZERO };
    all.push(shown);

    let (mut demand, mut children) = (*pool.demand(), pool.children().to_vec());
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
