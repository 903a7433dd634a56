//! Looking at a pool that may be owed room, and evicting for it once it has waited long enough.

use std::collections::BTreeSet;

use keirin_model::{Duration, EndReason};

use super::{holds, pools, preparing, settle, state::State};
use crate::{
    agenda::{Change, LineState, Timer},
    books::holds::{HoldKind, UNKNOWN},
    decide::{
        forecast::expected_end,
        order,
        preempt::{self, Eviction, Planner, UNITS_A_STEP},
    },
    ids::{LineId, PoolId},
};

/// For how many different units victims are looked for in vain, before the rest must wait for those.
const MOST_FAILURES: usize = 64;
/// How long after its victims should have gone a hold waits for the room to be launched on.
const HOLD_PATIENCE: Duration = Duration::minutes(1);
/// With more lines than this in the queue, a pool is not looked at again at every change.
const CROWD: usize = 256;

/// Looks at the next pool that may be owed room.
pub(super) fn consider_next(state: &mut State) {
    let Some(pool) = state.agenda.reclaims.pop() else { return };
    let (now, timer) = (state.now, Timer::Reclaim(pool));
    let is_being_served = state.books.pools[pool].promised().runs > 0;
    let is_crowded = state.agenda.queue.len() > CROWD && !is_being_served;
    if let Some(again) = state.agenda.reclaims.next_look(pool).filter(|&again| again > now && is_crowded) {
        let due = state.agenda.timers.due(timer).map_or(again, |due| due.min(again));
        return state.agenda.timers.set(timer, Some(due));
    }
    let verdict = preempt::judge(&state.view(), pool);
    let dues = state.agenda.reclaims.record(pool, verdict, is_being_served, now).into_iter().flatten();
    state.agenda.timers.set(timer, dues.clone().filter(|&due| due > now).min());
    if dues.min().is_some_and(|due| due <= now) {
        pools::divide_if_stale(state);
        evict_for(state, pool);
    }
}

/// How evicting for one line has ended.
enum Outcome {
    /// It has no case left.
    Done,
    /// Its case must wait for a time, or for another pool.
    Deferred,
    /// No victims were found, after looking at this many runs.
    InVain {
        effort: u64,
        is_only_behind: bool,
    },
    OutOfBudget,
}

fn evict_for(state: &mut State, pool: PoolId) {
    let (mut budget, mut failed, mut failures) = (UNITS_A_STEP, BTreeSet::new(), 0);
    let (mut vain_effort, mut is_deferred, mut is_unmet) = (0, false, false);
    for line in preempt::lines_to_judge(&state.view(), pool).map(|line| line.id).collect::<Vec<_>>() {
        let Some(unit) = state.agenda.queue.get(line).map(|line| line.unit.clone()) else { continue };
        if failures >= MOST_FAILURES || failed.contains(&unit) {
            continue;
        }
        match evict_for_line(state, line, &mut budget) {
            Outcome::Done => {}
            Outcome::Deferred => is_deferred = true,
            Outcome::InVain { effort, is_only_behind } => {
                // A unit that no host matches was cheap to try, and must not hide those behind it.
                let (view, hosts) = (state.view(), &state.books.hosts);
                failures +=
                    usize::from(hosts.ids().any(|host| view.pair(unit.shape(), &hosts[host]).matches().is_ok()));
                failed.insert(unit);
                vain_effort += effort;
                is_unmet |= !is_only_behind;
            }
            Outcome::OutOfBudget => return state.note(Change::EvictionsDue(pool)),
        }
    }
    let reclaims = &mut state.agenda.reclaims;
    reclaims.finish_round(pool, is_unmet, state.now);
    if is_deferred {
        reclaims.defer(pool);
    }
    if !failed.is_empty() {
        reclaims.note_vain_search(pool, vain_effort, state.books.pools[pool].promised().runs > 0, state.now);
    }
}

fn evict_for_line(state: &mut State, id: LineId, budget: &mut usize) -> Outcome {
    let mut planner = Planner::default();
    while let Some(grounds) = order::grounds(&state.view(), &state.agenda.queue[id]) {
        let (view, line, is_only_behind) = (state.view(), &state.agenda.queue[id], grounds.is_only_behind());
        let must_yield = is_only_behind && state.agenda.reclaims.is_another_pressing(line.pool);
        if must_yield || grounds.valid_from(&view, line.pool) > state.now {
            return Outcome::Deferred;
        }
        let plan = preempt::pools_to_take_from(&view, line, grounds).and_then(|pools| {
            preparing::refresh_eligible(state, id);
            planner.next(&state.view(), &state.agenda.queue[id], grounds, &pools)
        });
        let Some(plan) = plan else { return Outcome::InVain { effort: planner.effort(), is_only_behind } };
        carry_out(state, id, plan);
        *budget -= 1;
        if *budget == 0 {
            return Outcome::OutOfBudget;
        }
    }
    Outcome::Done
}

/// Holds the seats for the line, and stops the victims.
fn carry_out(state: &mut State, line: LineId, Eviction { seats, victims }: Eviction) {
    let (books, view) = (&state.books, state.view());
    let longest_grace = victims.iter().map(|&victim| books.jobs[books.runs[victim].task().job].spec().kill_grace).max();
    let neighbours = seats.iter().flat_map(|seat| books.hosts[seat.host].runs()).map(|serial| &books.runs[serial]);
    let other_ends =
        neighbours.filter(|run| run.is_stopping()).map(|run| expected_end(&view, run)).filter(|&end| end != UNKNOWN);
    let all_gone = other_ends.fold(state.now + longest_grace.unwrap_or_default(), Ord::max);

    holds::release_backfill(state, line);
    holds::add(state, HoldKind::Eviction, line, seats, all_gone + HOLD_PATIENCE);
    for victim in victims {
        let pool = state.books.jobs[state.books.runs[victim].task().job].pool();
        state.books.pools.count_preemption(pool);
        state.agenda.reclaims.note_eviction(victim);
        settle::stop_run(state, victim, EndReason::Preempted, Some(state.agenda.queue[line].first().job));
    }
    // With a hold, it is bound by less than before.
    state.agenda.queue.set_state(line, LineState::Awake);
}
