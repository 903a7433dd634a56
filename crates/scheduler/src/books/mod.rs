//! What is true now. Each book owns its state behind private fields, and imports no other book.

pub(crate) mod brakes;
pub(crate) mod clocks;
pub(crate) mod engines;
pub(crate) mod failures;
pub(crate) mod holds;
pub(crate) mod hosts;
pub(crate) mod jobs;
pub(crate) mod pools;
pub(crate) mod runs;
pub(crate) mod secrets;
pub(crate) mod shapes;
pub(crate) mod volumes;

/// All the books.
pub(crate) struct Books {
    pub(crate) brakes: brakes::Brakes,
    pub(crate) clocks: clocks::Clocks,
    pub(crate) engines: engines::Engines,
    pub(crate) failures: failures::Failures,
    pub(crate) holds: holds::Holds,
    pub(crate) hosts: hosts::Hosts,
    pub(crate) jobs: jobs::Jobs,
    pub(crate) pools: pools::Pools,
    pub(crate) runs: runs::Runs,
    pub(crate) secrets: secrets::Secrets,
    pub(crate) shapes: shapes::Shapes,
    pub(crate) volumes: volumes::VolumeBook,
}
