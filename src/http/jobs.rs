//! Jobs and their runs.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use habitus_config::clock;
use serde_json::{Map, Value, json};

use super::call::{self, Call};
use super::failure::{Failure, Outcome};
use crate::jobs::runs::{self, Request};
use crate::jobs::{Job, JobDetails, RunId, Spec, manage, store, when};
use crate::protocol::Grant;

const MOST_TIMES: u32 = 1_000;

pub fn find(call: &Call) -> Outcome<Job> {
    Ok(store::find(&call.home.db, call.subject())?)
}

fn view(call: &Call, job: Job) -> Value {
    json!(JobDetails::of(&call.home, job))
}

/// `old`, with the request's fields in place of its own.
fn changed(call: &Call, old: &Spec) -> Outcome<Spec> {
    let mut fields: Map<String, Value> = serde_json::from_value(json!(old)).map_err(Failure::bad)?;
    for (name, value) in &call.fields {
        if !value.is_null() {
            serde_json::from_value::<Spec>(json!({name: value}))
                .map_err(|error| Failure::bad(format!("`{name}`: {error}")))?;
        }
        fields.insert(name.clone(), value.clone());
    }
    fields.retain(|_, value| !value.is_null());
    let mut spec: Spec = serde_json::from_value(fields.into()).map_err(Failure::bad)?;
    if call.fields.contains_key("schedule") {
        spec.scheduled = clock::now();
    }
    spec.workdir = spec.workdir.map(|path| call::folder(&path, "workdir")).transpose()?;
    for grant in &mut spec.grants {
        if let Grant::Folder(path) = grant {
            *path = call::folder(path, "folder")?;
        }
    }
    Ok(spec)
}

pub fn list(call: &Call) -> Outcome {
    Ok(store::list(&call.home.db, None, call.limit(u32::MAX))?.into_iter().map(|job| view(call, job)).collect())
}

pub fn add(call: &Call) -> Outcome {
    let name = call.text("name").unwrap_or_default();
    Ok(view(call, manage::add(&call.home, name, call.person()?, changed(call, &Spec::default())?)?))
}

pub fn show(call: &Call) -> Outcome {
    Ok(view(call, find(call)?))
}

pub fn edit(call: &Call) -> Outcome {
    let job = find(call)?;
    if call.text("version").is_some_and(|seen| seen != job.spec.version()) {
        return Err(Failure::conflict(format!("`{}` has changed since this edit began", job.name)));
    }
    Ok(view(call, manage::edit(&call.home, &job, changed(call, &job.spec)?)?))
}

pub fn remove(call: &Call) -> Outcome {
    let job = find(call)?;
    manage::remove(&call.home, &job).map_err(Failure::blaming(StatusCode::CONFLICT))?;
    Ok(json!({"removed": job.name}))
}

pub fn pause(call: &Call) -> Outcome {
    Ok(view(call, manage::pause(&call.home, &find(call)?)?))
}

pub fn resume(call: &Call) -> Outcome {
    Ok(view(call, manage::resume(&call.home, &find(call)?)?))
}

pub fn allow(call: &Call) -> Outcome {
    let (job, granted) =
        manage::allow_denied(&call.home, &find(call)?).map_err(Failure::blaming(StatusCode::CONFLICT))?;
    Ok(json!({"granted": granted, "run": request(call, &job, Request::Background)?}))
}

pub fn next_times(call: &Call) -> Outcome {
    let spec = changed(call, &Spec::default())?;
    let zone = spec.zone(&call.home.config)?;
    let times = spec.upcoming(&call.home.config, clock::now(), call.limit(3).min(MOST_TIMES) as usize)?;
    Ok(times.into_iter().map(|at| when::show(at, &zone)).collect())
}

pub fn history(call: &Call) -> Outcome {
    Ok(json!(runs::history(&call.home.db, &find(call)?, call.limit(20))?))
}

pub fn show_run(call: &Call) -> Outcome {
    let job = find(call)?;
    let id = call.number::<RunId>()?;
    let run = runs::by_id(&call.home.db, id)?.filter(|run| run.job == job.id);
    run.map(|run| json!(run))
        .ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, format!("`{}` has no run {id}", job.name)))
}

pub fn request(call: &Call, job: &Job, request: Request) -> Outcome<RunId> {
    runs::request(&call.home, job, request).map_err(Failure::blaming(StatusCode::TOO_MANY_REQUESTS))
}

pub async fn run(call: Call) -> Outcome<Response> {
    let daemon = call.api.daemon.clone();
    let waits = call.flag("wait");
    let kind = if waits { Request::Manual } else { Request::Background };
    let id = call.blocking(move |call| request(call, &find(call)?, kind)).await?;
    Ok(match waits {
        true => Json(daemon.await_run(id).await.map_err(Failure::blaming(StatusCode::NOT_FOUND))?).into_response(),
        false => (StatusCode::ACCEPTED, Json(json!({"run": id}))).into_response(),
    })
}
