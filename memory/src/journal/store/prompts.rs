//! The prompt that a session was given, kept so that its requests stay the same across restarts.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use super::messages;
use crate::journal::{Journal, Prompt, Session, SessionKey};

impl Journal {
    pub fn prompt(&self, session: &Session) -> Result<Option<Prompt>> {
        let parts: Option<(String, String, String, String)> = self.db.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT t.text, s.text, c.text, v.text FROM sessions
                 JOIN prompt_parts t ON t.id = tools JOIN prompt_parts s ON s.id = stable
                 JOIN prompt_parts c ON c.id = context JOIN prompt_parts v ON v.id = volatile WHERE key = ?",
            )?;
            Ok(query.query_row([session.key], |row| row.try_into()).optional()?)
        })?;
        let Some((tools, stable, context, volatile)) = parts else { return Ok(None) };
        Ok(Some(Prompt { tools: serde_json::from_str(&tools)?, tiers: [stable, context, volatile] }))
    }

    /// Freezes the session's prompt. On a session that has messages, this starts a new prefix.
    pub fn set_prompt(&self, session: &Session, prompt: &Prompt) -> Result<()> {
        self.db.write(|transaction| attach(transaction, session.key, prompt))
    }
}

pub(super) fn attach(connection: &Connection, session: SessionKey, prompt: &Prompt) -> Result<()> {
    let tools = intern(connection, &serde_json::to_string(&prompt.tools)?)?;
    let [stable, context, volatile] = prompt.tiers.each_ref().map(|tier| intern(connection, tier));
    connection
        .prepare_cached("UPDATE sessions SET tools = ?, stable = ?, context = ?, volatile = ? WHERE key = ?")?
        .execute(params![tools, stable?, context?, volatile?, session])?;
    messages::mark_rewritten(connection, session)
}

/// Gives the id of the part with this text, which is stored only once.
fn intern(connection: &Connection, text: &str) -> Result<i64> {
    let hash = Sha256::digest(text).to_vec();
    let mut find = connection.prepare_cached("SELECT id FROM prompt_parts WHERE hash = ?")?;
    if let Some(id) = find.query_row([&hash], |row| row.get(0)).optional()? {
        return Ok(id);
    }
    let mut insert = connection.prepare_cached("INSERT INTO prompt_parts (hash, text) VALUES (?, ?)")?;
    Ok(insert.insert(params![hash, text])?)
}
