//! Who held what, in totals that outlive the jobs.
//!
//! The commit that ends a run also appends it to the `recent` runs, which costs one row for the whole commit. Later,
//! `totals` moves all but the newest of those into sums for each week, day and hour. A `report` adds up the totals, the
//! recent runs and the live runs of one snapshot, so it finds each run once.

mod accounts;
mod backlog;
mod recent;
mod report;
mod span;
mod sums;
mod totals;

pub(crate) use self::{accounts::Accounts, recent::record_ends};
