//! Whether a pool has a case for evictions, and plans for one line's units, one after another.

use std::{cell::Cell, collections::BTreeSet};

use super::seating::{ByEviction, Eviction};
use crate::{
    agenda::{Line, Verdict},
    decide::{
        admission::{Outlook, cap_on},
        eligible, gang,
        order::{self, Grounds},
        view::View,
    },
    ids::{HostId, PoolId, ROOT},
};

/// How far down a pool's queue a line is looked for that runs could be evicted for.
const DEPTH: usize = 10_000;
/// One step of scheduling evicts for at most this many units, so that it does not hold up the requests behind it.
pub(crate) const UNITS_A_STEP: usize = 256;

pub(crate) fn lines_to_judge<'a>(view: &View<'a>, pool: PoolId) -> impl Iterator<Item = &'a Line> + use<'a> {
    view.agenda.queue.lines_of(pool).take(DEPTH)
}

/// Looks at the pool's lines, as far as the first that has more of a case than its share.
pub(crate) fn judge(view: &View, pool: PoolId) -> Verdict {
    let mut verdict = Verdict::default();
    for grounds in lines_to_judge(view, pool).filter_map(|line| order::grounds(view, line)) {
        if !grounds.is_only_behind() {
            return Verdict { is_short: true, is_due: grounds.is_due(), ..verdict };
        }
        verdict.is_behind = true;
    }
    verdict
}

/// The pools whose runs to look at, in order. `None` if it is plain that no plan can be made.
pub(crate) fn pools_to_take_from(view: &View, line: &Line, grounds: Grounds) -> Option<Vec<PoolId>> {
    let pools = order::victim_pools(view, line, grounds);
    // With no victims, a plan can still hold room that is on its way.
    let is_room_coming = || view.pools[ROOT].leaving().runs > 0 || cap_on(view, line, Outlook::Now).is_some();
    (!pools.is_empty() || !must_evict(view, line, grounds) && is_room_coming()).then_some(pools)
}

/// Room that comes free anyway goes by the queue, where those that are due it come before a borrower. So a borrower gets
/// a hold only on room that is made for it.
fn must_evict(view: &View, line: &Line, grounds: Grounds) -> bool {
    grounds.is_only_behind() && !view.holds.has_evicted_for(line.id)
}

#[derive(Default)]
pub(crate) struct Planner {
    /// Hosts that may have room without any further eviction: runs are stopping there, or an offer is missing.
    open: Option<Vec<HostId>>,
    effort: Cell<u64>,
}

impl Planner {
    /// How many runs it has looked at.
    pub(crate) fn effort(&self) -> u64 {
        self.effort.get()
    }

    /// A plan for one more unit of the line, at the cost of runs in these pools.
    pub(crate) fn next(&mut self, view: &View, line: &Line, grounds: Grounds, pools: &[PoolId]) -> Option<Eviction> {
        let open = self.open.get_or_insert_with(|| open_hosts(view, line));
        // A gang keeps to one engine, and one task takes the best of all.
        let engines: Vec<_> = if line.unit.is_gang { view.engines.ids().map(Some).collect() } else { vec![None] };
        let plans = engines.into_iter().filter_map(|engine| {
            let ((victims, taken), effort) = (Default::default(), &self.effort);
            gang::place(
                view,
                line,
                engine,
                &mut ByEviction { view, line, grounds, pools, engine, open, effort, victims, taken },
            )
            .ok()
        });
        let plan = plans.min_by_key(|plan| plan.victims.len())?;
        open.extend(plan.victims.iter().map(|&victim| view.runs[victim].host()));
        (!plan.victims.is_empty() || !must_evict(view, line, grounds)).then_some(plan)
    }

    /// The same, from whichever pools it may take from.
    pub(crate) fn next_from_any(&mut self, view: &View, line: &Line, grounds: Grounds) -> Option<Eviction> {
        self.next(view, line, grounds, &pools_to_take_from(view, line, grounds)?)
    }
}

fn open_hosts(view: &View, line: &Line) -> Vec<HostId> {
    let (unit, hosts) = (&line.unit, view.hosts);
    let groups = eligible::all_groups_for(view, line).into_iter();
    let with_room = groups.flat_map(|group| hosts.by_room().roomiest(group, unit.least));
    let with_room = with_room.take(4 * UNITS_A_STEP + unit.size() as usize);
    // Room that has not been offered is in no index.
    let rationing = view.engines.ids().filter(|&engine| view.engines[engine].rations_room);
    let unoffered =
        rationing.flat_map(|engine| hosts.book().of_engine(engine)).filter(|&id| unit.least.fits(&hosts[id].free()));
    let tied = unit.shapes().filter_map(|shape| shape.host);
    let all: BTreeSet<_> = with_room.chain(unoffered).chain(tied).chain(hosts.opening()).collect();
    all.into_iter().filter(|&id| hosts[id].is_up()).collect()
}
