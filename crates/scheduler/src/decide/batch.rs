//! How many of a line's tasks go to one host in one step.
//!
//! The host that was best for one task is, once it has that task, tighter still, and so the best for the next. Filling it
//! at once spares a search, and all the booking that is not for the run itself, for each further task.

use super::{admission::has_caps, view::View};
use crate::{agenda::Line, terms::Seat};

/// It bounds the work of one step.
const MOST_AT_ONCE: u64 = 64;

/// How many tasks, at least one, may take a seat like this one on its host, as far as the queue and the host go.
pub(crate) fn size(view: &View, line: &Line, seat: &Seat) -> u32 {
    let (queue, host, needs) = (&view.agenda.queue, view.hosts.get(seat.host), seat.grant.resources);
    // If nobody else could use the host, the line would have the next turns anyway.
    let is_alone = queue.awake_count() == 1 && !(queue.has_asleep() && view.agenda.gains.is_unseen(seat.host));
    let turns = if is_alone { MOST_AT_ONCE } else { 1 + queue.streak_left(line.id) };
    let is_plain = || {
        !line.unit.is_gang
            && line.unit.shape().ignores_neighbours()
            && !host.has_gpus()
            && view.failures.are_none()
            && view.holds.on(seat.host).is_empty()
            && view.holds.of(line.id).is_empty()
            && !view.first_job(line).is_service()
            && !view.pools.lineage(line.pool).any(|pool| has_caps(&view.pools[pool], &line.unit.usage))
    };
    if turns.min(line.units) == 1 || !is_plain() {
        return 1;
    }
    let room = host.room().unwrap_or_default();
    let by_room = needs.present().map(|resource| room[resource] / needs[resource]).min().unwrap_or(1);
    let ready = queue.of_job(line.first().job).map(|(_, units)| units).sum();
    turns.min(by_room).min(ready).min((host.most_runs() - host.load().runs()).into()) as u32
}
