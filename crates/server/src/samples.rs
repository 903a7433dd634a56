//! The cluster's use over time, for charts. It is kept in memory only.

use std::{
    cmp::Reverse,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use keirin_model::{
    PoolPath,
    api::{Pool, Sample},
    clock::Offset,
};
use keirin_scheduler::Query;

use crate::{
    api::Api,
    clocks::{self, Alarm},
};

const PAUSE: Duration = Duration::from_secs(2);
/// Past this many, every other one of the older half goes.
const MOST_SAMPLES: usize = 360;
const MOST_POOLS: usize = 7;

#[derive(Default)]
pub(crate) struct Samples(Mutex<Series>);

/// Samples at steady times. All are shown with the latest offset, so that a step of the clock leaves them in order.
#[derive(Default)]
struct Series {
    samples: Vec<Sample>,
    offset: Offset,
}

impl Samples {
    pub(crate) fn all(&self) -> Vec<Sample> {
        let series = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        series
            .samples
            .iter()
            .map(|sample| Sample { time: series.offset.to_wall(sample.time), ..sample.clone() })
            .collect()
    }

    fn add(&self, sample: Sample, offset: Offset) {
        let mut series = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        series.offset = offset;
        let (samples, mut position) = (&mut series.samples, 0..);
        if samples.len() == MOST_SAMPLES {
            samples.retain(|_| position.next().is_some_and(|at| at % 2 == 1 || at >= MOST_SAMPLES / 2));
        }
        samples.push(sample);
    }
}

/// The highest in the tree and, of those, the busiest, in the order that they had.
pub(crate) fn foremost(pools: Vec<Pool>, count: usize) -> Vec<Pool> {
    let mut pools: Vec<_> = pools.into_iter().enumerate().collect();
    pools.sort_by_cached_key(|(_, pool)| {
        (pool.path.trim_end_matches('/').matches('/').count(), Reverse((pool.allocation.cpu, pool.pending)))
    });
    pools.truncate(count);
    pools.sort_by_key(|&(position, _)| position);
    pools.into_iter().map(|(_, pool)| pool).collect()
}

/// An idle server takes none.
pub(crate) async fn take(api: &Api, mut alarm: Alarm) {
    let mut events = api.bulletin.last_event.subscribe();
    while events.changed().await.is_ok() {
        if let (Ok(pools), Ok(clock)) =
            tokio::join!(api.requester.query(Query::Pools), api.requester.query(Query::Clock))
        {
            let (mut pools, clock) = (pools.into_pools(), clock.into_clock());
            pools.retain(|pool| pool.path.parent().is_none_or(|parent| parent == PoolPath::root()));
            let pending = pools.first().map_or(0, |root| root.pending);
            let allocation = foremost(pools, MOST_POOLS).into_iter().map(|pool| (pool.path, pool.allocation)).collect();
            api.samples.add(Sample { time: clock.steady(clocks::read()), allocation, pending }, clock.offset());
        }
        alarm.sleep(PAUSE).await;
    }
}
