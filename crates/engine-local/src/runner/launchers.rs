//! The runner's side of its [launchers](super::launcher). It never waits for one, since its user can stop it.

use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant, SystemTime},
};

use keirin_model::UnixUser;
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType, recv, socketpair};

use super::{
    launcher::{LARGEST_REPLY, Reply, header},
    runs::Key,
};
use crate::{
    descriptors,
    user::{self, Duty},
};

/// How long a launcher takes orders. It has its user's groups as they were when it started.
const LIFETIME: Duration = Duration::from_secs(5);

pub(super) struct Launchers {
    /// All of them reply through this one socket, whose other end is `outlet`.
    replies: OwnedFd,
    outlet: OwnedFd,
    /// The one that takes each user's orders. Dropping it makes it exit, once it has carried out those that it has.
    open: HashMap<UnixUser, Open>,
    /// Each that has not been reaped, by process id, with the runs whose leaders' exits it has yet to report.
    runs: HashMap<i32, BTreeSet<Key>>,
}

struct Open {
    pid: i32,
    orders: OwnedFd,
    closes: Instant,
    accounts_changed: [Option<SystemTime>; 2],
}

fn packet_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

/// With this, a change to a local account holds for the very next run.
fn accounts_changed() -> [Option<SystemTime>; 2] {
    ["/etc/passwd", "/etc/group"].map(|path| fs::metadata(path).and_then(|file| file.modified()).ok())
}

impl Launchers {
    pub(super) fn new() -> io::Result<Self> {
        let (replies, outlet) = packet_pair()?;
        Ok(Self { replies, outlet, open: HashMap::new(), runs: HashMap::new() })
    }

    /// Gives the id of the launcher that has taken the order.
    pub(super) fn order(&mut self, user: &UnixUser, key: Key, files: &[BorrowedFd]) -> io::Result<i32> {
        let send = |open: &Open| descriptors::send(&open.orders, &header(key, files.len()), files).map(|()| open.pid);
        let accounts_changed = accounts_changed();
        let current = self.open.get(user).filter(|open| open.accounts_changed == accounts_changed);
        // One that has died, or has too many orders waiting, is replaced.
        let pid = match current.map(send) {
            Some(Ok(pid)) => pid,
            _ => {
                let fresh = self.start(user, accounts_changed)?;
                send(self.open.entry(user.clone()).insert_entry(fresh).get())?
            }
        };
        self.runs.entry(pid).or_default().insert(key);
        Ok(pid)
    }

    fn start(&mut self, user: &UnixUser, accounts_changed: [Option<SystemTime>; 2]) -> io::Result<Open> {
        let (orders, ordered) = packet_pair()?;
        rustix::io::ioctl_fionbio(&orders, true)?;
        let mut command = user::command(user, &Duty::Launcher);
        let pid = command.stdin(ordered).stdout(self.outlet.try_clone()?).spawn()?.id() as i32;
        self.runs.insert(pid, BTreeSet::new());
        Ok(Open { pid, orders, closes: Instant::now() + LIFETIME, accounts_changed })
    }

    pub(super) fn next_reply(&self) -> Option<Reply> {
        let mut packet = [0; LARGEST_REPLY];
        let (length, _) = recv(&self.replies, &mut packet, RecvFlags::DONTWAIT).ok()?;
        serde_json::from_slice(&packet[..length]).ok()
    }

    /// It has said how this run's leader ended, or that there is none.
    pub(super) fn release(&mut self, launcher: i32, key: Key) {
        self.runs.entry(launcher).and_modify(|runs| _ = runs.remove(&key));
    }

    pub(super) fn has(&self, pid: i32) -> bool {
        self.runs.contains_key(&pid)
    }

    /// For one that has exited. Gives the runs that it still had, in the order in which it got them.
    pub(super) fn remove(&mut self, pid: i32) -> BTreeSet<Key> {
        self.open.retain(|_, open| open.pid != pid);
        self.runs.remove(&pid).unwrap_or_default()
    }

    pub(super) fn open_files(&self) -> usize {
        self.open.len()
    }

    pub(super) fn next_closing(&self) -> Option<Instant> {
        self.open.values().map(|open| open.closes).min()
    }

    pub(super) fn close_old(&mut self, now: Instant) {
        self.open.retain(|_, open| open.closes > now);
    }
}

/// It is readable when a reply waits.
impl AsFd for Launchers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.replies.as_fd()
    }
}
