//! Hosts in order of their room, so that neither finding one nor moving one depends on how many there are.
//!
//! Hosts with about the same GPUs, CPU and memory free share a cell, which is a ring. Cells that differ only in memory
//! form a row, with a bit for each that has hosts.

use std::{collections::BTreeMap, iter};

use keirin_model::Resources;
use rustc_hash::FxHashMap;

use crate::{
    ids::{Group, HostId},
    terms::Vacancy,
};

/// From the top bit down: its group, whether it is by parts of GPUs, and its levels of GPU, CPU and memory.
type Cell = u64;
/// A cell without its level of memory.
type Row = u64;
/// A group's rows, each with a bit for each of its cells that has hosts.
type Rows = BTreeMap<Row, u128>;
const BY_PARTS: Row = 1 << 24;
const GROUP_SHIFT: u32 = 25;
/// For each of its groups, a host is filed by its whole GPUs and by the part of one.
const PLACES: usize = 4;

/// Which step of a scale an amount is on, where each doubling has `2^bits` steps.
fn level(amount: u64, bits: u32) -> u64 {
    let dropped = amount.max(1 << bits).ilog2() - bits;
    (u64::from(dropped) << bits) + (amount >> dropped)
}

fn row(group: Group, gpu_level: u64) -> Row {
    u64::from(group.0) << GROUP_SHIFT | gpu_level << 8
}

fn cell(row: Row, amounts: &Resources) -> Cell {
    (row | level(amounts.cpu, 2)) << 8 | level(amounts.memory >> 20, 2).min(127)
}

fn group_of(row: Row) -> Group {
    Group((row >> GROUP_SHIFT) as u32)
}

/// The cell of each of a host's places.
fn cells(vacancy: &Vacancy) -> [Option<Cell>; PLACES] {
    let gpu_level = vacancy.whole_gpus.map_or(0, |count| u64::from(count) + 1);
    let whole = |group| cell(row(group, gpu_level), &vacancy.room);
    let part = |group| cell(row(group, level(vacancy.part_of_gpu.into(), 4)) | BY_PARTS, &vacancy.room);
    let [own, cohort] = vacancy.groups;
    let has_part = |_: &Group| vacancy.part_of_gpu > 0;
    [own.map(whole), cohort.map(whole), own.filter(has_part).map(part), cohort.filter(has_part).map(part)]
}

#[derive(Clone, Copy)]
struct Ring {
    first: u32,
    /// None of its hosts has more, which spares looking at each for a task that is just too large.
    most: Resources,
}

#[derive(Default)]
pub(super) struct HostIndex {
    /// By host.
    vacancies: Vec<Vacancy>,
    /// For each place of each host, the previous and the next in its ring.
    links: Vec<[u32; 2]>,
    rings: FxHashMap<Cell, Ring>,
    /// By group.
    rows: Vec<Rows>,
}

/// What differs from an index while some seats are tried out. Each entry is copied from the index when it first changes.
#[derive(Clone, Default)]
pub(super) struct IndexDraft {
    vacancies: FxHashMap<HostId, Vacancy>,
    links: FxHashMap<u32, [u32; 2]>,
    rings: FxHashMap<Cell, Option<Ring>>,
    rows: FxHashMap<Group, Rows>,
}

/// Where an index is written: in place, or in a draft.
trait Tables {
    fn vacancy_mut(&mut self, host: HostId) -> &mut Vacancy;
    fn links_mut(&mut self, place: u32) -> &mut [u32; 2];
    fn ring_mut(&mut self, cell: Cell) -> Option<&mut Ring>;
    fn set_ring(&mut self, cell: Cell, ring: Option<Ring>);
    fn rows_mut(&mut self, group: Group) -> &mut Rows;

