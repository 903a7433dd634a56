//! What is worth looking at: waiting lines, hosts that have gained room, pools that may be owed some, and deadlines.
//!
//! None of it is stored, and all of it follows from the books. The applier says what has happened with a [`Change`], and
//! [`Agenda::note`] is the one place that says what each change may have made possible.

mod changes;
mod deadlines;
mod gains;
mod line;
mod queue;
mod reclaims;
mod sleepers;
mod tier;
mod timers;
mod waste;

pub(crate) use self::{
    changes::{Agenda, Change},
    line::{Eligible, Line, LineState},
    reclaims::Verdict,
    timers::Timer,
    waste::Waste,
};
