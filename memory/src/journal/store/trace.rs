//! The rows of trace notes.

use std::ops::RangeInclusive;

use anyhow::Result;
use habitus_config::clock;
use jiff::Timestamp;
use rusqlite::{Connection, Params, Row, params};
use serde_json::Value;

use crate::journal::{Journal, TraceNote, TurnId};

fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<TraceNote>> {
    let read = |row: &Row| Ok(TraceNote { at: clock::from_ms(row.get(0)?), kind: row.get(1)?, data: row.get(2)? });
    let sql = format!("SELECT at, kind, data FROM trace WHERE {condition} ORDER BY id");
    Ok(connection.prepare_cached(&sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
}

impl Journal {
    pub fn note(&self, turn: TurnId, kind: &str, data: &Value) -> Result<()> {
        let sql = "INSERT INTO trace (turn, at, kind, data) VALUES (?, ?, ?, ?)";
        let values = params![turn, clock::now_ms(), kind, data.to_string()];
        self.db.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute(values).map(drop)?))
    }

    /// Oldest first.
    pub fn notes(&self, turn: TurnId) -> Result<Vec<TraceNote>> {
        self.db.read(|connection| select(connection, "turn = ?", [turn]))
    }

    /// The notes of one kind that were made within `period`, in `turn` or in any review of `session`. Oldest first.
    pub fn notes_of_turn_and_reviews(
        &self,
        turn: Option<TurnId>,
        session: Option<&str>,
        kind: &str,
        period: RangeInclusive<Timestamp>,
    ) -> Result<Vec<TraceNote>> {
        let condition = "kind = ?3 AND at BETWEEN ?4 AND ?5 AND turn IN (
            SELECT ?1 UNION SELECT turns.id FROM sessions JOIN turns ON turns.root = sessions.key
            WHERE sessions.parent = ?2 AND sessions.kind = 'review')";
        let values = params![turn, session, kind, period.start().as_millisecond(), period.end().as_millisecond()];
        self.db.read(|connection| select(connection, condition, values))
    }
}
