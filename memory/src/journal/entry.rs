//! Messages as the journal holds them.

use habitus_config::clock::TimestampSchema;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{SessionKey, TurnId};
use crate::Message;

habitus_store::id_type! {
    /// Later messages have higher ids, across all sessions.
    MessageId
}

habitus_store::id_type! {
    /// A message's row in the inbox, where it waits for its turn.
    Receipt
}

impl MessageId {
    pub(crate) fn previous(self) -> Self {
        Self(self.0 - 1)
    }

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A message, with where and when it was said.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: MessageId,
    pub session: SessionKey,
    pub turn: Option<TurnId>,
    pub at: Timestamp,
    pub message: Message,
    /// What the model gets in place of the text, once compaction has shortened it.
    pub sent_as: Option<String>,
    pub undone: bool,
}

/// The start of a message.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Excerpt {
    /// The id of its session.
    pub session: String,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub text: String,
}

/// Some whole turns of a lineage.
#[derive(Clone, Debug)]
pub struct Page {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub has_earlier: bool,
}
