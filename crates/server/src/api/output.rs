//! Reading runs' output, and holding runs to the pace of a reader who is attached.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use axum::{Json, response::IntoResponse};
use keirin_engine::Attachments;
use keirin_model::{
    JobId, JobRef, TaskId, TaskSpan,
    api::{ErrorBody, LogQuery, OUTPUT_OFFSET, Page, ShortLog, ShortLogsQuery},
    record::RunRecord,
};
use keirin_store::{Store, TaskFilter};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    ApiError, Result, Session,
    extract::{Path, Query},
    history::check_has_tasks,
};

const LARGEST_OUTPUT_READ: usize = 1 << 20;
const MOST_SHORT_LOGS: usize = 1000;
/// A caller whose machine has died without hanging up holds its runs back for no longer than this.
const LONGEST_ATTACHMENT: Duration = Duration::from_secs(3600);
/// The time that a caller has to attach again.
const LEASE_AFTER_HANG_UP: Duration = Duration::from_secs(5);
/// Shorter than that, so that the end of a caller's last connection does not cut short its next.
const RENEW_EVERY: Duration = Duration::from_secs(3);

/// Read part of a task's output.
#[utoipa::path(
    get, path = "/v1/jobs/{job}/tasks/{index}/logs", params(("job" = JobRef, Path), ("index" = u32, Path), LogQuery),
    responses(
        (status = OK, description = "Up to 1 MiB; nothing at the present end. The header keirin-offset says where it begins", content_type = "application/octet-stream"),
        (status = "default", description = "Why not", body = ErrorBody),
    )
)]
pub(super) async fn read_logs(
    api: Session,
    Path((job, index)): Path<(JobRef, u32)>,
    Query(query): Query<LogQuery>,
) -> Result<impl IntoResponse> {
    let job = api.readable_job(&job).await?;
    check_has_tasks(&job, TaskSpan::one(index))?;
    let task = TaskId { job: job.id, index };
    let Some(run) = api.peek(move |store| store.run(task, query.attempt)).await? else {
        let attempt = query.attempt.unwrap_or(1);
        return Err(ApiError::not_found(format!(
            "task {task} has had no attempt {attempt}; `keirin runs {task}` lists them"
        )));
    };
    let failed = |cause: &dyn std::fmt::Display| {
        ApiError::engine_failed(format!("cannot read the output of task {task}: {cause}"))
    };
    let engine = api.engines.get(&run.site.engine);
    let engine = engine.ok_or_else(|| failed(&format!("engine `{}` is no longer in the config", run.site.engine)))?;
    if let Some(folder) = engine.output_folder().filter(|_| query.attached) {
        api.caller.may_use(&job.pool)?;
        // If the disk is too full for this, the run's output is being dropped anyway, and its end says so.
        let _ = folder.mark_read(run.id, query.stream, query.offset);
    }
    let output = engine
        .read_output(&run, query.stream, query.offset, query.limit.unwrap_or(usize::MAX).clamp(1, LARGEST_OUTPUT_READ))
        .await
        .map_err(|error| failed(&error))?;
    Ok(([(OUTPUT_OFFSET, output.offset.to_string())], output.bytes))
}

/// Read the whole output of many ended runs, where it is short.
#[utoipa::path(
    get, path = "/v1/jobs/{job}/logs", params(("job" = JobRef, Path), ShortLogsQuery),
    responses(
        (status = OK, description = "An item for each run that was asked for, with its text if that is at most 4 KiB", body = Page<ShortLog>),
        (status = "default", description = "Why not", body = ErrorBody),
    )
)]
pub(super) async fn read_short_logs(
    api: Session,
    Path(job): Path<JobRef>,
    Query(query): Query<ShortLogsQuery>,
) -> Result<Json<Page<ShortLog>>> {
    if query.index.len() != query.attempt.len() || query.index.len() > MOST_SHORT_LOGS {
        return Err(ApiError::invalid(format!(
            "give one `attempt` for each `index`, and at most {MOST_SHORT_LOGS} of each"
        )));
    }
    let (job, engines) = (api.readable_job(&job).await?.id, api.engines.clone());
    let items = api.peek(move |store| {
        let runs = ended_runs(store, job, &query.index)?;
        let read = |key| {
            let run: &RunRecord = runs.get(&key)?;
            let folder = engines.get(&run.site.engine)?.output_folder()?;
            String::from_utf8(folder.read_short(run.id, query.stream)?).ok()
        };
        Ok(query.index.iter().copied().zip(query.attempt.iter().copied()).map(read).map(ShortLog::new).collect())
    });
    Ok(Json(Page { items: items.await?, next: None }))
}

/// By index and attempt. Of tasks that have run very often, some may be left out.
fn ended_runs(store: &Store, job: JobId, indexes: &[u32]) -> keirin_store::Result<BTreeMap<(u32, u32), RunRecord>> {
    const RUNS_A_TASK: usize = 8;
    let (indexes, mut runs) = (Vec::from_iter(BTreeSet::from_iter(indexes.iter().copied())), BTreeMap::new());
    for span in indexes.chunk_by(|one, next| one + 1 == *next) {
        let filter = TaskFilter {
            job: Some(job),
            indexes: span[0]..span[span.len() - 1].saturating_add(1),
            ..TaskFilter::default()
        };
        let found = store.runs(&filter, None, span.len() * RUNS_A_TASK)?;
        runs.extend(found.into_iter().map(|run| ((run.id.task.index, run.attempt), run)));
    }
    // A launch that was refused has the same attempt as the run that follows it.
    runs.retain(|_, run| run.end.as_ref().is_some_and(|end| !end.silent));
    Ok(runs)
}

/// Stay attached to a job that was submitted as `attached`, so that its runs wait rather than drop unread output.
#[utoipa::path(
    post, path = "/v1/jobs/{job}/attach", params(("job" = JobRef, Path)),
    responses(
        (status = OK, description = "An hour has passed, or the server is stopping. Ask again"),
        (status = "default", description = "Why not", body = ErrorBody),
    )
)]
pub(super) async fn attach(api: Session, Path(job): Path<JobRef>) -> Result<()> {
    let folders = api.engines.values().filter_map(|engine| Some(engine.output_folder()?.path.clone())).collect();
    let lease = Lease { job: api.own_job(&job).await?, folders, stop: api.stop.clone() };
    let keep = async {
        loop {
            lease.renew(Attachments::LONGEST_LEASE);
            sleep(RENEW_EVERY).await;
        }
    };
    api.stop.run_until_cancelled(timeout(LONGEST_ATTACHMENT, keep)).await;
    Ok(())
}

/// It is dropped when its caller hangs up.
struct Lease {
    job: JobId,
    folders: BTreeSet<PathBuf>,
    stop: CancellationToken,
}

impl Lease {
    /// Without a lease, output may be dropped, which its reader notices.
    fn renew(&self, length: Duration) {
        self.folders.iter().for_each(|folder| _ = Attachments(folder).renew(self.job, length));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // If it is the server that goes, the caller will be back with the next one.
        if !self.stop.is_cancelled() {
            self.renew(LEASE_AFTER_HANG_UP);
        }
    }
}
