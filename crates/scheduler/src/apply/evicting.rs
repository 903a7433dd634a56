//! Looking at a pool that may be owed room, and evicting for it once it has waited long enough.

use std::sync::Arc;

use keirin_model::{Duration, EndReason};

use super::{holds, pools, preparing, settle, state::State};
use crate::{
    agenda::{Change, LineState, Timer},
    books::holds::{HoldKind, UNKNOWN},
    decide::{
        forecast::expected_end,
        order::{self, Grounds},
        preempt::{self, Eviction, Planner, UNITS_A_STEP},
    },
    ids::{LineId, PoolId},
    terms::Unit,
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
    let has_only_its_share = state.books.pools[pool].has_only_its_share();
    let paused_until = state.agenda.reclaims.paused_until(pool);
    if paused_until > now && has_only_its_share {
        state.agenda.reclaims.sit_out_pause(pool);
        return state.agenda.timers.set(timer, Some(paused_until));
    }
    let is_crowded = state.agenda.queue.len() > CROWD && !is_being_served;
    if let Some(again) =
        state.agenda.reclaims.next_look(pool, has_only_its_share).filter(|&again| again > now && is_crowded)
    {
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
    /// No victims were found on these grounds.
    InVain(Grounds),
    OutOfBudget,
}

fn evict_for(state: &mut State, pool: PoolId) {
    let (mut budget, mut failed, mut failures) = (UNITS_A_STEP, Vec::<Arc<Unit>>::new(), 0);
    let (mut vain_effort, mut is_deferred, mut is_unmet) = (0, false, false);
    let (mut failed_for_share, mut was_cut_short) = (false, false);
    let was_paused = state.agenda.reclaims.paused_until(pool) > state.now;
    let is_quick = !state.agenda.reclaims.needs_thorough_search(pool);
    for line in preempt::lines_to_judge(&state.view(), pool).map(|line| line.id).collect::<Vec<_>>() {
        let Some(unit) = state.agenda.queue.get(line).map(|line| line.unit.clone()) else { continue };
        if failures >= MOST_FAILURES || failed.iter().any(|smaller| unit.is_at_least(smaller)) {
            continue;
        }
        let mut planner = None;
        match evict_for_line(state, line, (&mut planner, is_quick), &mut budget) {
            Outcome::Done => {}
            Outcome::Deferred => is_deferred = true,
            Outcome::InVain(grounds) => {
                // A unit that no host matches was cheap to try, and must not hide those behind it.
                let (view, hosts) = (state.view(), &state.books.hosts);
                let is_matched = || hosts.ids().any(|host| view.pair(unit.shape(), &hosts[host]).matches().is_ok());
                if failed.len() < MOST_FAILURES / 2 || is_matched() {
                    failures += 1;
                    failed.push(unit);
                }
                if let Some(effort) = planner.as_ref().map(Planner::effort) {
                    vain_effort += effort.runs.get();
                    was_cut_short |= effort.was_cut_short.get();
                }
                is_unmet |= !grounds.is_only_behind();
                failed_for_share |= grounds.is_only_for_share();
            }
            Outcome::OutOfBudget => return state.note(Change::EvictionsDue(pool)),
        }
    }
    let ripening = (!failed.is_empty() && state.books.pools.has_min_run())
        .then(|| order::next_ripening(&state.view(), pool))
        .flatten();
    let reclaims = &mut state.agenda.reclaims;
    // A line that sits out a pause has had its search, and borrowers need not wait for it.
    reclaims.finish_round(pool, is_unmet || is_deferred && was_paused, state.now);
    if is_deferred {
        reclaims.defer(pool);
    }
    if !failed.is_empty() {
        reclaims.note_vain_search(pool, vain_effort, state.books.pools[pool].promised().runs > 0, state.now);
    }
    if failed_for_share {
        reclaims.pause(pool, ripening, state.now);
    }
    // In these cases another search must follow, even if nothing changes.
    if was_cut_short || ripening.is_some() || is_deferred && was_paused {
        let is_paused = failed_for_share || was_cut_short || is_deferred && was_paused;
        let again = ripening.filter(|_| !is_paused).unwrap_or(reclaims.paused_until(pool));
        let timer = Timer::Reclaim(pool);
        state.agenda.timers.set(timer, Some(state.agenda.timers.due(timer).map_or(again, |due| due.min(again))));
    }
}

fn evict_for_line(
    state: &mut State,
    id: LineId,
    (planner, is_quick): (&mut Option<Planner>, bool),
    budget: &mut usize,
) -> Outcome {
    while let Some(grounds) = order::grounds(&state.view(), &state.agenda.queue[id]) {
        let pool = state.agenda.queue[id].pool;
        let must_yield = grounds.is_only_behind() && state.agenda.reclaims.is_another_pressing(pool);
        if must_yield || grounds.valid_from(&state.view(), pool) > state.now {
            return Outcome::Deferred;
        }
        preparing::refresh_eligible(state, id);
        let planner = planner.get_or_insert_with(|| {
            if is_quick && grounds.is_only_for_share() { Planner::quick() } else { Planner::default() }
        });
        let Some(plan) = planner.next(&state.view(), &state.agenda.queue[id], grounds) else {
            return Outcome::InVain(grounds);
        };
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
