//! The only writer. A request, a report or a plan changes the books here, and gives changes to store and commands to send.
//!
//! A function that changes a job's tasks leaves the rest to [``], which its caller calls once it has
//! made all its changes.

mod filing;
mod holds;
mod kills;
mod outbox;
mod preparing;
mod state;
mod stopping;

pub use self::outbox::Effects;
pub(crate) use self::{
    state::State,
};