    fn move_host(&mut self, host: HostId, after: Vacancy) {
        let before = std::mem::replace(self.vacancy_mut(host), after);
        for (place, (from, to)) in (host.0 * PLACES as u32..).zip(iter::zip(cells(&before), cells(&after))) {
            if from != to {
                if let Some(cell) = from {
                    self.unlink(place, cell);
                }
                if let Some(cell) = to {
                    self.link(place, cell, &after);
                }
            } else if let Some(ring) =
                to.filter(|_| !after.room.fits(&before.room)).and_then(|cell| self.ring_mut(cell))
            {
                ring.most = ring.most.most(after.room);
            }
        }
    }

    /// A host in use goes first, since it is in the processor's cache.
    fn link(&mut self, place: u32, cell: Cell, vacancy: &Vacancy) {
        let Some(ring) = self.ring_mut(cell) else {
            self.set_ring(cell, Some(Ring { first: place, most: vacancy.room }));
            *self.links_mut(place) = [place; 2];
            *self.rows_mut(group_of(cell >> 8)).entry(cell >> 8).or_default() |= 1 << (cell & 127);
            return;
        };
        let first = ring.first;
        *ring = Ring { first: if vacancy.is_idle { first } else { place }, most: ring.most.most(vacancy.room) };
        let last = std::mem::replace(&mut self.links_mut(first)[0], place);
        self.links_mut(last)[1] = place;
        *self.links_mut(place) = [last, first];
    }

    fn unlink(&mut self, place: u32, cell: Cell) {
        let [previous, next] = *self.links_mut(place);
        if next == place {
            self.set_ring(cell, None);
            let rows = self.rows_mut(group_of(cell >> 8));
            if *rows.entry(cell >> 8).and_modify(|filled| *filled &= !(1 << (cell & 127))).or_default() == 0 {
                rows.remove(&(cell >> 8));
            }
            return;
        }
        self.links_mut(previous)[1] = next;
        self.links_mut(next)[0] = previous;
        if let Some(ring) = self.ring_mut(cell).filter(|ring| ring.first == place) {
            ring.first = next;
        }
    }
}

impl Tables for HostIndex {
    fn vacancy_mut(&mut self, host: HostId) -> &mut Vacancy {
        &mut self.vacancies[host.index()]
    }

    fn links_mut(&mut self, place: u32) -> &mut [u32; 2] {
        &mut self.links[place as usize]
    }

    fn ring_mut(&mut self, cell: Cell) -> Option<&mut Ring> {
        self.rings.get_mut(&cell)
    }

    fn set_ring(&mut self, cell: Cell, ring: Option<Ring>) {
        match ring {
            Some(ring) => self.rings.insert(cell, ring),
            None => self.rings.remove(&cell),
        };
    }

    fn rows_mut(&mut self, group: Group) -> &mut Rows {
        if self.rows.len() <= group.index() {
            self.rows.resize_with(group.index() + 1, Rows::new);
        }
        &mut self.rows[group.index()]
    }
}

impl Tables for (&HostIndex, &mut IndexDraft) {
    fn vacancy_mut(&mut self, host: HostId) -> &mut Vacancy {
        self.1.vacancies.entry(host).or_insert(self.0.vacancies[host.index()])
    }

    fn links_mut(&mut self, place: u32) -> &mut [u32; 2] {
        self.1.links.entry(place).or_insert(self.0.links[place as usize])
    }

    fn ring_mut(&mut self, cell: Cell) -> Option<&mut Ring> {
        self.1.rings.entry(cell).or_insert_with(|| self.0.rings.get(&cell).copied()).as_mut()
    }

    fn set_ring(&mut self, cell: Cell, ring: Option<Ring>) {
        self.1.rings.insert(cell, ring);
    }

    fn rows_mut(&mut self, group: Group) -> &mut Rows {
        self.1.rows.entry(group).or_insert_with(|| self.0.rows.get(group.index()).cloned().unwrap_or_default())
    }
}

impl HostIndex {
    pub(super) fn add_host(&mut self) {
        self.vacancies.push(Vacancy::default());
        self.links.extend([[0; 2]; PLACES]);
    }

