//! Where a job's runs are, by the label that it spreads over.

use std::collections::BTreeMap;

/// How many of a job's runs are on hosts with each value of a label.
#[derive(Clone, Default)]
pub(crate) struct Domains {
    runs: BTreeMap<String, u32>,
    /// How many values have each number of runs.
    tally: BTreeMap<u32, u32>,
}

impl Domains {
    pub(crate) const fn new() -> Self {
        Self { runs: BTreeMap::new(), tally: BTreeMap::new() }
    }

    pub(crate) fn runs_in(&self, value: &str) -> u32 {
        self.runs.get(value).copied().unwrap_or(0)
    }

    /// How many runs the emptiest domain has, where the label has this many values in the cluster.
    pub(crate) fn fewest(&self, values: usize) -> u32 {
        self.tally.keys().next().copied().filter(|_| self.runs.len() >= values).unwrap_or(0)
    }

    pub(crate) fn count(&mut self, value: &str, change: i32) {
        let after = self.runs_in(value).checked_add_signed(change).expect("a run is counted before it ends");
        match self.runs.get_mut(value).map(|runs| std::mem::replace(runs, after)) {
            Some(before) if self.tally[&before] == 1 => _ = self.tally.remove(&before),
            Some(before) => _ = self.tally.entry(before).and_modify(|values| *values -= 1),
            None => _ = self.runs.insert(value.to_owned(), after),
        }
        *self.tally.entry(after).or_default() += 1;
    }
}
