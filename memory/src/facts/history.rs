//! What happened to each fact, and taking it back.

use anyhow::{Context, Result, bail, ensure};
use habitus_config::clock::TimestampSchema;
use habitus_config::{clip, clock};
use jiff::Timestamp;
use rusqlite::{Connection, Params, Row, params};
use schemars::JsonSchema;
use serde::Serialize;

use super::store::{self, Change};
use super::{Action, Author, Facts, Source, State, Target};
use crate::Scope;
use crate::journal::TurnId;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "FactRevision")]
pub struct Revision {
    /// The write that it was part of, which is what `undo` takes.
    pub change: i64,
    pub fact: i64,
    pub target: Target,
    pub action: Action,
    pub text: String,
    /// The text that it replaced.
    pub old_text: Option<String>,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub author: Author,
    pub session: Option<String>,
    pub reason: String,
    pub undone: bool,
    #[serde(skip)]
    before: (State, Author, bool),
}

/// A fact that a model wrote, and that still stands as it was written.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "LearnedFact")]
pub struct Learned {
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub target: Target,
    pub text: String,
    pub session: Option<String>,
}

fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<Revision>> {
    let read = |row: &Row| {
        let text: String = row.get("text")?;
        Ok(Revision {
            change: row.get("change")?,
            fact: row.get("fact")?,
            target: row.get("target")?,
            action: row.get("action")?,
            old_text: Some(row.get("old_text")?).filter(|old| *old != text),
            text,
            at: clock::from_ms(row.get("at")?),
            author: row.get("author")?,
            session: row.get("session")?,
            reason: row.get("reason")?,
            undone: row.get("undone")?,
            before: (row.get("old_state")?, row.get("old_author")?, row.get("old_pinned")?),
        })
    };
    let mut query = connection.prepare_cached(&format!(
        "SELECT r.*, f.target, c.at, c.author, c.session, c.reason, c.undone
         FROM fact_changes c JOIN fact_revisions r ON r.change = c.id JOIN facts f ON f.id = r.fact WHERE {condition}"
    ))?;
    Ok(query.query_map(values, read)?.collect::<Result<_, _>>()?)
}

