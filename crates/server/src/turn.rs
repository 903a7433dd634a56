//! How the scheduler's thread shares its time among reports, requests, scheduling and queries.
//!
//! A turn takes a bounded part of each, so a kill waits for one turn at most, whatever else is asked.

use std::time::{Duration, Instant};

use keirin_scheduler::{Effects, Input, Scheduler};

use crate::{
    clocks,
    inbox::Inbox,
    pipeline::{Batch, Reply},
};

const REPORTS_A_TURN: usize = 512;
/// From each queue.
const REQUESTS_A_TURN: usize = 512;
/// Requests differ in cost a thousandfold, so a turn also leaves a queue once it has spent this long on it.
const TIME_FOR_A_QUEUE: Duration = Duration::from_millis(5);
/// Few enough that a kill never waits long behind a backlog.
const STEPS_A_TURN: usize = 600;
/// A turn starts no more costly queries once they have taken this long. One that has started is not interrupted.
const COSTLY_QUERIES_A_TURN: Duration = Duration::from_millis(2);
/// While other work waits, costly queries pause for this many times as long as they took. So they get a fifth of the
/// thread's time, and a flood of dry runs slows scheduling by no more than that.
const PAUSE_FOR_COST: u32 = 4;

/// Takes in reports and requests, and schedules.
pub(crate) fn act(scheduler: &mut Scheduler, inbox: &mut Inbox) -> Batch {
    let now = scheduler.read_clock(clocks::read());
    let mut reported = 0;
    while reported < REPORTS_A_TURN
        && let Some((engine, reports)) = inbox.reports.next()
    {
        reported += reports.len();
        scheduler.handle(now, Input::Reports { engine, reports });
    }
    let mut replies = Vec::new();
    for queue in [&mut inbox.kills, &mut inbox.control, &mut inbox.submits] {
        let began = Instant::now();
        for (input, caller) in queue.take(REQUESTS_A_TURN) {
            replies.push(Reply { caller, answer: scheduler.handle(now, input) });
            if began.elapsed() >= TIME_FOR_A_QUEUE {
                break;
            }
        }
    }
    scheduler.schedule(now, STEPS_A_TURN);
    Batch { effects: scheduler.take_effects(), replies }
}

/// Answers queries, within a budget for the costly ones.
pub(crate) struct QueryBudget {
    paused_until: Instant,
    /// Dry runs and other costly queries alternate, so that neither kind starves the other.
    is_turn_of_dry_runs: bool,
}

impl QueryBudget {
    pub(crate) fn new() -> Self {
        Self { paused_until: Instant::now(), is_turn_of_dry_runs: false }
    }

    /// It follows [`act`], so a query sees what has only just arrived already decided.
    pub(crate) fn answer(&mut self, scheduler: &Scheduler, inbox: &mut Inbox) -> Batch {
        let now = scheduler.clock().steady(clocks::read());
        let mut replies = Vec::new();
        for (query, caller) in inbox.lookups.by_ref().take(REQUESTS_A_TURN) {
            replies.push(Reply { caller, answer: scheduler.query(now, query) });
        }
        let began = Instant::now();
        let is_idle = !scheduler.has_work() && !inbox.has_input();
        if is_idle || began >= self.paused_until {
            while began.elapsed() < COSTLY_QUERIES_A_TURN && !(inbox.surveys.is_empty() && inbox.dry_runs.is_empty()) {
                self.is_turn_of_dry_runs = !self.is_turn_of_dry_runs;
                let queue = if self.is_turn_of_dry_runs { &mut inbox.dry_runs } else { &mut inbox.surveys };
                // Nothing is worked out for a caller that has hung up.
                if let Some((query, caller)) = queue.find(|(_, caller)| !caller.is_closed()) {
                    replies.push(Reply { caller, answer: scheduler.query(now, query) });
                    self.paused_until = Instant::now() + began.elapsed() * PAUSE_FOR_COST;
                }
            }
        }
        Batch { effects: Effects::default(), replies }
    }
}
