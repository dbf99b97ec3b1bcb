//! What a turn's trace says of each tool call.

use habitus_memory::journal::TraceNote;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct ToolCallNote {
    /// The call's id. An outside agent's calls have none in the journal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    pub name: String,
    pub failed: bool,
    pub ms: u64,
}

impl ToolCallNote {
    pub const KIND: &str = "tool";

    /// `None` for a note of another kind.
    pub fn read(note: &TraceNote) -> Option<Self> {
        if note.kind != Self::KIND {
            return None;
        }
        Self::deserialize(&note.data).ok()
    }
}
