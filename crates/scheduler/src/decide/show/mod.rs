//! What callers are shown of the books.

mod hosts;
mod pools;
mod totals;
mod volumes;

pub(crate) use self::{
    hosts::{host, host_map, host_page, hosts},
    pools::pools,
    totals::{census, obstacle_to_kills},
    volumes::{user_of, volumes},
};
