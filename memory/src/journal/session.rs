//! Sessions, and the lineage of children that compaction makes of one.

use std::path::PathBuf;

use habitus_config::clock::TimestampSchema;
use habitus_config::{Home, clock};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

habitus_store::id_type! {
    /// A session's row. People see its `id` instead.
    SessionKey
}

habitus_store::id_type! {
    /// A session and the children that compaction makes of it, which a person sees as one conversation.
    /// It equals the first session's key, and its columns are named `root`.
    LineageId
}

impl LineageId {
    /// Whoever runs a turn in the lineage, or deletes it, holds a lock on this file.
    pub fn lock_file(self, home: &Home) -> PathBuf {
        home.locks().join(format!("session-{self}"))
    }

    pub(crate) fn first_session(self) -> SessionKey {
        SessionKey(self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "SessionKind")]
pub enum Kind {
    Conversation,
    Job,
    Subagent,
    Review,
}

habitus_store::stored_by_name!(Kind);

/// Which kinds of session a list holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// Conversations and jobs.
    TopLevel,
    /// Subagents and reviews too.
    All,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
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
    #[schemars(with = "TimestampSchema")]
    pub created: Timestamp,
    #[schemars(with = "TimestampSchema")]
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
        let now = clock::now();
        Self {
            key: SessionKey::default(),
            lineage: LineageId::default(),
            id: String::new(),
            title: String::new(),
            kind,
            source: String::new(),
            person: person.to_owned(),
            shared: false,
            workdir,
            model: None,
            parent: None,
            created: now,
            updated: now,
        }
    }

    pub fn is_first_in_lineage(&self) -> bool {
        self.lineage.first_session() == self.key
    }

    /// The folder for its own files, which its tools may read. It may not exist yet.
    pub fn files_folder(&self, home: &Home) -> PathBuf {
        home.session_files().join(self.lineage.to_string())
    }

    /// A session for the same person and place, with this one as its parent.
    pub fn child(&self, kind: Kind) -> NewSession {
        let Self { source, person, shared, workdir, model, id, .. } = self.clone();
        NewSession { kind, source, person, shared, workdir, model, parent: Some(id) }
    }
}