    pub(super) fn file(&mut self, host: HostId, vacancy: Vacancy) {
        self.move_host(host, vacancy);
    }

    pub(super) fn file_in(&self, draft: &mut IndexDraft, host: HostId, vacancy: Vacancy) {
        (self, draft).move_host(host, vacancy);
    }

    pub(super) fn view<'a>(&'a self, draft: Option<&'a IndexDraft>) -> IndexView<'a> {
        IndexView { index: self, draft }
    }
}

/// An index to search, as a draft has it if there is one.
#[derive(Clone, Copy)]
pub(crate) struct IndexView<'a> {
    index: &'a HostIndex,
    draft: Option<&'a IndexDraft>,
}

impl<'a> IndexView<'a> {
    #[inline]
    pub(crate) fn vacancy(self, host: HostId) -> &'a Vacancy {
        self.draft.and_then(|draft| draft.vacancies.get(&host)).unwrap_or_else(|| &self.index.vacancies[host.index()])
    }

    #[inline]
    fn links(self, place: u32) -> [u32; 2] {
        *self.draft.and_then(|draft| draft.links.get(&place)).unwrap_or_else(|| &self.index.links[place as usize])
    }

    #[inline]
    fn ring(self, cell: Cell) -> &'a Ring {
        self.draft.and_then(|draft| draft.rings.get(&cell)?.as_ref()).unwrap_or_else(|| &self.index.rings[&cell])
    }

    fn rows(self, group: Group) -> &'a Rows {
        static NONE: Rows = Rows::new();
        self.draft.and_then(|draft| draft.rows.get(&group)).or(self.index.rows.get(group.index())).unwrap_or(&NONE)
    }

    /// The rings of each row from `first` to before `end`, as far as they may have room for `needs`.
    fn rings(
        self,
        first: Row,
        end: Row,
        needs: Resources,
    ) -> impl DoubleEndedIterator<Item = impl DoubleEndedIterator<Item = &'a Ring>> {
        let least = cell(first, &needs);
        let rows =
            self.rows(group_of(first)).range(least >> 8..end).filter(move |&(row, _)| row & 255 >= least >> 8 & 255);
        rows.map(move |(&row, &filled)| {
            Bits(filled & u128::MAX << (least & 127))
                .map(move |level| self.ring(row << 8 | level))
                .filter(move |ring| needs.fits(&ring.most))
        })
    }

    fn hosts_in(self, ring: &Ring, is_forwards: bool) -> impl Iterator<Item = HostId> + use<'a> {
        let first = if is_forwards { ring.first } else { self.links(ring.first)[0] };
        let next = move |&place: &u32| Some(self.links(place)[usize::from(is_forwards)]).filter(|&next| next != first);
        iter::successors(Some(first), next).map(|place| HostId(place / PLACES as u32))
    }

    /// Some of the hosts that have room for `needs`, row by row and the tightest first. `by_parts` gives those that
    /// have it on a GPU in use, and otherwise it is those that have it on whole ones.
    pub(crate) fn tightest(
        self,
        group: Group,
        needs: Resources,
        by_parts: bool,
    ) -> impl Iterator<Item = impl Iterator<Item = HostId>> {
        const OF_EACH_CELL: usize = 8;
        let first = if by_parts {
            row(group, level(needs.gpu, 4)) | BY_PARTS
        } else {
            row(group, needs.gpu.div_ceil(1000).min(0xfffe) + u64::from(needs.gpu > 0))
        };
        let has_room = move |&host: &HostId| {
            needs.fits(&self.vacancy(host).room) && (!by_parts || needs.gpu <= self.vacancy(host).part_of_gpu.into())
        };
        self.rings(first, (first | (BY_PARTS - 1)) + 1, needs)
            .map(move |rings| rings.flat_map(move |ring| self.hosts_in(ring, true).take(OF_EACH_CELL)).filter(has_room))
    }

    /// Every host that has room for `needs`: those without GPUs first, and then the emptiest first.
    pub(crate) fn roomiest(self, group: Group, needs: Resources) -> impl Iterator<Item = HostId> {
        let (plain, with_gpus) =
            (self.rings(row(group, 0), row(group, 1), needs), row(group, (needs.gpu / 1000).min(0xfffe) + 1));
        let rows = plain
            .rev()
            .take_while(move |_| needs.gpu == 0)
            .chain(self.rings(with_gpus, row(group, 0) | BY_PARTS, needs).rev());
        let rings = rows.flat_map(Iterator::rev);
        rings.flat_map(move |ring| self.hosts_in(ring, false)).filter(move |&host| needs.fits(&self.vacancy(host).room))
    }
}

