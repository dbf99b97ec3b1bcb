//! Keeping a file and its rows the same.
//!
//! Each row remembers how it last stood in the file. The difference between that and the file is the person's edit,
//! and the difference between that and the row is ours. So a crash between the two writes loses neither.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use habitus_config::atomic::Lock;
use rusqlite::Connection;

use super::file::{self, Saved, Snapshot};
use super::store::changes::Change;
use super::store::facts as store;
use super::{Action, Author, Fact, FactId, Facts, Source, State, Target, likeness};
use crate::Scope;

const ATTEMPTS: usize = 50;
/// When more than this many pairs of entries could be edits of each other, none is taken for one.
const MOST_PAIRS: usize = 2_500;
/// A new entry that resembles a missing one this much is an edit of it.
const EDIT_RESEMBLANCE: f64 = 0.5;

impl Facts {
    /// Records what was changed in a file by hand. If nothing was, it takes no lock and writes nothing.
    pub fn take_in_edits(&self, scope: &Scope, target: Target) -> Result<()> {
        if !self.is_synced(scope, target)? {
            let lock = self.lock()?;
            self.sync_file(scope, target, &lock)?;
        }
        Ok(())
    }

    /// The same, unless another process has the database locked. For a reader that can do without the latest edit.
    pub fn take_in_edits_without_waiting(&self, scope: &Scope, target: Target) -> Result<()> {
        if self.is_synced(scope, target)? || self.db.is_locked_by_another_process()? {
            return Ok(());
        }
        self.take_in_edits(scope, target)
    }

    /// [`Facts::take_in_edits`] for both files.
    pub fn take_in_all_edits(&self, scope: &Scope) -> Result<()> {
        Target::BOTH.into_iter().try_for_each(|target| self.take_in_edits(scope, target))
    }

    /// Keeps other processes from changing facts or their files.
    pub(crate) fn lock(&self) -> Result<Lock> {
        habitus_store::blocking(|| Lock::acquire(&self.home.locks().join("memory.lock")))
    }

    /// Runs a change to a scope's rows between taking in hand edits and writing the files.
    pub(super) fn change<T>(&self, scope: &Scope, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let lock = self.lock()?;
        self.sync_files(scope, &lock)?;
        let value = self.db.write_synced(|transaction| change(transaction))?;
        self.sync_files(scope, &lock)?;
        Ok(value)
    }

    pub(crate) fn sync_files(&self, scope: &Scope, lock: &Lock) -> Result<()> {
        for target in Target::BOTH {
            if !self.is_synced(scope, target)? {
                self.sync_file(scope, target, lock)?;
            }
        }
        Ok(())
    }

    fn is_synced(&self, scope: &Scope, target: Target) -> Result<bool> {
        let snapshot = Snapshot::read(&self.path(scope, target))?;
        self.db.read(|connection| {
            let last_seen = store::last_seen_in_file(connection, scope, target)?;
            let live = store::live(connection, scope, target)?;
            if last_seen.len() != live.len() || !live.iter().all(is_as_last_seen) {
                return Ok(false);
            }
            let in_file = parse_entries(&snapshot.text, &last_seen, &live);
            Ok(in_file.iter().eq(live.iter().map(|fact| &fact.text)))
        })
    }

    /// Takes in hand edits, then writes out what the file lacks.
    fn sync_file(&self, scope: &Scope, target: Target, _lock: &Lock) -> Result<()> {
        let path = self.path(scope, target);
        for _ in 0..ATTEMPTS {
            let snapshot = Snapshot::read(&path)?;
            let (in_file, live) = self.db.write(|transaction| {
                let in_file = record_hand_edits(transaction, scope, target, &snapshot.text)?;
                Ok((in_file, store::live(transaction, scope, target)?))
            })?;
            let wanted: Vec<&str> = live.iter().map(|fact| fact.text.as_str()).collect();
            let saved = if in_file == wanted { Saved::Done } else { snapshot.replace(&wanted)? };
            match saved {
                Saved::Done => return self.db.write(|transaction| record_written(transaction, scope, target, &live)),
                Saved::Stale => {}
                Saved::Overtaken(late_text) => self.db.write(|transaction| {
                    record_hand_edits(transaction, scope, target, &late_text)?;
                    record_written(transaction, scope, target, &live)
                })?,
            }
        }
        bail!("another program keeps changing {}; try again when it has finished", path.display())
    }
}

