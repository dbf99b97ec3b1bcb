//! Whose memory and history a session may see.

use std::path::PathBuf;

use anyhow::Result;
use habitus_config::Home;
use habitus_store::Db;
use rusqlite::{Connection, OptionalExtension};
use schemars::JsonSchema;
use serde::Serialize;

use crate::OWNER;
use crate::journal::Session;

/// No person's name may start with this.
const GROUP: &str = "#";

/// A person, or a conversation that several people can read. Nothing passes from one scope to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Scope(pub(crate) String);

impl Scope {
    pub fn person(name: &str) -> Self {
        Self(if name.starts_with([':', '#']) { format!(":{name}") } else { name.to_owned() })
    }

    /// A shared session has a scope of its own, in common with its continuations, subagents and reviews.
    pub fn of(db: &Db, session: &Session) -> Result<Self> {
        match session.shared {
            true => db.read(|connection| Self::group(connection, &session.id)),
            false => Ok(Self::person(&session.person)),
        }
    }

    /// A group in a chat app stands as the person of its sessions, so that they all share one scope.
    pub(crate) fn group(connection: &Connection, session: &str) -> Result<Self> {
        let mut chat = connection.prepare_cached("SELECT person FROM sessions WHERE id = ? AND person GLOB '#*:*'")?;
        if let Some(chat) = chat.query_row([session], |row| row.get(0)).optional()? {
            return Ok(Self(chat));
        }
        let mut first = connection.prepare_cached(
            "WITH RECURSIVE above (key, id, parent) AS (
                 SELECT key, id, parent FROM sessions WHERE id = ?1
                 UNION SELECT s.key, s.id, s.parent FROM sessions s JOIN above ON s.id = above.parent WHERE s.shared)
             SELECT coalesce((SELECT id FROM above ORDER BY key LIMIT 1), ?1)",
        )?;
        Ok(Self(format!("{GROUP}{}", first.query_row([session], |row| row.get::<_, String>(0))?)))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn is_owner(&self) -> bool {
        self.0 == OWNER
    }

    /// Where its MEMORY.md and USER.md are. Two scopes never share a folder, even where letter case is ignored.
    pub fn folder(&self, home: &Home) -> PathBuf {
        let escape = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => char::from(byte).to_string(),
            _ => format!("%{byte:02x}"),
        };
        let (kind, name) = self.0.strip_prefix(GROUP).map_or(("people", &*self.0), |name| ("groups", name));
        match self.is_owner() {
            true => home.memories(),
            false => home.memories().join(kind).join(name.bytes().map(escape).collect::<String>()),
        }
    }
}
