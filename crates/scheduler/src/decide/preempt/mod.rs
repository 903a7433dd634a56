//! Taking back what a pool is due. Runs are evicted only where a waiting unit then fits.

mod clearing;
mod planner;
mod seating;

pub(crate) use self::{
    planner::{Planner, UNITS_A_STEP, judge, lines_to_judge},
    seating::Eviction,
};
