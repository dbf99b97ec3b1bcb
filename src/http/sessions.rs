//! Sessions, their events, and the approvals that they wait for.

use std::convert::Infallible;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use habitus_memory::journal::{Entry, Kind, NewSession, Session};
use serde_json::{Value, json};

use super::attachments;
use super::call::{self, Call};
use super::chat_request::image_from_url;
use super::failure::{Failure, Outcome};
use crate::link::Attendance;
use crate::protocol::{Command, Event, Input, SessionOptions, Which};
use crate::runtime::{Attachment, Joining};
use crate::tools::memory;

const SOURCE: &str = "http";
const LONGEST_TITLE: usize = 200;

pub fn list(call: &Call) -> Outcome {
    Ok(json!(call.home.journal.recent_sessions(call.text("person"), call.flag("all"), call.limit(50))?))
}

pub fn create(call: &Call) -> Outcome {
    let journal = &call.home.journal;
    let workdir =
        call.text("workdir").map_or_else(|| call.workspace(), |path| call::folder(path.as_ref(), "workdir"))?;
    let model = call.text("model").map(str::to_owned);
    let session = journal.create_session(&NewSession { model, ..NewSession::conversation(SOURCE, workdir) })?;
    if let Some(title) = call.text("title") {
        journal
            .set_title(&session, &habitus_config::clip::line(&call.home.config.secrets.mask(title), LONGEST_TITLE))?;
    }
    Ok(json!(journal.session_by_key(session.key)?))
}

pub fn show(call: &Call) -> Outcome {
    let journal = &call.home.journal;
    let session = call.session(call.subject())?;
    let mut report = json!(session);
    report["busy"] = call.api.daemon.hub.is_busy(session.lineage).into();
    report["waiting"] = journal.waiting(session.lineage)?.len().into();
    report["turns"] = json!(journal.turns(&session)?);
    report["messages"] = journal.transcript(&session)?.iter().map(message).collect();
    let newest = journal.newest_in_lineage(session.lineage)?;
    if newest.key != session.key {
        report["continued_in"] = newest.id.into();
    }
    Ok(report)
}

pub fn message(Entry { message, at, turn, undone, .. }: &Entry) -> Value {
    let mut shown = json!(message);
    shown["role"] = json!(message.role);
    shown["text"] = json!(message.text);
    shown["at"] = json!(at);
    shown["turn"] = json!(turn);
    shown["undone"] = json!(undone);
    shown
}

pub fn delete(call: &Call) -> Outcome {
    let session = call.session(call.subject())?;
    if call.api.daemon.hub.is_busy(session.lineage) {
        return Err(Failure::new(StatusCode::CONFLICT, "the session is in the middle of a turn; stop it first"));
    }
    let deleted = memory::eraser(&call.home).delete_sessions(&[session]);
    Ok(json!({"deleted": deleted.map_err(Failure::blaming(StatusCode::CONFLICT))?}))
}

pub fn attach(
    call: &Call,
    session: &Session,
    source: &str,
    attendance: Attendance,
    joining: Joining,
) -> Outcome<Attachment> {
    if session.kind != Kind::Conversation {
        return Err(Failure::bad(format!("session {} is not a conversation, so it can only be read", session.id)));
    }
    let options = SessionOptions::new(Which::Id(session.id.clone()), source, call.workspace()?, attendance);
    call.api.daemon.attach(options, joining).map_err(Failure::blaming(StatusCode::SERVICE_UNAVAILABLE))
}

fn join(call: &Call) -> Outcome<Attachment> {
    attach(call, &call.session(call.subject())?, SOURCE, Attendance::Attended, Joining::Always)
}

pub fn post(call: &Call) -> Outcome {
    let urls = call.field("images").as_array().into_iter().flatten().filter_map(Value::as_str);
    let [text, context] = ["text", "context"].map(|name| call.text(name).unwrap_or_default().to_owned());
    let images = urls.map(image_from_url).collect::<Result<_>>()?;
    let attached = attachments::save(call, &call.session(call.subject())?)?;
    let context =
        Some(context).filter(|context| !context.is_empty()).into_iter().chain(attached).collect::<Vec<_>>().join("\n");
    let input = Input { text, context, images, ..Input::default() };
    if input.text.trim().is_empty() && input.context.trim().is_empty() && input.images.is_empty() {
        return Err(Failure::bad("the message is empty"));
    }
    let subscription = join(call)?.subscription;
    if call.flag("steer") { subscription.steer(input) } else { subscription.post(input) }?;
    Ok(json!({"session": subscription.session.id}))
}

pub fn command(call: &Call) -> Outcome {
    let line = call.text("line").filter(|line| line.starts_with('/'));
    let line = line.ok_or_else(|| Failure::bad("`line` must start with a slash, as in /help"))?.to_owned();
    let subscription = join(call)?.subscription;
    subscription.send(Command::Slash { line });
    Ok(json!({"session": subscription.session.id}))
}

pub async fn events(call: Call) -> Outcome<Response> {
    let attachment = call.blocking(join).await?;
    let events = stream::unfold(attachment, |mut attachment| async move {
        let event = attachment.events.recv().await?;
        Some((event, attachment))
    });
    Ok(event_stream(events.enumerate().map(|(number, event)| {
        let mut data = json!(event);
        // The greeting comes even in the middle of a turn, so it must not be taken for the end of one.
        if number == 0 {
            data["type"] = "opened".into();
        }
        sse::Event::default().event(data["type"].as_str().unwrap_or_default()).data(data.to_string())
    })))
}

pub async fn remote(mut call: Call) -> Outcome<Response> {
    let workspace = call.workspace()?;
    let upgrade = call.upgrade.take();
    crate::remote::accept(call.api.daemon.clone(), workspace, &call.headers, upgrade).map_err(Failure::bad)
}

pub fn event_stream(events: impl Stream<Item = sse::Event> + Send + 'static) -> Response {
    // The header keeps nginx from holding events back.
    ([("x-accel-buffering", "no")], Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new()))
        .into_response()
}

pub fn stop(call: &Call) -> Outcome {
    let session = call.session(call.subject())?;
    call.api.daemon.hub.stop(session.lineage);
    Ok(json!({"session": session.id}))
}

pub fn approvals(call: &Call) -> Outcome {
    let with_session = |(session, event): (String, Event)| {
        let mut shown = json!(event);
        shown["session"] = session.into();
        shown
    };
    Ok(call.api.daemon.hub.pending().into_iter().map(with_session).collect())
}

pub fn settle(call: &Call) -> Outcome {
    let session = call.session(call.subject())?;
    let id = call.number::<u64>()?;
    let reply = |asked: &Event| {
        anyhow::Ok(if matches!(asked, Event::Question { .. }) {
            Command::Answer { id, text: call.text("text").context("this is a question; answer it with `text`")?.into() }
        } else {
            let decision = serde_json::from_value(call.field("decision").clone()).ok();
            Command::Decide { id, decision: decision.context("`decision` must be deny, once, session or always")? }
        })
    };
    let gone = || Failure::new(StatusCode::NOT_FOUND, format!("nothing with the id {id} waits in this session"));
    call.api.daemon.hub.settle(session.lineage, id, reply).ok_or_else(gone)??;
    Ok(json!({"session": session.id, "id": id}))
}
