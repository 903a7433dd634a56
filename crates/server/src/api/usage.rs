//! Who held what. Like the jobs that it comes from, every viewer sees everyone's.

use axum::Json;
use keirin_model::{
    api::{ErrorBody, UsageQuery, UsageReport},
    clock::Clock,
    record::Snapshot,
};

use super::{ApiError, Result, Session, extract::Query};
use crate::clocks;

/// Add up what runs held, by owner, pool or label.
#[utoipa::path(
    get, path = "/v1/usage", params(UsageQuery),
    responses((status = OK, description = "The totals, live runs included", body = UsageReport), (status = "default", description = "Why not", body = ErrorBody))
)]
pub(super) async fn usage(api: Session, Query(query): Query<UsageQuery>) -> Result<Json<UsageReport>> {
    if let Some((since, until)) = query.since.zip(query.until).filter(|(since, until)| since > until) {
        return Err(ApiError::invalid(format!("`since` ({since}) is later than `until` ({until}); swap them")));
    }
    let report = api.read(move |store| {
        // The clock comes from the store and not from the scheduler, so this also works while the disk is full.
        let stored = Snapshot { settings: store.clock()?.into_iter().collect(), ..Snapshot::default() };
        let reading = clocks::read();
        let mut clock = Clock::resume(&stored, clocks::boot(), reading);
        clock.observe(reading);
        store.usage(&query, clock.steady(reading), clock.offset())
    });
    report.await.map(Json)
}
