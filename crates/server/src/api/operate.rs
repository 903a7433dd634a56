//! What operators do to the whole cluster.

use axum::{Json, body::Body};
use keirin_files::LARGEST_FILE;
use keirin_model::{
    Lock, Locks, Name,
    api::{DrainRequest, ErrorBody, Host, Page},
};
use keirin_scheduler::{Query, Request};

use super::{ApiError, Result, Session, extract::Path};

/// Read what is locked.
#[utoipa::path(
    get, path = "/v1/locks",
    responses((status = OK, description = "The locks", body = Locks), (status = "default", description = "Why not", body = ErrorBody))
)]
pub(super) async fn locks(api: Session) -> Result<Json<Locks>> {
    Ok(Json(api.query(Query::Locks).await?.into_locks()))
}

/// Put off all kills or all launches.
#[utoipa::path(
    put, path = "/v1/locks/{lock}", params(("lock" = Lock, Path)),
    responses((status = OK, description = "The locks", body = Locks), (status = "default", description = "Why not", body = ErrorBody))
)]
pub(super) async fn lock(api: Session, Path(lock): Path<Lock>) -> Result<Json<Locks>> {
    Ok(Json(api.request(Request::SetLock { lock, is_locked: true }).await?.into_locks()))
}

/// Lift a lock. What it put off goes ahead.
#[utoipa::path(
    delete, path = "/v1/locks/{lock}", params(("lock" = Lock, Path)),
    responses((status = OK, description = "The locks", body = Locks), (status = "default", description = "Why not", body = ErrorBody))
)]
pub(super) async fn unlock(api: Session, Path(lock): Path<Lock>) -> Result<Json<Locks>> {
    Ok(Json(api.request(Request::SetLock { lock, is_locked: false }).await?.into_locks()))
}

/// Have an engine that was thrown out of its cluster join it as a newcomer.
#[utoipa::path(
    post, path = "/v1/engines/{engine}/rejoin", params(("engine" = Name, Path)),
    responses((status = OK, description = "It is rejoining"), (status = "default", description = "Why not", body = ErrorBody))
)]
pub(super) async fn rejoin(api: Session, Path(engine): Path<Name>) -> Result<()> {
    Ok(api.request(Request::Rejoin(engine)).await?.into_done()?)
}

/// Move all runs off some hosts, within their services' budgets.
#[utoipa::path(
    post, path = "/v1/drain", request_body = DrainRequest,
    responses((status = OK, description = "Those hosts", body = Page<Host>), (status = "default", description = "Why not", body = ErrorBody))
)]
pub(super) async fn drain(api: Session, body: Body) -> Result<Json<Page<Host>>> {
    set_drain(&api, body, true).await
}

/// Let hosts take runs again.
#[utoipa::path(
    post, path = "/v1/undrain", request_body = DrainRequest,
    responses((status = OK, description = "Those hosts", body = Page<Host>), (status = "default", description = "Why not", body = ErrorBody))
)]
pub(super) async fn undrain(api: Session, body: Body) -> Result<Json<Page<Host>>> {
    set_drain(&api, body, false).await
}

async fn set_drain(api: &Session, body: Body, is_drained: bool) -> Result<Json<Page<Host>>> {
    let request: DrainRequest =
        serde_json::from_slice(&api.read_body(body, LARGEST_FILE).await?).map_err(ApiError::invalid)?;
    if request.hosts.is_empty() && request.engine.is_none() {
        return Err(ApiError::invalid("name `hosts` or an `engine`"));
    }
    let items = api.request(Request::SetDrain { hosts: request, is_drained }).await?.into_drained_hosts()?;
    Ok(Json(Page { items, next: None }))
}
