//! What is true now. Each book owns its state behind private fields, and imports no other book.

pub(crate) mod brakes;
pub(crate) mod clocks;
pub(crate) mod engines;
pub(crate) mod failures;
pub(crate) mod holds;
pub(crate) mod hosts;
pub(crate) mod pools;
pub(crate) mod runs;
pub(crate) mod secrets;
pub(crate) mod shapes;
pub(crate) mod volumes;
