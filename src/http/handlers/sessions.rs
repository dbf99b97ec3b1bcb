//! Sessions, their messages and their events.

use std::path::PathBuf;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::sse;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use habitus_config::clip;
use habitus_memory::journal::{Kind, Listing, MessageId, NewSession, Prompt, Session};
use habitus_store::blocking;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::attachments::{EncodedFile, image_from_data_url};
use super::folders::{default_workdir, existing_folder};
use crate::daemon::Daemon;
use crate::home::OpenHome;
use crate::http::extract::{Flag, Json, Path, Query, limit_or};
use crate::http::failure::{Failure, Result};
use crate::http::respond::{Accepted, Created, EventStream};
use crate::link::Attendance;
use crate::protocol::{Command, Event, Input, SessionOptions, Which};
use crate::runtime::services::files;
use crate::runtime::services::sessions::{self, SessionDetails};
use crate::runtime::services::trace::{self, Trace};
use crate::runtime::{Attachment, Joining};
use crate::tools::memory;

const SOURCE: &str = "http";
const LONGEST_TITLE: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SessionFilter {
    /// The most to give
    limit: Option<u64>,
    /// Only this person's
    person: Option<String>,
    /// List subagents and reviews too
    #[serde(default)]
    all: Flag,
}

pub async fn list(State(home): State<OpenHome>, Query(filter): Query<SessionFilter>) -> Result<Json<Vec<Session>>> {
    let listing = if filter.all.0 { Listing::All } else { Listing::TopLevel };
    Ok(Json(home.journal.recent_sessions(filter.person.as_deref(), listing, limit_or(filter.limit, 50))?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SessionFields {
    /// Its working folder; by default `http.workdir`
    workdir: Option<PathBuf>,
    /// A model other than the configured one
    model: Option<String>,
    /// By default, the start of its first message
    title: Option<String>,
}

pub async fn create(State(home): State<OpenHome>, Json(fields): Json<SessionFields>) -> Result<Created<Session>> {
    let workdir = match &fields.workdir {
        Some(path) => existing_folder(path, "workdir")?,
        None => default_workdir(&home.config)?,
    };
    let new = NewSession { model: fields.model, ..NewSession::conversation(SOURCE, workdir) };
    let session = home.journal.create_session(&new)?;
    if let Some(title) = &fields.title {
        home.journal.set_title(&session, &clip::line(&home.config.secrets.mask(title), LONGEST_TITLE))?;
    }
    Ok(Created(home.journal.session_by_key(session.key)?))
}

pub async fn show(State(daemon): State<Daemon>, Path(id): Path<String>) -> Result<Json<SessionDetails>> {
    let journal = daemon.server.home().journal;
    let session = sessions::find(&journal, &id)?;
    Ok(Json(sessions::details(&journal, &daemon.hub, session)?))
}

#[derive(Serialize, JsonSchema)]
pub struct DeletedSessions {
    /// The ids of the session and of all that it started.
    deleted: Vec<String>,
}

pub async fn delete(State(daemon): State<Daemon>, Path(id): Path<String>) -> Result<Json<DeletedSessions>> {
    let home = daemon.server.home();
    let session = sessions::find(&home.journal, &id)?;
    Ok(Json(DeletedSessions { deleted: sessions::delete(&memory::eraser(&home), &daemon.hub, session)? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TraceQuery {
    /// The most to give
    limit: Option<u64>,
    /// Only messages before the one with this id
    before: Option<u64>,
}

pub async fn trace(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
    Query(query): Query<TraceQuery>,
) -> Result<Json<Trace>> {
    let journal = daemon.server.home().journal;
    let session = sessions::find(&journal, &id)?;
    let before = query.before.and_then(|id| id.try_into().ok()).map(MessageId);
    let limit = limit_or(query.limit, 100).max(1) as usize;
    Ok(Json(trace::page(&journal, &daemon.hub, &session, before, limit)?))
}

pub async fn prompt(State(home): State<OpenHome>, Path(id): Path<String>) -> Result<Json<Prompt>> {
    let session = sessions::find(&home.journal, &id)?;
    let prompt = home.journal.prompt(&session)?;
    prompt.map(Json).ok_or_else(|| Failure::not_found("this session has never been sent to a model"))
}

/// The session that took the request on.
#[derive(Serialize, JsonSchema)]
pub struct InSession {
    session: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    /// The person's own words
    text: String,
    /// Material that comes with them, which counts as outside text
    context: Option<String>,
    /// Images, as data: URLs
    images: Option<Vec<String>>,
    /// Files for its tools to read
    files: Option<Vec<EncodedFile>>,
    /// Give it to the turn in progress, instead of queueing it
    steer: Option<bool>,
}

pub async fn post_message(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
    Json(message): Json<NewMessage>,
) -> Result<Accepted<InSession>> {
    let home = daemon.server.home();
    let session = sessions::find(&home.journal, &id)?;
    let images = message.images.iter().flatten().map(|url| image_from_data_url(url)).collect::<Result<_, _>>()?;
    let uploads = message.files.into_iter().flatten().map(EncodedFile::decode).collect::<Result<_, _>>()?;

    let mut context = Vec::from_iter(message.context.filter(|context| !context.is_empty()));
    context.extend(files::save_uploads(&home.config.paths, &session, uploads)?);
    let input = Input { text: message.text, context: context.join("\n"), images, ..Input::default() };
    if input.text.trim().is_empty() && input.context.trim().is_empty() && input.images.is_empty() {
        return Err(Failure::bad_request("the message is empty"));
    }
    let subscription = join(&daemon, &session)?.subscription;
    if message.steer == Some(true) {
        subscription.steer(input)?;
    } else {
        subscription.post(input)?;
    }
    Ok(Accepted(InSession { session: subscription.session.id.clone() }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandLine {
    /// A slash command, such as `/undo`
    line: String,
}

pub async fn run_command(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
    Json(CommandLine { line }): Json<CommandLine>,
) -> Result<Accepted<InSession>> {
    if !line.starts_with('/') {
        return Err(Failure::bad_request("`line` must start with a slash, as in /help"));
    }
    let session = sessions::find(&daemon.server.home().journal, &id)?;
    let subscription = join(&daemon, &session)?.subscription;
    subscription.send(Command::Slash { line });
    Ok(Accepted(InSession { session: subscription.session.id.clone() }))
}

pub async fn stop(State(daemon): State<Daemon>, Path(id): Path<String>) -> Result<Accepted<InSession>> {
    let session = sessions::find(&daemon.server.home().journal, &id)?;
    daemon.hub.stop(session.lineage);
    Ok(Accepted(InSession { session: session.id }))
}

pub async fn follow(State(daemon): State<Daemon>, Path(id): Path<String>) -> Result<EventStream> {
    let home = daemon.server.home();
    let session = sessions::find(&home.journal, &id)?;
    if !home.db.is_locked_by_another_process()? {
        return Ok(EventStream::new(events_of(join(&daemon, &session)?)));
    }
    // Opening a session is a write, so the stream starts now and its first event comes once that has been made.
    check_is_conversation(&session)?;
    let joining = tokio::spawn(async move { blocking(|| join(&daemon, &session)) });
    let events = joining.map(move |joined| match joined {
        Ok(Ok(attachment)) => events_of(attachment),
        Ok(Err(failure)) => {
            let error = Event::error(failure.masked_message(&home.config.secrets));
            stream::iter([named_event(json!(error))]).boxed()
        }
        Err(_crashed) => stream::empty().boxed(),
    });
    Ok(EventStream::new(events.flatten_stream()))
}

fn events_of(attachment: Attachment) -> BoxStream<'static, sse::Event> {
    let events = stream::unfold(attachment, |mut attachment| async move {
        let event = attachment.events.recv().await?;
        Some((event, attachment))
    });
    let named = events.enumerate().map(|(index, event)| {
        let mut data = json!(event);
        // The first `idle` comes even in the middle of a turn, so it must not be taken for the end of one.
        if index == 0 {
            data["type"] = "opened".into();
        }
        named_event(data)
    });
    named.boxed()
}

fn named_event(data: serde_json::Value) -> sse::Event {
    sse::Event::default().event(data["type"].as_str().unwrap_or_default()).data(data.to_string())
}

fn join(daemon: &Daemon, session: &Session) -> Result<Attachment> {
    attach(daemon, session, SOURCE, Attendance::Attended, Joining::Always)
}

pub(super) fn attach(
    daemon: &Daemon,
    session: &Session,
    source: &str,
    attendance: Attendance,
    joining: Joining,
) -> Result<Attachment> {
    check_is_conversation(session)?;
    let workdir = default_workdir(&daemon.server.home().config)?;
    let options = SessionOptions::new(Which::Id(session.id.clone()), source, workdir, attendance);
    daemon.attach(options, joining).map_err(|error| Failure::from_error(error, StatusCode::SERVICE_UNAVAILABLE))
}

fn check_is_conversation(session: &Session) -> Result<()> {
    if session.kind == Kind::Conversation {
        return Ok(());
    }
    Err(Failure::bad_request(format!("session {} is not a conversation, so it can only be read", session.id)))
}
