//! The runs of one pool that may be evicted, in the order in which they are looked at.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, btree_map::Entry},
    iter,
};

use crate::ids::Serial;

/// 64 neighbouring serial numbers of one priority. The lowest priority sorts first, and then the latest.
type Word = (i32, Reverse<u64>);

/// A pool starts its tasks in streaks, so a set of bits needs far fewer entries than a set of runs would.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Evictable(BTreeMap<Word, u64>);

impl Evictable {
    pub(super) fn set(&mut self, priority: i32, Serial(serial): Serial, is_in: bool) {
        let (word, bit) = ((priority, Reverse(serial / 64)), 1 << (serial % 64));
        if is_in {
            *self.0.entry(word).or_default() |= bit;
        } else if let Entry::Occupied(mut bits) = self.0.entry(word) {
            *bits.get_mut() &= !bit;
            if *bits.get() == 0 {
                bits.remove();
            }
        }
    }

    pub(crate) fn lowest_priority(&self) -> Option<i32> {
        self.0.first_key_value().map(|(&(priority, _), _)| priority)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Serial> {
        self.0.iter().flat_map(|(&(_, Reverse(word)), &bits)| {
            let mut left = bits;
            iter::from_fn(move || {
                let bit = left.checked_ilog2()?;
                left ^= 1 << bit;
                Some(Serial(word * 64 + u64::from(bit)))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_priority_comes_first_and_then_the_latest() {
        let mut runs = Evictable::default();
        for (priority, serial) in [(0, 1), (0, 63), (0, 64), (-1, 2), (5, 200), (0, 7)] {
            runs.set(priority, Serial(serial), true);
        }
        runs.set(0, Serial(7), false);
        assert_eq!(runs.iter().map(|serial| serial.0).collect::<Vec<_>>(), [2, 64, 63, 1, 200]);
        assert_eq!(runs.lowest_priority(), Some(-1));
    }
}
