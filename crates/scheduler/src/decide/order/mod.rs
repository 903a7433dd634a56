//! Whose turn it is. This is the one fairness policy, and it has two measures.
//!
//! A pool's [`Claim`](crate::terms::Claim) to a unit says whether the unit is within its reservation, within its
//! entitlement, or borrowed. Its [`Level`](crate::terms::Level) is what it holds for its share. A better claim goes
//! first, and between equal claims the lower level does.
//!
//! `queue` applies that to free room, `holds` to room that is being gathered, and `evictions` to room that is in use.

mod evictions;
mod holds;
mod queue;

pub(super) use self::{
    evictions::{
        Cost, Spent, are_alike, casualties, cost_of_evicting, is_too_young, may_evict, may_lose, victim_pools,
    },
    holds::{binds, binds_all_other_pools, deserves_hold, would_bind},
    queue::{STARVING_AFTER, first_of, is_behind_at, is_starving},
};
pub(crate) use self::{
    evictions::{Grounds, VictimPools, grounds, is_behind_in_share, next_ripening},
    queue::{goes_before, place_at, standing, streak},
};
