//! The rows of facts. Every change to one goes through [`Change`], which keeps its history.

use anyhow::{Context, Result};
use habitus_config::clock;
use rusqlite::{Connection, Params, Row, params};

use super::likeness::Gist;
use super::{Action, Author, Fact, Source, State, Target};
use crate::{Scope, words};

pub(crate) fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<Fact>> {
    let read = |row: &Row| {
        Ok(Fact {
            id: row.get(0)?,
            scope: Scope(row.get(1)?),
            target: row.get(2)?,
            text: row.get(3)?,
            state: row.get(4)?,
            author: row.get(5)?,
            pinned: row.get(6)?,
            session: row.get(7)?,
            created: clock::from_ms(row.get(8)?),
            updated: clock::from_ms(row.get(9)?),
            used: row.get(10)?,
            uses: row.get(11)?,
            filed: row.get(13)?,
        })
    };
    let mut query = connection.prepare_cached(&format!("SELECT * FROM facts WHERE {condition}"))?;
    Ok(query.query_map(values, read)?.collect::<Result<_, _>>()?)
}

pub(super) fn by_id(connection: &Connection, id: i64) -> Result<Fact> {
    select(connection, "id = ?", [id])?.pop().context("that entry has been forgotten")
}

/// A file's entries, in order.
pub(super) fn live(connection: &Connection, scope: &Scope, target: Target) -> Result<Vec<Fact>> {
    select(connection, "scope = ? AND state = 'live' AND target = ? ORDER BY position, id", params![scope.0, target])
}

pub(super) fn term_key(term: &str) -> i64 {
    words::hash(term).cast_signed()
}

fn index_terms(connection: &Connection, fact: &Fact) -> Result<()> {
    connection.prepare_cached("DELETE FROM fact_terms WHERE fact = ?")?.execute([fact.id])?;
    if fact.state != State::Removed {
        let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO fact_terms VALUES (?, ?)")?;
        for term in Gist::of(&fact.text).set() {
            insert.execute([term_key(term), fact.id])?;
        }
    }
    Ok(())
}

pub(super) fn mark_used(connection: &Connection, fact: i64) -> Result<()> {
    let mut update = connection.prepare_cached("UPDATE facts SET used = ?, uses = uses + 1 WHERE id = ?")?;
    Ok(update.execute([clock::now_ms(), fact]).map(drop)?)
}

/// One write in progress. It enters the history with its first revision.
pub(super) struct Change<'a> {
    pub connection: &'a Connection,
    pub scope: &'a Scope,
    pub source: &'a Source,
    pub undoes: Option<i64>,
    pub id: Option<i64>,
}

impl<'a> Change<'a> {
    pub fn new(connection: &'a Connection, scope: &'a Scope, source: &'a Source) -> Self {
        Self { connection, scope, source, undoes: None, id: None }
    }

    /// A new fact begins as a removed one, which is what undoing its addition makes of it.
    pub fn add(&mut self, target: Target, text: &str) -> Result<Fact> {
        let mut insert = self.connection.prepare_cached(
            "INSERT INTO facts (scope, target, text, state, author, created, updated, used)
             VALUES (?1, ?2, ?3, 'removed', ?4, ?5, ?5, ?5)",
        )?;
        let id = insert.insert(params![self.scope.0, target, text, self.source.author, clock::now_ms()])?;
        self.revise(&by_id(self.connection, id)?, Action::Added, |fact| fact.state = State::Live)
    }

    /// Gives a fact a new text, whose author is this change's.
    pub fn reword(&mut self, old: &Fact, text: &str) -> Result<Fact> {
        let author = if old.author == Author::Hand { Author::Hand } else { self.source.author };
        self.revise(old, Action::Replaced, |fact| {
            fact.text = text.into();
            fact.state = State::Live;
            fact.author = author;
        })
    }

    pub fn revise(&mut self, old: &Fact, action: Action, edit: impl FnOnce(&mut Fact)) -> Result<Fact> {
        let connection = self.connection;
        let change = self.begin()?;
        let mut new = old.clone();
        edit(&mut new);
        if matches!(action, Action::Added | Action::Replaced) {
            new.updated = clock::now();
            new.used = clock::now_ms();
            new.session = self.source.session.clone();
        }
        let updated = new.updated.as_millisecond();
        // A fact that enters its file goes to the end: no position there is as high as a revision's id.
        let revision =
            connection
                .prepare_cached("INSERT INTO fact_revisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?
                .insert(params![change, old.id, action, new.text, old.text, old.state, old.author, old.pinned])?;
        connection
            .prepare_cached(
                "UPDATE facts SET text = ?, state = ?, author = ?, pinned = ?, session = ?, updated = ?, used = ?,
                 position = iif(state = 'live', position, ?) WHERE id = ?",
            )?
            .execute(params![
                new.text,
                new.state,
                new.author,
                new.pinned,
                new.session,
                updated,
                new.used,
                revision,
                old.id
            ])?;
        if new.text != old.text || (new.state == State::Removed) != (old.state == State::Removed) {
            index_terms(connection, &new)?;
        }
        Ok(new)
    }

    fn begin(&mut self) -> Result<i64> {
        if let Some(id) = self.id {
            return Ok(id);
        }
        let Source { author, session, turn, reason } = self.source;
        let id = (self.connection.prepare_cached("INSERT INTO fact_changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0)")?)
            .insert(params![self.scope.0, clock::now_ms(), author, session, turn, reason, self.undoes])?;
        Ok(*self.id.insert(id))
    }
}
