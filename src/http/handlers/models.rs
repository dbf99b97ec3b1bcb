//! The agent, listed as a model for OpenAI's clients.

use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;

use crate::daemon::Daemon;
use crate::http::extract::{Json, Path};
use crate::http::failure::{Failure, Result};

pub const MODEL: &str = "habitus";

#[derive(Serialize, JsonSchema)]
pub struct Model {
    id: &'static str,
    object: &'static str,
    /// When the daemon started, in seconds since 1970.
    created: i64,
    owned_by: &'static str,
}

#[derive(Serialize, JsonSchema)]
pub struct ModelList {
    object: &'static str,
    data: Vec<Model>,
}

fn the_model(daemon: &Daemon) -> Model {
    let created = daemon.vitals().since.as_millisecond() / 1000;
    Model { id: MODEL, object: "model", created, owned_by: MODEL }
}

pub async fn list(State(daemon): State<Daemon>) -> Result<Json<ModelList>> {
    Ok(Json(ModelList { object: "list", data: vec![the_model(&daemon)] }))
}

pub async fn show(State(daemon): State<Daemon>, Path(name): Path<String>) -> Result<Json<Model>> {
    if name != MODEL {
        return Err(Failure::not_found(format!("the only model here is `{MODEL}`")));
    }
    Ok(Json(the_model(&daemon)))
}
