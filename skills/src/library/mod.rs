//! The library: skill folders on disk, and what the database knows of them.
//!
//! Opening costs nothing and queries read the database alone. [`Library::refresh`] catches up with the disk.

pub(crate) mod bundled;
mod revisions;
mod roots;
mod scan;
mod skill;
mod standing;
mod store;
mod writing;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use habitus_config::atomic::Lock;
use habitus_config::settings::SkillSettings;
use habitus_config::{Home, clip};
use habitus_store::Db;
pub use revisions::{Author, Revision, RevisionId, Source};
use roots::Root;
pub(crate) use roots::{Walk, stamp};
use rusqlite::{Connection, Params, params};
pub(crate) use scan::MOST_ENTRIES;
use serde::Serialize;
pub use skill::{Origin, Skill, SkillId, State};
pub use writing::Change;

use crate::format::slug;
use crate::{Graph, Ledger};

/// Merges that a name is followed through.
const LONGEST_ALIAS_CHAIN: usize = 64;

/// Cheap to clone. Its methods block on the disk.
#[derive(Clone)]
pub struct Library {
    pub(crate) db: Db,
    pub(crate) home: Home,
    /// Of two skills with one name, the one in the earlier root is used.
    roots: Arc<[Root]>,
}

/// A skill that does not load.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub path: PathBuf,
    pub cause: String,
    /// Its last revision that loaded is still in use.
    pub fallback: bool,
    /// It loads, but an upgrade of it waits for the owner.
    pub outdated: bool,
}

impl std::fmt::Display for Problem {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let fate = match () {
            () if self.outdated => "was not upgraded",
            () if self.fallback => "is broken, so its last working revision is used",
            () => "is not loaded",
        };
        write!(out, "{} {fate}: {}", self.path.display(), self.cause)
    }
}

impl Library {
    /// The home's skills, the listed folders', the bundled ones and, given a working folder, its project's.
    pub fn open(home: &Home, db: &Db, settings: &SkillSettings, workdir: Option<&Path>) -> Self {
        Self { db: db.clone(), home: home.clone(), roots: roots::of(home, settings, workdir).into() }
    }

    pub fn ledger(&self) -> Ledger {
        Ledger::new(self.db.clone())
    }

    pub fn graph(&self) -> Graph {
        Graph::new(self.db.clone())
    }

    /// Every skill that loads, in any state, by name. One that was merged into another is left out.
    pub fn list(&self) -> Result<Vec<Skill>> {
        let mut skills = self.in_reach("revision != 0 AND merged_into IS NULL", [])?;
        let mut names = HashSet::new();
        skills.retain(|skill| names.insert(skill.name.clone()));
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(skills)
    }

    /// The skill with this name or, after a merge, the one that took it in.
    pub fn get(&self, name: &str) -> Result<Option<Skill>> {
        self.get_exact(name)?.map_or(Ok(None), |skill| self.successor(skill))
    }

    /// The skill with this very name, even if it was merged, was removed or does not load.
    pub fn get_exact(&self, name: &str) -> Result<Option<Skill>> {
        // People and models also write `/name` and `category/name`.
        let name = name.trim().trim_matches('/').rsplit('/').next().unwrap_or_default();
        let mut named = self.in_reach("name IN (?1, ?2)", [name.to_lowercase(), slug(name)])?;
        if named.is_empty() {
            named = self.in_reach("path = ?1 OR substr(path, -length(?1) - 1) = '/' || ?1", [name])?;
        }
        Ok(named.into_iter().min_by_key(|skill| (skill.removed, skill.revision == RevisionId::NONE)))
    }

    /// Like [`Library::get`], with an error that says what is wrong or suggests the nearest name.
    pub fn require(&self, name: &str) -> Result<Skill> {
        if let Some(skill) = self.get(name)? {
            return Ok(skill);
        }
        match self.get_exact(name)? {
            Some(Skill { path, problem: Some(cause), .. }) => {
                bail!("{}", Problem { path, cause, fallback: false, outdated: false })
            }
            Some(Skill { name, .. }) => bail!("{name} was removed; `habitus skill restore {name}` brings it back"),
            None => {}
        }
        let skills = self.list()?;
        let shown = clip::line(name, 80);
        match habitus_config::nearest(name, skills.iter().map(|skill| skill.name.as_str())) {
            Some(nearest) => bail!("there is no skill named {shown}; did you mean {nearest}?"),
            None => bail!("there is no skill named {shown}"),
        }
    }

