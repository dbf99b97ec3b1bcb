//! Writes that wait for the owner.

use anyhow::{Context, Result, ensure};
use habitus_config::clock;
use habitus_config::clock::TimestampSchema;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use schemars::JsonSchema;
use serde::Serialize;

use super::edit::Editor;
use super::store::Change;
use super::{Author, Edit, Fact, Facts, Outcome, Source, Target, Trust, Written};
use crate::Scope;
use crate::journal::TurnId;

const MOST_WAITING: u32 = 500;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "FactProposal")]
pub struct Proposal {
    pub id: i64,
    /// Whose memory it would change.
    pub person: Scope,
    pub target: Target,
    #[serde(skip)]
    fact: Option<i64>,
    /// `None` for an addition.
    pub old_text: Option<String>,
    /// `None` for a removal.
    pub text: Option<String>,
    pub author: Author,
    pub session: Option<String>,
    pub why: String,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
}

fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<Proposal>> {
    let read = |row: &Row| {
        Ok(Proposal {
            id: row.get("id")?,
            person: Scope(row.get("scope")?),
            target: row.get("target")?,
            fact: row.get("fact")?,
            old_text: row.get("old_text")?,
            text: row.get("text")?,
            author: row.get("author")?,
            session: row.get("session")?,
            why: row.get("why")?,
            at: clock::from_ms(row.get("at")?),
        })
    };
    let mut query = connection.prepare_cached(&format!(
        "SELECT p.*, f.text AS old_text FROM fact_proposals p LEFT JOIN facts f ON f.id = p.fact
         WHERE NOT rejected AND f.state IS NOT 'removed' AND {condition} ORDER BY p.id"
    ))?;
    Ok(query.query_map(values, read)?.collect::<Result<_, _>>()?)
}

pub(super) fn propose(
    change: &Change,
    target: Target,
    old: Option<&Fact>,
    text: Option<&str>,
    why: &str,
) -> Result<Outcome> {
    let connection = change.connection;
    let scope = &change.scope.0;
    let fact = old.map(|fact| fact.id);
    let same = "SELECT rejected FROM fact_proposals WHERE scope = ? AND fact IS ? AND lower(text) IS lower(?)";
    match connection.query_row(same, params![scope, fact, text], |row| row.get(0)).optional()? {
        Some(true) => return Ok(Outcome::Declined),
        Some(false) => {}
        None => {
            let count = "SELECT count(*) FROM fact_proposals WHERE scope = ? AND NOT rejected";
            let waiting: u32 = connection.query_row(count, [scope], |row| row.get(0))?;
            ensure!(waiting < MOST_WAITING, "{MOST_WAITING} memories already wait for the owner in `habitus review`");
            let Source { author, session, turn, .. } = change.source;
            connection.execute(
                "INSERT INTO fact_proposals VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
                params![scope, target, fact, text, author, session, turn, why, clock::now_ms()],
            )?;
        }
    }
    Ok(Outcome::Waiting { why: why.to_owned() })
}

impl Facts {
    /// Everyone's, oldest first.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        self.db.read(|connection| select(connection, "1", []))
    }

    pub fn proposed_in(&self, turn: TurnId) -> Result<Vec<Proposal>> {
        self.db.read(|connection| select(connection, "turn = ?", [turn]))
    }

    /// Carries a proposal out, with `edited` in place of its text if that is given.
    pub fn approve(&self, id: i64, edited: Option<&str>) -> Result<Written> {
        let scope = self.db.read(|connection| waiting(connection, id))?.person;
        self.change(&scope, |connection| {
            let Proposal { target, fact, text, session, .. } = waiting(connection, id)?;
            let edit = match (fact.map(|id| format!("#{id}")), edited.map(str::to_owned).or(text)) {
                (Some(name), Some(text)) => Edit::Replace { name, text },
                (Some(name), None) => Edit::Remove { name },
                (None, text) => Edit::Add { target, text: text.unwrap_or_default() },
            };
            connection.execute("DELETE FROM fact_proposals WHERE id = ?", [id])?;
            let source = Source { session, ..Source::by(Author::Owner, "approved") };
            let mut editor = Editor { change: Change::new(connection, &scope, &source), trust: &Trust::default() };
            let outcome = editor.apply(&edit)?;
            self.finish(editor.change, vec![outcome])
        })
    }

    /// Turns a proposal down. The same one will not be made again.
    pub fn reject(&self, id: i64) -> Result<Proposal> {
        self.db.write_synced(|transaction| {
            let proposal = waiting(transaction, id)?;
            transaction.execute("UPDATE fact_proposals SET rejected = 1 WHERE id = ?", [id])?;
            Ok(proposal)
        })
    }
}

fn waiting(connection: &Connection, id: i64) -> Result<Proposal> {
    select(connection, "p.id = ?", [id])?.pop().context("no such memory is waiting; `habitus review` lists them")
}
