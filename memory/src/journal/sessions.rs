//! Sessions, and the lineage of children that compaction makes of one.

use std::path::PathBuf;

use anyhow::{Result, bail};
use habitus_config::clock;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Journal;

habitus_store::id_type! {
    /// A session's row. People see its `id` instead.
    SessionKey
}

habitus_store::id_type! {
    /// A session and the children that compaction makes of it, which a person sees as one conversation.
    /// It equals the first session's key, and its columns are named `root`.
    LineageId
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Conversation,
    Job,
    Subagent,
    Review,
}

#[derive(Clone, Debug, Serialize)]
pub struct Session {
    #[serde(skip)]
    pub key: SessionKey,
    /// It stays the same through compaction.
    #[serde(skip)]
    pub lineage: LineageId,
    pub id: String,
    pub title: String,
    pub kind: Kind,
    /// The front end: `chat`, `run`, `import` and so on.
    pub source: String,
    pub person: String,
    /// Other people can read it, as in a group chat.
    pub shared: bool,
    pub workdir: PathBuf,
    /// The model chosen for this session, if not the configured one.
    pub model: Option<String>,
    pub parent: Option<String>,
    pub created: Timestamp,
    pub updated: Timestamp,
}

#[derive(Clone, Debug)]
pub struct NewSession {
    pub kind: Kind,
    pub source: String,
    pub person: String,
    pub shared: bool,
    pub workdir: PathBuf,
    pub model: Option<String>,
    pub parent: Option<String>,
}

impl NewSession {
    /// A conversation with the owner.
    pub fn conversation(source: &str, workdir: PathBuf) -> Self {
        let source = source.to_owned();
        let person = crate::OWNER.to_owned();
        Self { kind: Kind::Conversation, source, person, shared: false, workdir, model: None, parent: None }
    }
}

impl Session {
    /// Says whose work it is and where, for work that has no session. It is not in the journal.
    pub fn stand_in(kind: Kind, person: &str, workdir: PathBuf) -> Self {
        let (key, lineage, id, title, source, shared, model, parent) = Default::default();
        let person = person.to_owned();
        let now = clock::now();
        Self {
            key,
            lineage,
            id,
            title,
            kind,
            source,
            person,
            shared,
            workdir,
            model,
            parent,
            created: now,
            updated: now,
        }
    }

    pub fn is_first_in_lineage(&self) -> bool {
        self.lineage.0 == self.key.0
    }

    /// The folder for its own files, which its tools may read. It may not exist yet.
    pub fn files_folder(&self, home: &habitus_config::Home) -> PathBuf {
        home.session_files().join(self.lineage.to_string())
    }

    /// A session for the same person and place, with this one as its parent.
    pub fn child(&self, kind: Kind) -> NewSession {
        let Self { source, person, shared, workdir, model, id, .. } = self.clone();
        NewSession { kind, source, person, shared, workdir, model, parent: Some(id) }
    }

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let key: SessionKey = row.get("key")?;
        Ok(Self {
            key,
            lineage: row.get::<_, Option<LineageId>>("root")?.unwrap_or(LineageId(key.0)),
            id: row.get("id")?,
            title: row.get("title")?,
            kind: row.get("kind")?,
            source: row.get("source")?,
            person: row.get("person")?,
            shared: row.get("shared")?,
            workdir: row.get::<_, String>("workdir")?.into(),
            model: row.get("model")?,
            parent: row.get("parent")?,
            created: clock::from_ms(row.get("created")?),
            updated: clock::from_ms(row.get("updated")?),
        })
    }
}

fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<Session>> {
    let mut query = connection.prepare_cached(&format!("SELECT * FROM sessions WHERE {condition}"))?;
    Ok(query.query_map(values, Session::from_row)?.collect::<Result<_, _>>()?)
}

pub(super) fn by_key(connection: &Connection, key: SessionKey) -> Result<Session> {
    match select(connection, "key = ?", [key])?.pop() {
        Some(session) => Ok(session),
        None => bail!("the session has been deleted; start a new one"),
    }
}

