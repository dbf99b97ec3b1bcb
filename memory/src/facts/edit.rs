//! Adding, replacing and removing facts: what is a duplicate, what must wait, and what makes room.

use anyhow::{Result, bail, ensure};
use habitus_config::clip;
use rusqlite::{Connection, params};
use schemars::JsonSchema;
use serde::Serialize;

use super::likeness::{self, Relation};
use super::store::{self, Change};
use super::{Action, Author, Fact, Facts, Source, State, Target, file, proposals, recall};
use crate::Scope;

const LONGEST_ENTRY: usize = 10_000;
const MOST_EDITS: usize = 100;
/// A turn may remove this many entries from a file, or half of them if that is more.
const REMOVALS: usize = 3;
const MONTH_MS: i64 = 30 * 24 * 3_600_000;

#[derive(Clone, Debug)]
pub enum Edit {
    Add {
        target: Target,
        text: String,
    },
    /// `name` is the entry, a part of it, something close to that, or `#` and its id.
    Replace {
        name: String,
        text: String,
    },
    Remove {
        name: String,
    },
    Pin {
        name: String,
        pinned: bool,
    },
}

/// What decides whether a model's write takes effect at once. The default trusts it.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// The person's own words in this conversation.
    pub said: String,
    /// The model had text in view that strangers may have written.
    pub saw_outside_text: bool,
    /// Why every write must wait, if so.
    pub hold: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[schemars(rename = "FactOutcome")]
pub enum Outcome {
    /// `similar` entries may be out of date now.
    Added {
        fact: Fact,
        similar: Vec<Fact>,
    },
    Known {
        fact: Fact,
    },
    Replaced {
        fact: Fact,
        old_text: String,
    },
    Removed {
        fact: Fact,
    },
    Pinned {
        fact: Fact,
    },
    Waiting {
        why: String,
    },
    /// The owner has turned this very change down before.
    Declined,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Written {
    /// One for each edit.
    pub outcomes: Vec<Outcome>,
    /// What moved to the archive for room.
    pub archived: Vec<Fact>,
}

impl Facts {
    /// Makes all the edits, or none. It never fails for lack of room.
    pub fn write(&self, scope: &Scope, edits: &[Edit], source: &Source, trust: &Trust) -> Result<Written> {
        ensure!(edits.len() <= MOST_EDITS, "one write holds at most {MOST_EDITS} operations");
        self.change(scope, |connection| {
            let mut editor = Editor { change: Change::new(connection, scope, source), trust };
            let outcomes = edits.iter().map(|edit| editor.apply(edit)).collect::<Result<_>>()?;
            self.finish(editor.change, outcomes)
        })
    }

    /// Makes the owner's edit, and pins the entry that it leaves.
    pub fn write_pinned(&self, scope: &Scope, edit: &Edit, source: &Source) -> Result<Written> {
        self.change(scope, |connection| {
            let mut editor = Editor { change: Change::new(connection, scope, source), trust: &Trust::default() };
            let mut outcomes = vec![editor.apply(edit)?];
            if let Outcome::Added { fact, .. } | Outcome::Known { fact } | Outcome::Replaced { fact, .. } = &outcomes[0]
            {
                outcomes.push(editor.apply(&Edit::Pin { name: format!("#{}", fact.id), pinned: true })?);
            }
            self.finish(editor.change, outcomes)
        })
    }

    pub(super) fn finish(&self, mut change: Change, mut outcomes: Vec<Outcome>) -> Result<Written> {
        if matches!(change.source.author, Author::Agent | Author::Review) {
            check_removals(&change, &outcomes)?;
        }
        let archived = self.make_room(&mut change)?;
        for outcome in &mut outcomes {
            if let Outcome::Added { fact, .. } | Outcome::Known { fact } | Outcome::Replaced { fact, .. } = outcome {
                *fact = store::by_id(change.connection, fact.id)?;
            }
        }
        Ok(Written { outcomes, archived })
    }

