//! Decisions: functions of a [`View`] that give plans, and change nothing.

pub(crate) mod admission;
mod draft;
pub(crate) mod eligible;
pub(crate) mod filter;
pub(crate) mod order;
mod ports;
mod score;
mod view;

pub(crate) use self::view::View;
