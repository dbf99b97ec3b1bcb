//! Adding sessions that were held elsewhere, with their own ids and times.

use anyhow::Result;
use rusqlite::{Connection, Transaction, params};

use super::IN_LINEAGE;
use crate::journal::{Journal, Kind, LineageId, SessionKey};
use crate::{OWNER, Role};

pub struct ImportedSession<'a> {
    pub id: &'a str,
    pub title: &'a str,
    pub kind: Kind,
    pub source: &'a str,
    pub person: &'a str,
    pub shared: bool,
    /// Kept only if that session is here, and is the same person's.
    pub parent: Option<&'a str>,
    pub created_ms: i64,
}

pub struct ImportedMessage<'a> {
    pub session: SessionKey,
    pub at_ms: i64,
    pub role: Role,
    pub text: &'a str,
    /// The JSON of a `Message`.
    pub details: Option<&'a str>,
    pub undone: bool,
}

pub fn insert_session(transaction: &Transaction, session: &ImportedSession) -> Result<SessionKey> {
    let mut insert = transaction.prepare_cached(
        "INSERT INTO sessions (id, title, kind, source, person, shared, parent, created, updated)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, (SELECT id FROM sessions WHERE id = ?7 AND person = ?5), ?8, ?8)",
    )?;
    let ImportedSession { id, title, kind, source, person, shared, parent, created_ms } = session;
    Ok(SessionKey(insert.insert(params![id, title, kind, source, person, shared, parent, created_ms])?))
}

pub fn insert_message(transaction: &Transaction, message: &ImportedMessage) -> Result<()> {
    let mut insert = transaction
        .prepare_cached("INSERT INTO messages (session, at, role, text, details, undone) VALUES (?, ?, ?, ?, ?, ?)")?;
    let ImportedMessage { session, at_ms, role, text, details, undone } = message;
    insert.execute(params![session, at_ms, *role as u8, text, details, undone])?;
    Ok(())
}

/// Moves a session's times of creation and update out, so that they include these.
pub fn widen_times(transaction: &Transaction, session: SessionKey, first_ms: i64, last_ms: i64) -> Result<()> {
    let sql = "UPDATE sessions SET created = min(created, ?), updated = max(updated, ?) WHERE key = ?";
    transaction.prepare_cached(sql)?.execute(params![first_ms, last_ms, session])?;
    Ok(())
}

/// Visits the time in milliseconds, the role and the text of each message of a lineage that is not a copy.
pub fn each_message(connection: &Connection, lineage: LineageId, mut visit: impl FnMut(i64, Role, &str)) -> Result<()> {
    let sql = format!("SELECT at, role, text FROM messages WHERE {IN_LINEAGE} AND NOT copied");
    let mut query = connection.prepare_cached(&sql)?;
    let mut rows = query.query([lineage])?;
    while let Some(row) = rows.next()? {
        visit(row.get(0)?, Role::from_stored(row.get(1)?), row.get_ref(2)?.as_str()?);
    }
    Ok(())
}

impl Journal {
    /// Takes pairs of a session's id and a folder. Only the owner's sessions that have no folder yet get theirs.
    pub fn fill_in_workdirs<'a>(&self, workdirs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
        self.db.write(|transaction| {
            let mut update =
                transaction.prepare("UPDATE sessions SET workdir = ? WHERE id = ? AND workdir = '' AND person = ?")?;
            for (id, workdir) in workdirs {
                update.execute([workdir, id, OWNER])?;
            }
            Ok(())
        })
    }
}
