//! How far the commits are durable, so that a read of the store need not queue behind the scheduler's work.
//!
//! Commits are numbered from 1. A read cannot have seen a commit that began after it ended. So it may be shown once
//! the last commit that had begun by then is released: synced, with its events and replies sent.

use std::{
    sync::{
        Condvar, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Watermark {
    begun: AtomicU64,
    /// The last commit that somebody waits for.
    awaited: Mutex<u64>,
    awaited_rose: Condvar,
    /// The last commit that is released, or `None` while no pipeline runs.
    released: watch::Sender<Option<u64>>,
}

/// Held by whoever releases commits. Dropping it tells those who wait that no more will be.
pub(crate) struct Releaser<'a>(&'a Watermark);

impl Watermark {
    /// All that is in the store must be durable.
    pub(crate) fn releaser(&self) -> Releaser<'_> {
        self.released.send_replace(Some(self.last_begun()));
        Releaser(self)
    }

    pub(crate) fn begin_commit(&self) {
        self.begun.fetch_add(1, SeqCst);
    }

    pub(crate) fn last_begun(&self) -> u64 {
        self.begun.load(SeqCst)
    }

    /// Asks that the sync of this commit, and of those before it, not be put off.
    pub(crate) fn hurry(&self, commit: u64) {
        let mut awaited = self.awaited.lock().unwrap_or_else(PoisonError::into_inner);
        if commit > *awaited {
            *awaited = commit;
            self.awaited_rose.notify_one();
        }
    }

    /// Waits until all that a read may have seen so far is durable. False if no pipeline is there to see to that.
    pub(crate) async fn settle(&self) -> bool {
        let commit = self.last_begun();
        self.hurry(commit);
        let mut released = self.released.subscribe();
        let reached = released.wait_for(|released| released.is_none_or(|released| released >= commit)).await;
        reached.is_ok_and(|released| released.is_some())
    }
}

impl Releaser<'_> {
    /// Blocks until somebody waits for this commit or a later one, but for no longer than `most`.
    pub(crate) fn put_off(&self, commit: u64, most: Duration) {
        let awaited = self.0.awaited.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.0.awaited_rose.wait_timeout_while(awaited, most, |awaited| *awaited < commit));
    }

    pub(crate) fn release(&self, commit: u64) {
        self.0.released.send_replace(Some(commit));
    }
}

impl Drop for Releaser<'_> {
    fn drop(&mut self) {
        self.0.released.send_replace(None);
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::{Pin, pin},
        task::{Context, Poll, Waker},
    };

    use super::*;

    fn poll(read: Pin<&mut impl Future<Output = bool>>) -> Poll<bool> {
        read.poll(&mut Context::from_waker(Waker::noop()))
    }

    #[test]
    fn a_read_waits_for_the_commits_that_had_begun_and_for_no_later_one() {
        let watermark = Watermark::default();
        let releaser = watermark.releaser();
        assert_eq!(poll(pin!(watermark.settle())), Poll::Ready(true));

        watermark.begin_commit();
        watermark.begin_commit();
        let mut read = pin!(watermark.settle());
        assert!(poll(read.as_mut()).is_pending());
        // The read has hurried the sync, or this would not return.
        releaser.put_off(1, Duration::from_secs(3600));
        watermark.begin_commit();
        releaser.release(1);
        assert!(poll(read.as_mut()).is_pending());
        releaser.release(2);
        assert_eq!(poll(read), Poll::Ready(true));
    }

    #[test]
    fn a_read_is_told_when_its_commit_will_never_be_released() {
        let watermark = Watermark::default();
        let releaser = watermark.releaser();
        watermark.begin_commit();
        let mut read = pin!(watermark.settle());
        assert!(poll(read.as_mut()).is_pending());
        drop(releaser);
        assert_eq!(poll(read), Poll::Ready(false));
    }
}
