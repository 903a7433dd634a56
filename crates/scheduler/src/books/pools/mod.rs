//! The tree of pools: what each holds, what each waits for, and how the cluster is divided among them.

mod division;
mod entitlement;
mod meter;
mod owners;
mod pool;
mod shares;
mod tree;

pub(crate) use self::{division::Redivision, pool::Pool, tree::Pools};
