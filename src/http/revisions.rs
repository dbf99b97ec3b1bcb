//! A skill's revisions, and the trial of its newest.

use axum::http::StatusCode;
use habitus_skills::format::MAIN_FILE;
use habitus_skills::ledger::Outcome as Ending;
use habitus_skills::{Author, Library, Revision, RevisionId, Skill};
use rusqlite::params;
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Outcome};
use super::query::rows;
use super::skills::{afresh, find, find_exact};
use crate::learning::owner;

const USES_COUNTED: u32 = 100;

/// What the gate said of a skill in a turn, or in a review of that turn's session, up to when a revision was saved.
const VERDICTS: &str = "SELECT said.value AS verdict FROM trace, json_each(trace.data) AS said
    WHERE trace.kind = 'gate' AND trace.at BETWEEN ?4 - 600000 AND ?4 + 10000 AND instr(said.value || ' ', 'skill ' || ?1 || ' ')
      AND trace.turn IN (SELECT ?2 UNION SELECT turns.id FROM sessions JOIN turns ON turns.root = sessions.key
                         WHERE sessions.parent = ?3 AND sessions.kind = 'review') ORDER BY trace.id";

/// 0 if none is.
pub fn number_in_use(library: &Library, skill: &Skill) -> Outcome<u32> {
    Ok(if skill.revision == habitus_skills::RevisionId::NONE { 0 } else { library.revision(skill.revision)?.number })
}

/// Refuses a change that was decided on while looking at another revision than the one in use.
pub fn check_seen(call: &Call, library: &Library, skill: &Skill) -> Outcome<()> {
    let now = number_in_use(library, skill)?;
    match call.field("revision").as_u64() {
        Some(seen) if seen != u64::from(now) => Err(Failure::conflict(format!(
            "{} has changed: it is at revision {now}, and this was based on {seen}",
            skill.name
        ))),
        _ => Ok(()),
    }
}

fn numbered(history: &[Revision], number: u64) -> Outcome<&Revision> {
    let found = history.iter().find(|revision| u64::from(revision.number) == number);
    found.ok_or_else(|| Failure::missing(format!("there is no revision {number}; the latest is {}", history.len())))
}

fn compared(call: &Call, library: &Library, skill: &Skill, old: RevisionId, new: &Revision) -> Outcome {
    let values = params![skill.name, new.source.turn, new.source.session, new.at.as_millisecond()];
    let verdicts = rows(&call.home.db, VERDICTS, values)?.into_iter().map(|mut row| row["verdict"].take());
    let mut shown = json!(new);
    shown["diff"] = library.files_at(old)?.diff(&library.files_at(new.id)?).into();
    shown["gate"] = verdicts.collect();
    Ok(shown)
}

pub fn history(call: &Call) -> Outcome {
    let (library, skill) = find_exact(call)?;
    Ok(json!(library.history(&skill)?))
}

pub fn show(call: &Call) -> Outcome {
    let (library, skill) = find_exact(call)?;
    let history = library.history(&skill)?;
    let number = call.number::<u64>()?;
    let old = match call.field("from").as_u64().unwrap_or(number.saturating_sub(1)) {
        0 => habitus_skills::RevisionId::NONE,
        from => numbered(&history, from)?.id,
    };
    compared(call, &library, &skill, old, numbered(&history, number)?)
}

pub fn add(call: &Call) -> Outcome {
    let (library, skill) = find_exact(call)?;
    check_seen(call, &library, &skill)?;
    let path = call.text("file").unwrap_or(MAIN_FILE);
    let text = call.text("text").unwrap_or_default();
    owner::edit(&library, &skill, path, text)?;
    afresh(call, &library, &skill)
}

pub fn undo(call: &Call) -> Outcome {
    let (library, skill) = find_exact(call)?;
    check_seen(call, &library, &skill)?;
    let undone = match call.field("to").as_u64() {
        Some(number) => {
            let revision = numbered(&library.history(&skill)?, number)?.id;
            library.revert(&skill, revision, Author::Owner, &format!("went back to revision {number}"))
        }
        None => library.undo(&skill).map(|(skill, _)| skill),
    };
    afresh(call, &library, &undone.map_err(Failure::blaming(StatusCode::CONFLICT))?)
}

/// The revision in use, against the last good one.
pub fn trial(call: &Call) -> Outcome {
    let (library, skill) = find(call)?;
    let (skill, _) = library.load(&skill)?;
    let good = library.last_good(&skill)?;
    let revision = library.revision(skill.revision)?;
    let uses = library.ledger().uses(skill.id, USES_COUNTED)?;
    let count =
        |ending| uses.iter().filter(|it| it.skill == Some((skill.id, skill.revision)) && it.outcome == ending).count();
    let mut shown: Value = compared(
        call,
        &library,
        &skill,
        good.as_ref().map_or(habitus_skills::RevisionId::NONE, |good| good.id),
        &revision,
    )?;
    shown["successes"] = count(Ending::Success).into();
    shown["failures"] = count(Ending::Failure).into();
    shown["last_good"] = json!(good.map(|good| good.number));
    Ok(shown)
}

pub fn end_trial(call: &Call, approved: bool) -> Outcome {
    let (library, skill) = find_exact(call)?;
    check_seen(call, &library, &skill)?;
    let decide = if approved { owner::approve_on_trial } else { owner::reject_on_trial };
    decide(&library, &skill).map_err(Failure::blaming(StatusCode::CONFLICT))?;
    afresh(call, &library, &skill)
}
