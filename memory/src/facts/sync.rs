//! Keeping a file and its rows in step.
//!
//! Each row remembers how it last stood in the file. The difference between that and the file is the person's edit,
//! and the difference between that and the row is ours. So a crash between the two writes loses neither.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use rusqlite::{Connection, params};

use super::file::{self, Saved, Snapshot};
use super::store::{self, Change};
use super::{Action, Author, Fact, Facts, Source, State, Target, likeness};
use crate::Scope;

const ATTEMPTS: usize = 50;
/// When more than this many pairs of entries could be edits of each other, none is taken for one.
const MOST_PAIRS: usize = 2_500;

impl Facts {
    /// Whether the file and the rows agree, which takes no lock.
    pub(super) fn is_in_step(&self, scope: &Scope, target: Target) -> Result<bool> {
        let snapshot = Snapshot::read(&self.path(scope, target))?;
        self.db.read(|connection| {
            let filed = filed(connection, scope, target)?;
            let live = store::live(connection, scope, target)?;
            Ok(filed.len() == live.len()
                && live.iter().all(|fact| fact.filed.as_ref() == Some(&fact.text))
                && entries(&snapshot.text, &filed, &live).iter().eq(live.iter().map(|fact| &fact.text)))
        })
    }

    /// Takes in hand edits, then writes out what the file lacks. The caller holds the lock.
    pub(super) fn bring_in_step(&self, scope: &Scope, target: Target) -> Result<()> {
        let path = self.path(scope, target);
        for _ in 0..ATTEMPTS {
            let snapshot = Snapshot::read(&path)?;
            let (in_file, live) = self.db.write(|transaction| {
                Ok((absorb(transaction, scope, target, &snapshot.text)?, store::live(transaction, scope, target)?))
            })?;
            let wanted: Vec<&str> = live.iter().map(|fact| fact.text.as_str()).collect();
            if in_file == wanted {
                return self.db.write(|transaction| record_filed(transaction, scope, target, &live));
            }
            let late = match snapshot.replace(&wanted)? {
                Saved::Stale => continue,
                Saved::Overtaken(text) => Some(text),
                Saved::Done => None,
            };
            self.db.write(|transaction| {
                late.as_ref().map(|text| absorb(transaction, scope, target, text)).transpose()?;
                record_filed(transaction, scope, target, &live)
            })?;
            if late.is_none() {
                return Ok(());
            }
        }
        bail!("another program keeps changing {}; try again when it has finished", path.display())
    }
}

fn filed(connection: &Connection, scope: &Scope, target: Target) -> Result<Vec<Fact>> {
    store::select(connection, "scope = ? AND target = ? AND filed IS NOT NULL", params![scope.0, target])
}

fn entries(text: &str, filed: &[Fact], live: &[Fact]) -> Vec<String> {
    let known = filed.iter().filter_map(|fact| fact.filed.as_deref()).chain(live.iter().map(|fact| fact.text.as_str()));
    file::parse(text, &known.collect())
}

fn record_filed(connection: &Connection, scope: &Scope, target: Target, written: &[Fact]) -> Result<()> {
    let mut clear = connection
        .prepare_cached("UPDATE facts SET filed = NULL WHERE scope = ? AND target = ? AND filed IS NOT NULL")?;
    clear.execute(params![scope.0, target])?;
    let mut set = connection.prepare_cached("UPDATE facts SET filed = ? WHERE id = ?")?;
    written.iter().try_for_each(|fact| Ok(set.execute(params![fact.text, fact.id]).map(drop)?))
}

/// Records what was changed in the file by hand, and gives its entries.
fn absorb(connection: &Connection, scope: &Scope, target: Target, text: &str) -> Result<Vec<String>> {
    let filed = filed(connection, scope, target)?;
    let live = store::live(connection, scope, target)?;
    let entries = entries(text, &filed, &live);
    let present: HashSet<&str> = entries.iter().map(String::as_str).collect();
    let mut ids: HashMap<&str, i64> = live.iter().map(|fact| (fact.text.as_str(), fact.id)).collect();
    ids.extend(filed.iter().filter_map(|fact| Some((fact.filed.as_deref()?, fact.id))));
    // A row that we changed since is not the entry that the person took out.
    let taken_out = |fact: &&Fact| fact.filed.as_ref() == Some(&fact.text) && !present.contains(fact.text.as_str());
    let mut missing: Vec<&Fact> = live.iter().filter(taken_out).collect();
    let new_entries = entries.iter().filter(|entry| !ids.contains_key(entry.as_str())).count();
    let look_for_edits = missing.len() * new_entries <= MOST_PAIRS;
    let earlier = match new_entries {
        0 => Vec::new(),
        _ => store::select(connection, "scope = ? AND state != 'live' AND target = ?", params![scope.0, target])?,
    };
    let earlier: HashMap<&str, &Fact> = earlier.iter().map(|fact| (fact.text.as_str(), fact)).collect();

    let source = Source::by(Author::Hand, "edited in the file");
    let mut change = Change::new(connection, scope, &source);
    let mut place = connection.prepare_cached("UPDATE facts SET position = ?, filed = ? WHERE id = ?")?;
    connection
        .prepare_cached("UPDATE facts SET filed = NULL WHERE scope = ? AND target = ? AND filed IS NOT NULL")?
        .execute(params![scope.0, target])?;
    for (position, entry) in (-(entries.len() as i64)..).zip(&entries) {
        let id = if let Some(id) = ids.get(entry.as_str()) {
            *id
        } else if let Some(old) = earlier.get(entry.as_str()) {
            // An editor may empty a file before it fills it again, which makes nobody the author of what was there.
            let author = if old.state == State::Removed { old.author } else { Author::Hand };
            change.revise(old, Action::Restored, |fact| (fact.state, fact.author) = (State::Live, author))?.id
        } else if let Some(at) = look_for_edits.then(|| edited_from(entry, &missing)).flatten() {
            change.reword(missing.swap_remove(at), entry)?.id
        } else {
            change.add(target, entry)?.id
        };
        place.execute(params![position, entry, id])?;
    }
    for fact in missing {
        change.revise(fact, Action::Removed, |fact| fact.state = State::Removed)?;
    }
    Ok(entries)
}

fn edited_from(entry: &str, missing: &[&Fact]) -> Option<usize> {
    let scores = missing.iter().map(|fact| likeness::resemblance(&fact.text, entry)).enumerate();
    scores.filter(|(_, score)| *score >= 0.5).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
}
