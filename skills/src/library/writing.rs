//! Changing a skill. A revision is stored as pending, then written, then made current, so that after a crash the
//! next process can finish it: no one is left with half a change.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::params;

use super::revisions::{Entry, newest};
use super::roots::stamp;
use super::{Author, Library, Origin, RevisionId, Skill, Source, State, scan, standing};
use crate::files::{clean_path, is_within, put};
use crate::format::{MAIN_FILE, check_name};
use crate::{Files, SkillId};

/// One revision: the whole of a skill's files as they should be.
#[derive(Clone, Debug)]
pub struct Change {
    pub files: Files,
    pub author: Author,
    pub reason: String,
    pub source: Source,
    /// The skill's state once the change is made. `Active` marks the revision as good.
    pub state: State,
}

impl Library {
    /// Makes a skill in the home. `category` may be empty.
    pub fn create(&self, name: &str, category: &str, origin: Origin, change: &Change) -> Result<Skill> {
        self.refresh()?;
        self.create_unrefreshed(name, category, origin, change)
    }

    pub(crate) fn create_unrefreshed(
        &self,
        name: &str,
        category: &str,
        origin: Origin,
        change: &Change,
    ) -> Result<Skill> {
        check_name(name)?;
        check_files(&change.files)?;
        let path = clean_path(format!("{category}/{name}").trim_start_matches('/'))?;
        ensure!(
            path.split('/').count() <= 4 && !path.split('/').any(|part| part.starts_with('.')),
            "a category is at most three plain folder names"
        );

        let _lock = self.lock()?;
        let namesake = self.in_reach("name = ?1 AND +root = ''", [name])?.into_iter().min_by_key(|skill| skill.removed);
        let folder = self.home.skills().join(&path);
        ensure!(namesake.as_ref().is_none_or(|skill| skill.removed), "there is already a skill named {name}");
        let taken = folder.ancestors().take(path.split('/').count()).find(|folder| stamp(folder).is_some());
        if let Some(taken) = taken {
            bail!("{} already holds a skill; choose another name or category", taken.display());
        }
        let is_free = !folder.exists() || Files::read(&folder)?.is_empty();
        ensure!(is_free, "{} already holds other files; choose another name", folder.display());
        let id = self.db.write(|transaction| {
            // A removed skill of this name lends its row, so that its history goes on.
            let at_path = self.select(transaction, "root = '' AND path = ?1", [&path])?.pop();
            let id = match at_path.or(namesake) {
                Some(old) => old.id,
                None => scan::insert(transaction, "", &path, name, origin, change.state)?,
            };
            transaction.execute(
                "UPDATE skills SET path = ?2, name = ?3, origin = ?4, removed = 1, edited = 0, pinned = 0,
                                   source = NULL, upstream = NULL WHERE id = ?1",
                params![id, path, name, origin],
            )?;
            Ok(id)
        })?;
        self.apply(&self.by_id(id)?, &Files::default(), change)
    }

    /// Changes a skill, unless it has been changed since `based_on`, by hand or otherwise.
    pub fn commit(&self, skill: &Skill, based_on: RevisionId, change: &Change) -> Result<Skill> {
        check_files(&change.files)?;
        let _lock = self.lock()?;
        let (skill, old) = self.catch_up(skill.id)?;
        let old = old?;
        if let Some(problem) = &skill.problem {
            bail!("a hand edit has broken {} ({problem}); it must be fixed or undone first", skill.name);
        }
        ensure!(skill.revision == based_on, "{} has changed since this edit was drawn up; read it again", skill.name);
        if old == change.files {
            return Ok(skill);
        }
        self.apply(&skill, &old, change)
    }

    /// Brings back an earlier revision as a new one. The skill is then active if that one was good, else on trial.
    pub fn revert(&self, skill: &Skill, to: RevisionId, author: Author, reason: &str) -> Result<Skill> {
        let _lock = self.lock()?;
        let (skill, old) = self.catch_up(skill.id)?;
        let old = old?;
        self.go_back(&skill, &old, to, author, reason)
    }

    /// Takes back the latest change; done again, the one before it. Gives the skill, and the change's number.
    pub fn undo(&self, skill: &Skill) -> Result<(Skill, u32)> {
        let _lock = self.lock()?;
        let (skill, old) = self.catch_up(skill.id)?;
        let old = old?;
        let history = self.history(&skill)?;
        let mut latest = history.last().context("the skill has no revision")?;
        while let Some(earlier) = latest.undone_to.and_then(|id| history.iter().find(|revision| revision.id == id)) {
            latest = earlier;
        }
        let before =
            history.iter().rfind(|revision| revision.id < latest.id).map_or(RevisionId::NONE, |revision| revision.id);
        ensure!(
            latest.undone_to.is_none() && (before != RevisionId::NONE || latest.author != Author::Owner),
            "{} has no earlier revision to go back to",
            skill.name
        );
        let undone = self.go_back(&skill, &old, before, Author::Owner, &format!("undid revision {}", latest.number))?;
        let undoing = self.db.read(|connection| newest(connection, skill.id))?;
        self.execute("UPDATE skill_revisions SET undone_to = ?2 WHERE id = ?1", params![undoing, before])?;
        Ok((undone, latest.number))
    }