    /// Archives the least useful entries of each file that is over its limit.
    pub(super) fn make_room(&self, change: &mut Change) -> Result<Vec<Fact>> {
        let mut archived = Vec::new();
        let Some(id) = change.id else { return Ok(archived) };
        let mut touched =
            change.connection.prepare_cached("SELECT 1 FROM fact_revisions WHERE change = ? AND fact = ?")?;
        for target in Target::BOTH {
            let live = store::live(change.connection, change.scope, target)?;
            let (staying, movable): (Vec<_>, Vec<_>) = live.into_iter().partition(Fact::stays);
            let cost = |fact: &Fact| fact.text.chars().count() + file::DELIMITER.chars().count();
            // The last entry ends in a line end rather than a delimiter.
            let room = (self.limit(target) + 2).saturating_sub(staying.iter().map(cost).sum());
            let mut ranked = Vec::new();
            for fact in movable {
                ranked.push(((cost(&fact) <= room, touched.exists([id, fact.id])?, usefulness(&fact), fact.id), fact));
            }
            ranked.sort_by_key(|(rank, _)| *rank);
            let mut taken: usize = ranked.iter().map(|(_, fact)| cost(fact)).sum();
            for (_, fact) in ranked {
                if taken > room {
                    taken -= cost(&fact);
                    archived.push(change.revise(&fact, Action::Archived, |fact| fact.state = State::Archived)?);
                }
            }
        }
        Ok(archived)
    }
}

/// When it was last of use, plus a month for each earlier use and for being the owner's own word.
fn usefulness(fact: &Fact) -> i64 {
    fact.used + MONTH_MS * (i64::from(fact.uses.min(6)) + i64::from(fact.author == Author::Owner))
}

/// However a model goes about tidying, one turn cannot wipe a file.
fn check_removals(change: &Change, outcomes: &[Outcome]) -> Result<()> {
    let mut count = change.connection.prepare_cached(
        "SELECT count(*) FROM fact_changes c JOIN fact_revisions r ON r.change = c.id JOIN facts f ON f.id = r.fact
         WHERE (c.turn = ? OR c.id = ?) AND r.action = 'removed' AND f.state = 'removed' AND f.target = ?",
    )?;
    for target in Target::BOTH {
        if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Removed { fact } if fact.target == target)) {
            let values = params![change.source.turn, change.id, target];
            let removed = count.query_row(values, |row| row.get::<_, u32>(0))? as usize;
            let left = store::live(change.connection, change.scope, target)?.len();
            let on_request = removed == 1 && change.source.author == Author::Agent;
            ensure!(
                on_request || (left > 0 && removed <= REMOVALS.max(left)),
                "nothing was changed: one turn may not remove most of {}. There is no need to make room, and the \
                 user can remove entries with `habitus memory remove`",
                target.file_name()
            );
        }
    }
    Ok(())
}

pub(super) struct Editor<'a> {
    pub change: Change<'a>,
    pub trust: &'a Trust,
}

impl Editor<'_> {
    pub fn apply(&mut self, edit: &Edit) -> Result<Outcome> {
        let connection = self.change.connection;
        let scope = self.change.scope;
        match edit {
            Edit::Add { target, text } => self.add(*target, &entry(text)?),
            Edit::Replace { name, text } => self.replace(&find(connection, scope, name)?, &entry(text)?),
            Edit::Remove { name } => {
                let old = find(connection, scope, name)?;
                if let Some(held) = self.hold(old.target, Some(&old), None)? {
                    return Ok(held);
                }
                Ok(Outcome::Removed { fact: self.change.revise(&old, Action::Removed, |f| f.state = State::Removed)? })
            }
            Edit::Pin { name, pinned } => {
                let action = if *pinned { Action::Pinned } else { Action::Unpinned };
                let fact = self.change.revise(&find(connection, scope, name)?, action, |fact| {
                    fact.pinned = *pinned;
                    match (pinned, fact.author) {
                        (true, _) => fact.state = State::Live,
                        (false, Author::Hand) => fact.author = Author::Owner,
                        (false, _) => {}
                    }
                })?;
                Ok(Outcome::Pinned { fact })
            }
        }
    }

    fn add(&mut self, target: Target, text: &str) -> Result<Outcome> {
        let connection = self.change.connection;
        let scope = self.change.scope;
        let mut near: Vec<Fact> =
            recall::sharing_words(connection, scope, text, 16)?.into_iter().map(|c| c.0).collect();
        near.extend(same_text(connection, scope, text)?);
        let closest = near.iter().rev().map(|fact| (likeness::relation(text, &fact.text), fact)).max_by_key(|c| c.0);
        match closest {
            Some((Relation::Supersedes, old)) => return self.replace(old, text),
            Some((Relation::Restates, old)) => {
                store::mark_used(connection, old.id)?;
                if old.state == State::Archived && self.reason_to_wait(None, Some(text)).is_none() {
                    self.change.revise(old, Action::Restored, |fact| fact.state = State::Live)?;
                }
                return Ok(Outcome::Known { fact: old.clone() });
            }
            _ => {}
        }
        if let Some(held) = self.hold(target, None, Some(text))? {
            return Ok(held);
        }
        let similar = near.into_iter().filter(|fact| likeness::resemblance(text, &fact.text) >= 0.5).take(2).collect();
        Ok(Outcome::Added { fact: self.change.add(target, text)?, similar })
    }

    fn replace(&mut self, old: &Fact, text: &str) -> Result<Outcome> {
        if old.text == text {
            return Ok(Outcome::Known { fact: old.clone() });
        }
        if let Some(held) = self.hold(old.target, Some(old), Some(text))? {
            return Ok(held);
        }
        let fact = match same_text(self.change.connection, self.change.scope, text)? {
            Some(twin) => {
                self.change.revise(old, Action::Removed, |fact| fact.state = State::Removed)?;
                twin
            }
            None => self.change.reword(old, text)?,
        };
        Ok(Outcome::Replaced { fact, old_text: old.text.clone() })
    }

    fn hold(&self, target: Target, old: Option<&Fact>, text: Option<&str>) -> Result<Option<Outcome>> {
        let why = self.reason_to_wait(old, text);
        why.map(|why| proposals::propose(&self.change, target, old, text, why)).transpose()
    }

    fn reason_to_wait(&self, old: Option<&Fact>, text: Option<&str>) -> Option<&'static str> {
        let author = self.change.source.author;
        let Trust { said, saw_outside_text, hold } = self.trust;
        if author == Author::Owner || hold.is_some() {
            return *hold;
        }
        let asked_for = || match (old, text) {
            (None, Some(text)) => likeness::is_grounded(text, said),
            // What the entry already said needs no new ground.
            (Some(old), Some(text)) => {
                let mentioned = likeness::resemblance(text, said) > 0.0;
                mentioned && likeness::is_grounded(text, &format!("{said}\n{}", old.text))
            }
            (old, None) => old.is_some_and(|old| likeness::resemblance(&old.text, said) >= 0.3),
        };
        let is_owners = old.is_some_and(|old| old.stays() || old.author == Author::Owner);
        if is_owners && (author == Author::Review || !asked_for()) {
            Some("it changes an entry that the owner wrote or pinned")
        } else if *saw_outside_text && !asked_for() {
            Some("it may come from outside text rather than the user's own words")
        } else {
            None
        }
    }
}

