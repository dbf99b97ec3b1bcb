//! The fields of the index: one document for each message and fact, with no text stored.

use jiff::Timestamp;
use tantivy::schema::{FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{TantivyDocument, Term};

use super::slots::{Item, Subject};
use crate::{Role, words};

pub(super) const WORDS: Field = Field::from_field_id(0);
/// Single characters of scripts without spaces. They need no positions, since pairs have them.
pub(super) const CHARACTERS: Field = Field::from_field_id(1);
const ITEM: Field = Field::from_field_id(2);
const SLOT: Field = Field::from_field_id(3);
const PLACE: Field = Field::from_field_id(4);
const AT: Field = Field::from_field_id(5);
const ROLE: Field = Field::from_field_id(6);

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

pub(super) fn item_term(item: Item) -> Term {
    Term::from_field_i64(ITEM, item.number())
}

pub(super) struct Document {
    pub item: Item,
    pub subject: Subject,
    /// How many messages of its lineage come before it.
    pub place: i64,
    pub at: Timestamp,
    pub role: Role,
    pub text: String,
}

impl From<Document> for TantivyDocument {
    fn from(Document { item, subject, place, at, role, text }: Document) -> Self {
        let mut document = Self::default();
        document.add_text(WORDS, &text);
        if !text.is_ascii() && text.chars().any(words::is_unspaced) {
            document.add_text(CHARACTERS, &text);
        }
        document.add_i64(ITEM, item.number());
        document.add_i64(SLOT, subject.slot() as i64);
        document.add_i64(PLACE, place);
        document.add_i64(AT, at.as_second());
        document.add_i64(ROLE, role as i64);
        document
    }
}
