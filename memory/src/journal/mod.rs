//! The append-only record of every session.

mod inbox;
mod messages;
mod prompts;
mod sessions;
mod spending;
mod turns;

pub use messages::Entry;
pub use prompts::Prompt;
pub use sessions::{Kind, NewSession, Session};
pub use spending::{Charge, Grouping, ModelCall, SpendingFilter, Totals, Usage};
pub use turns::{Exit, TraceNote, Turn, TurnId};

use crate::Db;

#[derive(Clone)]
pub struct Journal {
    db: Db,
}

impl Journal {
    pub fn new(db: Db) -> Self {
        Self { db }
    }
}

/// Stores a plain enum as its serde name.
#[macro_export]
macro_rules! stored_by_name {
    ($type:ty) => {
        impl rusqlite::ToSql for $type {
            fn to_sql(&self, target: rusqlite::types::Assign) -> rusqlite::Result<()> {
                rusqlite::ToSql::to_sql(&serde_json::json!(self).as_str(), target)
            }
        }

        impl rusqlite::types::FromSql for $type {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                serde_json::from_value(value.as_str()?.into()).map_err(rusqlite::types::FromSqlError::other)
            }
        }
    };
}

stored_by_name!(Kind);
stored_by_name!(Exit);
