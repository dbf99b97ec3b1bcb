//! Catching up with the disk: new folders, hand edits, moves and removals each become a revision.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use habitus_config::{clip, clock};
use rusqlite::{Connection, OptionalExtension, params};

use super::revisions::{Entry, manifest, newest};
use super::roots::{Root, Walk, stamp};
use super::store::Manifest;
use super::{Author, Library, Origin, Skill, SkillId, Source, State, standing};
use crate::files::is_within;
use crate::format::{LONGEST_DESCRIPTION, LONGEST_NAME, MAIN_FILE, Needs, slug};
use crate::{Document, Files, RevisionId};

/// Entries of each root that a glance looks at.
const GLANCE: usize = 48;
/// Entries of each root that are looked at in all.
pub const MOST_ENTRIES: usize = 200_000;
/// Skills in one transaction, so that a first scan does not keep sessions from the database.
const BATCH: usize = 100;

impl Library {
    /// Looks at every SKILL.md, at one `stat` each, and reads those that changed.
    pub fn refresh(&self) -> Result<()> {
        self.unpack_bundled();
        self.roots.iter().try_for_each(|root| self.scan(root, MOST_ENTRIES))
    }

    /// A refresh at a fixed, small cost. It is complete for a small library, and sees part of a large one.
    /// It leaves the bundled skills as they are.
    pub fn glance(&self) -> Result<()> {
        self.roots.iter().filter(|root| !root.is_bundled()).try_for_each(|root| self.scan(root, GLANCE))
    }

    /// The skill as it stands, and its files. A hand edit to any of them is recorded first.
    /// If that edit broke it, the files are those of its last revision that loads.
    pub fn load(&self, skill: &Skill) -> Result<(Skill, Files)> {
        let _lock = self.lock()?;
        match self.catch_up(skill.id)? {
            (skill, _) if skill.problem.is_some() && skill.revision != RevisionId::NONE => {
                Ok((skill.clone(), self.files_at(skill.revision)?))
            }
            (skill, files) => Ok((skill, files?)),
        }
    }

    /// The skill, and what its folder holds now. The caller holds the lock.
    pub(super) fn catch_up(&self, id: SkillId) -> Result<(Skill, Result<Files>)> {
        let skill = self.by_id(id)?;
        let root = self.root_of(&skill);
        let reading = Reading::of(&root, &skill.relative);
        self.db.write(|transaction| self.record(transaction, &root, &reading))?;
        Ok((self.by_id(id)?, reading.files))
    }

    /// A skill of another project is not under any of this library's roots.
    pub(super) fn root_of(&self, skill: &Skill) -> Root {
        let known = self.roots.iter().find(|root| root.key == skill.root);
        let folder = known.map_or_else(|| self.home.skills().join(&skill.root), |root| root.folder.clone());
        let unknown = || (skill.origin == Origin::Project).then(|| folder.clone());
        Root { key: skill.root.clone(), project: known.map_or_else(unknown, |root| root.project.clone()), folder }
    }

    fn scan(&self, root: &Root, allowance: usize) -> Result<()> {
        let walk = Walk::new(&root.folder, allowance, false);
        let (differing, interrupted) = self.db.read(|connection| {
            let interrupted = connection.prepare_cached("SELECT 1 FROM skill_revisions WHERE pending")?.exists([])?;
            Ok((differing(connection, root, walk)?, interrupted))
        })?;
        if differing.is_empty() && !interrupted {
            return Ok(());
        }
        let _lock = self.lock()?;
        let mut paths = differing.iter().peekable();
        while paths.peek().is_some() {
            self.db.write(|transaction| {
                let mut batch = paths.by_ref().take(BATCH);
                batch.try_for_each(|path| self.record(transaction, root, &Reading::of(root, path)))
            })?;
        }
        Ok(())
    }

