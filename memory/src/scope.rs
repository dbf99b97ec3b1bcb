//! Whose memory and history a session may see.

use std::path::PathBuf;

use anyhow::Result;
use habitus_config::Home;
use habitus_store::Db;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, ToSql};
use schemars::JsonSchema;
use serde::Serialize;

use crate::OWNER;
use crate::journal::Session;
use crate::journal::store::sessions;

/// No person's name may start with this.
const GROUP: &str = "#";

/// A person, or a conversation that several people can read. Nothing passes from one scope to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Scope(String);

impl Scope {
    /// A name that could be taken for a group's is escaped with a colon.
    pub fn person(name: &str) -> Self {
        Self(if name.starts_with([':', '#']) { format!(":{name}") } else { name.to_owned() })
    }

    /// A shared session has a scope of its own, in common with its continuations, subagents and reviews.
    pub fn of(db: &Db, session: &Session) -> Result<Self> {
        if session.shared {
            db.read(|connection| Self::group(connection, &session.id))
        } else {
            Ok(Self::person(&session.person))
        }
    }

    /// The scope of the shared session with this id.
    pub(crate) fn group(connection: &Connection, session: &str) -> Result<Self> {
        // A group in a chat app stands as the person of its sessions, as `#GATEWAY:CHAT`, so that they share one scope.
        if let Some(person) = sessions::person_of(connection, session)?
            && person.starts_with(GROUP)
            && person.contains(':')
        {
            return Ok(Self(person));
        }
        Ok(Self::named_after_session(&sessions::first_shared_ancestor(connection, session)?))
    }

    pub(crate) fn named_after_session(id: &str) -> Self {
        Self(format!("{GROUP}{id}"))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn is_owner(&self) -> bool {
        self.0 == OWNER
    }

    /// Where its MEMORY.md and USER.md are. Two scopes never share a folder, even where letter case is ignored.
    pub fn folder(&self, home: &Home) -> PathBuf {
        if self.is_owner() {
            return home.memories();
        }
        match self.0.strip_prefix(GROUP) {
            Some(group) => home.memories().join("groups").join(folder_name(group)),
            None => home.memories().join("people").join(folder_name(&self.0)),
        }
    }
}

fn folder_name(name: &str) -> String {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => char::from(byte).to_string(),
        _ => format!("%{byte:02x}"),
    };
    name.bytes().map(escape).collect()
}

impl ToSql for Scope {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(target)
    }
}

impl FromSql for Scope {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        String::column_result(value).map(Self)
    }
}