fn entry(text: &str) -> Result<String> {
    let entry = file::tidy(text);
    ensure!(!entry.is_empty(), "the fact is empty");
    ensure!(entry.chars().count() <= LONGEST_ENTRY, "an entry holds at most {LONGEST_ENTRY} characters; split it");
    Ok(entry)
}

fn same_text(connection: &Connection, scope: &Scope, text: &str) -> Result<Option<Fact>> {
    Ok(store::select(connection, "scope = ? AND state != 'removed' AND text = ?", [&scope.0, text])?.pop())
}

/// The entry that `name` means. If that is in doubt, the error lists the candidates.
fn find(connection: &Connection, scope: &Scope, name: &str) -> Result<Fact> {
    let name = name.trim();
    ensure!(!name.is_empty(), "name the entry by a few of its words");
    let mut all = store::select(connection, "scope = ? AND state != 'removed' ORDER BY state DESC, id", [&scope.0])?;
    ensure!(!all.is_empty(), "the memory is empty");
    let id = name.strip_prefix('#').and_then(|id| id.parse::<i64>().ok());
    let plain = |text: &str| clip::line(text, LONGEST_ENTRY).to_lowercase();
    let wanted = plain(name);
    if let Some(at) = all.iter().position(|fact| Some(fact.id) == id || plain(&fact.text) == wanted) {
        return Ok(all.swap_remove(at));
    }
    let mut ranked: Vec<_> = all.iter().filter(|fact| plain(&fact.text).contains(&wanted)).map(|f| (1.0, f)).collect();
    if ranked.is_empty() {
        ranked = all.iter().map(|fact| (likeness::resemblance(&wanted, &fact.text), fact)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    }
    let best = ranked[0].0;
    let runner_up = ranked.get(1).map_or(0.0, |next| next.0);
    if best >= 0.7 && best - runner_up >= 0.25 {
        return Ok(ranked[0].1.clone());
    }
    let listed = ranked.iter().take(5).map(|(_, fact)| format!("\n#{} {}", fact.id, clip::line(&fact.text, 160)));
    let problem = if best >= 0.7 { "several entries match" } else { "no entry matches" };
    let name = clip::line(name, 80);
    bail!(
        "{problem} `{name}`; name one of these by its number, such as #{}:{}",
        ranked[0].1.id,
        listed.collect::<String>()
    )
}
