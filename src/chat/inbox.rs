//! Messages from platforms, on the disk from before they are acknowledged until they have been handled.

use anyhow::Result;
use habitus_config::clock;
use habitus_gateways::{Content, Incoming};
use habitus_store::Db;
use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};

use crate::home::OpenHome;

/// How long duplicates are recognised, and sent messages can be replied to.
const KEPT_MS: i64 = 90 * 24 * 3_600_000;
const MESSAGES_BETWEEN_TIDYING: i64 = 256;

/// Something from a person who may talk.
#[derive(Clone)]
pub struct Letter {
    pub id: i64,
    pub incoming: Incoming,
    /// Who sent it.
    pub person: String,
}

impl Letter {
    /// What they typed, or what the button that they pressed stands for.
    pub fn text(&self) -> &str {
        match &self.incoming.content {
            Content::Message(message) => message.text.trim(),
            Content::Press { data, .. } => data,
            _ => "",
        }
    }

    /// The id that an answer replies to. A press or a thumb is not a message.
    pub fn reply_id(&self) -> Option<String> {
        matches!(self.incoming.content, Content::Message(_) | Content::Unreadable(_)).then(|| self.incoming.id.clone())
    }
}

/// Gives its row, or `None` for a duplicate.
pub fn store(home: &OpenHome, gateway: &str, incoming: &Incoming) -> Result<Option<i64>> {
    let mut stored = incoming.clone();
    if let Content::Message(message) = &mut stored.content {
        for text in message.quoted.iter_mut().chain([&mut message.text]) {
            *text = home.config.secrets.mask(text).into_owned();
        }
    }
    insert(&home.db, gateway, incoming, Some(serde_json::to_string(&stored)?))
}

/// Whether it has not come before. What it says is not kept.
pub fn is_new(db: &Db, gateway: &str, incoming: &Incoming) -> Result<bool> {
    Ok(insert(db, gateway, incoming, None)?.is_some())
}

fn insert(db: &Db, gateway: &str, incoming: &Incoming, json: Option<String>) -> Result<Option<i64>> {
    let digest = Sha256::digest(serde_json::to_vec(&[gateway, &incoming.at.chat, &incoming.id])?);
    db.write_synced(|transaction| {
        let sql = "INSERT OR IGNORE INTO gateway_inbox (gateway, digest, received, incoming) VALUES (?, ?, ?, ?)";
        let added = transaction.prepare_cached(sql)?.execute(params![gateway, &digest[..16], clock::now_ms(), json])?;
        let id = (added > 0).then(|| transaction.last_insert_rowid());
        if id.is_some_and(|id| id % MESSAGES_BETWEEN_TIDYING == 0) {
            tidy(transaction)?;
        }
        Ok(id)
    })
}

fn tidy(connection: &Connection) -> Result<()> {
    let before = clock::now_ms() - KEPT_MS;
    connection.execute("DELETE FROM gateway_inbox WHERE incoming IS NULL AND received < ?", [before])?;
    connection.execute("DELETE FROM outbox WHERE sender = '' AND delivered < ?", [before])?;
    Ok(())
}

pub fn mark_handled(connection: &Connection, id: i64) -> Result<()> {
    Ok(connection.prepare_cached("UPDATE gateway_inbox SET incoming = NULL WHERE id = ?")?.execute([id]).map(drop)?)
}

pub fn discard(db: &Db, id: i64) -> Result<()> {
    db.write(|transaction| mark_handled(transaction, id))
}

/// As it is on the disk, where secrets are masked and what was forgotten is gone. `None` once it is handled.
pub fn load(db: &Db, id: i64) -> Result<Option<Incoming>> {
    let sql = "SELECT incoming FROM gateway_inbox WHERE id = ?";
    let json: Option<String> =
        db.read(|connection| Ok(connection.prepare_cached(sql)?.query_row([id], |row| row.get(0))?))?;
    Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
}

/// Oldest first.
pub fn unhandled(db: &Db, gateway: &str) -> Result<Vec<i64>> {
    db.read(|connection| {
        let sql = "SELECT id FROM gateway_inbox WHERE gateway = ? AND incoming IS NOT NULL ORDER BY id";
        Ok(connection.prepare(sql)?.query_map([gateway], |row| row.get(0))?.collect::<Result<_, _>>()?)
    })
}