fn is_as_last_seen(fact: &Fact) -> bool {
    fact.text_in_file.as_ref() == Some(&fact.text)
}

fn parse_entries(text: &str, last_seen: &[Fact], live: &[Fact]) -> Vec<String> {
    let mut known: HashSet<&str> = last_seen.iter().filter_map(|fact| fact.text_in_file.as_deref()).collect();
    known.extend(live.iter().map(|fact| fact.text.as_str()));
    file::parse(text, &known)
}

fn record_written(connection: &Connection, scope: &Scope, target: Target, written: &[Fact]) -> Result<()> {
    store::clear_seen_in_file(connection, scope, target)?;
    written.iter().try_for_each(|fact| store::set_seen_in_file(connection, fact.id, &fact.text))
}

/// Records what was changed in the file by hand, and gives its entries.
fn record_hand_edits(connection: &Connection, scope: &Scope, target: Target, text: &str) -> Result<Vec<String>> {
    let last_seen = store::last_seen_in_file(connection, scope, target)?;
    let live = store::live(connection, scope, target)?;
    let entries = parse_entries(text, &last_seen, &live);
    let mut known: HashMap<&str, FactId> = live.iter().map(|fact| (fact.text.as_str(), fact.id)).collect();
    known.extend(last_seen.iter().filter_map(|fact| Some((fact.text_in_file.as_deref()?, fact.id))));

    let present: HashSet<&str> = entries.iter().map(String::as_str).collect();
    // A row that we changed since is not the entry that the person took out.
    let was_taken_out = |fact: &&Fact| is_as_last_seen(fact) && !present.contains(fact.text.as_str());
    let mut missing: Vec<&Fact> = live.iter().filter(was_taken_out).collect();
    let new_entries = entries.iter().filter(|entry| !known.contains_key(entry.as_str())).count();
    let look_for_edits = missing.len() * new_entries <= MOST_PAIRS;
    let former = if new_entries > 0 { store::not_live(connection, scope, target)? } else { Vec::new() };
    let former: HashMap<&str, &Fact> = former.iter().map(|fact| (fact.text.as_str(), fact)).collect();

    let source = Source::by(Author::Hand, "edited in the file");
    let mut change = Change::new(connection, scope, &source);
    store::clear_seen_in_file(connection, scope, target)?;
    // These positions are negative, so that any fact that is not in the file yet comes after them.
    let positions = -(entries.len() as i64)..;
    for (position, entry) in positions.zip(&entries) {
        let id = if let Some(id) = known.get(entry.as_str()) {
            *id
        } else if let Some(old) = former.get(entry.as_str()) {
            restore(&mut change, old)?.id
        } else if look_for_edits && let Some(index) = edited_from(entry, &missing) {
            change.reword(missing.swap_remove(index), entry)?.id
        } else {
            change.add(target, entry)?.id
        };
        store::set_position(connection, id, position)?;
        store::set_seen_in_file(connection, id, entry)?;
    }
    for fact in missing {
        change.remove(fact)?;
    }
    Ok(entries)
}

fn restore(change: &mut Change, old: &Fact) -> Result<Fact> {
    // An editor may empty a file before it fills it again, which makes nobody the author of what was there.
    let author = if old.state == State::Removed { old.author } else { Author::Hand };
    change.revise(old, Action::Restored, |fact| {
        fact.state = State::Live;
        fact.author = author;
    })
}

/// The index of the missing fact that `entry` is most like, if it is like any.
fn edited_from(entry: &str, missing: &[&Fact]) -> Option<usize> {
    let scores = missing.iter().map(|fact| likeness::resemblance(&fact.text, entry)).enumerate();
    let (index, score) = scores.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    (score >= EDIT_RESEMBLANCE).then_some(index)
}