    /// Brings one folder's row into line with what was read from it.
    fn record(&self, connection: &Connection, root: &Root, reading: &Reading) -> Result<()> {
        let at_path = self.select(connection, "root = ?1 AND path = ?2", [&root.key, reading.path])?.pop();
        let name = self.free_name(connection, root, reading, at_path.as_ref())?;
        let skill = match at_path {
            Some(skill) => skill,
            None if reading.stamp.is_none() => return Ok(()),
            None => self.adopt(connection, root, reading.path, name.as_deref().unwrap_or_default())?,
        };
        if let Ok(files) = &reading.files
            && manifest(connection, newest(connection, skill.id)?)? != Manifest::of(files)
        {
            record_edit(connection, &skill, files, reading.document.is_ok())?;
        }
        let problem = match (&reading.document, &name) {
            (Err(cause), _) => Some(cause.clone()),
            (_, None) => Some("another skill has its name; rename one of them".to_owned()),
            _ => None,
        };
        // What keeps it from loading may be put right without a change to its SKILL.md.
        let stamp = reading.stamp.filter(|_| reading.files.is_ok() && name.is_some());
        let removed = reading.stamp.is_none();
        let revision = match &problem {
            None => newest(connection, skill.id)?,
            Some(_) if removed || name.is_none() => RevisionId::NONE,
            Some(_) => skill.revision,
        };
        let mut update = connection.prepare_cached(
            "UPDATE skills SET name = coalesce(?2, name), problem = ?3, stamp = ?4, removed = ?5, revision = ?6
             WHERE id = ?1",
        )?;
        update.execute(params![skill.id, name, problem.filter(|_| !removed), stamp.unwrap_or(0), removed, revision])?;
        reading.document.as_ref().map_or(Ok(()), |document| describe(connection, skill.id, document))
    }

