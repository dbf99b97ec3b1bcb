//! The skills that are compiled into the program. They are unpacked into a root of their own, and then have revisions,
//! a ledger and hand edits like any other.

use std::collections::HashSet;

use anyhow::Result;
use habitus_config::atomic::Lock;
use rusqlite::params;

use super::roots::stamp;
use super::{Author, Change, Library, Origin, Problem, Skill, SkillId, Source, State, scan};
use crate::install::Update;
use crate::{Files, RevisionId};

/// The root's key, and its folder inside the home's `skills/`. The dot keeps it out of that root's own walk.
pub(super) const ROOT: &str = ".bundled";
/// Where they come from, for `skill update` and `skill add`.
pub(crate) const SOURCE: &str = "habitus:bundled";
/// Ends the edition of a skill whose upgrade waits for the owner.
const CONFLICT: &str = " conflict";

pub(crate) struct Shipped {
    pub name: &'static str,
    digest: &'static str,
    files: &'static [(&'static str, &'static [u8])],
}

pub(crate) static SHIPPED: &[Shipped] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

impl Shipped {
    pub fn files(&self) -> Result<Files> {
        let mut files = Files::default();
        self.files.iter().try_for_each(|(path, bytes)| files.set(path, *bytes))?;
        Ok(files)
    }

    /// It is stored as the skill's source, so that an unchanged skill is known without reading it.
    fn edition(&self) -> String {
        format!("{SOURCE} {} {}", env!("CARGO_PKG_VERSION"), self.digest)
    }

    /// An older program that shares the home, such as a daemon not yet restarted, must not take an upgrade back.
    fn is_news_to(&self, skill: &Skill) -> bool {
        let version = |edition: &str| -> Vec<u64> {
            let numbers = edition.split(' ').nth(1).unwrap_or_default().split(['.', '-', '+']);
            numbers.take(3).filter_map(|number| number.parse().ok()).collect()
        };
        let ours = self.edition();
        let theirs = skill.edition.trim_end_matches(CONFLICT);
        ours != theirs && version(&ours) >= version(theirs)
    }
}

impl Library {
    /// Unpacks the bundled skills that this home has never had, and upgrades the others. With nothing to do it costs
    /// one query. A failure is only logged, since it must not keep the owner from their own skills.
    pub fn unpack_bundled(&self) {
        let unpack = || {
            if self.due()?.is_empty() {
                return Ok(());
            }
            let _lock = Lock::acquire(&self.home.locks().join("bundled-skills"))?;
            for (shipped, known) in self.due()? {
                if let Err(error) = self.take_in(shipped, known) {
                    tracing::warn!("cannot unpack the bundled skill {}: {error:#}", shipped.name);
                }
            }
            anyhow::Ok(())
        };
        if let Err(error) = unpack() {
            tracing::warn!("cannot unpack the bundled skills: {error:#}");
        }
    }

    /// The bundled skills that are on offer, whether or not they have been unpacked.
    pub fn bundled_names(&self) -> Result<Vec<&'static str>> {
        if !self.reaches(ROOT) {
            return Ok(Vec::new());
        }
        let withdrawn: Vec<String> = self.db.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT path FROM skills WHERE root = ?1 AND (removed OR manual OR state IN ('archived', 'quarantined'))",
            )?;
            Ok(query.query_map([ROOT], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })?;
        Ok(SHIPPED.iter().map(|shipped| shipped.name).filter(|name| !withdrawn.iter().any(|it| it == name)).collect())
    }

    pub(crate) fn bundled_ids(&self) -> Result<HashSet<SkillId>> {
        Ok(self.bundled()?.into_iter().map(|skill| skill.id).collect())
    }

    /// The upgrades that clash with changes made here.
    pub(super) fn held_back(&self) -> Result<Vec<Problem>> {
        let waiting = self.bundled()?.into_iter().filter(|skill| skill.edition.ends_with(CONFLICT) && !skill.removed);
        let problem = |Skill { name, path, .. }| Problem {
            path,
            cause: format!("its new version changes lines that were changed here; run `habitus skill update {name}`"),
            fallback: false,
            outdated: true,
        };
        Ok(waiting.map(problem).collect())
    }

    fn bundled(&self) -> Result<Vec<Skill>> {
        if self.reaches(ROOT) { self.in_reach("root = ?1", [ROOT]) } else { Ok(Vec::new()) }
    }

    /// One that the owner removed or broke is left alone until they bring it back.
    fn due(&self) -> Result<Vec<(&'static Shipped, Option<Skill>)>> {
        let known = self.bundled()?;
        let due = |shipped: &'static Shipped| match known.iter().find(|skill| skill.relative == shipped.name) {
            None => Some((shipped, None)),
            Some(skill) if skill.revision == RevisionId::NONE && skill.edition.is_empty() => {
                Some((shipped, Some(skill.clone())))
            }
            Some(skill) if skill.removed || skill.problem.is_some() => None,
            Some(skill) => shipped.is_news_to(skill).then(|| (shipped, Some(skill.clone()))),
        };
        Ok(SHIPPED.iter().filter(|_| self.reaches(ROOT)).filter_map(due).collect())
    }

    fn take_in(&self, shipped: &Shipped, known: Option<Skill>) -> Result<()> {
        let files = shipped.files()?;
        let mut edition = shipped.edition();
        let skill = match known {
            Some(skill) if !skill.edition.is_empty() => skill,
            _ => return self.set_upstream(&self.unpack(shipped.name, known, &files)?, &edition, &files),
        };
        // A folder that was deleted by hand is about to be recorded as a removal.
        if stamp(&skill.path).is_none() {
            return Ok(());
        }
        if let Update::Conflict { .. } = self.merge_update(&skill, &files, SOURCE, None, false)? {
            edition += CONFLICT;
        }
        self.execute("UPDATE skills SET source = ?2 WHERE id = ?1", params![skill.id, edition])
    }

    /// `known` is the row of a try that was cut short. Files that are there already are kept as an earlier revision.
    fn unpack(&self, name: &str, known: Option<Skill>, files: &Files) -> Result<Skill> {
        let _lock = self.lock()?;
        let id = match known {
            Some(skill) => skill.id,
            None => self.db.write(|db| scan::insert(db, ROOT, name, name, Origin::Bundled, State::Active))?,
        };
        let (skill, old) = self.catch_up(id)?;
        let reason = format!("came with Habitus {}", env!("CARGO_PKG_VERSION"));
        let author = Author::Upstream;
        let source = Source::default();
        let state = State::Active;
        self.apply(&skill, &old?, &Change { files: files.clone(), author, reason, source, state })
    }
}
