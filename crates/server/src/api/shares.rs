//! An equal allowance of something for each caller, so that the one who uses it up is the only one to wait.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A semaphore for each name, which exists only while some of it is taken or awaited.
pub(super) struct Shares {
    size: usize,
    by_name: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Shares {
    pub(super) fn new(size: usize) -> Self {
        Self { size, by_name: Mutex::default() }
    }

    fn of(&self, name: &str) -> Arc<Semaphore> {
        let mut by_name = self.by_name.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(share) = by_name.get(name).and_then(Weak::upgrade) {
            return share;
        }
        if by_name.len() == by_name.capacity() {
            by_name.retain(|_, share| share.strong_count() > 0);
        }
        let share = Arc::new(Semaphore::new(self.size));
        by_name.insert(name.to_owned(), Arc::downgrade(&share));
        share
    }

    /// Waits until one of this name's share is free.
    pub(super) async fn take_one(&self, name: &str) -> OwnedSemaphorePermit {
        self.of(name).acquire_owned().await.expect("a share is never closed")
    }

    /// `None` if so much is not free. More than a whole share counts as a whole share.
    pub(super) fn try_take(&self, name: &str, amount: usize) -> Option<OwnedSemaphorePermit> {
        self.of(name).try_acquire_many_owned(amount.min(self.size) as u32).ok()
    }
}
