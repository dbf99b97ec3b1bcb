//! When each turn began, how it ended, and what the runtime noted on the way.

use habitus_config::clock::TimestampSchema;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::LineageId;

habitus_store::id_type!(TurnId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "TurnExit")]
pub enum Exit {
    Answered,
    Failed,
    /// A step limit, a budget or the guard against repeats stopped it.
    Limit,
    Interrupted,
}

habitus_store::stored_by_name!(Exit);

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Turn {
    pub id: TurnId,
    #[serde(skip)]
    pub lineage: LineageId,
    #[schemars(with = "TimestampSchema")]
    pub started: Timestamp,
    #[schemars(with = "Option<TimestampSchema>")]
    pub ended: Option<Timestamp>,
    /// `None` while it runs, and after a crash.
    pub exit: Option<Exit>,
    pub reason: Option<String>,
    pub undone: bool,
}

/// Where a turn belongs, for those who keep only its id.
#[derive(Clone, Debug)]
pub struct TurnOrigin {
    pub lineage: LineageId,
    /// The id of the lineage's first session.
    pub session: String,
    pub has_ended: bool,
}

/// Something that the runtime decided or measured during a turn.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TraceNote {
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub kind: String,
    pub data: Value,
}
