//! What a pool asks of the people who use it: whose turn it is, and how much each may have.

use std::fmt;

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Amounts, Problem, Time, word};

/// Who takes turns within a pool.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum FairBy {
    /// Nobody: its jobs go by priority, and then by arrival.
    #[default]
    None,
    /// The owners of its jobs. Priority orders only an owner's own jobs.
    Owner,
}

word!(FairBy, "something to be fair by");

/// Caps for each owner in a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "a map such as {limit: {gpu: 4}, max_running: 50}")]
#[non_exhaustive]
pub struct PerOwner {
    /// The most that one owner may hold.
    pub limit: Amounts,
    /// The most tasks that one owner may have running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
}

/// A number of hours for which one core or one GPU is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Hours(pub f64);

/// What is no number is refused before it is ever compared.
impl Eq for Hours {}

impl fmt::Display for Hours {
    /// With two decimals, or more where that would read as none.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let scale = if self.0 < 0.1 { 1e5 } else { 1e2 };
        write!(formatter, "{}", (self.0 * scale).round() / scale)
    }
}

/// How much a pool may use in each period. Once either figure is spent, nothing new starts in it until the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as {gpu_hours: 1000, per: month}")]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Budget {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_hours: Option<Hours>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_hours: Option<Hours>,
    pub per: Period,
}

impl Budget {
    pub(super) fn problems(&self) -> Vec<Problem> {
        let figures = [("cpu_hours", self.cpu_hours), ("gpu_hours", self.gpu_hours)];
        let is_wrong = |&(_, hours): &(_, Option<Hours>)| hours.is_some_and(|hours| !(0.0..=1e12).contains(&hours.0));
        let wrong = figures.iter().filter(|figure| is_wrong(figure));
        let mut problems: Vec<_> =
            wrong.map(|(key, _)| Problem::new(&[key], "must be a number of hours from 0 to 1e12")).collect();
        if figures.iter().all(|(_, hours)| hours.is_none()) {
            problems.push(Problem::new(&[], "limits nothing; give it `gpu_hours`, `cpu_hours` or both"));
        }
        problems
    }
}

/// A stretch of the calendar, in UTC. Weeks begin on Monday.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Period {
    Day,
    Week,
    Month,
}

word!(Period, "a period");

impl Period {
    /// The start and the end of the one that this time on the wall clock is in.
    pub fn around(self, wall: Time) -> (Time, Time) {
        let today = Timestamp::from(wall).to_zoned_datetime(TimeZone::UTC).date();
        let (first, length) = match self {
            Self::Day => (today, 1.day()),
            Self::Week => (today.saturating_sub(today.weekday().to_monday_zero_offset().days()), 1.week()),
            Self::Month => (today.first_of_month(), 1.month()),
        };
        let midnight = |date: jiff::civil::Date| {
            Time(date.to_zoned_datetime(TimeZone::UTC).map_or(i64::MAX, |start| start.timestamp().as_millisecond()))
        };
        (midnight(first), midnight(first.saturating_add(length)))
    }
}
