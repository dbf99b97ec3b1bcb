//! Appending and reading messages.

use anyhow::Result;
use habitus_config::clock;
use jiff::Timestamp;
use rusqlite::{Connection, Params, Row, params};

use super::{Journal, Prompt, Session, SessionKey, TurnId, inbox, prompts, sessions};
use crate::{Message, Role};

/// A message as the journal holds it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: i64,
    pub session: SessionKey,
    pub turn: Option<TurnId>,
    pub at: Timestamp,
    pub message: Message,
    /// What the model gets in place of the text, once compaction has shortened it.
    pub sent_as: Option<String>,
    pub undone: bool,
}

impl Entry {
    /// Reads a row of `SELECT * FROM messages`.
    pub fn from_row(row: &Row) -> Result<Self> {
        let details = row.get_ref(6)?.as_str_or_null()?.map(serde_json::from_str).transpose()?;
        Ok(Self {
            id: row.get(0)?,
            session: row.get(1)?,
            turn: row.get(2)?,
            at: clock::from_ms(row.get(3)?),
            message: Message { role: Role::from_stored(row.get(4)?), text: row.get(5)?, ..details.unwrap_or_default() },
            sent_as: row.get(7)?,
            undone: row.get(9)?,
        })
    }
}

fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<Entry>> {
    let mut query = connection.prepare_cached(&format!("SELECT * FROM messages WHERE {condition} ORDER BY id"))?;
    query.query_and_then(values, Entry::from_row)?.collect()
}

pub(super) fn insert(
    connection: &Connection,
    session: SessionKey,
    turn: Option<TurnId>,
    message: &Message,
) -> Result<i64> {
    message.receipt.map_or(Ok(()), |receipt| inbox::remove(connection, receipt))?;
    let details = Some(serde_json::to_string(message)?).filter(|json| json != "{}");
    let mut insert = connection
        .prepare_cached("INSERT INTO messages (session, turn, at, role, text, details) VALUES (?, ?, ?, ?, ?, ?)")?;
    Ok(insert.insert(params![session, turn, clock::now_ms(), message.role as u8, message.text, details])?)
}

pub(super) fn mark_rewritten(connection: &Connection, session: SessionKey) -> Result<()> {
    let sql = "UPDATE sessions SET rewritten_through = (SELECT coalesce(max(id), 0) FROM messages WHERE session = ?1)
               WHERE key = ?1";
    Ok(connection.prepare_cached(sql)?.execute([session]).map(drop)?)
}

impl Journal {
    /// Commits a message. A person's words are synced to the disk too.
    pub fn append(&self, session: &Session, turn: TurnId, message: &Message) -> Result<i64> {
        let append = |transaction: &rusqlite::Transaction| insert(transaction, session.key, Some(turn), message);
        if message.role == Role::User { self.db.write_synced(append) } else { self.db.write(append) }
    }

    /// Everything said in a session, whole, undone turns included.
    pub fn transcript(&self, session: &Session) -> Result<Vec<Entry>> {
        self.db.read(|connection| select(connection, "session = ?", [session.key]))
    }

    /// One turn's messages, whole and once each, even if it was compacted on the way.
    pub fn turn_messages(&self, session: &Session, turn: TurnId) -> Result<Vec<Entry>> {
        let condition =
            "session IN (SELECT key FROM sessions WHERE key = ?1 OR root = ?1) AND turn = ?2 AND NOT copied";
        self.db.read(|connection| select(connection, condition, params![session.lineage, turn]))
    }

    /// A session's messages as the model is sent them.
    pub fn history(&self, session: &Session) -> Result<Vec<Entry>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT rewritten_through FROM sessions WHERE key = ?")?;
            let rewritten_through: i64 = query.query_row([session.key], |row| row.get(0))?;
            let mut entries = select(connection, "session = ? AND NOT undone", [session.key])?;
            for entry in &mut entries {
                // An imported result may answer no call, and providers refuse such a message.
                if entry.message.role == Role::Tool && entry.message.call_id.is_empty() {
                    entry.message.role = Role::Note;
                }
                if let Some(shortened) = entry.sent_as.clone() {
                    entry.message.text = shortened;
                    entry.message.images.clear();
                }
                if let Some(reasoning) = &mut entry.message.reasoning {
                    reasoning.stale = entry.id <= rewritten_through;
                }
            }
            Ok(entries)
        })
    }

    /// From now on the model gets these texts in place of those messages. The originals stay.
    pub fn shorten(&self, session: &Session, replacements: &[(i64, String)]) -> Result<()> {
        self.db.write(|transaction| {
            let mut update =
                transaction.prepare_cached("UPDATE messages SET sent_as = ? WHERE id = ? AND session = ?")?;
            for (id, text) in replacements {
                update.execute(params![text, id, session.key])?;
            }
            mark_rewritten(transaction, session.key)
        })
    }

    /// Continues `parent` in a child session that starts with `summary` and copies of the `kept` messages.
    pub fn continue_in_child(
        &self,
        parent: &Session,
        prompt: &Prompt,
        summary: &Message,
        kept: &[i64],
    ) -> Result<Session> {
        self.db.write(|transaction| {
            let child = sessions::insert(transaction, &parent.child(parent.kind))?;
            transaction.execute(
                "UPDATE sessions SET root = ?, title = (SELECT title FROM sessions WHERE key = ?) WHERE key = ?",
                params![parent.lineage, parent.key, child],
            )?;
            insert(transaction, child, None, summary)?;
            let mut copy = transaction.prepare_cached(
                "INSERT INTO messages (session, turn, at, role, text, details, sent_as, copied)
                 SELECT ?, turn, at, role, text, details, sent_as, 1 FROM messages WHERE id = ?",
            )?;
            for id in kept {
                copy.execute(params![child, id])?;
            }
            prompts::attach(transaction, child, prompt)?;
            sessions::by_key(transaction, child)
        })
    }
}
