//! Volumes, which tie a service's task to its host until someone deletes them.

use std::collections::BTreeMap;

use keirin_model::{JobSpec, Name, PoolPath, record::Volumes};

/// A service's pool and name, and a task's index.
type Key = (PoolPath, Name, u32);

fn key_of(volumes: &Volumes) -> Key {
    (volumes.pool.clone(), volumes.service.clone(), volumes.index)
}

#[derive(Default)]
pub(crate) struct VolumeBook(BTreeMap<Key, Volumes>);

impl VolumeBook {
    /// By pool, service and task.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Volumes> {
        self.0.values()
    }

    pub(crate) fn of_task(&self, spec: &JobSpec, index: u32) -> Option<&Volumes> {
        if spec.volumes.is_empty() { None } else { self.0.get(&(spec.pool.clone(), spec.name(), index)) }
    }

    /// Those that any service of this pool and name has made.
    pub(crate) fn of_service(&self, spec: &JobSpec) -> impl Iterator<Item = &Volumes> {
        let key = |index| (spec.pool.clone(), spec.name(), index);
        self.0.range(key(0)..=key(u32::MAX)).map(|(_, volumes)| volumes)
    }

    /// Adds a task's volumes, or replaces what was known of them.
    pub(crate) fn insert(&mut self, volumes: Volumes) {
        self.0.insert(key_of(&volumes), volumes);
    }

    /// Forgets the volumes with this id, if they were being deleted.
    pub(crate) fn remove_deleted(&mut self, id: &str) -> Option<Volumes> {
        let mut gone = self.0.extract_if(.., |_, volumes| volumes.are_being_deleted && volumes.id() == id);
        gone.next().map(|(_, volumes)| volumes)
    }
}
