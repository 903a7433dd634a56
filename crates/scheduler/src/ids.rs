//! Typed ids. The dense ones are places in a list, so that looking one up needs no search.

macro_rules! dense_ids {
    ($($(#[$comment:meta])* $name:ident,)*) => {$(
        $(#[$comment])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub(crate) u32);

        impl $name {
            pub(crate) fn at(index: usize) -> Self {
                Self(index as u32)
            }

            pub(crate) fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

dense_ids! {
    /// The id of a host that was forgotten is given to the next new one.
    HostId,
    /// Hosts that are searched together. The first groups are the engines' own, and the rest are cohorts.
    Group,
    /// A pool's id is higher than its parent's.
    PoolId,
    /// The id of a line that has emptied is given to the next new one.
    LineId,
}

/// The pool that stands for the whole cluster.
pub(crate) const ROOT: PoolId = PoolId(0);

/// Older holds have lower ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct HoldId(pub(crate) u64);

/// A run's serial number. Later runs have higher ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Serial(pub(crate) u64);

impl From<keirin_model::RunId> for Serial {
    fn from(run: keirin_model::RunId) -> Self {
        Self(run.serial)
    }
}
