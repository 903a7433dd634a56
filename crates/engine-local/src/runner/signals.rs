//! The signals that the runner heeds.

use std::{
    io::{self, Read},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

use crate::cgroup::END_SIGNAL;

/// It is readable when a signal has come.
pub(super) struct Signals {
    wakes: UnixStream,
    waker: UnixStream,
    end: Arc<AtomicBool>,
    quit: Arc<AtomicBool>,
    hang_up: Arc<AtomicBool>,
}

impl Signals {
    /// A signal that is caught here, even one that was ignored, has its usual effect in the runs.
    pub(super) fn catch() -> io::Result<Self> {
        let (wakes, waker) = UnixStream::pair()?;
        wakes.set_nonblocking(true)?;
        let [end, quit, hang_up] = <[Arc<AtomicBool>; 3]>::default();
        for (signal, flag) in
            [(SIGTERM, &end), (END_SIGNAL, &end), (SIGINT, &quit), (SIGQUIT, &quit), (SIGHUP, &hang_up)]
        {
            signal_hook::flag::register(signal, Arc::clone(flag))?;
        }
        for signal in [SIGTERM, END_SIGNAL, SIGINT, SIGQUIT, SIGHUP, SIGCHLD, SIGXFSZ] {
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        Ok(Self { wakes, waker, end, quit, hang_up })
    }

    /// Writing to it wakes the runner as a signal does.
    pub(super) fn waker(&self) -> io::Result<UnixStream> {
        self.waker.try_clone()
    }

    pub(super) fn drain(&self) {
        let _ = (&self.wakes).read(&mut [0; 256]);
    }

    /// As at a shutdown: runs are to get their grace periods.
    pub(super) fn take_end(&self) -> bool {
        self.end.swap(false, Ordering::Relaxed)
    }

    /// Runs are to be killed at once.
    pub(super) fn take_quit(&self) -> bool {
        self.quit.swap(false, Ordering::Relaxed)
    }

    /// A server has found no socket, and asks for a new one.
    pub(super) fn take_hang_up(&self) -> bool {
        self.hang_up.swap(false, Ordering::Relaxed)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakes.as_fd()
    }
}
