//! The lines that are in one state, in the order of their pools and then of their ranks.

use std::collections::{BTreeMap, BTreeSet};

use keirin_model::JobId;

use super::{Line, LineId, Rank};
use crate::pools::{PoolId, Pools, Standing};

/// Whether the line is hopeless, its first job, and itself.
type Entry = (bool, Rank, LineId);
/// By the first of the pool's lines. Between equals, the older job goes first.
type Place = (bool, Standing, JobId, PoolId);

#[derive(Clone, Default)]
pub(super) struct Tier {
    pub(super) lines: BTreeSet<(PoolId, Entry)>,
    order: BTreeSet<Place>,
    places: BTreeMap<PoolId, Place>,
    /// Pools whose place is out of date. It is worked out only when the order is next asked for.
    stale: BTreeSet<PoolId>,
}

impl Tier {
    pub(super) fn set(&mut self, pool: PoolId, entry: Entry, is_in: bool) {
        _ = if is_in { self.lines.insert((pool, entry)) } else { self.lines.remove(&(pool, entry)) };
        self.stale.insert(pool);
    }

    pub(super) fn reconsider(&mut self, pool: PoolId) {
        self.stale.extend(self.places.contains_key(&pool).then_some(pool));
    }

    pub(super) fn sort(&mut self, lines: &[Option<Line>], pools: &Pools) {
        while let Some(pool) = self.stale.pop_first() {
            let place = self.of(pool).next().and_then(|(is_hopeless, rank, id)| {
                Some((is_hopeless, pools.standing(pool, lines[id.0 as usize].as_ref()?.unit.usage.all), rank.job, pool))
            });
            let before = match place {
                Some(place) => self.places.insert(pool, place),
                None => self.places.remove(&pool),
            };
            if before != place {
                before.map(|before| self.order.remove(&before));
                self.order.extend(place);
            }
        }
    }

    pub(super) fn of(&self, pool: PoolId) -> impl Iterator<Item = Entry> {
        let from = self.lines.range((pool, (false, Rank::FIRST, LineId(0)))..);
        from.take_while(move |&&(other, _)| other == pool).map(|&(_, entry)| entry)
    }

    /// As of the last [`sort`](Self::sort).
    pub(super) fn in_order(&self) -> impl Iterator<Item = LineId> {
        self.order.iter().flat_map(|&(.., pool)| self.of(pool)).map(|(.., id)| id)
    }
}
