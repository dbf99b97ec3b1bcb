//! Turning ranked slots into text from the journal, which has the last word on what exists and who may see it.

use std::collections::HashMap;

use anyhow::{Context, Result};
use habitus_config::clip;
use habitus_config::clock::TimestampSchema;
use habitus_store::Db;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use schemars::JsonSchema;
use serde::Serialize;

use super::documents::searchable_text;
use super::rank::Ranked;
use super::{Hit, Request};
use crate::journal::{Entry, SessionKey};
use crate::{Role, Scope, facts, words};

const SNIPPET_BYTES: usize = 320;
const LEAD_IN_BYTES: usize = 60;

/// One message of a past session.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Said {
    pub id: i64,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub role: Role,
    pub text: String,
    /// Strangers may have written it.
    pub outside: bool,
}

struct Place {
    id: String,
    title: String,
    source: String,
    root: i64,
    /// A group chat, or a subagent whose task a model wrote.
    has_other_voices: bool,
}

/// The session with this key, if the scope may see it.
fn place(connection: &Connection, scope: &Scope, key: SessionKey) -> Result<Option<Place>> {
    let sql = "SELECT id, title, source, coalesce(root, key), person, shared, kind FROM sessions WHERE key = ?";
    let mut query = connection.prepare_cached(sql)?;
    let row: Option<(String, String, String, i64, String, bool, String)> =
        query.query_row([key], |row| row.try_into()).optional()?;
    let Some((id, title, source, root, person, shared, kind)) = row else { return Ok(None) };
    let allowed = *scope == Scope::person(&person) || (shared && *scope == Scope::group(connection, &id)?);
    Ok(allowed.then_some(Place { id, title, source, root, has_other_voices: shared || kind == "subagent" }))
}

fn entries(connection: &Connection, condition: &str, values: impl rusqlite::Params) -> Result<Vec<Entry>> {
    let mut query =
        connection.prepare_cached(&format!("SELECT * FROM messages WHERE NOT undone AND role != 3 AND {condition}"))?;
    query.query_and_then(values, Entry::from_row)?.collect()
}

pub(super) fn hit(
    connection: &Connection,
    request: &Request,
    ranked: &Ranked,
    terms: &HashMap<String, f32>,
) -> Result<Option<Hit>> {
    let score = (f64::from(ranked.score) * 1e4).round() / 1e4;
    let key = ranked.slot as i64 / 2;
    if ranked.slot % 2 == 1 {
        let condition = "id = ? AND scope = ? AND state != 'removed'";
        let fact = facts::store::select(connection, condition, params![key, request.scope.name()])?.pop();
        return Ok(fact.map(|fact| Hit {
            session: None,
            snippet: snippet(&fact.text, terms),
            score,
            at: fact.updated,
            title: None,
            source: "memory".to_owned(),
            message: None,
            role: None,
            fact: Some(fact.id),
            outside: false,
        }));
    }
    let entry = match ranked.item {
        Some(id) => entries(connection, "id = ?", [id])?.pop(),
        None => entries(connection, "session = ? ORDER BY id LIMIT 1", [key])?.pop(),
    };
    let Some(entry) = entry else { return Ok(None) };
    Ok(place(connection, &request.scope, entry.session)?.map(|place| Hit {
        session: Some(place.id),
        score,
        at: entry.at,
        title: Some(place.title),
        source: place.source,
        message: Some(entry.id.0),
        role: Some(entry.message.role),
        fact: None,
        outside: is_outside(&entry) || place.has_other_voices,
        snippet: snippet(&searchable_text(entry.message), terms),
    }))
}

/// The agent's own words may repeat what it read, so only the person's are taken as theirs.
fn is_outside(entry: &Entry) -> bool {
    entry.message.outside || entry.message.role != Role::User
}

/// The stretch of the text that is worth the most, on one line.
fn snippet(text: &str, terms: &HashMap<String, f32>) -> String {
    if text.len() <= SNIPPET_BYTES {
        return clip::line(text, SNIPPET_BYTES);
    }
    let mut matches: Vec<(usize, &str, f32)> = Vec::new();
    words::each(text, |token| {
        matches.extend(terms.get_key_value(token.term).map(|(term, worth)| (token.span.start, term.as_str(), *worth)));
    });
    let worth_from = |first: usize| {
        let end = matches[first].0 + SNIPPET_BYTES - 2 * LEAD_IN_BYTES;
        let within = &matches[first..first + matches[first..].partition_point(|one| one.0 < end)];
        let is_first = |at: &usize| within[..*at].iter().all(|other| other.1 != within[*at].1);
        (0..within.len()).filter(is_first).map(|at| within[at].2).sum::<f32>()
    };
    let best =
        (0..matches.len()).rev().map(|first| (worth_from(first), matches[first].0)).max_by(|a, b| a.0.total_cmp(&b.0));
    let focus = best.map_or(0, |(_, start)| start);
    let rough = text.floor_char_boundary(focus.saturating_sub(LEAD_IN_BYTES));
    let start = if rough == 0 { 0 } else { text[rough..focus].find([' ', '\n']).map_or(rough, |at| rough + at) };
    let shown = clip::head(&text[start..], SNIPPET_BYTES);
    let mark = |is_cut: bool| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), clip::line(shown, SNIPPET_BYTES), mark(start + shown.len() < text.len()))
}

/// Where to read in a past session.
#[derive(Clone, Copy)]
pub enum Around<'a> {
    Message(i64),
    StartOf(&'a str),
}

/// A message with up to `window` others on each side, and the id of its session.
pub fn read(db: &Db, scope: &Scope, around: Around, window: u32) -> Result<(String, Vec<Said>)> {
    db.read(|connection| {
        let (centre, window) = match around {
            Around::Message(id) => (entries(connection, "id = ?", [id])?, window),
            Around::StartOf(id) => {
                let condition = "session = (SELECT key FROM sessions WHERE id = ?) ORDER BY id LIMIT 1";
                (entries(connection, condition, [id])?, 2 * window)
            }
        };
        let found = centre.first().map(|entry| place(connection, scope, entry.session)).transpose()?.flatten();
        let (place, centre) =
            found.zip(centre.first()).context("there is no such session or message; search for it first")?;
        let line = "NOT copied AND session IN (SELECT key FROM sessions WHERE key = ?1 OR root = ?1)";
        let values = [place.root, centre.id.0, i64::from(window)];
        let before = entries(connection, &format!("{line} AND id < ?2 ORDER BY id DESC LIMIT ?3"), values)?;
        let after = entries(connection, &format!("{line} AND id >= ?2 ORDER BY id LIMIT ?3 + 1"), values)?;
        let said = before.into_iter().rev().chain(after).map(|entry| Said {
            id: entry.id.0,
            at: entry.at,
            role: entry.message.role,
            outside: is_outside(&entry) || place.has_other_voices,
            text: searchable_text(entry.message).trim().to_owned(),
        });
        Ok((place.id.clone(), said.filter(|said| !said.text.is_empty()).collect()))
    })
}
