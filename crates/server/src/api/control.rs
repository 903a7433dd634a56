//! Killing and restarting.

use axum::Json;
use keirin_model::{
    JobId, JobRef, JobState,
    api::{Affected, ErrorBody, KillQuery, RestartQuery},
};
use keirin_scheduler::{EndedJobs, Refusal, Request, Restart};
use keirin_store::Store;

use super::{
    Result, Session, detached,
    extract::{Path, Query},
};

/// Kill a job for good, or some of its tasks.
#[utoipa::path(
    post, path = "/v1/jobs/{job}/kill", params(("job" = JobRef, Path), KillQuery),
    responses(
        (status = OK, description = "The kill is stored. Runs stop within their grace period", body = Affected),
        (status = "default", description = "Why not", body = ErrorBody),
    )
)]
pub(super) async fn kill(
    api: Session,
    Path(job): Path<JobRef>,
    Query(query): Query<KillQuery>,
) -> Result<Json<Affected>> {
    let id = api.own_job(&job).await?;
    match api.request(Request::Kill { job: id, tasks: query.tasks }).await?.into_affected() {
        Err(Refusal::NotLive(_)) => {
            Err(Refusal::AlreadyEnded { job: id, state: api.peek_job(&id.into()).await?.state }.into())
        }
        killed => Ok(Json(killed?)),
    }
}

/// Run a job's tasks again.
#[utoipa::path(
    post, path = "/v1/jobs/{job}/restart", params(("job" = JobRef, Path), RestartQuery),
    responses(
        (status = OK, description = "The restart is stored", body = Affected),
        (status = "default", description = "Why not", body = ErrorBody),
    )
)]
pub(super) async fn restart(
    api: Session,
    Path(job): Path<JobRef>,
    Query(query): Query<RestartQuery>,
) -> Result<Json<Affected>> {
    let id = api.own_job(&job).await?;
    api.may_run_again(id, false).await?;
    detached(async move {
        let _only_restart = api.restarting.lock().await;
        loop {
            // It may have been forgotten meanwhile.
            api.peek_job(&id.into()).await?;
            let restart = Restart {
                tasks: query.tasks,
                only_failed: query.failed,
                ..api.peek(move |store| recall(store, id)).await?
            };
            match api.request(Request::Restart { job: id, restart: Box::new(restart) }).await?.into_affected() {
                // It ended after we looked, and the store has that by now.
                Err(Refusal::NotLive(_)) => {}
                restarted => return Ok(Json(restarted?)),
            }
        }
    })
    .await
}

/// What the scheduler no longer knows of a job, if it has ended.
fn recall(store: &Store, id: JobId) -> keirin_store::Result<Restart> {
    let stored = store.stored_job(id)?.filter(|job| job.progress.state.has_ended());
    let mut ended = EndedJobs::new();
    if let Some(job) = &stored {
        // One that has been forgotten is not known to have succeeded, unless this job saw that.
        ended.extend(job.progress.waiting_for.iter().map(|&dependency| (dependency, JobState::Killed)));
        for dependency in &job.definition.spec.after {
            ended.extend(store.find_job(dependency, "")?.map(|found| (found.id, found.state)));
        }
        ended.retain(|_, state| state.has_ended());
    }
    Ok(Restart { stored, ended, ..Restart::default() })
}
