//! Creating, changing and deleting pools, and dividing the cluster among them.

use keirin_model::{EventKind, JobId, PoolPath, PoolSpec, PoolTree, Resource, Resources, Time, record::Setting};

use super::{daemons, filing, settle, state::State};
use crate::{
    agenda::Change,
    books::Books,
    decide::{backfill, order, submission::may_have_more_hosts},
    ids::ROOT,
    refusal::Refusal,
};

/// When the cluster is next to be divided, if anything has changed.
pub(super) fn division_due(state: &State) -> Option<Time> {
    state.books.pools.division_due(state.books.hosts.capacity())
}

/// Works out entitlements and levels again.
pub(super) fn divide(state: &mut State) {
    let Books { pools, hosts, runs, .. } = &mut state.books;
    let redivision = pools.divide(state.now, hosts.capacity(), |pool| runs.has_evictable(pool));
    state.note(Change::Redivided(&redivision));
    if state.books.pools.is_undivided() {
        return;
    }
    for host in backfill::hosts_that_may_open(&state.view()) {
        state.note(Change::RoomFreed(host));
    }
    // A pool may have fallen behind another through no change of its own.
    let firsts = state.agenda.queue.firsts_of_pools(|pool| state.agenda.reclaims.is_content(pool));
    let behind: Vec<_> =
        firsts.filter(|line| order::is_behind_in_share(&state.view(), line)).map(|line| line.pool).collect();
    for pool in behind {
        state.note(Change::FellBehind(pool));
    }
}

/// The same, if anything has changed, whether or not it is due yet.
pub(super) fn divide_if_stale(state: &mut State) {
    if division_due(state).is_some() {
        divide(state);
    }
}

/// Creates or replaces all of these pools, or none. Others stay as they are.
pub(super) fn apply(state: &mut State, specs: Vec<PoolSpec>) -> Result<(), Refusal> {
    let pools = &state.books.pools;
    let tree = PoolTree::new(pools.specs().chain(specs));
    let problems: Vec<_> =
        tree.problems().into_iter().map(|problem| problem.message).chain(overbooking(state, &tree)).collect();
    if !problems.is_empty() {
        return Err(Refusal::InvalidPools(problems.join("\n")));
    }
    let is_changed = |spec: &&PoolSpec| pools.find(&spec.path).is_none_or(|id| pools[id].spec() != *spec);
    let changed: Vec<_> = tree.pools().skip(1).map(|(spec, _)| spec).filter(is_changed).collect();
    let mut parents = changed.iter().filter_map(|spec| pools.find(&spec.path.parent()?));
    if let Some(parent) = parents.find(|&parent| pools.jobs_in(parent) > 0) {
        return Err(Refusal::ParentHasJobs { pool: pools[parent].path().clone(), jobs: pools.jobs_in(parent) });
    }
    let [first, rest @ ..] = &changed[..] else { return Ok(()) };
    for &spec in &changed {
        state.outbox.changes().set(Setting::Pool(Box::new(spec.clone())));
    }
    let others = if rest.is_empty() { String::new() } else { format!(", and so were {} more", rest.len()) };
    state.tell(EventKind::SettingChanged, None, format!("pool {} was set{others}", first.path));

    let to_refile = state.books.pools.adopt(&tree);
    let pools = &state.books.pools;
    if to_refile.iter().any(|&pool| pools.jobs_in(pool) > 0) {
        for id in state.books.jobs.ids_where(|job| to_refile.binary_search(&pools.named_pool(job.pool())).is_ok()) {
            refile(state, id);
        }
    }
    state.books.pools.drop_needless_owners();
    state.note(Change::Everything);
    Ok(())
}

/// For a job whose pool has other placements than it had, or counts owners differently.
fn refile(state: &mut State, id: JobId) {
    let Books { jobs, pools, .. } = &mut state.books;
    let Some(job) = jobs.get(id) else { return };
    let leaf = pools.leaf_for(pools.named_pool(job.pool()), &job.stored().owner);
    if leaf != job.pool() {
        filing::move_job(state, id, leaf);
    }
    filing::reshape(state, id);
    daemons::review_posts(state, id);
    settle::job_changed(state, id);
}

/// Reservations that the cluster cannot meet may stay, as after a loss of hosts, but not grow.
fn overbooking(state: &State, tree: &PoolTree) -> Option<String> {
    let (books, after) = (&state.books, tree.reserved());
    let before = PoolTree::new(books.pools.specs()).reserved();
    if after.fits(&before) || books.engines.ids().any(|engine| may_have_more_hosts(&state.view(), engine)) {
        return None;
    }
    let hosts = books.hosts.ids().map(|host| &books.hosts[host]);
    let capacity: Resources = hosts.filter(|host| !host.is_gone()).filter_map(|host| host.capacity()).sum();
    let resource =
        Resource::FIRM.into_iter().find(|&resource| after[resource] > capacity[resource].max(before[resource]))?;
    let (sum, has) = (tree.show_sum(&PoolPath::root(), resource), resource.show(capacity[resource]));
    Some(format!("the cluster (/) has {has} {resource}, but its pools reserve {sum}; lower their reservations"))
}

/// Deletes a pool that has neither children nor jobs.
pub(super) fn delete(state: &mut State, path: &PoolPath) -> Result<(), Refusal> {
    let pools = &state.books.pools;
    let id = pools.find(path).ok_or_else(|| Refusal::NoSuchPool(path.clone()))?;
    let pool = &pools[id];
    let obstacle = match pool.children().first().filter(|_| !pool.takes_jobs()) {
        _ if id == ROOT || *path == PoolPath::default() => Some("it is always there".to_owned()),
        Some(&child) => Some(format!("it holds {}; delete that first", pools[child].path())),
        None if state.books.secrets.iter().any(|secret| secret.pool == *path) => {
            Some("it has secrets; delete those first".to_owned())
        }
        None => (pools.jobs_in(id) > 0)
            .then(|| format!("it has {} live jobs; kill them or wait for them", pools.jobs_in(id))),
    };
    if let Some(obstacle) = obstacle {
        return Err(Refusal::PoolInUse { pool: path.clone(), obstacle });
    }
    state.outbox.changes().unset(&Setting::Pool(Box::new(pool.spec().clone())));
    state.tell(EventKind::SettingChanged, None, format!("pool {path} was deleted"));
    state.books.pools.delete(id);
    state.books.pools.drop_needless_owners();
    state.note(Change::Everything);
    Ok(())
}
