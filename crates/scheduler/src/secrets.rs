//! Secrets, which the scheduler knows only sealed.

use std::sync::Arc;

use keirin_model::{
    Name, PoolPath, SealedSecret, Secret, SecretValue, Time,
    record::{JobDefinition, Setting},
};

use crate::{Refusal, Scheduler};

/// A secret's pool, name and owner.
pub(crate) type SecretKey = (PoolPath, Name, Option<String>);

pub(crate) fn key_of(secret: &Secret) -> SecretKey {
    (secret.pool.clone(), secret.name.clone(), secret.owner.clone())
}

impl Scheduler {
    /// The nearest with this name, from the job's pool upwards. In each pool its owner's comes before the pool's own.
    fn secret_for(&self, job: &JobDefinition, name: &Name) -> Option<&Arc<SealedSecret>> {
        std::iter::successors(Some(job.spec.pool.clone()), PoolPath::parent).find_map(|pool| {
            let of = |owner: Option<&str>| self.secrets.get(&(pool.clone(), name.clone(), owner.map(str::to_owned)));
            of(job.submitter.sole_owner()).or_else(|| of(None))
        })
    }

    pub(crate) fn check_secrets(&self, job: &JobDefinition) -> Result<(), Refusal> {
        let spec = &job.spec;
        let missing = spec.secrets.iter().find(|secret| self.secret_for(job, &secret.name).is_none());
        missing
            .map_or(Ok(()), |secret| Err(Refusal::NoSuchSecret { pool: spec.pool.clone(), name: secret.name.clone() }))
    }

    pub(crate) fn secrets_of(&self, job: &JobDefinition) -> Vec<SecretValue> {
        job.spec
            .secrets
            .iter()
            .map(|secret| self.secret_for(job, &secret.name).cloned().map_or(SecretValue::Missing, SecretValue::Sealed))
            .collect()
    }

    /// By pool and name.
    pub fn secrets(&self) -> Vec<Secret> {
        self.secrets.values().map(|sealed| sealed.secret.clone()).collect()
    }

    /// Runs that start from now on get the new value.
    pub fn set_secret(&mut self, now: Time, sealed: SealedSecret) -> Result<(), Refusal> {
        let (Secret { pool, name, .. }, sealed) = (sealed.secret.clone(), Arc::new(sealed));
        self.pools.find(&pool).ok_or_else(|| Refusal::NoSuchPool(pool.clone()))?;
        self.keep(now, Setting::Secret(sealed.clone()), true, format!("secret `{name}` of {pool} was set"));
        self.secrets.insert(key_of(&sealed.secret), sealed);
        Ok(())
    }

    /// Unless a live job uses it.
    pub fn delete_secret(
        &mut self,
        now: Time,
        pool: PoolPath,
        name: Name,
        owner: Option<String>,
    ) -> Result<(), Refusal> {
        let key = (pool.clone(), name.clone(), owner);
        let sealed = self
            .secrets
            .get(&key)
            .ok_or_else(|| Refusal::NoSuchSecret { pool: pool.clone(), name: name.clone() })?
            .clone();
        let uses_it = |job: &JobDefinition| {
            job.spec.secrets.iter().any(|secret| self.secret_for(job, &secret.name) == Some(&sealed))
        };
        if let Some(job) =
            self.jobs.values().filter(|job| uses_it(&job.definition) && !job.stored.killed).map(|job| job.id()).min()
        {
            return Err(Refusal::Conflict(format!("job {job} uses secret `{name}`; change it or kill it first")));
        }
        self.secrets.remove(&key);
        self.keep(now, Setting::Secret(sealed), false, format!("secret `{name}` of {pool} was deleted"));
        Ok(())
    }
}
