//! Kinds of task, with their skills and memories.

use axum::extract::State;
use habitus_skills::graph::KindId;

use crate::home::OpenHome;
use crate::http::extract::{Json, LimitQuery, Path, Query, limit_or};
use crate::http::failure::Result;
use crate::runtime::services::graph::{self, Graph, KindDetails};

const MOST_KINDS: u32 = 5_000;

pub async fn show(State(home): State<OpenHome>, Query(query): Query<LimitQuery>) -> Result<Json<Graph>> {
    Ok(Json(graph::whole(&home, limit_or(query.limit, 1_000).min(MOST_KINDS))?))
}

pub async fn show_kind(State(home): State<OpenHome>, Path(id): Path<KindId>) -> Result<Json<KindDetails>> {
    Ok(Json(graph::kind(&home, id)?))
}