pub(super) fn insert(connection: &Connection, new: &NewSession) -> Result<SessionKey> {
    let id = &uuid::Uuid::new_v4().simple().to_string()[..12];
    let workdir = new.workdir.to_string_lossy();
    let mut insert = connection.prepare_cached(
        "INSERT INTO sessions (id, kind, source, person, shared, workdir, model, parent, created, updated)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9)",
    )?;
    let now = clock::now_ms();
    Ok(SessionKey(
        insert
            .insert(params![id, new.kind, new.source, new.person, new.shared, workdir, new.model, new.parent, now])?,
    ))
}

impl Journal {
    pub fn create_session(&self, new: &NewSession) -> Result<Session> {
        self.db.write(|transaction| by_key(transaction, insert(transaction, new)?))
    }

    pub fn session_by_key(&self, key: SessionKey) -> Result<Session> {
        self.db.read(|connection| by_key(connection, key))
    }

    pub fn first_in_lineage(&self, lineage: LineageId) -> Result<Session> {
        self.session_by_key(SessionKey(lineage.0))
    }

    /// The session with this id, or the only one whose id starts so.
    pub fn find_session(&self, id: &str) -> Result<Session> {
        let condition = "id >= ?1 AND id < ?1 || char(1114111) ORDER BY id LIMIT 2";
        let mut found = self.db.read(|connection| select(connection, condition, [id]))?;
        match found.as_slice() {
            [] => bail!("there is no session `{id}`; `habitus session list` shows them"),
            [first, _] if first.id != id => bail!("more than one session starts with `{id}`; give more of the id"),
            _ => Ok(found.swap_remove(0)),
        }
    }

    /// Every session of a line, oldest first.
    pub fn lineage(&self, lineage: LineageId) -> Result<Vec<Session>> {
        self.db.read(|connection| select(connection, "key = ?1 OR root = ?1 ORDER BY key", [lineage]))
    }

    /// Where a lineage has got to.
    pub fn newest_in_lineage(&self, lineage: LineageId) -> Result<Session> {
        let sql = "SELECT coalesce(max(key), ?1) FROM sessions WHERE root = ?1";
        self.db
            .read(|connection| by_key(connection, connection.prepare_cached(sql)?.query_row([lineage], |r| r.get(0))?))
    }

    /// The subagents, reviews and continuation that a session started.
    pub fn children(&self, session: &Session) -> Result<Vec<Session>> {
        self.db.read(|connection| select(connection, "parent = ? ORDER BY key", [&session.id]))
    }

    /// Sessions that have messages, newest first. Subagents and reviews are left out unless `all` is set.
    pub fn recent_sessions(&self, person: Option<&str>, all: bool, limit: u32) -> Result<Vec<Session>> {
        let condition = "(?1 IS NULL OR person = ?1) AND (?2 OR kind IN ('conversation', 'job'))
             AND EXISTS (SELECT 1 FROM messages WHERE session = key) ORDER BY updated DESC, key DESC LIMIT ?3";
        self.db.read(|connection| select(connection, condition, params![person, all, limit]))
    }

    pub fn set_title(&self, session: &Session, title: &str) -> Result<()> {
        self.update(session, "title", Some(title))
    }

    pub fn set_model(&self, session: &Session, model: Option<&str>) -> Result<()> {
        self.update(session, "model", model)
    }

    pub fn set_workdir(&self, session: &Session, workdir: &std::path::Path) -> Result<()> {
        self.update(session, "workdir", Some(&workdir.to_string_lossy()))
    }

    fn update(&self, session: &Session, column: &'static str, value: Option<&str>) -> Result<()> {
        let sql = format!("UPDATE sessions SET {column} = ? WHERE key = ?");
        self.db.write(|transaction| Ok(transaction.execute(&sql, params![value, session.key]).map(drop)?))
    }

    /// Removes a session in which nothing was said.
    pub fn discard_if_empty(&self, session: &Session) -> Result<()> {
        let sql = "DELETE FROM sessions WHERE key = ?1 AND NOT EXISTS (SELECT 1 FROM messages WHERE session = ?1)
                   AND NOT EXISTS (SELECT 1 FROM inbox WHERE root = ?1)";
        self.db.write(|transaction| Ok(transaction.execute(sql, [session.key]).map(drop)?))
    }

    /// What was kept under `name` for this session's line.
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
}
