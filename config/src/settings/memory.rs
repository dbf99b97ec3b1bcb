//! Memory and search.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default)]
pub struct MemorySettings {
    /// The size of MEMORY.md, in characters.
    pub memory_chars: u32,
    /// The size of USER.md, in characters.
    pub user_chars: u32,
    /// How much of the archive may be appended to one message; 0 turns recall off.
    pub recall_chars: u32,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self { memory_chars: 2_200, user_chars: 1_375, recall_chars: 600 }
    }
}
