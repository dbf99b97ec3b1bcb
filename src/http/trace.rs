//! A session a page at a time, with what each turn did and cost.

use std::collections::BTreeSet;

use anyhow::Result;
use habitus_memory::Journal;
use habitus_memory::journal::{Entry, Kind, Session, SpendingFilter, Turn};
use habitus_store::Db;
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Outcome};

pub fn show(call: &Call) -> Outcome {
    let home = &call.home;
    let journal = &call.home.journal;
    let asked = call.session(call.subject())?;
    let line = journal.lineage(asked.lineage)?;
    let first = line.first().unwrap_or(&asked);
    let newest = line.last().unwrap_or(&asked);
    let before = call.field("before").as_i64().unwrap_or(i64::MAX);
    let (entries, more) = page(&home.db, &line, before, call.limit(100).max(1) as usize)?;

    let wanted: BTreeSet<_> = entries.iter().filter_map(|entry| entry.turn).collect();
    let turns = journal.turns(newest)?.into_iter().enumerate().filter(|(_, turn)| wanted.contains(&turn.id));
    let mut report = json!(newest);
    report["parent"] = json!(first.parent);
    report["created"] = json!(first.created);
    report["line"] = line.iter().map(|session| session.id.as_str()).collect();
    report["busy"] = call.api.daemon.hub.is_busy(newest.lineage).into();
    report["usage"] = json!(spending(&home.journal, newest)?);
    report["reviews"] = reviews(&home.journal, &line)?;
    report["turns"] =
        turns.map(|(place, turn)| traced(&home.journal, newest, place + 1, &turn)).collect::<Result<_>>()?;
    report["messages"] = entries.iter().map(message).collect();
    report["more"] = more.into();
    Ok(report)
}

/// At least `limit` messages from before one, in whole turns and oldest first; and whether there are earlier ones.
fn page(db: &Db, line: &[Session], before: i64, limit: usize) -> Result<(Vec<Entry>, bool)> {
    let sql = "SELECT * FROM messages WHERE session = ? AND id < ? AND NOT copied ORDER BY id DESC";
    let mut entries: Vec<Entry> = Vec::new();
    let more = db.read(|connection| {
        let mut query = connection.prepare_cached(sql)?;
        for session in line.iter().rev() {
            for entry in query.query_and_then(rusqlite::params![session.key, before], Entry::from_row)? {
                let entry = entry?;
                let same_turn = entry.turn.is_some() && entries.last().is_some_and(|later| later.turn == entry.turn);
                if entries.len() >= limit && !same_turn {
                    return Ok(true);
                }
                entries.push(entry);
            }
        }
        Ok(false)
    })?;
    entries.reverse();
    Ok((entries, more))
}

/// Images are counted and not sent, since each may be megabytes.
fn message(entry: &Entry) -> Value {
    let mut shown = super::sessions::message(entry);
    shown["id"] = entry.id.0.into();
    shown["images"] = entry.message.images.len().into();
    shown["reasoning"] = json!(entry.message.reasoning.as_ref().map(|reasoning| &reasoning.text));
    shown
}

fn spending(journal: &Journal, session: &Session) -> Result<habitus_memory::journal::Totals> {
    journal.total_spending(&SpendingFilter { lineage: Some(session.lineage), ..SpendingFilter::default() })
}

fn reviews(journal: &Journal, line: &[Session]) -> Result<Value> {
    let mut reviews = Vec::new();
    for session in line {
        let children = journal.children(session)?.into_iter();
        let started = children.filter(|child| child.kind == Kind::Review && child.is_first_in_lineage());
        reviews.extend(started.map(|review| json!({"session": review.id, "at": review.created})));
    }
    Ok(reviews.into())
}

fn traced(journal: &Journal, session: &Session, number: usize, turn: &Turn) -> Result<Value> {
    let notes = journal.notes(turn.id)?;
    let started = notes.iter().filter(|note| note.kind == "subagent");
    let subagents = started.filter_map(|note| journal.find_session(note.data["session"].as_str()?).ok());
    let subagent = |child: Session| {
        let usage = spending(journal, &child)?;
        let ended = journal.newest_in_lineage(child.lineage)?.updated;
        Ok(json!({"session": child.id, "title": child.title, "started": child.created, "ended": ended, "usage": usage}))
    };
    let mut shown = json!(turn);
    shown["number"] = number.into();
    shown["steps"] = json!(journal.calls_of_turn(session, turn.id)?);
    shown["subagents"] = subagents.map(subagent).collect::<Result<_>>()?;
    shown["notes"] = json!(notes);
    Ok(shown)
}

pub fn prompt(call: &Call) -> Outcome {
    let prompt = call.home.journal.prompt(&call.session(call.subject())?)?;
    prompt.map(|prompt| json!(prompt)).ok_or_else(|| Failure::missing("this session has never been sent to a model"))
}
