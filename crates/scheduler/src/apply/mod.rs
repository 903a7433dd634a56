//! The only writer. A request, a report or a plan changes the books here, and gives changes to store and commands to send.
//!
//! A function that changes a job's tasks leaves the rest to [`settle::job_changed`], which its caller calls once it has
//! made all its changes.

mod daemons;
mod ending;
mod engines;
mod filing;
mod holds;
mod hosts;
mod kills;
mod launch;
mod outbox;
mod pools;
mod preparing;
mod reports;
mod rollout;
mod settle;
mod state;
mod stopping;
mod tending;
mod volumes;

pub use self::outbox::Effects;
pub(crate) use self::{
    engines::withdraw_demand,
    state::State,
};
