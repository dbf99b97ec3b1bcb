//! The skills that are compiled into the program. They are unpacked into a root of their own, and then have revisions,
//! a ledger and hand edits like any other.

use std::collections::HashSet;

use anyhow::Result;
use habitus_config::atomic::Lock;

use super::roots::BUNDLED_ROOT;
use super::store::skills::{self, Filter, NewSkill};
use super::update::{Update, UpdateOptions};
use super::walk::holds_skill;
use super::{Change, Library, Origin, Problem, Skill, State};
use crate::files::Files;
use crate::ids::{RevisionId, SkillId};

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
    fn is_upgrade_of(&self, skill: &Skill) -> bool {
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
        if let Err(error) = self.try_unpack_bundled() {
            tracing::warn!("cannot unpack the bundled skills: {error:#}");
        }
    }

    fn try_unpack_bundled(&self) -> Result<()> {
        if self.bundled_work()?.is_empty() {
            return Ok(());
        }
        let _lock = Lock::acquire(&self.home.locks().join("bundled-skills"))?;
        // Another process may have done some of it meanwhile.
        for (shipped, work) in self.bundled_work()? {
            let outcome = match work {
                Work::Unpack { unfinished } => self.unpack(shipped, unfinished),
                Work::Upgrade(skill) => self.upgrade(shipped, &skill),
            };
            if let Err(error) = outcome {
                tracing::warn!("cannot unpack the bundled skill {}: {error:#}", shipped.name);
            }
        }
        Ok(())
    }

    /// The bundled skills that are on offer, whether or not they have been unpacked.
    pub fn bundled_names(&self) -> Result<Vec<&'static str>> {
        if !self.has_root(BUNDLED_ROOT) {
            return Ok(Vec::new());
        }
        let mut withdrawn = self.bundled()?;
        withdrawn.retain(|skill| {
            skill.removed || skill.manual || matches!(skill.state, State::Archived | State::Quarantined)
        });
        let names = SHIPPED.iter().map(|shipped| shipped.name);
        Ok(names.filter(|name| !withdrawn.iter().any(|skill| skill.relative_path == *name)).collect())
    }

    pub(crate) fn bundled_ids(&self) -> Result<HashSet<SkillId>> {
        Ok(self.bundled()?.into_iter().map(|skill| skill.id).collect())
    }

    /// The upgrades that clash with changes made here.
    pub(super) fn upgrades_held_back(&self) -> Result<Vec<Problem>> {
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
        if self.has_root(BUNDLED_ROOT) { self.under_roots(Filter::InRoot(BUNDLED_ROOT)) } else { Ok(Vec::new()) }
    }

    fn bundled_work(&self) -> Result<Vec<(&'static Shipped, Work)>> {
        if !self.has_root(BUNDLED_ROOT) {
            return Ok(Vec::new());
        }
        let known = self.bundled()?;
        let mut all = Vec::new();
        for shipped in SHIPPED {
            let work = match known.iter().find(|skill| skill.relative_path == shipped.name) {
                None => Work::Unpack { unfinished: None },
                // It is left alone until they bring it back.
                Some(skill) if is_removed_or_broken_by_owner(skill) => continue,
                Some(skill) if skill.edition.is_empty() => Work::Unpack { unfinished: Some(skill.id) },
                Some(skill) if shipped.is_upgrade_of(skill) => Work::Upgrade(Box::new(skill.clone())),
                Some(_) => continue,
            };
            all.push((shipped, work));
        }
        Ok(all)
    }

    /// Files that are there already are kept as an earlier revision.
    fn unpack(&self, shipped: &Shipped, unfinished: Option<SkillId>) -> Result<()> {
        let files = shipped.files()?;
        let _lock = self.lock()?;
        let name = shipped.name;
        let new = NewSkill { root: BUNDLED_ROOT, path: name, name, origin: Origin::Bundled, state: State::Active };
        let id = match unfinished {
            Some(id) => id,
            None => self.db.write(|transaction| skills::insert(transaction, &new))?,
        };
        let (skill, old) = self.catch_up(id)?;
        let reason = format!("came with Habitus {}", env!("CARGO_PKG_VERSION"));
        let change = Change::from_upstream(files, reason, State::Active);
        let skill = self.apply(&skill, &old, &change)?;
        self.set_upstream(&skill, &shipped.edition(), &change.files)
    }

    fn upgrade(&self, shipped: &Shipped, skill: &Skill) -> Result<()> {
        // A folder that was deleted by hand is about to be recorded as a removal.
        if !holds_skill(&skill.path) {
            return Ok(());
        }
        let mut edition = shipped.edition();
        if let Update::Conflict { .. } =
            self.merge_update(skill, &shipped.files()?, SOURCE, UpdateOptions::default())?
        {
            edition += CONFLICT;
        }
        self.db.write(|transaction| skills::set_edition(transaction, skill.id, &edition))
    }
}

/// What is to be done for one bundled skill.
enum Work {
    /// `unfinished` is the row of a try that was cut short.
    Unpack {
        unfinished: Option<SkillId>,
    },
    Upgrade(Box<Skill>),
}

fn is_removed_or_broken_by_owner(skill: &Skill) -> bool {
    let was_never_unpacked = skill.revision == RevisionId::NONE && skill.edition.is_empty();
    !was_never_unpacked && (skill.removed || skill.problem.is_some())
}
