//! What goes into the index: one document for each message and fact, with no text stored.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use rusqlite::{Connection, Params};
use serde_json::Value;
use tantivy::schema::{FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer, TokenizerManager};
use tantivy::{TantivyDocument, Term};

use crate::facts::{self, Fact};
use crate::journal::Entry;
use crate::words::{self, Shape};
use crate::{Message, Role};

pub(super) const WORDS: Field = Field::from_field_id(0);
/// Single characters of scripts without spaces. They need no positions, since pairs have them.
pub(super) const CHARACTERS: Field = Field::from_field_id(1);
const ITEM: Field = Field::from_field_id(2);
const SLOT: Field = Field::from_field_id(3);
const PLACE: Field = Field::from_field_id(4);
const AT: Field = Field::from_field_id(5);
const ROLE: Field = Field::from_field_id(6);

/// These repeat what the index already has, and would find themselves.
const ECHOING_TOOLS: [&str; 2] = ["memory", "session_search"];
const BATCH_ROWS: usize = 2_000;
const BATCH_BYTES: usize = 4 << 20;

pub(super) fn schema() -> Schema {
    let text = |name: &str, record| {
        let indexing = TextFieldIndexing::default().set_tokenizer(name).set_index_option(record);
        TextOptions::default().set_indexing_options(indexing.set_fieldnorms(name == "words"))
    };
    let mut schema = Schema::builder();
    schema.add_text_field("words", text("words", IndexRecordOption::WithFreqsAndPositions));
    schema.add_text_field("characters", text("characters", IndexRecordOption::Basic));
    schema.add_i64_field("item", INDEXED | FAST);
    for name in ["slot", "place", "at", "role"] {
        schema.add_i64_field(name, FAST);
    }
    schema.build()
}

pub(super) fn item_term(item: i64) -> Term {
    Term::from_field_i64(ITEM, item)
}

/// Results are ranked by slot. A lineage has an even one, a fact an odd one, and 0 is never shown.
pub(super) fn line_slot(root: i64) -> usize {
    2 * root as usize
}

pub(super) fn fact_slot(id: i64) -> usize {
    2 * id as usize + 1
}

/// A message's words, what was piped in with it, and the arguments of its calls.
pub(super) fn searchable_text(message: Message) -> String {
    fn add_strings(value: &Value, text: &mut String) {
        match value {
            Value::String(string) => text.extend(["\n", string]),
            Value::Array(items) => items.iter().for_each(|item| add_strings(item, text)),
            Value::Object(fields) => fields.values().for_each(|field| add_strings(field, text)),
            _ => {}
        }
    }
    if message.role == Role::Note || ECHOING_TOOLS.contains(&message.tool.as_str()) {
        return String::new();
    }
    let mut text = message.text;
    if !message.context.is_empty() {
        text.extend(["\n", &message.context]);
    }
    for call in message.calls.iter().filter(|call| !ECHOING_TOOLS.contains(&call.name.as_str())) {
        add_strings(&call.arguments.parse().unwrap_or_default(), &mut text);
    }
    text
}

pub(super) struct Document {
    item: i64,
    slot: usize,
    place: i64,
    at: i64,
    role: Role,
    pub text: String,
}

impl From<Document> for TantivyDocument {
    fn from(Document { item, slot, place, at, role, text }: Document) -> Self {
        let mut document = Self::default();
        document.add_text(WORDS, &text);
        if !text.is_ascii() && text.chars().any(words::is_unspaced) {
            document.add_text(CHARACTERS, &text);
        }
        for (field, value) in [(ITEM, item), (SLOT, slot as i64), (PLACE, place), (AT, at), (ROLE, role as i64)] {
            document.add_i64(field, value);
        }
        document
    }
}

pub(super) fn of_facts(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<Document>> {
    let document = |fact: Fact| {
        let slot = fact_slot(fact.id);
        let at = fact.updated.as_second();
        Document { item: -fact.id, slot, place: 0, at, role: Role::Note, text: fact.text }
    };
    let facts = facts::store::select(connection, &format!("state != 'removed' AND {condition}"), values)?;
    Ok(facts.into_iter().map(document).collect())
}

/// Reads messages in order, and numbers them within their line so that neighbours can be told.
#[derive(Default)]
pub(super) struct MessageReader {
    next_place: HashMap<i64, i64>,
}

impl MessageReader {
    /// The next few messages of `ids`, which it moves past them.
    pub fn batch(&mut self, connection: &Connection, ids: &mut Range<i64>) -> Result<Vec<Document>> {
        let mut query = connection.prepare_cached(
            "SELECT m.*, coalesce(s.root, s.key) FROM messages m CROSS JOIN sessions s ON s.key = m.session
             WHERE m.id >= ? AND m.id < ? AND NOT copied AND NOT undone AND kind != 'review' ORDER BY m.id",
        )?;
        let mut earlier = connection.prepare_cached(
            "SELECT count(*) FROM messages WHERE session IN (SELECT key FROM sessions WHERE key = ?1 OR root = ?1)
             AND id < ?2",
        )?;
        let root_column = query.column_count() - 1;
        let mut rows = query.query([ids.start, ids.end])?;
        let mut documents = Vec::new();
        let mut bytes = 0;
        while documents.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some(row) = rows.next()? else {
                ids.start = ids.end;
                break;
            };
            let entry = Entry::from_row(row)?;
            let root: i64 = row.get(root_column)?;
            ids.start = entry.id.0 + 1;
            let place = match self.next_place.get(&root) {
                Some(place) => *place,
                None => earlier.query_row([root, entry.id.0], |row| row.get(0))?,
            };
            self.next_place.insert(root, place + 1);
            let role = entry.message.role;
            let text = searchable_text(entry.message);
            bytes += text.len();
            if !text.is_empty() {
                documents.push(Document {
                    item: entry.id.0,
                    slot: line_slot(root),
                    place,
                    at: entry.at.as_second(),
                    role,
                    text,
                });
            }
        }
        Ok(documents)
    }
}

pub(super) fn tokenizers() -> TokenizerManager {
    // tantivy looks up its default tokenizer even for fields of numbers.
    let manager = TokenizerManager::default();
    manager.register("words", Terms::default());
    manager.register("characters", Terms { characters: true, ..Terms::default() });
    manager
}

/// Hands our terms to tantivy, reusing its buffers from one text to the next.
#[derive(Clone, Default)]
struct Terms {
    characters: bool,
    joined: String,
    /// Where each term ends in `joined`, and its position.
    ends: Vec<(usize, usize)>,
    next: usize,
    token: Token,
}

impl Tokenizer for Terms {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        self.joined.clear();
        self.ends.clear();
        self.next = 0;
        words::each(text, |token| {
            if matches!(token.shape, Shape::Character | Shape::Lone) == self.characters {
                self.joined.push_str(token.term);
                self.ends.push((self.joined.len(), token.position));
            }
        });
        Stream(self)
    }
}

struct Stream<'a>(&'a mut Terms);

impl TokenStream for Stream<'_> {
    fn advance(&mut self) -> bool {
        let Terms { joined, ends, next, token, .. } = &mut *self.0;
        let Some(&(end, position)) = ends.get(*next) else { return false };
        let start = next.checked_sub(1).map_or(0, |previous| ends[previous].0);
        joined[start..end].clone_into(&mut token.text);
        token.position = position;
        *next += 1;
        true
    }

    fn token(&self) -> &Token {
        &self.0.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.0.token
    }
}
