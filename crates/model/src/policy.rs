//! What operators decide for the whole cluster.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Duration, FairBy, word};

/// The part of the config that the scheduler follows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// How fast it may act.
    pub rate_limits: RateLimits,
    /// When it evicts.
    pub preemption: Preemption,
    /// Whether past use counts.
    pub fairness: Fairness,
    /// Who takes turns in pools that do not say.
    pub fair_by: FairBy,
    /// Engines that are, or are not, open to those who are no admins, whatever they say of themselves.
    pub submitters: std::collections::BTreeMap<crate::Name, bool>,
}

/// When runs are evicted for others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map such as {delay: 30s}")]
pub struct Preemption {
    /// How long a pool goes without what is its due before anything is evicted for it.
    pub delay: Duration,
    /// What runs are evicted for. If it is left out, that is all, or with `multi_user` only reservations.
    #[serde(rename = "for")]
    pub evict_for: Option<EvictFor>,
}

/// What runs are evicted for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum EvictFor {
    /// Shares too.
    #[default]
    All,
    /// Pools' reservations, and what pools ask for themselves with `preempt_lower`.
    Reservations,
    /// No run is ever evicted.
    Nothing,
}

word!(EvictFor, "something to evict for");

/// Whether past use counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map such as {half_life: 7d}")]
pub struct Fairness {
    /// After this long, use counts half. With 0 it is forgotten at once, as it is by default without `multi_user`.
    pub half_life: Option<Duration>,
}

impl Default for Preemption {
    fn default() -> Self {
        Self { delay: Duration::seconds(30), evict_for: None }
    }
}

/// How fast the scheduler may act, over all engines. What is left out has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map such as {launches: {rate: 100, burst: 200}}")]
pub struct RateLimits {
    /// A launch is all that is given to one host at one moment.
    pub launches: Option<RateLimit>,
    /// One for each run.
    pub kills: Option<RateLimit>,
    /// One for each run that has outlived its kill.
    pub shutdowns: Option<RateLimit>,
}

/// A token bucket.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map such as {rate: 100, burst: 200}")]
pub struct RateLimit {
    /// Tokens a second. 0 or less means no limit.
    pub rate: f64,
    /// The most tokens that it holds; by default, one second's. 0 or less means no limit.
    pub burst: Option<i32>,
}

/// Something that an operator can put a stop to.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Lock {
    /// Ending runs, for whatever reason.
    Kills,
    /// Starting runs.
    Launches,
}

word!(Lock, "something that can be locked");

/// What is locked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Locks {
    /// Runs that are to stop go on until this is lifted.
    pub kills: bool,
    /// Tasks wait until this is lifted.
    pub launches: bool,
}
