//! The journal, the memory files and the search index. It knows no model, no tool and no front end.
//!
//! `journal`, `facts` and `search` each own their tables. `erase` and `transfer` work through them.
//!
//! Internal to Habitus: nothing here is a stable API.
#![doc(hidden)]

pub mod erase;
pub mod facts;
pub mod journal;
mod message;
mod scope;
pub mod search;
pub mod transfer;
pub mod words;

pub use journal::Journal;
pub use message::{Image, Message, Reasoning, Role, ToolCall, ToolSpec};
pub use scope::Scope;

/// The person who runs the agent. Everyone else is a guest.
pub const OWNER: &str = "owner";
