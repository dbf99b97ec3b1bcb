//! `memory forget`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use habitus_config::{Home, text};
use rusqlite::Connection;
use schemars::JsonSchema;
use serde::Serialize;

use super::scrubber::Scrubber;
use super::tables;
use crate::Scope;
use crate::facts::likeness::{self, Relation};
use crate::facts::{Fact, Facts, store};

const LARGEST_FILE: u64 = 256 << 20;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Forgotten {
    /// The facts that went, with all their history.
    pub facts: Vec<Fact>,
    pub messages: usize,
    /// Titles, stored prompts and other rows.
    pub records: usize,
    /// Logs, saved tool output and the chat's input history.
    pub files: usize,
    /// Files that people write, which are theirs to edit.
    pub still_in: Vec<PathBuf>,
}

/// Whether `text` says enough to be removed everywhere: not just `the`, `user` or a digit.
pub fn is_specific(text: &str) -> bool {
    text.trim().len() >= 3 && !likeness::Gist::of(text).terms.is_empty()
}

/// The facts that forgetting `text` would remove.
pub fn facts_holding(facts: &Facts, text: &str) -> Result<Vec<Fact>> {
    Ok(facts.db.read(|connection| matching(connection, text))?.0)
}

/// Removes every fact that holds `text`, and every mention of those facts or that text, whoever they belong to.
pub fn forget(facts: &Facts, text: &str, dry_run: bool) -> Result<Forgotten> {
    let home = &facts.home;
    let db = &facts.db;
    let _lock = facts.lock()?;
    let mut scopes: Vec<Scope> = db.read(|connection| {
        let mut query = connection.prepare("SELECT DISTINCT scope FROM facts WHERE scope != ?")?;
        Ok(query.query_map([crate::OWNER], |row| row.get(0).map(Scope))?.collect::<Result<_, _>>()?)
    })?;
    scopes.push(Scope::person(crate::OWNER));
    scopes.iter().try_for_each(|scope| facts.bring_both_in_step(scope))?;

    let (doomed, wordings) = db.read(|connection| matching(connection, text))?;
    let scrubber = Scrubber::new(text, &wordings)?;
    let mut forgotten = Forgotten { facts: doomed, ..Forgotten::default() };
    let written_by_people = [home.soul_file(), home.config_file(), home.skills(), home.roles()];
    forgotten.still_in = written_by_people.iter().flat_map(|path| files_under(path)).collect();
    forgotten.still_in.retain(|path| text::read(path, LARGEST_FILE).is_ok_and(|text| scrubber.scrub(&text).is_some()));

    // The facts go last, so that running the command again after a crash still knows their wordings.
    for path in
        [home.logs(), home.session_files(), home.root().join("history")].iter().flat_map(|path| files_under(path))
    {
        forgotten.files += usize::from(scrub_file(&path, &scrubber, dry_run)?);
    }
    let mut ids: Vec<i64> = forgotten.facts.iter().map(|fact| fact.id).collect();
    if !dry_run {
        let remove =
            |id| db.write(|t| Ok(t.execute("UPDATE facts SET state = 'removed' WHERE id = ?", [id]).map(drop)?));
        ids.iter().try_for_each(remove)?;
        scopes.iter().try_for_each(|scope| facts.bring_both_in_step(scope))?;
    }
    db.write_synced(|transaction| {
        transaction.execute_batch("SAVEPOINT forgetting")?;
        ids.drain(..).try_for_each(|id| transaction.execute("DELETE FROM facts WHERE id = ?", [id]).map(drop))?;
        drop_proposals(transaction, &scrubber)?;
        transaction.execute("DELETE FROM fact_changes WHERE id NOT IN (SELECT change FROM fact_revisions)", [])?;
        (forgotten.messages, forgotten.records) = tables::scrub_all(transaction, &scrubber)?;
        // A skill that still holds it would otherwise differ from its own newest revision.
        if !forgotten.still_in.iter().any(|path| path.starts_with(home.skills())) {
            forgotten.records += tables::scrub_skill_history(transaction, &scrubber)?;
        }
        Ok(if dry_run { transaction.execute_batch("ROLLBACK TO forgetting") } else { Ok(()) }?)
    })?;
    if !dry_run {
        super::delete::remove_folder(&prompt_cache(home))?;
        super::remove_traces(facts)?;
    }
    Ok(forgotten)
}

/// The embedded model's state after reading a prompt.
pub(super) fn prompt_cache(home: &Home) -> PathBuf {
    home.cache().join("prompts")
}

/// The facts that hold or restate `text`, and every wording that they ever had.
fn matching(connection: &Connection, text: &str) -> Result<(Vec<Fact>, Vec<String>)> {
    let exact = Scrubber::exact(text)?;
    let all = store::select(connection, "1 ORDER BY id", [])?;
    let is_meant =
        |fact: &&Fact| exact.scrub(&fact.text).is_some() || likeness::relation(text, &fact.text) == Relation::Restates;
    let mut query = connection.prepare("SELECT DISTINCT text FROM fact_revisions WHERE fact = ?")?;
    let mut wordings = vec![text.to_owned()];
    for fact in all.iter().filter(is_meant) {
        wordings.extend(query.query_map([fact.id], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?);
    }
    // Another fact that says one of those things goes as well.
    let scrubber = Scrubber::new(text, &wordings)?;
    Ok((all.iter().filter(|fact| is_meant(fact) || scrubber.scrub(&fact.text).is_some()).cloned().collect(), wordings))
}

fn drop_proposals(connection: &Connection, scrubber: &Scrubber) -> Result<()> {
    let mut query = connection.prepare("SELECT id, text FROM fact_proposals WHERE text IS NOT NULL")?;
    let all: Vec<(i64, String)> = query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let mut holding = all.iter().filter(|(_, text)| scrubber.scrub(text).is_some());
    holding.try_for_each(|(id, _)| Ok(connection.execute("DELETE FROM fact_proposals WHERE id = ?", [id]).map(drop)?))
}

/// Regular files only: a link may lead out of the home.
fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            path.read_dir().into_iter().flatten().flatten().flat_map(|entry| files_under(&entry.path())).collect()
        }
        Ok(found) if found.is_file() => vec![path.to_owned()],
        _ => Vec::new(),
    }
}

/// Rewrites the file in place, since a running process may be appending to it. Says whether it held the fact.
fn scrub_file(path: &Path, scrubber: &Scrubber, dry_run: bool) -> Result<bool> {
    let scrub = || -> Result<bool> {
        let bytes = fs::read(path)?;
        let text = String::from_utf8_lossy(&bytes);
        // Line by line first, so that a file of JSON lines stays one.
        let by_line: Vec<_> =
            text.split('\n').map(|line| scrubber.scrub(line).unwrap_or_else(|| line.to_owned())).collect();
        let by_line = by_line.join("\n");
        let clean = scrubber.scrub(&by_line).unwrap_or(by_line);
        if clean != text && !dry_run {
            let mut file = File::options().write(true).open(path)?;
            file.write_all(clean.as_bytes())?;
            file.set_len(clean.len() as u64)?;
            file.sync_data()?;
        }
        Ok(clean != text)
    };
    scrub().with_context(|| format!("cannot scrub {}", path.display()))
}
