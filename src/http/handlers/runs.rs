//! A job's runs.

use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::daemon::Daemon;
use crate::home::OpenHome;
use crate::http::extract::{Json, LimitQuery, Path, Query, limit_or};
use crate::http::failure::{Failure, Result};
use crate::http::respond::{Accepted, Either};
use crate::jobs::runs::{self, Request, Run};
use crate::jobs::{Job, RunId, manage, store};
use crate::protocol::Grant;

pub async fn list(
    State(home): State<OpenHome>,
    Path(name): Path<String>,
    Query(query): Query<LimitQuery>,
) -> Result<Json<Vec<Run>>> {
    let job = store::find(&home.db, &name)?;
    Ok(Json(runs::history(&home.db, &job, limit_or(query.limit, 20))?))
}

pub async fn show(State(home): State<OpenHome>, Path((name, id)): Path<(String, RunId)>) -> Result<Json<Run>> {
    let job = store::find(&home.db, &name)?;
    match runs::by_id(&home.db, id)? {
        Some(run) if run.job == job.id => Ok(Json(run)),
        _ => Err(Failure::not_found(format!("`{}` has no run {id}", job.name))),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunOptions {
    /// Answer 200 once the run has ended
    wait: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct RunRequested {
    run: RunId,
}

pub async fn start(
    State(daemon): State<Daemon>,
    Path(name): Path<String>,
    Json(options): Json<RunOptions>,
) -> Result<Either<Accepted<RunRequested>, Json<Run>>> {
    let home = daemon.server.home();
    let job = store::find(&home.db, &name)?;
    if options.wait != Some(true) {
        let run = request_run(&home, &job, Request::Background)?;
        return Ok(Either::First(Accepted(RunRequested { run })));
    }
    let id = request_run(&home, &job, Request::Manual)?;
    let run = daemon.await_run(id).await.map_err(|error| Failure::from_error(error, StatusCode::NOT_FOUND))?;
    Ok(Either::Second(Json(run)))
}

#[derive(Serialize, JsonSchema)]
pub struct Allowed {
    granted: Vec<Grant>,
    run: RunId,
}

pub async fn allow(State(home): State<OpenHome>, Path(name): Path<String>) -> Result<Accepted<Allowed>> {
    let job = store::find(&home.db, &name)?;
    let (job, granted) =
        manage::allow_denied(&home, &job).map_err(|error| Failure::from_error(error, StatusCode::CONFLICT))?;
    let run = request_run(&home, &job, Request::Background)?;
    Ok(Accepted(Allowed { granted, run }))
}

/// A request is refused only when too many runs wait.
pub(super) fn request_run(home: &OpenHome, job: &Job, request: Request) -> Result<RunId> {
    runs::request(home, job, request).map_err(|error| Failure::from_error(error, StatusCode::TOO_MANY_REQUESTS))
}
