//! Finding, showing and deleting sessions.

use anyhow::{Result, ensure};
use habitus_config::clock::TimestampSchema;
use habitus_memory::erase::Eraser;
use habitus_memory::journal::{Entry, Session, Turn, TurnId};
use habitus_memory::{Image, Journal, Reasoning, Role, ToolCall};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Refusal;
use crate::runtime::Hub;

/// By its id, or the start of its id.
pub fn find(journal: &Journal, id: &str) -> Result<Session> {
    ensure!(!id.is_empty(), Refusal::Invalid("a session's id cannot be empty".into()));
    journal.find_session(id).map_err(Refusal::not_found_from)
}

#[derive(Serialize, JsonSchema)]
pub struct SessionDetails {
    #[serde(flatten)]
    pub session: Session,
    /// A turn is running or queued.
    pub busy: bool,
    /// Messages that wait for their turn.
    pub waiting: usize,
    pub turns: Vec<Turn>,
    pub messages: Vec<FullMessage>,
    /// The session in which it goes on, if it has been compacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continued_in: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct FullMessage {
    #[serde(flatten)]
    pub message: ShownMessage,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
}

/// A message without its images and reasoning, which are shown in more than one way.
#[derive(Serialize, JsonSchema)]
pub struct ShownMessage {
    pub role: Role,
    pub text: String,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub turn: Option<TurnId>,
    pub undone: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub context: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub appended: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub call_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tool: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outside: bool,
}

impl From<Entry> for FullMessage {
    fn from(Entry { message, at, turn, undone, .. }: Entry) -> Self {
        let shown = ShownMessage {
            role: message.role,
            text: message.text,
            at,
            turn,
            undone,
            context: message.context,
            appended: message.appended,
            calls: message.calls,
            call_id: message.call_id,
            tool: message.tool,
            failed: message.failed,
            outside: message.outside,
        };
        Self { message: shown, images: message.images, reasoning: message.reasoning }
    }
}

pub fn details(journal: &Journal, hub: &Hub, session: Session) -> Result<SessionDetails> {
    let newest = journal.newest_in_lineage(session.lineage)?;
    Ok(SessionDetails {
        busy: hub.is_busy(session.lineage),
        waiting: journal.waiting(session.lineage)?.len(),
        turns: journal.turns(&session)?,
        messages: journal.transcript(&session)?.into_iter().map(FullMessage::from).collect(),
        continued_in: (newest.key != session.key).then_some(newest.id),
        session,
    })
}

/// Gives the ids of the session and of all that it started.
pub fn delete(eraser: &Eraser, hub: &Hub, session: Session) -> Result<Vec<String>> {
    ensure!(
        !hub.is_busy(session.lineage),
        Refusal::Conflict("the session is in the middle of a turn; stop it first".into())
    );
    eraser.delete_sessions(&[session]).map_err(Refusal::conflict_from)
}
