//! Reading this machine's clocks, and sleeping by the one that counts the time that passes.

use std::{
    fs, io,
    os::fd::OwnedFd,
    time::{Duration, SystemTime},
};

use keirin_model::clock::Reading;
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime, timerfd_create,
    timerfd_settime,
};
use tokio::io::{Interest, unix::AsyncFd};

/// A thread that is put aside between its reads of the two clocks would see a step that never was.
const LONGEST_READ: Duration = Duration::from_millis(20);

fn uptime() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

/// Both clocks at one moment.
pub(crate) fn read() -> Reading {
    loop {
        let before = uptime();
        let wall = SystemTime::now().into();
        let after = uptime();
        if after.saturating_sub(before) <= LONGEST_READ {
            return Reading { wall, uptime: keirin_model::Duration(after.as_millis() as u64) };
        }
    }
}

/// A name that two processes share only if their uptimes count from the same moment.
pub(crate) fn boot() -> Option<String> {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    // A container may have a time namespace, which shifts its uptime.
    let shifts = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let shift = shifts.lines().filter(|line| line.starts_with("boottime")).flat_map(str::split_whitespace);
    Some([id.trim()].into_iter().chain(shift).collect::<Vec<_>>().join(" "))
}

/// A timer that goes on while the machine is suspended, which tokio's own do not.
pub(crate) struct Alarm(AsyncFd<OwnedFd>);

impl Alarm {
    /// It belongs to the current runtime, which must have I/O enabled.
    pub(crate) fn new() -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        // Its successor is `unsafe`, only because not every type keeps its descriptor open. An `OwnedFd` does.
        #[allow(deprecated)]
        AsyncFd::with_interest(timer, Interest::READABLE).map(Self)
    }

    /// Waits until this much time has passed. Setting the timer forgets any earlier sleep that was cut short.
    pub(crate) async fn sleep(&mut self, length: Duration) {
        if self.try_to_sleep(length).await.is_err() {
            tokio::time::sleep(length).await;
        }
    }

    async fn try_to_sleep(&mut self, length: Duration) -> io::Result<()> {
        // A length of zero would switch the timer off.
        let it_value = length.max(Duration::from_nanos(1)).try_into().map_err(io::Error::other)?;
        let once = Itimerspec { it_value, it_interval: Timespec::default() };
        timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once)?;
        self.0.async_io(Interest::READABLE, |timer| Ok(rustix::io::read(timer, &mut [0; 8])?)).await.map(drop)
    }
}
