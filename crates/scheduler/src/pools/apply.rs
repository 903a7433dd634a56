//! Creating, changing, deleting and showing pools.

use std::sync::Arc;

use keirin_model::{PoolPath, PoolSpec, PoolTree, Resource, Resources, Time, api, engine::EngineId, record::Setting};

use super::{Demand, Pool, PoolId, Pools, ROOT};
use crate::{Refusal, Scheduler};

impl Pools {
    /// Takes on the tree's settings, and keeps its own books.
    pub(super) fn adopt(&mut self, tree: &PoolTree) {
        for (spec, reservation) in tree.pools().skip(1) {
            let parent = spec.path.parent().and_then(|path| self.find(&path)).unwrap_or(ROOT);
            let id = *self.by_path.entry(spec.path.clone()).or_insert(PoolId(self.all.len() as u32));
            if id.0 as usize == self.all.len() {
                self.all.push(Pool::new(spec.clone(), Some(parent)));
                self[parent].children.push(id);
            }
            let own = (!spec.placement.is_empty()).then(|| Arc::new(spec.placement.clone()));
            let placements = own.into_iter().chain(self[parent].placements.iter().cloned()).collect();
            let pool = &mut self[id];
            (pool.spec, pool.reservation, pool.limit, pool.placements) =
                (spec.clone(), reservation, spec.limit.or(Resources::MAX), placements);
        }
        self.recount_kept();
        self.mark_all_stale();
        self.changes = usize::MAX;
    }

    pub(super) fn recount_kept(&mut self) {
        for id in (0..self.all.len() as u32).rev().map(PoolId) {
            self[id].kept_below = self[id].children.iter().map(|&child| self[child].kept()).sum();
            self[id].reserved_below = self[id].children.iter().map(|&child| self[child].kept_when_idle()).sum();
        }
    }

    fn specs(&self) -> impl Iterator<Item = PoolSpec> {
        self.iter().skip(1).map(|(_, pool)| pool.spec.clone())
    }

    /// For a job.
    pub(crate) fn leaf(&self, path: &PoolPath) -> Result<PoolId, Refusal> {
        let id = self.find(path).ok_or_else(|| Refusal::NoSuchPool(path.clone()))?;
        match self[id].children.first() {
            Some(&child) => Err(Refusal::NotALeaf { pool: path.clone(), child: self[child].spec.path.clone() }),
            None => Ok(id),
        }
    }
}

impl Scheduler {
    /// Creates or replaces all of these pools, or none. Others stay as they are.
    pub fn apply_pools(&mut self, now: Time, specs: Vec<PoolSpec>) -> Result<(), Refusal> {
        self.advance(now);
        let tree = PoolTree::new(self.pools.specs().chain(specs));
        let problems: Vec<_> =
            tree.problems().into_iter().map(|problem| problem.message).chain(self.overbooking(&tree)).collect();
        if !problems.is_empty() {
            return Err(Refusal::InvalidPools(problems.join("\n")));
        }
        let changed: Vec<_> = tree
            .pools()
            .skip(1)
            .map(|(spec, _)| spec)
            .filter(|spec| self.pools.find(&spec.path).is_none_or(|id| self.pools[id].spec != **spec))
            .collect();
        for parent in changed.iter().filter_map(|spec| self.pools.find(&spec.path.parent()?)) {
            if self.pools[parent].jobs > 0 {
                return Err(Refusal::ParentHasJobs {
                    pool: self.pools[parent].spec.path.clone(),
                    jobs: self.pools[parent].jobs,
                });
            }
        }
        if let [first, rest @ ..] = &changed[..] {
            changed.iter().for_each(|&spec| self.outbox.changes.set(Setting::Pool(Box::new(spec.clone()))));
            let others = if rest.is_empty() { String::new() } else { format!(", and so were {} more", rest.len()) };
            self.tell_of_setting(format!("pool {} was set{others}", first.path));
            self.pools.adopt(&tree);
            self.pools_changed();
        }
        Ok(())
    }

