//! The leaves that owners have in pools where they take turns, and what every pool has used.

use std::sync::Arc;

use keirin_model::{
    PoolPath, PoolSpec, Resource, Resources, Time,
    clock::Offset,
    record::{Setting, UseReading},
};

use super::{meter::Calendar, pool::Pool, tree::Pools};
use crate::ids::PoolId;

impl Pools {
    /// The leaf that this owner's jobs in this pool are booked on. An owner's is made when it is first needed.
    pub(crate) fn leaf_for(&mut self, pool: PoolId, owner: &str) -> PoolId {
        if !self[pool].rules.is_fair_by_owner {
            return pool;
        } else if let Some(&leaf) = self[pool].owners.get(owner) {
            return leaf;
        }
        let (leaf, owner) = (PoolId::at(self.all.len()), Arc::<str>::from(owner));
        self.all[pool.index()].children.push(leaf);
        Arc::make_mut(&mut self.all[pool.index()].owners).insert(owner.clone(), leaf);
        self.all.push(Pool { owner: Some(owner), ..Pool::new(PoolSpec::new(PoolPath::root()), Some(pool)) });
        self.all[leaf.index()].meter.at = self.calendar.now;
        self.follow_pool(leaf, pool);
        self.division.add_pool(&self.all, leaf);
        leaf
    }

    /// The pool that jobs name, for a leaf that may be an owner's.
    pub(crate) fn named_pool(&self, leaf: PoolId) -> PoolId {
        self[leaf].parent.filter(|_| self[leaf].owner.is_some()).unwrap_or(leaf)
    }

    /// Removes the owners' leaves of pools that have no use for them any more. Their jobs must have been moved.
    pub(crate) fn drop_needless_owners(&mut self) {
        for id in (0..self.all.len()).map(PoolId::at) {
            let is_needed = self[id].parent.is_some() && self[id].rules.is_fair_by_owner && self[id].takes_jobs();
            if is_needed || self[id].owners.is_empty() {
                continue;
            }
            let owners = std::mem::take(&mut self.all[id.index()].owners);
            self.all[id.index()].children.retain(|child| !owners.values().any(|leaf| leaf == child));
            for &leaf in owners.values() {
                self.all[leaf.index()].parent = None;
                self.unstored.push(leaf);
            }
            self.division.start_afresh(&self.all);
        }
    }

    /// An owner has started something.
    pub(crate) fn note_turn(&mut self, leaf: PoolId, launch: u64) {
        if self[leaf].owner.is_some() {
            self.all[leaf.index()].last_turn = launch;
        }
    }

    /// A member of one of the leaf's gangs has ended, having held this since it was placed.
    pub(crate) fn note_gang_member(&mut self, leaf: PoolId, held: Resources, placed: Time) {
        let mut next = Some(leaf).filter(|_| self.has_history());
        while let Some(id) = next {
            self.all[id.index()].last_gang.add_member(held, placed, self.calendar.now);
            next = self[id].parent;
        }
    }

    /// Meters run on from their last readings up to this time.
    pub(crate) fn set_time(&mut self, now: Time, offset: Offset) {
        (self.calendar.now, self.calendar.offset) = (now, offset);
    }

    pub(crate) fn has_history(&self) -> bool {
        self.calendar.half_life.is_some()
    }

    pub(crate) fn reading(&self, id: PoolId, now: Time) -> UseReading {
        self[id].reading(Calendar { now, ..self.calendar })
    }

    /// What the pool has held on average, if past use counts.
    pub(crate) fn past_use(&self, id: PoolId, now: Time) -> Option<Resources> {
        let past = self.has_history().then(|| self.reading(id, now).past)?;
        Some(Resources::from_fn(|resource: Resource| past[resource as usize].round() as u64))
    }

    /// Has the pool's meter stored, however lately it was.
    pub(crate) fn store_meter(&mut self, id: PoolId) {
        self.unstored.push(id);
    }

    /// Each meter that is to be stored, and whether it is still to be kept.
    pub(crate) fn take_unstored(&mut self) -> Vec<(Setting, bool)> {
        let setting = |id: PoolId| {
            let (pool, owner) = (self[id].path().clone(), self[id].owner.clone());
            (Setting::Use { pool, owner, reading: self[id].reading(self.calendar) }, self[id].parent.is_some())
        };
        let settings = self.unstored.iter().copied().map(setting).collect();
        self.unstored.clear();
        settings
    }

    /// For after the stored runs have been booked, which are taken to have been there since the reading.
    pub(crate) fn restore_meter(&mut self, path: &PoolPath, owner: Option<&str>, reading: UseReading) {
        let Some(pool) = self.find(path) else { return };
        let id = match owner {
            Some(owner) if self[pool].rules.is_fair_by_owner && self[pool].takes_jobs() => self.leaf_for(pool, owner),
            Some(_) => return,
            None => pool,
        };
        self.all[id.index()].meter = UseReading { at: reading.at.min(self.calendar.now), ..reading };
    }
}
