//! The machines: what engines report of them, what operators have said of them, and what runs hold on them.

mod cohorts;
mod host;
mod load;
mod settings;

pub(crate) use self::{
    cohorts::{Cohort, Cohorts},
    host::{Drain, Host, Quarantine},
    load::Load,
    settings::DrainKey,
};
