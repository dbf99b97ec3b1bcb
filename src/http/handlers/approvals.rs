//! The approvals and questions that sessions wait for.

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::daemon::Daemon;
use crate::http::extract::{Json, Path};
use crate::http::failure::Result;
use crate::protocol::Decision;
use crate::runtime::services::approvals::{self, PendingRequest};
use crate::runtime::services::sessions;

pub async fn list(State(daemon): State<Daemon>) -> Result<Json<Vec<PendingRequest>>> {
    Ok(Json(approvals::pending(&daemon.hub)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    /// For an approval
    decision: Option<Decision>,
    /// For a question: the answer
    text: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Replied {
    session: String,
    id: u64,
}

pub async fn reply(
    State(daemon): State<Daemon>,
    Path((session, id)): Path<(String, u64)>,
    Json(reply): Json<Reply>,
) -> Result<Json<Replied>> {
    let session = sessions::find(&daemon.server.home().journal, &session)?;
    approvals::reply(&daemon.hub, &session, id, reply.decision, reply.text)?;
    Ok(Json(Replied { session: session.id, id }))
}
