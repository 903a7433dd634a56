//! What a handler has: the scheduler and the store, on behalf of one caller.

use std::{ops::Deref, sync::Arc};

use axum::{extract::FromRequestParts, http::request::Parts};
use keirin_model::{JobId, JobRef, api::Job};
use keirin_scheduler::{Answer, Query, Request};
use keirin_store::Store;

use super::{
    Api, ApiError, Result,
    caller::Caller,
    gate::{Class, Pass},
};
use crate::inbox::Unanswered;

#[derive(Clone)]
pub(super) struct Session {
    api: Arc<Api>,
    pub(super) caller: Arc<Caller>,
    pub(super) account: Arc<str>,
    class: Class,
}

impl FromRequestParts<Arc<Api>> for Session {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let Pass { caller, class, account } =
            parts.extensions.remove().ok_or_else(|| ApiError::unauthenticated("a token is needed"))?;
        Ok(Self { api: api.clone(), caller, account, class })
    }
}

impl Deref for Session {
    type Target = Arc<Api>;
    fn deref(&self) -> &Arc<Api> {
        &self.api
    }
}

impl Api {
    pub(super) async fn peek_as<T: Send + 'static>(
        self: &Arc<Self>,
        class: Class,
        query: impl FnOnce(&Store) -> keirin_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (waiting, reading) = &self.readers[class as usize];
        let _waiting = waiting.try_acquire().map_err(|_| ApiError::overloaded())?;
        let (reading, api) = (reading.clone().acquire_owned().await, self.clone());
        let answer = tokio::task::spawn_blocking(move || (query(&api.store), drop(reading)).0)
            .await
            .map_err(ApiError::internal)?;
        answer.map_err(|error| self.store_failed(error))
    }

    fn store_failed(&self, cause: impl std::fmt::Display) -> ApiError {
        if self.store.is_shared() { ApiError::in_doubt(cause) } else { ApiError::unavailable(cause) }
    }
}

impl Session {
    /// Has the scheduler carry out a request in the caller's name.
    pub(super) async fn request(&self, request: Request) -> Result<Answer> {
        self.requester.request(self.caller.name.clone(), request).await.map_err(|why| self.unanswered(why))
    }

    pub(super) async fn query(&self, query: Query) -> Result<Answer> {
        self.requester.query(query).await.map_err(|why| self.unanswered(why))
    }

    fn unanswered(&self, why: Unanswered) -> ApiError {
        match (why, self.bulletin.trouble.borrow().as_deref()) {
            (Unanswered::Busy, _) => ApiError::overloaded(),
            (Unanswered::Dropped, _) if self.stop.is_cancelled() => ApiError::stopping(),
            (Unanswered::Dropped, trouble) => {
                self.store_failed(trouble.unwrap_or("the store failed for a moment; try again"))
            }
        }
    }

    /// Reads the store, which may hold commits that are not yet durable. Do not show what it gives.
    pub(super) async fn peek<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Store) -> keirin_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.class != Class::Read {
            return self.peek_as(self.class, query).await;
        }
        // The turn goes with the query, which runs on if its caller hangs up.
        let turn = self.own_readers.take_one(&self.account).await;
        self.peek_as(self.class, move |store| (query(store), drop(turn)).0).await
    }

    /// Waits until all that was peeked at is durable.
    pub(super) async fn settle(&self) -> Result<()> {
        if self.watermark.settle().await {
            return Ok(());
        }
        // No scheduler is there to sync its last commits, and it may be their sync that failed.
        self.peek(Store::sync).await
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Store) -> keirin_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let answer = self.peek(query).await?;
        self.settle().await.map(|()| answer)
    }

    pub(super) async fn peek_job(&self, job: &JobRef) -> Result<Job> {
        let (wanted, caller) = (job.clone(), self.caller.name.clone());
        self.peek(move |store| store.find_job(&wanted, &caller)).await?.ok_or_else(|| ApiError::no_such_job(job))
    }

    /// A job that the caller may change.
    pub(super) async fn own_job(&self, job: &JobRef) -> Result<JobId> {
        let job = self.readable_job(job).await?;
        self.caller.may_use(&job.pool).map(|()| job.id)
    }

    /// For a request that starts runs of a stored job, which may have been accepted while its owner was an admin.
    pub(super) async fn may_run_again(&self, id: JobId, in_any_version: bool) -> Result<()> {
        if !self.caller.is_kept_to_own() {
            return Ok(());
        }
        let Some(job) = self.peek(move |store| store.stored_job(id)).await? else { return Ok(()) };
        let others = job.other_versions.iter().filter(|_| in_any_version);
        others.chain([&job.definition]).try_for_each(|version| self.caller.may_have_grace(&version.spec))
    }

    /// A job whose file and output the caller may see.
    pub(super) async fn readable_job(&self, wanted: &JobRef) -> Result<Job> {
        let job = self.peek_job(wanted).await?;
        if self.caller.is_kept_to_own() {
            let id = job.id;
            let submitter = self.peek(move |store| store.submitter_of(id)).await?;
            self.caller.must_own(id, &submitter.ok_or_else(|| ApiError::no_such_job(wanted))?)?;
        }
        Ok(job)
    }
}

/// Goes on even if the caller hangs up, so that a lock is never let go before its work is durable.
pub(super) async fn detached<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(ApiError::internal)?
}
