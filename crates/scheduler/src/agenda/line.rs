//! A line: the waiting jobs of one pool whose next units are alike.

use std::{collections::BTreeSet, sync::Arc};

use keirin_model::{Duration, Time};

use crate::{
    ids::{Group, HostId, LineId, PoolId},
    terms::{Cap, PlaceAtCap, Rank, Unit},
};

/// Where one of its units cannot start, none can. So the line is tried once for all of them, and then waits in one of
/// these states for the one kind of change that could help it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LineState {
    /// It is to be tried.
    Awake,
    /// It found no room, and waits for a host to gain some. If it is unholdable, it would not fit even once all batch
    /// runs had ended, so that no room can be held for it.
    Asleep { is_unholdable: bool },
    /// It waits for one of its pools to hold less.
    Capped { cap: Cap, place: PlaceAtCap },
    /// Its unit alone is more than one of its pools allows, or one of them has spent its budget. It waits for the pools,
    /// the cluster or the period to change.
    TooLarge,
    /// No host has the labels that it asks for. It waits for labels to change.
    Unmatched,
}

impl LineState {
    /// Whether the end of no run could let it start.
    pub(crate) fn is_impossible(self) -> bool {
        matches!(self, Self::TooLarge | Self::Unmatched)
    }

    pub(crate) fn is_asleep(self) -> bool {
        matches!(self, Self::Asleep { .. })
    }
}

/// For each shape of a line's unit, the cohorts that it may be able to use.
#[derive(Clone, Default)]
pub(crate) struct Eligible {
    /// The edition of the hosts' labels that this was worked out from.
    pub(crate) as_of: (u64, u64),
    /// `None` for a shape that asks nothing of labels, and so takes each engine's own group.
    pub(crate) cohorts: Vec<Option<Arc<[Group]>>>,
}

impl Eligible {
    /// Whether some task of the unit has no host to go to until labels change.
    pub(crate) fn is_lacking(&self) -> bool {
        self.cohorts.iter().flatten().any(|cohorts| cohorts.is_empty())
    }
}

/// The queue lends its lines only to be read.
#[derive(Clone)]
pub(crate) struct Line {
    pub(crate) id: LineId,
    pub(crate) pool: PoolId,
    pub(crate) unit: Arc<Unit>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) state: LineState,
    /// When it last started a unit, or else was formed.
    pub(crate) since: Time,
    /// How many units its jobs could start.
    pub(crate) units: u64,
    pub(crate) eligible: Eligible,
    /// The host at which its last search in order of hosts ended.
    pub(crate) cursor: HostId,
    /// The last search for a way to seat its gang reached its limit.
    pub(crate) gave_up: bool,
    /// Never empty.
    pub(super) jobs: BTreeSet<Rank>,
    /// The first of those, which is asked for too often to be looked up.
    pub(super) first: Rank,
    /// Hosts' gains up to this one were no use to it.
    pub(super) slept_at: u64,
    /// Hosts must gain this many seats before it is worth waking.
    pub(super) missing: u32,
    /// The last gain subtracted from `missing`, so that none counts twice.
    pub(super) counted: u64,
    /// The round of announcements in which engines were told of it.
    pub(super) announced: Option<u64>,
}

impl Line {
    pub(crate) fn new(
        id: LineId,
        pool: PoolId,
        unit: Arc<Unit>,
        timeout: Option<Duration>,
        first: Rank,
        now: Time,
    ) -> Self {
        Self {
            id,
            pool,
            unit,
            timeout,
            state: LineState::Awake,
            since: now,
            units: 0,
            eligible: Eligible::default(),
            cursor: HostId(0),
            gave_up: false,
            jobs: BTreeSet::from([first]),
            first,
            slept_at: 0,
            missing: 0,
            counted: 0,
            announced: None,
        }
    }

    /// The job whose unit is next.
    pub(crate) fn first(&self) -> Rank {
        self.first
    }

    pub(crate) fn jobs(&self) -> &BTreeSet<Rank> {
        &self.jobs
    }

    /// Whether the gain with this number is news to it.
    pub(crate) fn has_yet_to_see(&self, gain: u64) -> bool {
        self.slept_at < gain && self.counted != gain
    }
}