impl Facts {
    /// Newest first. With `about`, only for facts that held that text at some time.
    pub fn history(&self, scope: &Scope, about: Option<&str>, limit: u32) -> Result<Vec<Revision>> {
        Target::BOTH.into_iter().try_for_each(|target| self.take_in_edits(scope, target))?;
        let condition = "c.scope = ?1 AND (?2 IS NULL OR ?2 = '#' || r.fact
             OR r.fact IN (SELECT fact FROM fact_revisions WHERE instr(lower(text), lower(?2))))
             ORDER BY r.id DESC LIMIT ?3";
        self.db.read(|connection| select(connection, condition, params![scope.0, about, limit]))
    }

    /// Newest first.
    pub fn learned_since(&self, scope: &Scope, since: Timestamp, limit: u32) -> Result<Vec<Learned>> {
        let sql = "SELECT c.at, f.target, f.text, c.session
            FROM fact_changes c CROSS JOIN fact_revisions r ON r.change = c.id CROSS JOIN facts f ON f.id = r.fact
            WHERE c.at >= ? AND c.scope = ? AND c.author IN ('review', 'agent') AND r.action IN ('added', 'replaced')
              AND f.state != 'removed' AND f.text = r.text ORDER BY c.at DESC LIMIT ?";
        let read = |row: &Row| {
            Ok(Learned {
                at: clock::from_ms(row.get(0)?),
                target: row.get(1)?,
                text: row.get(2)?,
                session: row.get(3)?,
            })
        };
        let values = params![since.as_millisecond(), scope.0, limit];
        self.db.read(|connection| {
            Ok(connection.prepare_cached(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
        })
    }

    /// Differs from an earlier one if anyone's facts have changed.
    pub fn fingerprint(&self) -> Result<String> {
        let sql = "SELECT json_array(max(id), count(*)) FROM fact_revisions";
        self.db.read(|connection| Ok(connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?))
    }

    /// Differs from an earlier one if a proposal was made or decided.
    pub fn proposals_fingerprint(&self) -> Result<String> {
        let sql = "SELECT json_group_array(id) FROM fact_proposals WHERE NOT rejected";
        self.db.read(|connection| Ok(connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?))
    }

    /// What a turn added, replaced or removed, in order.
    pub fn changed_in(&self, turn: TurnId) -> Result<Vec<Revision>> {
        let condition = "c.turn = ? AND NOT c.undone AND action IN ('added', 'replaced', 'removed') ORDER BY r.id";
        self.db.read(|connection| select(connection, condition, [turn]))
    }

    /// Takes back a change, by default the latest that still stands, and gives what that did.
    pub fn undo(&self, scope: &Scope, change: Option<i64>) -> Result<Vec<Revision>> {
        self.change(scope, |connection| {
            let latest = "c.scope = ? AND NOT c.undone AND c.undoes IS NULL ORDER BY r.id DESC LIMIT 1";
            let id = match change {
                Some(id) => id,
                None => select(connection, latest, [&scope.0])?.pop().context("there is nothing to undo")?.change,
            };
            self.revert(connection, scope, id)
        })
    }

    /// Takes back what a turn wrote or proposed, and gives the number of writes.
    pub fn undo_turn(&self, scope: &Scope, turn: TurnId) -> Result<usize> {
        let sql = "DELETE FROM fact_proposals WHERE turn = ? AND NOT rejected";
        let proposed = self.db.write(|transaction| Ok(transaction.execute(sql, [turn])?))?;
        let mut changes: Vec<i64> = self.changed_in(turn)?.iter().map(|revision| revision.change).collect();
        changes.dedup();
        changes.iter().rev().try_for_each(|id| self.undo(scope, Some(*id)).map(drop))?;
        Ok(proposed + changes.len())
    }

    fn revert(&self, connection: &Connection, scope: &Scope, id: i64) -> Result<Vec<Revision>> {
        let revisions = select(connection, "c.id = ? AND c.scope = ? ORDER BY r.id DESC", params![id, scope.0])?;
        let Some(last) = revisions.first() else {
            bail!("there is no change {id}; `habitus memory history` lists them")
        };
        ensure!(!last.undone, "change {id} has already been undone");
        let source = Source::by(Author::Owner, &format!("undoes {id}"));
        let mut change = Change::new(connection, scope, &source);
        change.undoes = Some(id);
        for revision in revisions {
            let now = store::by_id(connection, revision.fact)?;
            let (state, author, pinned) = revision.before;
            let text = revision.old_text.unwrap_or_else(|| revision.text.clone());
            let twins = "scope = ? AND state != 'removed' AND text = ? AND id != ?";
            let known_again = !store::select(connection, twins, params![scope.0, text, now.id])?.is_empty();
            let state = if known_again { State::Removed } else { state };
            let action = match revision.action {
                Action::Archived if now.state != State::Archived || now.text != text => continue,
                _ if now.text != revision.text => {
                    bail!("`{}` has been changed since; undo that change first", clip::line(&revision.text, 80))
                }
                _ if state == State::Removed => Action::Removed,
                Action::Replaced => Action::Replaced,
                Action::Pinned => Action::Unpinned,
                Action::Unpinned => Action::Pinned,
                _ if state == State::Archived => Action::Archived,
                _ => Action::Restored,
            };
            change.revise(&now, action, |f| (f.text, f.state, f.author, f.pinned) = (text, state, author, pinned))?;
        }
        connection.execute("UPDATE fact_changes SET undone = 1 WHERE id = ?", [id])?;
        self.make_room(&mut change)?;
        select(connection, "c.id = ? ORDER BY r.id", [change.id])
    }
}
