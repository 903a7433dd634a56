//! Where a task can go.

mod contest;
mod mix;
mod packing;
mod ports;
mod possible;
mod search;
mod shape;
mod spread;
mod unit;
mod wishes;

pub(crate) use self::{
    mix::Mix,
    packing::{Bin, Unpacked, enough_bins, pack},
    search::Seat,
    shape::{Misfit, Shape, has_all, has_any},
    spread::Spread,
    unit::{Unit, master_port},
    wishes::Welcomes,
};
