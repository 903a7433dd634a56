//! A run's place in its gang, in the terms of PyTorch's launcher.
//!
//! A script written for `torchrun` takes device number `LOCAL_RANK` of those that it sees. Lightning does too, and
//! expects every node to have as many ranks as every other. So a gang with GPUs is one "node" if its ranks are on one
//! host and can be shown each other's devices. Otherwise each rank is a node by itself.

use std::{collections::BTreeMap, sync::Arc};

/// Linux would refuse to start a process with the list of a very large gang.
const LONGEST_PEERS: usize = 127 << 10;

/// All that [`Rank::variables`] may set.
pub(super) const GANG_VARIABLES: [&str; 11] = [
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "LOCAL_WORLD_SIZE",
    "GROUP_RANK",
    "NODE_RANK",
    "GROUP_WORLD_SIZE",
    "MASTER_ADDR",
    "MASTER_PORT",
    "TORCHELASTIC_RUN_ID",
    "KEIRIN_PEERS",
];

/// What all the runs of a gang are told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peers {
    /// How many there are.
    pub count: usize,
    nodes: usize,
    /// Their hosts' addresses in order of rank, joined by commas.
    addresses: String,
    /// A port that is kept for the first of them.
    master_port: u16,
}

/// One run's place in its gang.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    /// All of them.
    pub peers: Arc<Peers>,
    global: usize,
    local: usize,
    node: Arc<Node>,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Node {
    rank: usize,
    size: usize,
    /// The device of each of its ranks, if they see each other's.
    gpus: Vec<u32>,
}

/// What ranks are worked out from: one for each run of a gang, in order.
pub struct Member<'a, Host> {
    /// Equal for the members that are on one host.
    pub host: Host,
    /// Where the others reach it.
    pub address: &'a str,
    /// What it has of its host's GPUs.
    pub gpus: MemberGpus,
}

/// What a member of a gang has of its host's GPUs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemberGpus {
    /// Nothing.
    None,
    /// This one whole device, which the other members on the host can be shown.
    Shown(u32),
    /// Devices that only it sees, as in a container, or anything else than one whole device.
    Private,
}

impl Rank {
    /// The rank of each member.
    pub fn of_all<Host: Ord + Copy>(members: &[Member<Host>], master_port: u16) -> Vec<Self> {
        let node_of_each = node_of_each(members);
        let mut nodes: Vec<Node> = Vec::new();
        let mut locals = Vec::with_capacity(members.len());
        for (member, &rank) in members.iter().zip(&node_of_each) {
            if rank == nodes.len() {
                nodes.push(Node { rank, ..Node::default() });
            }
            locals.push(nodes[rank].size);
            nodes[rank].size += 1;
            if let MemberGpus::Shown(device) = member.gpus {
                nodes[rank].gpus.push(device);
            }
        }
        let addresses = members.iter().map(|member| member.address).collect::<Vec<_>>().join(",");
        let peers = Arc::new(Peers { count: members.len(), nodes: nodes.len(), addresses, master_port });
        let nodes: Vec<_> = nodes.into_iter().map(Arc::new).collect();
        let rank = |global: usize| Self {
            peers: peers.clone(),
            global,
            local: locals[global],
            node: nodes[node_of_each[global]].clone(),
        };
        (0..members.len()).map(rank).collect()
    }

    /// The devices of its node in order of local rank, if it is shown them.
    pub(super) fn node_gpus(&self) -> Option<&[u32]> {
        Some(&self.node.gpus[..]).filter(|gpus| !gpus.is_empty())
    }

    pub(super) fn variables(&self, job: crate::JobId) -> impl Iterator<Item = (String, String)> {
        let Peers { count, nodes, addresses, master_port } = &*self.peers;
        let values = [
            self.global.to_string(),
            self.local.to_string(),
            count.to_string(),
            self.node.size.to_string(),
            self.node.rank.to_string(),
            self.node.rank.to_string(),
            nodes.to_string(),
            addresses.split(',').next().unwrap_or_default().to_owned(),
            master_port.to_string(),
            // By this, libraries know that the ranks have been started for them, and take `RANK` as it is.
            job.to_string(),
        ];
        let list = (addresses.len() < LONGEST_PEERS).then(|| addresses.clone());
        GANG_VARIABLES.into_iter().map(str::to_owned).zip(values.into_iter().chain(list))
    }
}

/// Nodes are numbered in the order of their first members.
fn node_of_each<Host: Ord + Copy>(members: &[Member<Host>]) -> Vec<usize> {
    if members.iter().all(|member| member.gpus == MemberGpus::None) {
        let mut by_host = BTreeMap::new();
        let node_of = |member: &Member<Host>| {
            let next = by_host.len();
            *by_host.entry(member.host).or_insert(next)
        };
        return members.iter().map(node_of).collect();
    }
    let is_shown =
        |member: &Member<Host>| matches!(member.gpus, MemberGpus::Shown(_)) && member.host == members[0].host;
    if members.iter().all(is_shown) { vec![0; members.len()] } else { (0..members.len()).collect() }
}
