//! What is known of one skill.

use std::path::{Path, PathBuf};

use habitus_config::clock;
use jiff::Timestamp;
use rusqlite::Row;
use serde::Serialize;

use super::{RevisionId, bundled};
use crate::format::Needs;
use crate::word_enum::word_enum;

habitus_store::id_type!(SkillId);

word_enum! {
    Origin {
        /// The review wrote it.
        Learned = "learned",
        /// The owner put it in the home or a listed folder.
        Owner = "owner",
        /// `skill add` brought it.
        Installed = "installed",
        /// It belongs to the project in the working folder.
        Project = "project",
        /// It came with the program.
        Bundled = "bundled",
    }
}

word_enum! {
    State {
        Trial = "trial",
        Active = "active",
        Stale = "stale",
        Archived = "archived",
        Quarantined = "quarantined",
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Skill {
    #[serde(skip)]
    pub id: SkillId,
    pub name: String,
    pub description: String,
    /// Its folder.
    pub path: PathBuf,
    /// The folders between its root and its own; often empty.
    pub category: String,
    pub origin: Origin,
    pub state: State,
    pub state_reason: String,
    pub state_since: Timestamp,
    pub created: Timestamp,
    pub last_used: Option<Timestamp>,
    pub pinned: bool,
    /// Where it was installed from.
    pub source: Option<String>,
    /// The owner has edited its files by hand.
    pub edited: bool,
    pub needs: Needs,
    /// Only a person may invoke it.
    #[serde(skip)]
    pub manual: bool,
    #[serde(skip)]
    pub revision: RevisionId,
    #[serde(skip)]
    pub merged_into: Option<SkillId>,
    #[serde(skip)]
    pub removed: bool,
    #[serde(skip)]
    pub problem: Option<String>,
    #[serde(skip)]
    pub(crate) merit: i64,
    #[serde(skip)]
    pub(super) root: String,
    #[serde(skip)]
    pub(super) relative: String,
    /// Of a bundled skill, the version that was last taken in.
    #[serde(skip)]
    pub(super) edition: String,
}

impl Skill {
    /// Whether a change to it must be proposed, because the owner wrote, installed or edited it.
    pub fn is_owners(&self) -> bool {
        self.origin != Origin::Learned || self.edited
    }

    /// What the owner's grants of variables call it. Any repository can claim a name, so a project's goes by its folder.
    pub fn grantee(&self) -> String {
        if self.origin == Origin::Project { self.path.display().to_string() } else { self.name.clone() }
    }

    pub(super) const COLUMNS: &str = "id, root, path, name, description, origin, state, state_reason, state_since,
        created, last_used, pinned, source, edited, manual, revision, merged_into, removed, problem, merit, needs";

    pub(super) fn from_row(row: &Row, home: &Path) -> rusqlite::Result<Self> {
        let root: String = row.get(1)?;
        let relative: String = row.get(2)?;
        let (source, edition) = match row.get::<_, Option<String>>(12)? {
            Some(edition) if root == bundled::ROOT => (Some(bundled::SOURCE.to_owned()), edition),
            source => (source, String::new()),
        };
        Ok(Self {
            id: row.get(0)?,
            path: home.join(&root).join(&relative),
            category: relative.rsplit_once('/').map_or("", |(category, _)| category).to_owned(),
            name: row.get(3)?,
            description: row.get(4)?,
            origin: row.get(5)?,
            state: row.get(6)?,
            state_reason: row.get(7)?,
            state_since: clock::from_ms(row.get(8)?),
            created: clock::from_ms(row.get(9)?),
            last_used: row.get::<_, Option<i64>>(10)?.map(clock::from_ms),
            pinned: row.get(11)?,
            source,
            edited: row.get(13)?,
            manual: row.get(14)?,
            revision: row.get(15)?,
            merged_into: row.get(16)?,
            removed: row.get(17)?,
            problem: row.get(18)?,
            merit: row.get(19)?,
            needs: row.get::<_, Option<_>>(20)?.and_then(|json| serde_json::from_value(json).ok()).unwrap_or_default(),
            root,
            relative,
            edition,
        })
    }
}
