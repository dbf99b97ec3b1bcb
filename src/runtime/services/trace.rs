//! A session a page at a time, with what each turn did and cost.

use std::collections::HashSet;

use anyhow::Result;
use habitus_config::clock::TimestampSchema;
use habitus_memory::Journal;
use habitus_memory::journal::{Entry, Kind, MessageId, ModelCall, Session, SpendingFilter, Totals, TraceNote, Turn};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::sessions::{FullMessage, ShownMessage};
use crate::runtime::Hub;
use crate::tools::delegate;

#[derive(Serialize, JsonSchema)]
pub struct Trace {
    /// The newest of the lineage, with the parent and the start of the first.
    #[serde(flatten)]
    pub session: Session,
    /// The ids of the lineage's sessions, oldest first.
    #[serde(rename = "line")]
    pub lineage: Vec<String>,
    pub busy: bool,
    pub usage: Totals,
    pub reviews: Vec<Review>,
    /// The turns of these messages.
    pub turns: Vec<TracedTurn>,
    pub messages: Vec<TracedMessage>,
    /// There are earlier messages.
    pub more: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Review {
    pub session: String,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
}

#[derive(Serialize, JsonSchema)]
pub struct TracedTurn {
    #[serde(flatten)]
    pub turn: Turn,
    /// In its lineage, from 1.
    pub number: usize,
    pub steps: Vec<ModelCall>,
    pub subagents: Vec<Subagent>,
    pub notes: Vec<TraceNote>,
}

#[derive(Serialize, JsonSchema)]
pub struct Subagent {
    pub session: String,
    pub title: String,
    #[schemars(with = "TimestampSchema")]
    pub started: Timestamp,
    #[schemars(with = "TimestampSchema")]
    pub ended: Timestamp,
    pub usage: Totals,
}

#[derive(Serialize, JsonSchema)]
pub struct TracedMessage {
    pub id: MessageId,
    #[serde(flatten)]
    pub message: ShownMessage,
    /// They are counted and not sent, since each may be megabytes.
    pub images: usize,
    pub reasoning: Option<String>,
}

impl From<Entry> for TracedMessage {
    fn from(entry: Entry) -> Self {
        let id = entry.id;
        let FullMessage { message, images, reasoning } = entry.into();
        Self { id, message, images: images.len(), reasoning: reasoning.map(|reasoning| reasoning.text) }
    }
}

/// The last `limit` messages of the session's lineage from before one, and more if that is needed for whole turns.
pub fn page(journal: &Journal, hub: &Hub, asked: &Session, before: Option<MessageId>, limit: usize) -> Result<Trace> {
    let lineage = journal.lineage(asked.lineage)?;
    let first = lineage.first().unwrap_or(asked);
    let newest = lineage.last().unwrap_or(asked);
    let page = journal.page(asked.lineage, before, limit)?;

    let on_page: HashSet<_> = page.entries.iter().filter_map(|entry| entry.turn).collect();
    let mut turns = Vec::new();
    for (index, turn) in journal.turns(newest)?.into_iter().enumerate() {
        if on_page.contains(&turn.id) {
            turns.push(trace_turn(journal, newest, turn, index + 1)?);
        }
    }
    Ok(Trace {
        session: Session { parent: first.parent.clone(), created: first.created, ..newest.clone() },
        lineage: lineage.iter().map(|session| session.id.clone()).collect(),
        busy: hub.is_busy(asked.lineage),
        usage: spending(journal, newest)?,
        reviews: reviews(journal, &lineage)?,
        turns,
        messages: page.entries.into_iter().map(TracedMessage::from).collect(),
        more: page.has_earlier,
    })
}

fn spending(journal: &Journal, session: &Session) -> Result<Totals> {
    journal.total_spending(&SpendingFilter { lineage: Some(session.lineage), ..SpendingFilter::default() })
}

fn reviews(journal: &Journal, lineage: &[Session]) -> Result<Vec<Review>> {
    let mut reviews = Vec::new();
    for session in lineage {
        for child in journal.children(session)? {
            if child.kind == Kind::Review && child.is_first_in_lineage() {
                reviews.push(Review { session: child.id, at: child.created });
            }
        }
    }
    Ok(reviews)
}

fn trace_turn(journal: &Journal, session: &Session, turn: Turn, number: usize) -> Result<TracedTurn> {
    let notes = journal.notes(turn.id)?;
    let mut subagents = Vec::new();
    for id in delegate::subagent_sessions(&notes) {
        // It may have been deleted since.
        let Ok(child) = journal.find_session(id) else { continue };
        subagents.push(Subagent {
            usage: spending(journal, &child)?,
            started: child.created,
            ended: journal.newest_in_lineage(child.lineage)?.updated,
            session: child.id,
            title: child.title,
        });
    }
    Ok(TracedTurn { steps: journal.calls_of_turn(session, turn.id)?, turn, number, subagents, notes })
}
