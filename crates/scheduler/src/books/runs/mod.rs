//! Live runs, from their launch to their end.

mod evictable;
mod run;
mod table;

pub(crate) use self::{run::Run, table::Runs};