    /// Any skill, as it stands now, whichever project it belongs to.
    pub fn by_id(&self, id: SkillId) -> Result<Skill> {
        self.db.read(|connection| self.row(connection, id))
    }

    /// The skills most worth a place in the prompt: pinned ones, then by successes, then the newest.
    /// A bundled one has to earn its place with a pin or a success.
    pub fn most_useful(&self, limit: usize) -> Result<Vec<Skill>> {
        let filter = "root = ?1 AND revision != 0 AND NOT manual AND state IN ('trial', 'active')
                      ORDER BY pinned DESC, merit DESC, state_since DESC LIMIT ?2";
        let mut skills = Vec::new();
        for root in self.roots.iter() {
            skills.extend(self.db.read(|connection| self.select(connection, filter, params![root.key, limit as u32]))?);
        }
        skills.retain(|skill| skill.origin != Origin::Bundled || skill.pinned || skill.merit > 0);
        let mut names = HashSet::new();
        skills.retain(|skill| names.insert(skill.name.clone()));
        skills.sort_by_key(|skill| (!skill.pinned, -skill.merit, skill.origin != Origin::Project));
        skills.truncate(limit);
        Ok(skills)
    }

    /// The skills that did not load when they were last read, and listed folders that are missing.
    pub fn problems(&self) -> Result<Vec<Problem>> {
        let broken = self.in_reach("problem IS NOT NULL AND NOT removed", [])?.into_iter();
        let broken = broken.map(|skill| Problem {
            path: skill.path,
            cause: skill.problem.unwrap_or_default(),
            fallback: skill.revision != RevisionId::NONE,
            outdated: false,
        });
        Ok(broken.chain(self.roots.iter().filter_map(Root::problem)).collect())
    }

    /// The skills that are not used because an earlier source has one of the same name, and upgrades that are held back.
    /// To replace a bundled skill with one's own is no problem.
    pub fn shadowed(&self) -> Result<Vec<Problem>> {
        let mut names = HashSet::new();
        let skills = self.in_reach("revision != 0", [])?.into_iter();
        let problem = |skill: Skill| Problem {
            cause: format!("another skill is named {}; rename one of them", skill.name),
            path: skill.path,
            fallback: false,
            outdated: false,
        };
        let hidden = skills.filter(|skill| !names.insert(skill.name.clone()) && skill.origin != Origin::Bundled);
        Ok(hidden.map(problem).chain(self.held_back()?).collect())
    }

    /// The skill itself if it loads, or the one that it was merged into.
    pub(crate) fn successor(&self, mut skill: Skill) -> Result<Option<Skill>> {
        for _ in 0..LONGEST_ALIAS_CHAIN {
            match skill.merged_into {
                Some(next) => skill = self.by_id(next)?,
                None => return Ok(Some(skill).filter(|skill| skill.revision != RevisionId::NONE)),
            }
        }
        Ok(None)
    }

    pub(crate) fn reaches(&self, root: &str) -> bool {
        self.roots.iter().any(|own| own.key == root)
    }

    /// The matching skills under this library's roots, in the roots' order.
    fn in_reach(&self, filter: &str, values: impl Params) -> Result<Vec<Skill>> {
        let mut skills = self.db.read(|connection| self.select(connection, filter, values))?;
        let rank = |skill: &Skill| self.roots.iter().position(|root| root.key == skill.root);
        skills.retain(|skill| rank(skill).is_some());
        skills.sort_by_key(rank);
        Ok(skills)
    }

    fn select(&self, connection: &Connection, filter: &str, values: impl Params) -> Result<Vec<Skill>> {
        let mut query = connection.prepare_cached(&format!("SELECT {} FROM skills WHERE {filter}", Skill::COLUMNS))?;
        let home = self.home.skills();
        Ok(query.query_map(values, |row| Skill::from_row(row, &home))?.collect::<Result<_, _>>()?)
    }

    fn row(&self, connection: &Connection, id: SkillId) -> Result<Skill> {
        self.select(connection, "id = ?1", [id])?.pop().ok_or_else(|| anyhow::anyhow!("there is no skill {id}"))
    }

    /// Held while the folders and the database are brought into line. It first finishes what a crash cut short.
    fn lock(&self) -> Result<Lock> {
        let lock = Lock::acquire(&self.home.locks().join("skills"))?;
        self.finish_pending()?;
        Ok(lock)
    }
}
