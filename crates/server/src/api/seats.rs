//! Which token each TCP connection belongs to, so that no token takes them all.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

/// A token may have this many connections for each one that it leaves free. So one token can take four fifths of them,
/// a second four fifths of the rest, and so on.
const HELD_FOR_EACH_FREE: u32 = 4;

pub(super) struct Seats {
    limit: u32,
    by_token: Mutex<HashMap<Arc<str>, u32>>,
}

/// Goes with each request of one connection. The connection counts for the token that used it last, until it closes.
#[derive(Clone, Default)]
pub(crate) struct Seat(Arc<Mutex<Option<Claim>>>);

struct Claim {
    seats: Arc<Seats>,
    token: Arc<str>,
}

impl Seats {
    pub(super) fn new(limit: u32) -> Self {
        Self { limit, by_token: Mutex::default() }
    }

    fn claim(self: &Arc<Self>, token: &Arc<str>) -> Option<Claim> {
        let mut by_token = self.by_token.lock().unwrap_or_else(PoisonError::into_inner);
        let left_free = self.limit.saturating_sub(by_token.values().sum::<u32>() + 1);
        let held = by_token.entry(token.clone()).or_default();
        if *held > 0 && *held >= left_free.saturating_mul(HELD_FOR_EACH_FREE) {
            return None;
        }
        *held += 1;
        Some(Claim { seats: self.clone(), token: token.clone() })
    }
}

impl Seat {
    /// False if the token has its share already.
    pub(super) fn claim(&self, seats: &Arc<Seats>, token: &Arc<str>) -> bool {
        let mut claim = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A proxy sends the requests of many tokens over one connection.
        claim.take_if(|claim| claim.token != *token);
        if claim.is_none() {
            *claim = seats.claim(token);
        }
        claim.is_some()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut by_token = self.seats.by_token.lock().unwrap_or_else(PoisonError::into_inner);
        match by_token.get_mut(&self.token) {
            Some(held) if *held > 1 => *held -= 1,
            _ => drop(by_token.remove(&self.token)),
        }
    }
}
