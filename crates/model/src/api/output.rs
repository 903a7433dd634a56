//! Reading runs' output.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Stream;

/// The header that says where in a run's output a reply begins. That is past what was asked for if some was dropped.
pub const OUTPUT_OFFSET: &str = "keirin-offset";

/// How the message of a run begins whose engine could not store all that it printed.
pub const OUTPUT_LOST: &str = "some of its output could not be kept";

/// Part of a run's output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// Of its first byte.
    pub offset: u64,
    /// None at the output's present end.
    pub bytes: Vec<u8>,
}

/// Which runs' output to read in one request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct ShortLogsQuery {
    /// Each run's task, by its index. At most 1,000.
    pub index: Vec<u32>,
    /// Each run's attempt, in the same order.
    pub attempt: Vec<u32>,
    /// By default, standard output.
    pub stream: Stream,
}

/// One stream of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ShortLog {
    /// All of it. Null unless the run has ended and it is short, whole and UTF-8: read it by itself then.
    pub text: Option<String>,
}

impl ShortLog {
    #[doc(hidden)]
    pub fn new(text: Option<String>) -> Self {
        Self { text }
    }
}
