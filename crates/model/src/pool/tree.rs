//! A whole set of pools, and the sums that must hold in it.

use std::collections::BTreeMap;

use super::{MAX_POOLS, PoolSpec};
use crate::{PoolPath, Resource, Resources};

/// Pools with their parents filled in. In the order of their paths, each comes after its parent.
pub struct PoolTree(BTreeMap<PoolPath, Node>);

struct Node {
    spec: PoolSpec,
    /// What its children reserve together.
    below: Resources,
}

/// A sum that does not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeProblem {
    /// Where.
    pub pool: PoolPath,
    /// Which of that pool's keys is at fault.
    pub key: &'static str,
    /// The figures, and the fix.
    pub message: String,
}

impl Node {
    fn reservation(&self) -> Resources {
        self.spec.reservation.or(self.below)
    }
}

impl PoolTree {
    /// Of two with one path, the later counts.
    pub fn new(specs: impl IntoIterator<Item = PoolSpec>) -> Self {
        let mut nodes = BTreeMap::new();
        for spec in specs {
            let mut parent = spec.path.parent();
            nodes.insert(spec.path.clone(), Node { spec, below: Resources::ZERO });
            while let Some(path) = parent.filter(|path| !nodes.contains_key(path)) {
                parent = path.parent();
                nodes.insert(path.clone(), Node { spec: PoolSpec::new(path), below: Resources::ZERO });
            }
        }
        for path in nodes.keys().rev().cloned().collect::<Vec<_>>() {
            let reservation = nodes[&path].reservation();
            if let Some(parent) = path.parent().and_then(|parent| nodes.get_mut(&parent)) {
                parent.below += reservation;
            }
        }
        Self(nodes)
    }

    /// Each pool, the root first, with all that it reserves.
    pub fn pools(&self) -> impl Iterator<Item = (&PoolSpec, Resources)> {
        self.0.values().map(|node| (&node.spec, node.reservation()))
    }

    /// What the pools below the root reserve together.
    pub fn reserved(&self) -> Resources {
        self.0.values().next().map_or(Resources::ZERO, |root| root.below)
    }

    /// `a + b + c = sum`, over the children of `parent`.
    pub fn show_sum(&self, parent: &PoolPath, resource: Resource) -> String {
        const MOST_SHOWN: usize = 8;
        let is_term = |(pool, reserved): &(&PoolSpec, Resources)| {
            reserved[resource] > 0 && pool.path.parent().as_ref() == Some(parent)
        };
        let terms = self
            .pools()
            .filter(is_term)
            .map(|(pool, reserved)| format!("{} ({})", resource.show(reserved[resource]), pool.path));
        let mut terms: Vec<_> = terms.take(MOST_SHOWN + 1).collect();
        terms.iter_mut().skip(MOST_SHOWN).for_each(|term| *term = "…".to_owned());
        format!("{} = {} {resource}", terms.join(" + "), resource.show(self.0[parent].below[resource]))
    }

    /// The first few sums that do not hold.
    pub fn problems(&self) -> Vec<TreeProblem> {
        if self.0.len() > MAX_POOLS {
            return vec![TreeProblem {
                pool: PoolPath::root(),
                key: "path",
                message: format!("a cluster has at most {MAX_POOLS} pools"),
            }];
        }
        let each = self.0.values().flat_map(|node| Resource::FIRM.map(|resource| (node, resource)));
        let sums = each.filter_map(|(node, resource)| self.problem(node, resource));
        sums.chain(self.0.keys().filter_map(|child| self.caps_owners_of_parent(child))).take(10).collect()
    }

    /// Owners are counted in the pools that their jobs are in.
    fn caps_owners_of_parent(&self, child: &PoolPath) -> Option<TreeProblem> {
        let pool = child.parent().filter(|parent| self.0[parent].spec.per_owner.is_some())?;
        let message =
            format!("{pool} has `per_owner`, but its jobs go in pools below it, such as {child}; give it to those");
        Some(TreeProblem { pool, key: "per_owner", message })
    }

    fn problem(&self, node: &Node, resource: Resource) -> Option<TreeProblem> {
        let path = &node.spec.path;
        let limit_of =
            |node: &Node| Some(node.spec.limit.or(Resources::MAX)[resource]).filter(|&limit| limit < u64::MAX);
        let show = |amount| format!("{} {resource}", resource.show(amount));
        let reserved = node.reservation()[resource];
        let (key, message) = match limit_of(node) {
            _ if node.below[resource] > reserved => {
                let sum = self.show_sum(path, resource);
                (
                    "reservation",
                    format!(
                        "{path} reserves {}, but its children reserve {sum}; raise its reservation or lower theirs",
                        show(reserved)
                    ),
                )
            }
            Some(limit) if reserved > limit => {
                let what = if node.below[resource] == reserved {
                    format!("its children reserve {}", self.show_sum(path, resource))
                } else {
                    format!("reserves {}", show(reserved))
                };
                (
                    "limit",
                    format!(
                        "{path} is limited to {}, but {what}; raise the limit or lower the reservation",
                        show(limit)
                    ),
                )
            }
            Some(limit) => {
                let mut ancestors = std::iter::successors(path.parent(), PoolPath::parent);
                let (above, most) = ancestors
                    .find_map(|above| limit_of(&self.0[&above]).map(|most| (above, most)))
                    .filter(|&(_, most)| limit > most)?;
                (
                    "limit",
                    format!(
                        "{path} is limited to {}, which is above the {} of {above}; lower it",
                        show(limit),
                        show(most)
                    ),
                )
            }
            None => return None,
        };
        Some(TreeProblem { pool: path.clone(), key, message })
    }
}
