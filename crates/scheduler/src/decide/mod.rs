//! Decisions: functions of a [`View`] that give plans, and change nothing.

mod draft;
pub(crate) mod eligible;
pub(crate) mod filter;
mod ports;
mod score;
mod view;

pub(crate) use self::view::View;
