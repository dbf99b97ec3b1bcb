//! Named values that others keep for the length of a lineage, such as the todo list.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::journal::{Journal, LineageId, Session};

impl Journal {
    /// What was kept under `name` for this session's lineage.
    pub fn state<T: DeserializeOwned>(&self, session: &Session, name: &str) -> Result<Option<T>> {
        let stored: Option<String> = self.db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT value FROM session_state WHERE root = ? AND name = ?")?;
            Ok(query.query_row(params![session.lineage, name], |row| row.get(0)).optional()?)
        })?;
        Ok(stored.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub fn set_state(&self, session: &Session, name: &str, value: &impl Serialize) -> Result<()> {
        let values = params![session.lineage, name, serde_json::to_string(value)?];
        let sql = "INSERT OR REPLACE INTO session_state VALUES (?, ?, ?)";
        self.db.write(|transaction| Ok(transaction.execute(sql, values).map(drop)?))
    }

    /// Removes and gives the value under `name` of the newest lineage whose value is wanted. Only one caller gets it.
    pub fn take_state<T: DeserializeOwned>(
        &self,
        name: &str,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<Option<(LineageId, T)>> {
        self.db.write(|transaction| {
            let found = newest_wanted(transaction, name, is_wanted)?;
            if let Some((lineage, _)) = &found {
                transaction.execute("DELETE FROM session_state WHERE root = ? AND name = ?", params![lineage, name])?;
            }
            Ok(found)
        })
    }
}

fn newest_wanted<T: DeserializeOwned>(
    connection: &Connection,
    name: &str,
    is_wanted: impl Fn(&T) -> bool,
) -> Result<Option<(LineageId, T)>> {
    let sql = "SELECT root, value FROM session_state WHERE name = ? ORDER BY root DESC";
    let mut query = connection.prepare_cached(sql)?;
    let mut rows = query.query([name])?;
    while let Some(row) = rows.next()? {
        if let Ok(value) = serde_json::from_str(row.get_ref(1)?.as_str()?)
            && is_wanted(&value)
        {
            return Ok(Some((row.get(0)?, value)));
        }
    }
    Ok(None)
}
