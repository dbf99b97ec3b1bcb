//! How the index numbers its documents, and the things that it ranks.

use crate::facts::FactId;
use crate::journal::{LineageId, MessageId};

/// What one document was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item {
    Message(MessageId),
    Fact(FactId),
}

impl Item {
    /// As the index and its list of changes hold it: a message's id, or a fact's id negated.
    pub fn number(self) -> i64 {
        match self {
            Self::Message(id) => id.0,
            Self::Fact(id) => -id.0,
        }
    }

    pub fn from_number(number: i64) -> Self {
        if number < 0 { Self::Fact(FactId(-number)) } else { Self::Message(MessageId(number)) }
    }
}

/// What one result stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Lineage(LineageId),
    Fact(FactId),
}

impl Subject {
    /// Its index in the vectors that ranking uses. A lineage has an even one, a fact an odd one, and 0 is never shown.
    pub fn slot(self) -> usize {
        match self {
            Self::Lineage(id) => 2 * id.0 as usize,
            Self::Fact(id) => 2 * id.0 as usize + 1,
        }
    }

    pub fn in_slot(slot: usize) -> Self {
        let id = (slot / 2) as i64;
        if slot.is_multiple_of(2) { Self::Lineage(LineageId(id)) } else { Self::Fact(FactId(id)) }
    }
}
