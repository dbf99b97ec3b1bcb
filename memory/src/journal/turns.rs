//! When each turn began, how it ended, and what the runtime noted on the way.

use anyhow::Result;
use habitus_config::{clip, clock};
use jiff::Timestamp;
use rusqlite::{Connection, Params, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Journal, LineageId, Session, messages};
use crate::Message;

habitus_store::id_type!(TurnId);

const TITLE_CHARS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Answered,
    Failed,
    /// A step limit, a budget or the guard against repeats stopped it.
    Limit,
    Interrupted,
}

#[derive(Clone, Debug, Serialize)]
pub struct Turn {
    pub id: TurnId,
    #[serde(skip)]
    pub lineage: LineageId,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    /// `None` while it runs, and after a crash.
    pub exit: Option<Exit>,
    pub reason: Option<String>,
    pub undone: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct TraceNote {
    pub at: Timestamp,
    pub kind: String,
    pub data: Value,
}

fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<Turn>> {
    let read = |row: &Row| {
        Ok(Turn {
            id: row.get("id")?,
            lineage: row.get("root")?,
            started: clock::from_ms(row.get("started")?),
            ended: row.get::<_, Option<i64>>("ended")?.map(clock::from_ms),
            exit: row.get("exit")?,
            reason: row.get("reason")?,
            undone: row.get("undone")?,
        })
    };
    let mut query = connection.prepare_cached(&format!("SELECT * FROM turns WHERE {condition}"))?;
    Ok(query.query_map(values, read)?.collect::<Result<_, _>>()?)
}

impl Journal {
    /// Opens a turn with its message, on the disk before this returns. Gives the turn and the message's id.
    pub fn begin_turn(&self, session: &Session, message: &Message) -> Result<(TurnId, i64)> {
        self.db.write_synced(|transaction| {
            let now = clock::now_ms();
            let mut begin = transaction.prepare_cached("INSERT INTO turns (root, started) VALUES (?, ?)")?;
            let turn = TurnId(begin.insert(params![session.lineage, now])?);
            transaction
                .prepare_cached("UPDATE sessions SET updated = ?, title = iif(title = '', ?, title) WHERE key = ?")?
                .execute(params![now, clip::line(&message.text, TITLE_CHARS), session.key])?;
            Ok((turn, messages::insert(transaction, session.key, Some(turn), message)?))
        })
    }

    /// Records what the runtime added to a turn's opening message. No model may have seen that message yet.
    pub fn complete_message(&self, id: i64, message: &Message) -> Result<()> {
        let values = params![serde_json::to_string(message)?, id];
        let sql = "UPDATE messages SET details = ? WHERE id = ?";
        self.db.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute(values).map(drop)?))
    }

    pub fn end_turn(&self, session: &Session, turn: TurnId, exit: Exit, reason: Option<&str>) -> Result<()> {
        self.db.write_synced(|transaction| {
            let now = clock::now_ms();
            transaction
                .prepare_cached("UPDATE turns SET ended = ?, exit = ?, reason = ? WHERE id = ?")?
                .execute(params![now, exit, reason, turn])?;
            transaction
                .prepare_cached("UPDATE sessions SET updated = ? WHERE key = ?")?
                .execute(params![now, session.key])?;
            Ok(())
        })
    }

    /// The turns of a session's whole line, oldest first.
    pub fn turns(&self, session: &Session) -> Result<Vec<Turn>> {
        self.db.read(|connection| select(connection, "root = ? ORDER BY id", [session.lineage]))
    }

    /// The newest turn that has not been undone.
    pub fn last_turn(&self, session: &Session) -> Result<Option<Turn>> {
        let condition = "root = ? AND NOT undone ORDER BY id DESC LIMIT 1";
        Ok(self.db.read(|connection| select(connection, condition, [session.lineage]))?.pop())
    }

    /// Turns of conversations and jobs that are running or were cut off, newest first.
    pub fn unfinished_turns(&self) -> Result<Vec<Turn>> {
        let condition = "ended IS NULL AND NOT undone
             AND (SELECT kind FROM sessions WHERE key = turns.root) IN ('conversation', 'job') ORDER BY id DESC";
        self.db.read(|connection| select(connection, condition, []))
    }

    /// Takes a turn out of what the model is sent. It stays in the journal.
    pub fn undo_turn(&self, session: &Session, turn: TurnId) -> Result<()> {
        self.db.write_synced(|transaction| {
            transaction.execute("UPDATE turns SET undone = 1 WHERE id = ?", [turn])?;
            transaction.execute(
                "UPDATE messages SET undone = 1
                 WHERE session IN (SELECT key FROM sessions WHERE key = ?1 OR root = ?1) AND turn = ?2",
                params![session.lineage, turn],
            )?;
            Ok(())
        })
    }

    pub fn note(&self, turn: TurnId, kind: &str, data: &Value) -> Result<()> {
        let sql = "INSERT INTO trace (turn, at, kind, data) VALUES (?, ?, ?, ?)";
        let values = params![turn, clock::now_ms(), kind, data.to_string()];
        self.db.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute(values).map(drop)?))
    }

    pub fn notes(&self, turn: TurnId) -> Result<Vec<TraceNote>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT at, kind, data FROM trace WHERE turn = ? ORDER BY id")?;
            let read =
                |row: &Row| Ok(TraceNote { at: clock::from_ms(row.get(0)?), kind: row.get(1)?, data: row.get(2)? });
            Ok(query.query_map([turn], read)?.collect::<Result<_, _>>()?)
        })
    }
}
