//! Choosing a run's ports.

use std::ops::Range;

use keirin_model::{Port, PortGrant, PortSet};

use crate::books::hosts::Host;

/// Among those that are `open` and not `used`.
pub(super) fn choose(wanted: &[Port], host: &Host, open: &PortSet, used: &PortSet) -> Option<Vec<PortGrant>> {
    if wanted.is_empty() {
        return Some(Vec::new());
    }
    let mut free = open.clone();
    used.iter().for_each(|range| free.remove(range.clone()));
    // Fixed numbers first, so that no other port takes one, and then the longest ranges.
    let mut wanted: Vec<_> = wanted.iter().collect();
    wanted.sort_by_key(|port| (port.number.is_none(), std::cmp::Reverse(port.count)));
    let grants = wanted.into_iter().map(|port| {
        let count = u32::from(port.count);
        let numbers = match port.number.map(u32::from) {
            // Only an engine that rations ports has a say in fixed ones.
            Some(first) if !host.is_rationed() => Some(first..first + count).filter(|fixed| !used.overlaps(fixed))?,
            Some(first) => Some(first..first + count).filter(|fixed| free.gaps(fixed).next().is_none())?,
            // A long range starts where it cuts no free one in two.
            None if count > 1 => first_with_room(&free, 0, count)?,
            None => first_with_room(&free, host.next_port(), 1).or_else(|| first_with_room(&free, 0, 1))?,
        };
        free.remove(numbers.clone());
        Some(PortGrant { name: port.name.clone(), first: numbers.start.try_into().ok()?, count: port.count })
    });
    grants.collect()
}

fn first_with_room(free: &PortSet, from: u32, count: u32) -> Option<Range<u32>> {
    free.iter().find_map(|range| {
        let first = range.start.max(from);
        (first + count <= range.end).then_some(first..first + count)
    })
}
