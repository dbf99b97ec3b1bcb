//! The changes to skills, memory and habits that wait for the owner.

use habitus_memory::facts;
use habitus_skills::Skill;
use rusqlite::OptionalExtension;
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Outcome};
use super::memory::tell_provider;
use super::revisions::{check_seen, number_in_use};
use crate::habits::Habit;
use crate::learning::Curator;
use crate::scripts::RUN;
use crate::tools::{memory, skills};

/// A memory's id starts with `m`, and a habit's with `h`.
enum Waiting {
    /// With the skill that it changes, and the number of the revision that it was drawn up on.
    Skill(crate::learning::SkillProposalId, Option<(habitus_skills::SkillId, u32)>),
    Memory(facts::Proposal),
    Habit(Box<Habit>),
}

fn of_kind(kind: &str, mut shown: Value) -> Value {
    shown["kind"] = kind.into();
    shown
}

fn of_memory(proposal: &facts::Proposal) -> Value {
    let mut shown = of_kind("memory", json!(proposal));
    shown["id"] = format!("m{}", proposal.id).into();
    shown
}

pub fn list(call: &Call) -> Outcome {
    let home = &call.home;
    let curator = Curator::new(&call.home, None);
    let skills = if call.flag("brief") { curator.outlines() } else { curator.proposals() }?;
    let mut all: Vec<_> = skills.iter().map(|it| of_kind("skill", json!(it))).collect();
    all.extend(memory::facts(home).proposals()?.iter().map(of_memory));
    for habit in Habit::proposed(&home.db)? {
        all.push(of_kind("habit", json!(habit.summary(home)?)));
    }
    Ok(all.into())
}

pub fn show(call: &Call) -> Outcome {
    Ok(match waiting(call)? {
        Waiting::Skill(id, _) => of_kind("skill", json!(Curator::new(&call.home, None).proposal(id)?)),
        Waiting::Memory(proposal) => of_memory(&proposal),
        Waiting::Habit(habit) => of_kind("habit", json!(habit.summary(&call.home)?)),
    })
}

fn waiting(call: &Call) -> Outcome<Waiting> {
    let home = &call.home;
    let id = call.subject();
    let sql = "SELECT p.id, r.skill, r.number FROM skill_proposals p
               LEFT JOIN skill_revisions r ON r.id = p.draft ->> '$.base[1]' WHERE p.id = ? AND NOT rejected";
    let read = |row: &rusqlite::Row| Ok(Waiting::Skill(row.get(0)?, row.get::<_, Option<_>>(1)?.zip(row.get(2)?)));
    let found = if id.starts_with('m') {
        memory::facts(home).proposals()?.into_iter().find(|it| format!("m{}", it.id) == id).map(Waiting::Memory)
    } else if id.starts_with('h') {
        Habit::proposed(&home.db)?.into_iter().find(|habit| habit.id() == id).map(|habit| Waiting::Habit(habit.into()))
    } else {
        home.db.read(|connection| Ok(connection.query_row(sql, [id], read).optional()?))?
    };
    found.ok_or_else(|| Failure::missing(format!("no proposal `{id}` waits")))
}

/// The skill that a proposal is about, with any hand edit recorded.
fn subject(call: &Call, waiting: &Waiting) -> Outcome<Option<Skill>> {
    let id = match waiting {
        Waiting::Skill(_, base) => base.map(|(skill, _)| skill),
        Waiting::Habit(habit) => habit.skill,
        Waiting::Memory(_) => None,
    };
    let library = skills::library(&call.home, None);
    Ok(id.map(|id| library.load(&library.by_id(id)?)).transpose()?.map(|(skill, _)| skill))
}

/// What would be approved, and the revision that it is based on.
pub fn text(call: &Call) -> Outcome {
    let waiting = waiting(call)?;
    let library = skills::library(&call.home, None);
    let (text, revision) = match &waiting {
        Waiting::Skill(id, base) => {
            (Curator::new(&call.home, None).proposed_text(*id)?, base.map(|(_, number)| number))
        }
        Waiting::Memory(proposal) => (proposal.text.clone().or(proposal.old_text.clone()).unwrap_or_default(), None),
        Waiting::Habit(_) => {
            let skill = subject(call, &waiting)?.ok_or_else(|| Failure::conflict("its skill is gone; reject it"))?;
            (library.files_at(skill.revision)?.text(RUN)?, Some(number_in_use(&library, &skill)?))
        }
    };
    Ok(json!({"text": text, "revision": revision}))
}

pub fn approve(call: &Call) -> Outcome {
    let home = &call.home;
    let waiting = waiting(call)?;
    let edited = call.text("text").map(|text| home.config.secrets.mask(text));
    if edited.as_ref().is_some_and(|text| text.trim().is_empty()) {
        return Err(Failure::bad("`text` is empty, so nothing was changed"));
    }
    if let Some(skill) = subject(call, &waiting)? {
        check_seen(call, &skills::library(home, None), &skill)?;
    }
    match waiting {
        Waiting::Skill(id, _) => Curator::new(home, None).approve(id, edited.as_deref()).map(drop)?,
        Waiting::Memory(proposal) => {
            memory::facts(home).approve(proposal.id, edited.as_deref().map(str::trim))?;
            tell_provider(home);
        }
        Waiting::Habit(_) if edited.is_some() => {
            return Err(Failure::bad(format!("edit the skill's {RUN}, then approve it")));
        }
        Waiting::Habit(habit) => habit.approve(home).map(drop)?,
    }
    Ok(json!({"id": call.subject(), "status": "approved"}))
}

pub fn reject(call: &Call) -> Outcome {
    match waiting(call)? {
        Waiting::Skill(id, _) => Curator::new(&call.home, None).reject(id)?,
        Waiting::Memory(proposal) => memory::facts(&call.home).reject(proposal.id).map(drop)?,
        Waiting::Habit(habit) => habit.reject(&call.home)?,
    }
    Ok(json!({"id": call.subject(), "status": "rejected"}))
}
