//! The lines that found no room, by the labels that they ask for and the size of their smallest task.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use keirin_model::{Resources, Selector};

use crate::{
    books::hosts::Host,
    ids::{HostId, LineId},
    terms::{Unit, has_all, has_any, set},
};

/// A line is filed once for each value of a label, if it takes no more than this many.
const MOST_VALUES: usize = 16;

/// A host is shown only those whose labels it has, so that a full zone's backlog costs the other zones nothing.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Sleepers {
    tied: BTreeMap<HostId, Shelves>,
    /// By the key of one label that they require, and then under each of its values.
    labelled: BTreeMap<String, BTreeMap<String, Shelves>>,
    others: Shelves,
}

/// The labels that each task of a unit requires and excludes, as far as that is simple to say.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Terms {
    require: Selector,
    exclude: Selector,
}

type Shelves = BTreeMap<Terms, Shelf>;
/// By whether they need GPUs, and by their CPU, rounded down to one of sixteen steps to each doubling.
type Shelf = BTreeMap<(u64, u64), Row>;
/// In order of memory.
type Row = BTreeMap<(u64, Arc<Unit>), BTreeSet<LineId>>;

impl Terms {
    fn of(unit: &Unit) -> Self {
        let placements = &unit.shape().placements;
        let are_shared = unit.members.iter().all(|(shape, _)| shape.placements == *placements);
        let mut terms = Self::default();
        for placement in placements.iter().filter(|_| are_shared) {
            terms.require.extend(placement.require.clone());
            terms.exclude.extend(placement.exclude.clone());
        }
        terms
    }

    fn hold_on(&self, host: &Host) -> bool {
        has_all(&self.require, host.labels()) && !has_any(&self.exclude, host.labels())
    }
}

impl Sleepers {
    pub(super) fn set(&mut self, unit: &Arc<Unit>, id: LineId, is_in: bool) {
        let (Resources { cpu, memory, gpu, .. }, terms) = (unit.least, Terms::of(unit));
        let dropped_bits = cpu.max(16).ilog2() - 4;
        let in_row = |row: &mut Row| edit(row, (memory, unit.clone()), |lines| set(lines, id, is_in));
        let on_shelf = |shelf: &mut Shelf| edit(shelf, (gpu.min(1), cpu >> dropped_bits << dropped_bits), in_row);
        let shelve = |shelves: &mut Shelves| edit(shelves, terms.clone(), on_shelf);
        let label = terms
            .require
            .iter()
            .filter(|(_, values)| values.0.len() <= MOST_VALUES)
            .min_by_key(|&(key, _)| key != "host");
        match (unit.shape().host.filter(|_| !unit.is_gang), label) {
            (Some(host), _) => edit(&mut self.tied, host, shelve),
            (None, Some((key, values))) => edit(&mut self.labelled, key.clone(), |by_value| {
                values.0.iter().for_each(|value| edit(by_value, value.clone(), shelve));
            }),
            (None, None) => shelve(&mut self.others),
        }
    }

    /// Each unit that has a task which fits in `room` and may be let onto the host, with its lines.
    pub(crate) fn within<'a>(
        &'a self,
        host: &'a Host,
        room: Resources,
    ) -> impl Iterator<Item = (&'a Unit, &'a BTreeSet<LineId>)> {
        let labelled = self.labelled.iter().filter_map(|(key, by_value)| by_value.get(host.labels().get(key)?));
        let shelves = labelled.chain(self.tied.get(&host.id())).chain([&self.others]).flatten();
        let rows = shelves.filter(|(terms, _)| terms.hold_on(host)).flat_map(move |(_, shelf)| {
            (0..=room.gpu.min(1)).flat_map(move |gpu| shelf.range((gpu, 0)..=(gpu, room.cpu)))
        });
        let units =
            rows.flat_map(move |(_, row)| row.iter().take_while(move |((memory, _), _)| *memory <= room.memory));
        units.map(|((_, unit), lines)| (&**unit, lines)).filter(move |(unit, _)| unit.least.fits(&room))
    }
}

/// Changes the collection under `key`, and leaves no empty one.
fn edit<K: Ord, V: Default + PartialEq>(map: &mut BTreeMap<K, V>, key: K, change: impl FnOnce(&mut V)) {
    let mut entry = match map.entry(key) {
        Entry::Vacant(none) => none.insert_entry(V::default()),
        Entry::Occupied(some) => some,
    };
    change(entry.get_mut());
    if *entry.get() == V::default() {
        entry.remove();
    }
}
