//! Passing over the ports of an engine's range that other programs hold.

use std::{collections::BTreeSet, io::ErrorKind, net::SocketAddr};

use keirin_model::{PortName, PortSet, PortSpan, engine::Launch};
use procfs::net::TcpState;
use tokio::net::TcpSocket;

pub(crate) struct Ports {
    range: PortSpan,
    /// Our own runs' may be among them, which does no harm: the scheduler would not hand those out either.
    taken: BTreeSet<u16>,
}

impl Ports {
    pub(crate) fn new(range: PortSpan) -> Self {
        let mut ports = Self { range, taken: BTreeSet::new() };
        ports.add_listeners();
        ports
    }

    fn add_listeners(&mut self) {
        let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
        let listening =
            sockets.filter(|socket| socket.state == TcpState::Listen).map(|socket| socket.local_address.port());
        self.taken.extend(listening.filter(|&port| self.range.0.contains(&port.into())));
    }

    /// Those that can be handed out.
    pub(crate) fn free(&self) -> PortSet {
        let mut free = PortSet::from_iter([self.range.0.clone()]);
        self.taken.iter().map(|&port| u32::from(port)).for_each(|port| free.remove(port..port + 1));
        free
    }

    pub(crate) fn any_are_taken(&self) -> bool {
        !self.taken.is_empty()
    }

    pub(crate) fn take_back_freed(&mut self) {
        self.taken.retain(|&port| is_taken(port));
    }

    /// Fails with the cause if a port that was chosen for the run cannot be had. A job that fixes a number has no other.
    pub(crate) fn check(&mut self, launch: &Launch) -> Result<(), String> {
        let is_fixed =
            |name: &PortName| launch.job.spec.ports.iter().any(|port| port.name == *name && port.number.is_some());
        let chosen = launch.ports.iter().filter(|port| !is_fixed(&port.name)).flat_map(|port| port.range());
        let taken: Vec<_> = chosen.filter_map(|port| u16::try_from(port).ok()).filter(|&port| is_taken(port)).collect();
        let Some(&first) = taken.first() else { return Ok(()) };
        self.taken.extend(taken);
        self.add_listeners();
        Err(format!("another program has port {first}, so it will be given another"))
    }
}

/// The trial only binds, and never listens. As servers do, it ignores connections that are closing.
fn is_taken(port: u16) -> bool {
    let trials = [
        (TcpSocket::new_v4(), SocketAddr::from(([0u8; 4], port))),
        (TcpSocket::new_v6(), SocketAddr::from(([0u8; 16], port))),
    ];
    trials.into_iter().any(|(socket, address)| {
        let bound = socket.and_then(|socket| socket.set_reuseaddr(true).and_then(|()| socket.bind(address)));
        bound.is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    })
}
