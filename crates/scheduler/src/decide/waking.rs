//! Choosing the one sleeping line that should have what a host has gained.

use super::{backfill::BACKFILL_DEPTH, order, room, view::View};
use crate::{agenda::Line, ids::HostId, terms::Unit};

/// With more sleepers than this that could fit, it may be quicker to go through the pools in order.
const MOST_COMPARED: usize = 16;

/// The first of the sleepers that could use this host. The sleepers must have been sorted.
///
/// Either few sleepers fit the host, or one of the first in order does. So both ways are tried, further each time.
pub(crate) fn first_sleeper_for<'a>(view: &View<'a>, id: HostId) -> Option<&'a Line> {
    let (queue, host) = (&view.agenda.queue, view.hosts.get(id));
    let (room, gain) = (host.room()?, view.agenda.gains.latest_of(id));
    let fits = |(unit, _): &(&Unit, _)| {
        unit.shapes().any(|shape| shape.needs_only_room() || room::fit_despite_holds(view, shape, host).is_some())
    };
    let beside_holds = room::most_beside_holds(view, id);
    let could_use = |line: &&Line| {
        let gets_past_holds = || {
            line.unit.least.fits(&beside_holds)
                || room::holds_in_the_way(view, line, id).count() < view.holds.on(id).len()
        };
        line.has_yet_to_see(gain) && line.unit.least.fits(&room) && gets_past_holds() && room::fits(view, line, id)
    };
    let mut most = MOST_COMPARED;
    loop {
        let that_fit = queue.sleepers().within(host, room).filter(fits).flat_map(|(_, lines)| lines);
        let mut few = Vec::with_capacity(most + 1);
        few.extend(that_fit.take(most + 1).map(|&line| &queue[line]));
        if few.len() <= most {
            return order::first_of(view.pools, few.into_iter().filter(could_use));
        }
        let holds = view.holds.on(id);
        let holders = holds.iter().map(|&hold| view.holder(&view.holds[hold])).filter(|line| line.state.is_asleep());
        let depth = if holds.is_empty() { 4 * most } else { BACKFILL_DEPTH };
        let first = holders.chain(queue.asleep_in_order().take(depth)).find(could_use);
        if first.is_some() || !holds.is_empty() {
            return first;
        }
        most *= 4;
    }
}

/// At most this many of the line's tasks fit in the host's room.
pub(crate) fn most_seats(view: &View, line: &Line, host: HostId) -> u64 {
    let (room, least) = (view.hosts[host].room().unwrap_or_default(), line.unit.least);
    least.present().map(|resource| room[resource] / least[resource]).min().unwrap_or(u64::MAX)
}