    /// Removes its files. Its history stays, so this too can be undone.
    pub fn remove(&self, skill: &Skill, author: Author, reason: &str) -> Result<Skill> {
        self.revert(skill, RevisionId::NONE, author, reason)
    }

    fn go_back(&self, skill: &Skill, old: &Files, to: RevisionId, author: Author, reason: &str) -> Result<Skill> {
        let files = self.files_at(to)?;
        let state = match files.is_empty() {
            true => skill.state,
            false if self.revision(to)?.good => State::Active,
            false => State::Trial,
        };
        if files.is_empty() {
            let holders = self.holders(skill)?.join(", ");
            ensure!(holders.is_empty(), "{} is used by {holders}; change that first", skill.name);
        }
        self.apply(skill, old, &Change { files, author, reason: reason.to_owned(), source: Source::default(), state })
    }

    pub(super) fn apply(&self, skill: &Skill, old: &Files, change: &Change) -> Result<Skill> {
        let Change { files, author, reason, source, state } = change;
        if let Some(project) = self.root_of(skill).project {
            check_links(&skill.path, &project, &old.changed(files))?;
        }
        let entry = Entry { author: *author, reason, source, good: *state == State::Active };
        let revision = self.db.write_synced(|transaction| {
            let revision = entry.append(transaction, skill.id, files)?;
            transaction.execute("UPDATE skill_revisions SET pending = 1 WHERE id = ?1", [revision])?;
            Ok(revision)
        })?;
        if let Err(error) = rewrite(&skill.path, old, files) {
            // If even this fails, the next scan records what is there.
            let _ = rewrite(&skill.path, &Files::read_with(&skill.path, true).unwrap_or_default(), old);
            self.execute("DELETE FROM skill_revisions WHERE id = ?1", [revision])?;
            return Err(error);
        }
        self.make_current(skill, revision, files, *state, reason)?;
        self.by_id(skill.id)
    }

    fn make_current(&self, skill: &Skill, revision: RevisionId, files: &Files, state: State, why: &str) -> Result<()> {
        self.db.write(|transaction| {
            transaction.execute("UPDATE skill_revisions SET pending = 0 WHERE id = ?1", [revision])?;
            let document = files.document();
            let problem = document.as_ref().err().filter(|_| !files.is_empty()).map(|e| format!("{MAIN_FILE}: {e:#}"));
            let in_use = if document.is_ok() {
                revision
            } else if files.is_empty() {
                RevisionId::NONE
            } else {
                skill.revision
            };
            // With no stamp, the next scan reads the folder again and so misses no edit made meanwhile.
            transaction.execute(
                "UPDATE skills SET revision = ?2, removed = ?3, problem = ?4, stamp = 0 WHERE id = ?1",
                params![skill.id, in_use, files.is_empty(), problem],
            )?;
            let Ok(document) = document else { return Ok(()) };
            scan::describe(transaction, skill.id, &document)?;
            standing::set_state(transaction, skill.id, state, why)
        })
    }

    /// Finishes the revisions whose process died. A file that has been edited since is left as it is.
    pub(super) fn finish_pending(&self) -> Result<()> {
        let pending: Vec<(RevisionId, SkillId)> = self.db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT id, skill FROM skill_revisions WHERE pending")?;
            Ok(query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
        })?;
        for (id, skill) in pending {
            let skill = self.by_id(skill)?;
            let revision = self.revision(id)?;
            let before = self.db.read(|connection| newest(connection, skill.id))?;
            let old = self.files_at(before)?;
            let new = self.files_at(id)?;
            let found = Files::read_with(&skill.path, true).unwrap_or_default();
            let is_untouched = |path: &&str| found.0.get(*path) == old.0.get(*path);
            let mut remaining = old.changed(&new).into_iter().filter(is_untouched);
            if let Err(error) = remaining.try_for_each(|path| put(&skill.path, path, new.0.get(path))) {
                tracing::warn!("cannot finish a change to {}: {error:#}", skill.name);
            }
            let state = if revision.good { State::Active } else { State::Trial };
            self.make_current(&skill, id, &new, state, &revision.reason)?;
        }
        Ok(())
    }
}

fn check_files(files: &Files) -> Result<()> {
    files.check_limits()?;
    files.document().map(drop).context(MAIN_FILE)
}

/// A project is anyone's to prepare, so a link in it must not steer a write to some other place.
fn check_links(folder: &Path, project: &Path, paths: &[&str]) -> Result<()> {
    for place in paths.iter().map(|path| folder.join(path)) {
        let existing = place.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(&place);
        let boundary = if folder.exists() { folder } else { project };
        ensure!(is_within(existing, boundary), "{} is a link that leads out of the skill", existing.display());
    }
    Ok(())
}

fn rewrite(folder: &Path, old: &Files, new: &Files) -> Result<()> {
    // Removing a skill that is only linked here must not empty the folder that the link leads to.
    if new.is_empty() && folder.is_symlink() {
        return std::fs::remove_file(folder).with_context(|| format!("cannot remove {}", folder.display()));
    }
    let mut paths = old.changed(new);
    // Removals first, since a file may become a folder; SKILL.md last, since it is what makes a folder a skill.
    paths.sort_by_key(|path| (new.0.contains_key(*path), path.eq_ignore_ascii_case(MAIN_FILE)));
    paths.into_iter().try_for_each(|path| put(folder, path, new.0.get(path)))
}