    /// The header's name if it can be typed after a slash, else the folder's. `None` if others have both.
    fn free_name(
        &self,
        connection: &Connection,
        root: &Root,
        reading: &Reading,
        known: Option<&Skill>,
    ) -> Result<Option<String>> {
        let declared = match &reading.document {
            Ok(document) => Some(document.name.to_lowercase()),
            Err(_) => known.map(|skill| skill.name.clone()),
        };
        let folder = reading.path.rsplit('/').next().unwrap_or_default().to_lowercase();
        let folder = if is_typable(&folder) { folder } else { slug(&folder) };
        // A copied folder leaves the name to the folder that is called by it, whichever is found first.
        let is_a_copy = |name: &str| {
            name != folder && is_typable(name) && stamp(&root.folder.join(reading.path).with_file_name(name)).is_some()
        };
        let declared = declared.filter(|name| !is_a_copy(name));
        for name in declared.into_iter().chain([folder, slug(reading.path)]).filter(|name| is_typable(name)) {
            let filter = "name = ?1 AND +root = ?2 AND path != ?3 AND NOT removed";
            let others = self.select(connection, filter, [&name, &root.key, reading.path])?;
            if others.iter().all(|other| stamp(&other.path).is_none()) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// The row for a new folder. One whose skill was only moved keeps its history.
    fn adopt(&self, connection: &Connection, root: &Root, path: &str, name: &str) -> Result<Skill> {
        let namesakes = self.select(connection, "name = ?1 AND +root = ?2", [name, &root.key])?;
        let id = match namesakes.iter().find(|skill| stamp(&skill.path).is_none()) {
            Some(moved) => {
                connection.execute("UPDATE skills SET path = ?2 WHERE id = ?1", params![moved.id, path])?;
                moved.id
            }
            None => {
                let origin = match root.project {
                    Some(_) => Origin::Project,
                    None if root.is_bundled() => Origin::Bundled,
                    None => Origin::Owner,
                };
                insert(connection, &root.key, path, name, origin, State::Active)?
            }
        };
        self.row(connection, id)
    }
}

/// One folder as it was found.
struct Reading<'a> {
    path: &'a str,
    /// `None` if the skill is gone.
    stamp: Option<i64>,
    files: Result<Files>,
    document: Result<Document, String>,
}

impl<'a> Reading<'a> {
    fn of(root: &Root, path: &'a str) -> Self {
        let folder = root.folder.join(path);
        // The stamp comes first, so that an edit made during the reading shows next time.
        let stamp = stamp(&folder);
        let read = || {
            let inside = root.project.as_ref().is_none_or(|project| is_within(&folder, project));
            ensure!(inside, "it is a link that leads out of the project; list its folder in `skills.folders`");
            let files = Files::read_with(&folder, root.project.is_none())?;
            ensure!(files.get(MAIN_FILE).is_some(), "its {MAIN_FILE} is not a regular file inside the folder");
            Ok(files)
        };
        let files = if stamp.is_some() { read() } else { Ok(Files::default()) };
        let document = match &files {
            Ok(files) => files.document().map_err(|error| format!("{MAIN_FILE}: {error:#}")),
            Err(error) => Err(format!("{error:#}")),
        };
        Self { path, stamp, files, document }
    }
}

fn is_typable(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().count() <= LONGEST_NAME
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// The paths that are new or changed, and then those that are gone.
fn differing(connection: &Connection, root: &Root, walk: Walk) -> Result<Vec<String>> {
    let mut known = HashMap::<String, i64>::new();
    if walk.complete {
        let mut query = connection.prepare_cached("SELECT path, stamp FROM skills WHERE root = ?1 AND NOT removed")?;
        known = query.query_map([&root.key], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?;
    } else {
        let sql = "SELECT stamp FROM skills INDEXED BY skill_stamps WHERE root = ?1 AND path = ?2 AND NOT removed";
        let mut query = connection.prepare_cached(sql)?;
        for (path, _) in &walk.found {
            let stamp = query.query_row([&root.key, path], |row| row.get(0)).optional()?;
            known.extend(stamp.map(|stamp| (path.clone(), stamp)));
        }
    }
    let changed = walk.found.into_iter().filter(|(path, stamp)| known.remove(path) != Some(*stamp));
    let changed: Vec<String> = changed.map(|(path, _)| path).collect();
    Ok(changed.into_iter().chain(known.into_keys()).collect())
}

fn record_edit(connection: &Connection, skill: &Skill, files: &Files, loads: bool) -> Result<()> {
    // A folder that comes back as it was, as when a disk is mounted again, has been neither edited nor vouched for.
    let mut query =
        connection.prepare_cached("SELECT max(good) FROM skill_revisions WHERE skill = ?1 AND files = ?2")?;
    let was_good: Option<bool> = query.query_row(params![skill.id, Manifest::of(files).json()], |row| row.get(0))?;
    let returned = was_good.filter(|_| skill.removed);
    let is_first = newest(connection, skill.id)? == RevisionId::NONE;
    let reason = match () {
        () if files.is_empty() => "removed by hand",
        () if is_first || skill.removed => "found on disk",
        () => "edited by hand",
    };
    let entry = Entry { author: Author::Owner, reason, source: &Source::default(), good: returned.unwrap_or(loads) };
    entry.append(connection, skill.id, files)?;
    if !is_first && !files.is_empty() && returned.is_none() {
        connection.execute("UPDATE skills SET edited = 1 WHERE id = ?1", [skill.id])?;
        if loads && skill.state != State::Active {
            standing::set_state(connection, skill.id, State::Active, reason)?;
        }
    }
    Ok(())
}

pub(super) fn insert(
    connection: &Connection,
    root: &str,
    path: &str,
    name: &str,
    origin: Origin,
    state: State,
) -> Result<SkillId> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO skills (root, path, name, origin, state, state_since, created) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)",
    )?;
    Ok(SkillId(insert.insert(params![root, path, name, origin, state, clock::now_ms()])?))
}

pub(super) fn describe(connection: &Connection, id: SkillId, document: &Document) -> Result<()> {
    let description = clip::line(&document.description, LONGEST_DESCRIPTION * 2);
    let mut update =
        connection.prepare_cached("UPDATE skills SET description = ?2, manual = ?3, needs = ?4 WHERE id = ?1")?;
    let needs = Some(document.needs()).filter(|needs| *needs != Needs::default()).map(|needs| serde_json::json!(needs));
    update.execute(params![id, description, document.is_manual(), needs])?;
    Ok(())
}