/// The positions of the bits that are set.
struct Bits(u128);

impl Iterator for Bits {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        (self.0 != 0).then(|| u64::from(self.0.trailing_zeros())).inspect(|bit| self.0 ^= 1 << bit)
    }
}

impl DoubleEndedIterator for Bits {
    fn next_back(&mut self) -> Option<u64> {
        self.0.checked_ilog2().map(u64::from).inspect(|bit| self.0 ^= 1 << bit)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn after_any_moves_the_index_gives_just_the_hosts_that_have_room() {
        let (mut random, mut index) = (ChaCha8Rng::seed_from_u64(1), HostIndex::default());
        let mut any = || Resources {
            cpu: random.random_range(1..16_000),
            memory: random.random_range(0..1 << 33),
            gpu: random.random_range(0..3) * 1000,
            ..Resources::ZERO
        };
        (0..500).for_each(|_| index.add_host());
        for step in 0..5000 {
            let (room, groups) = (any(), [(step % 11 > 0).then_some(Group(step % 3)), None]);
            let whole_gpus = (room.gpu > 0).then_some((room.gpu / 1000) as u16);
            index.file(
                HostId(step * 7 % 500),
                Vacancy { room, whole_gpus, groups, is_idle: step % 2 == 0, part_of_gpu: 0 },
            );
        }
        let index = index.view(None);
        for needs in (0..200).map(|_| any()) {
            let has_room = |&host: &HostId| {
                index.vacancy(host).groups[0] == Some(Group(1)) && needs.fits(&index.vacancy(host).room)
            };
            let (expected, mut found): (Vec<_>, Vec<_>) =
                ((0..500).map(HostId).filter(has_room).collect(), index.roomiest(Group(1), needs).collect());
            found.sort();
            assert_eq!(found, expected);
            assert_eq!(index.tightest(Group(1), needs, false).flatten().filter(has_room).count(), expected.len());
        }
    }

    #[test]
    fn a_draft_is_searched_as_the_index_would_be_and_leaves_it_alone() {
        let mut random = ChaCha8Rng::seed_from_u64(2);
        let (mut index, mut changed, mut draft) = (HostIndex::default(), HostIndex::default(), IndexDraft::default());
        let mut any = || {
            let room = Resources { cpu: random.random_range(1..8) * 1000, ..Resources::ZERO };
            (HostId(random.random_range(0..50)), Vacancy { room, groups: [Some(Group(0)), None], ..Vacancy::default() })
        };
        let order = |view: IndexView| view.roomiest(Group(0), Resources::ZERO).collect::<Vec<_>>();
        for _ in 0..50 {
            index.add_host();
            changed.add_host();
        }
        for (host, vacancy) in (0..200).map(|_| any()) {
            index.file(host, vacancy);
            changed.file(host, vacancy);
        }
        let before = order(index.view(None));
        for (host, vacancy) in (0..200).map(|_| any()) {
            index.file_in(&mut draft, host, vacancy);
            changed.file(host, vacancy);
            assert_eq!(order(index.view(Some(&draft))), order(changed.view(None)));
        }
        assert_eq!(order(index.view(None)), before);
    }
}
