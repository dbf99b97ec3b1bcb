//! Reading the journal and the facts as documents, and how far that has got.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use anyhow::{Context, Result, ensure};
use habitus_store::Db;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::documents::Document;
use super::slots::{Item, Subject};
use super::store;
use crate::facts::Fact;
use crate::facts::store::facts;
use crate::journal::store::searching as journal;
use crate::journal::{LineageId, MessageId};
use crate::{Message, Role};

/// An index in another format is rebuilt. Raise this with any change to the fields or to how text is cut.
const FORMAT: u32 = 1;
const BATCH_DOCUMENTS: usize = 2_000;
const BATCH_BYTES: usize = 4 << 20;

/// How far into the journal something reaches. The index keeps its own in each commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Position {
    format: u32,
    pub message: MessageId,
    /// That message's time, which tells this journal from a restored one that has grown as long.
    at: Option<i64>,
    pub change: i64,
}

impl Position {
    pub fn end_of_journal(connection: &Connection) -> Result<Self> {
        Self::at(connection, journal::last_message_id(connection)?, store::last_change(connection)?)
    }

    pub fn at(connection: &Connection, message: MessageId, change: i64) -> Result<Self> {
        Ok(Self { format: FORMAT, message, at: journal::time_of_message(connection, message)?, change })
    }

    /// An error if the index was not made from this journal, in this format.
    pub fn of_index(payload: Option<&str>, db: &Db) -> Result<Self> {
        let stored: Self = serde_json::from_str(payload.context("its first build was cut off")?)?;
        ensure!(stored.format == FORMAT, "it is in another format");
        db.read(|connection| {
            let end = Self::end_of_journal(connection)?;
            let time = journal::time_of_message(connection, stored.message)?;
            // The message may have been deleted since.
            let has_same_message = time.is_none() || time == stored.at;
            ensure!(end.reaches(&stored) && has_same_message, "it was made from another journal");
            Ok(stored)
        })
    }

    pub fn reaches(&self, other: &Self) -> bool {
        self.message >= other.message && self.change >= other.change
    }
}

/// What was indexed and has changed since.
#[derive(Default)]
pub(super) struct Changes {
    /// Their documents are out of date.
    pub stale: Vec<Item>,
    /// The new documents of those that still exist.
    pub documents: Vec<Document>,
}

#[derive(Clone)]
pub(super) struct Source {
    pub db: Db,
    pub unindexed_tools: &'static [&'static str],
}

impl Source {
    pub fn end(&self) -> Result<Position> {
        self.db.read(Position::end_of_journal)
    }

    pub fn all_facts(&self) -> Result<Vec<Document>> {
        Ok(self.db.read(facts::all_remembered)?.into_iter().map(fact_document).collect())
    }

    /// The messages after one, up to and including another.
    pub fn messages(&self, after: MessageId, last: MessageId) -> MessageReader<'_> {
        MessageReader { source: self, unread: after.next()..last.next(), next_place: HashMap::new() }
    }

    pub fn changes(&self, from: &Position, to: &Position) -> Result<Changes> {
        self.db.read(|connection| {
            let stale = store::changed_items(connection, from.change, to.change, from.message)?;
            let mut documents = Vec::new();
            for item in &stale {
                match *item {
                    Item::Fact(id) => documents.extend(facts::remembered_by_id(connection, id)?.map(fact_document)),
                    Item::Message(id) => documents.extend(self.messages(id.previous(), id).read_batch(connection)?),
                }
            }
            Ok(Changes { stale, documents })
        })
    }

    /// A message's words, what was piped in with it, and the arguments of its calls.
    pub fn searchable_text(&self, message: Message) -> String {
        if message.role == Role::Note || self.unindexed_tools.contains(&message.tool.as_str()) {
            return String::new();
        }
        let mut text = message.text;
        if !message.context.is_empty() {
            text.extend(["\n", &message.context]);
        }
        for call in message.calls.iter().filter(|call| !self.unindexed_tools.contains(&call.name.as_str())) {
            append_strings(&call.arguments.parse().unwrap_or_default(), &mut text);
        }
        text
    }
}

fn append_strings(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend(["\n", string]),
        Value::Array(items) => items.iter().for_each(|item| append_strings(item, text)),
        Value::Object(fields) => fields.values().for_each(|field| append_strings(field, text)),
        _ => {}
    }
}

fn fact_document(fact: Fact) -> Document {
    Document {
        item: Item::Fact(fact.id),
        subject: Subject::Fact(fact.id),
        place: 0,
        at: fact.updated,
        role: Role::Note,
        text: fact.text,
    }
}

/// Reads messages in order, and numbers them within their lineage so that neighbours can be told.
pub(super) struct MessageReader<'a> {
    source: &'a Source,
    unread: Range<MessageId>,
    next_place: HashMap<LineageId, i64>,
}

impl MessageReader<'_> {
    pub fn is_finished(&self) -> bool {
        self.unread.is_empty()
    }

    pub fn last_read(&self) -> MessageId {
        self.unread.start.previous()
    }

    pub fn next_batch(&mut self) -> Result<Vec<Document>> {
        let source = self.source;
        source.db.read(|connection| self.read_batch(connection))
    }

    fn read_batch(&mut self, connection: &Connection) -> Result<Vec<Document>> {
        let mut documents = Vec::new();
        let mut bytes = 0;
        let flow = journal::each_original(connection, self.unread.clone(), |entry, lineage| {
            self.unread.start = entry.id.next();
            let place = match self.next_place.get(&lineage) {
                Some(place) => *place,
                None => journal::count_before(connection, lineage, entry.id)?,
            };
            self.next_place.insert(lineage, place + 1);
            let role = entry.message.role;
            let text = self.source.searchable_text(entry.message);
            bytes += text.len();
            if !text.is_empty() {
                let item = Item::Message(entry.id);
                documents.push(Document { item, subject: Subject::Lineage(lineage), place, at: entry.at, role, text });
            }
            let is_full = documents.len() >= BATCH_DOCUMENTS || bytes >= BATCH_BYTES;
            Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        if flow.is_continue() {
            self.unread.start = self.unread.end;
        }
        Ok(documents)
    }
}
