//! Secrets, which the scheduler knows only sealed.

use std::{collections::BTreeMap, sync::Arc};

use keirin_model::{Name, PoolPath, SealedSecret, Secret, SecretValue, record::JobDefinition};

/// A secret's pool, name and owner.
pub(crate) type SecretKey = (PoolPath, Name, Option<String>);

#[derive(Default)]
pub(crate) struct Secrets(BTreeMap<SecretKey, Arc<SealedSecret>>);

impl Secrets {
    pub(crate) fn get(&self, key: &SecretKey) -> Option<&Arc<SealedSecret>> {
        self.0.get(key)
    }

    pub(crate) fn insert(&mut self, sealed: Arc<SealedSecret>) {
        let Secret { pool, name, owner, .. } = sealed.secret.clone();
        self.0.insert((pool, name, owner), sealed);
    }

    pub(crate) fn remove(&mut self, key: &SecretKey) {
        self.0.remove(key);
    }

    /// By pool and name.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Secret> {
        self.0.values().map(|sealed| &sealed.secret)
    }

    /// The nearest with this name, from the job's pool upwards. In each pool its owner's comes before the pool's own.
    pub(crate) fn find(&self, job: &JobDefinition, name: &Name) -> Option<&Arc<SealedSecret>> {
        std::iter::successors(Some(job.spec.pool.clone()), PoolPath::parent).find_map(|pool| {
            let of = |owner: Option<&str>| self.get(&(pool.clone(), name.clone(), owner.map(str::to_owned)));
            of(job.submitter.sole_owner()).or_else(|| of(None))
        })
    }

    /// One for each secret that the job names.
    pub(crate) fn values_for(&self, job: &JobDefinition) -> Vec<SecretValue> {
        let value = |name| self.find(job, name).cloned().map_or(SecretValue::Missing, SecretValue::Sealed);
        job.spec.secrets.iter().map(|secret| value(&secret.name)).collect()
    }
}
