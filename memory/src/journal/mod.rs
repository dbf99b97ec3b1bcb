//! The append-only record of every session.

mod inbox;
mod messages;
mod prompts;
mod sessions;
mod spending;
mod turns;

use habitus_store::Db;
pub use messages::Entry;
pub use prompts::Prompt;
pub use sessions::{Kind, LineageId, NewSession, Session, SessionKey};
pub use spending::{Charge, Grouping, ModelCall, SpendingFilter, Totals, Usage};
pub use turns::{Exit, TraceNote, Turn, TurnId};

#[derive(Clone)]
pub struct Journal {
    db: Db,
}

impl Journal {
    pub fn new(db: Db) -> Self {
        Self { db }
    }
}

habitus_store::stored_by_name!(Kind);
habitus_store::stored_by_name!(Exit);
