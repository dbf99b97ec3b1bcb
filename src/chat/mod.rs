//! What all chat platforms share: connections, the inbox, who may talk, and a session for each chat.
//!
//! A message goes from its [`connection`] through [`admission`] into the [`inbox`], and then to its chat's
//! [`conversation`]. Whatever is said back goes through the outbox.

mod admission;
mod asking;
mod chat;
mod commands;
mod connection;
mod conversation;
mod draft;
mod inbox;
mod intake;
pub mod pairing;
mod proposals;
mod reply;
mod switchboard;
pub mod trial;
mod voice;

use anyhow::Result;
use habitus_config::clock;
use habitus_memory::journal::LineageId;
use habitus_store::Db;
use jiff::Timestamp;
use rusqlite::OptionalExtension;
use serde::Serialize;
pub use switchboard::Switchboard;

use crate::home::OpenHome;

#[derive(Serialize)]
pub struct Health {
    pub name: String,
    /// `connected`, `connecting`, `failing`, or `stopped` with no daemon.
    pub state: &'static str,
    pub since: Option<Timestamp>,
    pub error: Option<String>,
}

/// What a gateway's failure is called in `status`.
pub fn fault_subject(gateway: &str) -> String {
    format!("gateway {gateway}")
}

pub fn health(home: &OpenHome, daemon_is_up: bool) -> Result<Vec<Health>> {
    let of = |name: &String| {
        let (connected, fault): (Option<i64>, Option<(String, i64)>) = home.db.read(|connection| {
            let sql = "SELECT since FROM gateway_connections WHERE gateway = ?";
            let connected = connection.query_row(sql, [name], |row| row.get(0)).optional()?;
            let sql = "SELECT message, since FROM faults WHERE subject = ?";
            Ok((connected, connection.query_row(sql, [fault_subject(name)], |row| row.try_into()).optional()?))
        })?;
        let (state, since, error) = match (connected, fault) {
            _ if !daemon_is_up => ("stopped", None, None),
            (_, Some((error, since))) => ("failing", Some(since), Some(error)),
            (Some(since), None) => ("connected", Some(since), None),
            (None, None) => ("connecting", None, None),
        };
        Ok(Health { name: name.clone(), state, since: since.map(clock::from_ms), error })
    };
    home.config.settings.gateways.keys().map(of).collect()
}

/// Forgets the last daemon's connections, and gives the lines of sessions that were at work for a chat.
pub(super) fn reset(db: &Db) -> Result<Vec<LineageId>> {
    db.write(|transaction| {
        transaction.execute("DELETE FROM gateway_connections", [])?;
        let mut query = transaction.prepare("SELECT root FROM gateway_chats WHERE working AND root IS NOT NULL")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    })
}

/// A name that someone chose for themselves, which cannot pass for anything else in a line of text.
fn plain_name(name: Option<&str>) -> String {
    let is_plain = |c: &char| c.is_alphanumeric() || matches!(c, ' ' | '-' | '.' | '\'');
    habitus_config::clip::line(&name.unwrap_or_default().chars().filter(is_plain).collect::<String>(), 40)
}