    /// Reservations that the cluster cannot meet may stay, as after a loss of hosts, but not grow.
    fn overbooking(&self, tree: &PoolTree) -> Option<String> {
        let before = PoolTree::new(self.pools.specs()).reserved();
        let capacity: Resources =
            self.hosts.iter().filter(|(_, host)| !host.is_gone()).filter_map(|(_, host)| host.capacity).sum();
        let is_known = !(0..self.engines.len()).any(|engine| self.may_have_more_hosts(EngineId(engine)));
        let resource = Resource::FIRM
            .into_iter()
            .find(|&resource| is_known && tree.reserved()[resource] > capacity[resource].max(before[resource]))?;
        let (sum, has) = (tree.show_sum(&PoolPath::root(), resource), resource.show(capacity[resource]));
        Some(format!("the cluster (/) has {has} {resource}, but its pools reserve {sum}; lower their reservations"))
    }

    /// Deletes a pool that has neither children nor jobs.
    pub fn delete_pool(&mut self, now: Time, path: &PoolPath) -> Result<(), Refusal> {
        self.advance(now);
        let id = self.pools.find(path).ok_or_else(|| Refusal::NoSuchPool(path.clone()))?;
        let pool = &self.pools[id];
        let obstacle = match pool.children.first() {
            _ if id == ROOT || *path == PoolPath::default() => Some("it is always there".to_owned()),
            Some(&child) => Some(format!("it holds {}; delete that first", self.pools[child].spec.path)),
            None if self.secrets.keys().any(|(pool, ..)| pool == path) => {
                Some("it has secrets; delete those first".to_owned())
            }
            None => (pool.jobs > 0).then(|| format!("it has {} live jobs; kill them or wait for them", pool.jobs)),
        };
        if let Some(obstacle) = obstacle {
            return Err(Refusal::PoolInUse { pool: path.clone(), obstacle });
        }
        self.outbox.changes.settings.insert(Setting::Pool(Box::new(pool.spec.clone())).key(), None);
        self.tell_of_setting(format!("pool {path} was deleted"));
        self.pools.by_path.remove(path);
        let parent = self.pools[id].parent.take().unwrap_or(ROOT);
        self.pools[parent].children.retain(|&child| child != id);
        let tree = PoolTree::new(self.pools.specs());
        self.pools.adopt(&tree);
        self.pools_changed();
        Ok(())
    }

    fn pools_changed(&mut self) {
        let mut jobs: Vec<_> = self.jobs.keys().copied().collect();
        jobs.sort_unstable();
        jobs.into_iter().for_each(|job| self.reshape_job(job));
        self.queue.wake_all();
        self.note_input();
    }

    /// Every pool, each followed by those in it. The root comes first.
    pub fn pools(&self) -> Vec<api::Pool> {
        let mut views = Vec::new();
        self.add_pool_views(ROOT, &mut views);
        views
    }

    fn add_pool_views(&self, id: PoolId, views: &mut Vec<api::Pool>) -> Demand {
        let (pool, at) = (&self.pools[id], views.len());
        let mut view = api::Pool::new(&pool.spec, pool.reservation);
        (view.entitlement, view.allocation, view.revocable_allocation) =
            (pool.entitlement, pool.usage.all, pool.usage.revocable);
        (view.running, view.preemptions) = (pool.usage.runs, pool.preemptions);
        let (firm, revocable) = pool.wants();
        view.revocable_entitlement =
            if pool.children.is_empty() { (pool.entitlement - firm).least(revocable) } else { Resources::ZERO };
        views.push(view);

        let (mut demand, mut children) = (pool.demand, pool.children.clone());
        children.sort_by_key(|&child| &self.pools[child].spec.path);
        for child in children {
            let first = views.len();
            demand = demand + self.add_pool_views(child, views);
            views[at].preemptions += views[first].preemptions;
            views[at].revocable_entitlement = views[at].revocable_entitlement + views[first].revocable_entitlement;
        }
        (views[at].demand, views[at].pending) = ((demand.firm + demand.revocable).clamped(), demand.tasks);
        demand
    }
}
