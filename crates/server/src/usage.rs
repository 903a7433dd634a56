//! Folding the runs that end into the store's totals of usage, apart from the commits.

use std::{sync::Arc, time::Duration};

use crate::api::Api;

/// Runs that are folded together share their writes, and every report reads those that wait.
const PAUSE: Duration = Duration::from_secs(2);

/// An idle server does nothing.
pub(crate) async fn fold(api: &Arc<Api>) {
    let mut events = api.bulletin.last_event.subscribe();
    while events.changed().await.is_ok() {
        tokio::time::sleep(PAUSE).await;
        events.mark_unchanged();
        while api.bulletin.trouble.borrow().is_none() {
            let api = api.clone();
            match tokio::task::spawn_blocking(move || api.store.fold_usage()).await {
                Ok(Ok(true)) => continue,
                Ok(Err(cause)) => tracing::warn!("cannot add up the latest usage: {cause}"),
                // A panic has been logged.
                Ok(Ok(false)) | Err(_) => {}
            }
            break;
        }
    }
}
