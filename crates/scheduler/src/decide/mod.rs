//! Decisions: functions of a [`View`] that give plans, and change nothing.

pub(crate) mod admission;
pub(crate) mod backfill;
pub(crate) mod broken_hosts;
mod draft;
pub(crate) mod eligible;
pub(crate) mod filter;
pub(crate) mod forecast;
mod gang;
mod later;
pub(crate) mod now;
pub(crate) mod order;
mod packing;
mod ports;
pub(crate) mod preempt;
pub(crate) mod room;
mod score;
mod select;
mod view;
pub(crate) mod waking;

pub(crate) use self::view::View;
