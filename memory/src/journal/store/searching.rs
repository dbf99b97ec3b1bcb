//! What `search` reads of these tables, to build its index and to show what it finds.

use std::ops::{ControlFlow, Range};

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};

use super::{IN_LINEAGE, messages};
use crate::journal::{Entry, LineageId, MessageId, SessionKey};

/// Holds for what a search may show: neither an undone message nor a note of the runtime.
const IS_SHOWN: &str = "NOT undone AND role != 3";

/// The highest id that was ever given, even if that message has been deleted. 0 if there is none.
pub fn last_message_id(connection: &Connection) -> Result<MessageId> {
    let sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'messages'";
    Ok(connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?)
}

/// In milliseconds since 1970.
pub fn time_of_message(connection: &Connection, id: MessageId) -> Result<Option<i64>> {
    let mut query = connection.prepare_cached("SELECT at FROM messages WHERE id = ?")?;
    Ok(query.query_row([id], |row| row.get(0)).optional()?)
}

/// Visits the messages in `ids` in order, without copies, undone ones and those of reviews. Says whether `visit` stopped it.
pub fn each_original(
    connection: &Connection,
    ids: Range<MessageId>,
    mut visit: impl FnMut(Entry, LineageId) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let mut query = connection.prepare_cached(
        "SELECT m.*, coalesce(s.root, s.key) FROM messages m CROSS JOIN sessions s ON s.key = m.session
         WHERE m.id >= ? AND m.id < ? AND NOT copied AND NOT undone AND kind != 'review' ORDER BY m.id",
    )?;
    let lineage_column = query.column_count() - 1;
    let mut rows = query.query([ids.start, ids.end])?;
    while let Some(row) = rows.next()? {
        if visit(Entry::from_row(row)?, row.get(lineage_column)?)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

pub fn count_before(connection: &Connection, lineage: LineageId, id: MessageId) -> Result<i64> {
    let sql = format!("SELECT count(*) FROM messages WHERE {IN_LINEAGE} AND id < ?2");
    Ok(connection.prepare_cached(&sql)?.query_row(params![lineage, id], |row| row.get(0))?)
}

/// What a search filters a session by. It borrows from the row, since a search may read every session's.
pub struct SessionLabels<'a> {
    pub key: SessionKey,
    pub id: &'a str,
    pub person: &'a str,
    pub shared: bool,
    pub source: &'a str,
    /// The name of its `Kind`.
    pub kind: &'a str,
    pub is_conversation: bool,
    pub title: &'a str,
}

pub fn each_session_from(
    connection: &Connection,
    first: SessionKey,
    mut visit: impl FnMut(SessionLabels) -> Result<()>,
) -> Result<()> {
    let mut query = connection.prepare_cached(
        "SELECT key, id, person, shared, source, kind, kind = 'conversation', title FROM sessions WHERE key >= ?",
    )?;
    let mut rows = query.query([first])?;
    while let Some(row) = rows.next()? {
        visit(SessionLabels {
            key: row.get(0)?,
            id: row.get_ref(1)?.as_str()?,
            person: row.get_ref(2)?.as_str()?,
            shared: row.get(3)?,
            source: row.get_ref(4)?.as_str()?,
            kind: row.get_ref(5)?.as_str()?,
            is_conversation: row.get(6)?,
            title: row.get_ref(7)?.as_str()?,
        })?;
    }
    Ok(())
}

pub fn shown_message(connection: &Connection, id: MessageId) -> Result<Option<Entry>> {
    Ok(messages::select(connection, &format!("{IS_SHOWN} AND id = ?"), [id])?.pop())
}

pub fn first_shown_message(connection: &Connection, session: SessionKey) -> Result<Option<Entry>> {
    Ok(messages::select(connection, &format!("{IS_SHOWN} AND session = ? ORDER BY id LIMIT 1"), [session])?.pop())
}

/// A message with up to `window` others on each side, oldest first.
pub fn shown_around(connection: &Connection, lineage: LineageId, id: MessageId, window: u32) -> Result<Vec<Entry>> {
    let shown = format!("{IS_SHOWN} AND NOT copied AND {IN_LINEAGE}");
    let values = params![lineage, id, window];
    let mut entries = messages::select(connection, &format!("{shown} AND id < ?2 ORDER BY id DESC LIMIT ?3"), values)?;
    entries.reverse();
    entries.extend(messages::select(connection, &format!("{shown} AND id >= ?2 ORDER BY id LIMIT ?3 + 1"), values)?);
    Ok(entries)
}
