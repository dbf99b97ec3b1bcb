//! Skills: finding and reading them, and what the owner decides about each.

use std::collections::HashMap;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Author, Library, Skill, SkillId};
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Outcome};
use super::revisions::number_in_use;
use crate::habits::Habit;
use crate::learning::{self, owner};
use crate::tools::skills;

const MOST_FOUND: u32 = 1_000;

pub fn library(call: &Call) -> Outcome<Library> {
    let library = skills::library(&call.home, None);
    library.refresh()?;
    Ok(library)
}

/// A skill that can be used, following merges.
pub fn find(call: &Call) -> Outcome<(Library, Skill)> {
    let library = library(call)?;
    let skill = library.require(call.subject()).map_err(Failure::blaming(StatusCode::NOT_FOUND))?;
    Ok((library, skill))
}

/// The skill with this very name, even a removed or broken one, with any hand edit recorded.
pub fn find_exact(call: &Call) -> Outcome<(Library, Skill)> {
    let library = library(call)?;
    let found = library.get_exact(call.subject())?.map_or_else(|| library.require(call.subject()), Ok);
    let skill = found.map_err(Failure::blaming(StatusCode::NOT_FOUND))?;
    // One that cannot be read still has a history.
    let _ = library.load(&skill);
    let skill = library.by_id(skill.id)?;
    Ok((library, skill))
}

fn view(call: &Call, skill: &Skill) -> Value {
    let mut shown = json!(skill);
    shown["missing"] = json!(skills::missing(&call.home.config, skill));
    shown["habit"] = Habit::ready_for(&call.home, skill).is_ok_and(|habit| habit.is_some()).into();
    shown
}

/// The skill as it stands after a change.
pub fn afresh(call: &Call, library: &Library, skill: &Skill) -> Outcome {
    let skill = library.by_id(skill.id)?;
    let mut shown = view(call, &skill);
    shown["revision"] = number_in_use(library, &skill)?.into();
    shown["removed"] = skill.removed.into();
    Ok(shown)
}

pub fn list(call: &Call) -> Outcome {
    let library = library(call)?;
    let all: Vec<Skill> = match call.text("q") {
        Some(task) => {
            library.find(task, call.limit(10).min(MOST_FOUND) as usize)?.into_iter().map(|it| it.skill).collect()
        }
        None => library.list()?,
    };
    let uses: HashMap<SkillId, u32> = call.home.db.read(|connection| {
        let mut query =
            connection.prepare_cached("SELECT skill, count(*) FROM ledger WHERE skill IS NOT NULL GROUP BY 1")?;
        Ok(query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    })?;
    let listed = |skill: &Skill| {
        let mut shown = view(call, skill);
        shown["uses"] = uses.get(&skill.id).copied().unwrap_or(0).into();
        shown
    };
    let wanted = all.iter().filter(|skill| call.text("state").is_none_or(|state| skill.state.as_str() == state));
    Ok(wanted.take(call.limit(u32::MAX) as usize).map(listed).collect())
}

pub fn show(call: &Call) -> Outcome {
    let (library, skill) = find(call)?;
    let (skill, files) = library.load(&skill)?;
    let text = files.text(call.text("file").unwrap_or(MAIN_FILE));
    let mut shown = afresh(call, &library, &skill)?;
    shown["text"] = text.map_err(Failure::missing)?.into();
    shown["files"] = files.iter().map(|(path, _)| path).collect();
    shown["used_by"] = json!(library.holders(&skill)?);
    shown["problem"] = json!(skill.problem);
    Ok(shown)
}

pub fn stats(call: &Call) -> Outcome {
    let (library, skill) = find_exact(call)?;
    let ledger = library.ledger();
    let home = &call.home;
    let habits =
        Habit::of_skill(&home.db, &skill)?.iter().map(|habit| habit.summary(home)).collect::<Result<Vec<_>, _>>()?;
    let mut report = json!(ledger.stats(skill.id)?);
    report["latest"] = json!(ledger.uses(skill.id, call.limit(100))?);
    report["habits"] = json!(habits);
    Ok(report)
}

pub fn pin(call: &Call) -> Outcome {
    let (library, skill) = find(call)?;
    owner::pin(&library, &skill, call.flag("pinned"))?;
    afresh(call, &library, &skill)
}

pub fn archive(call: &Call) -> Outcome {
    let (library, skill) = find(call)?;
    owner::archive(&library, &skill).map_err(Failure::blaming(StatusCode::CONFLICT))?;
    afresh(call, &library, &skill)
}

pub fn restore(call: &Call) -> Outcome {
    let (library, skill) = find_exact(call)?;
    owner::restore(&library, &skill).map_err(Failure::blaming(StatusCode::CONFLICT))?;
    afresh(call, &library, &skill)
}

pub fn remove(call: &Call) -> Outcome {
    let (library, skill) = find(call)?;
    if !skill.name.eq_ignore_ascii_case(call.subject()) {
        return Err(Failure::conflict(format!("that skill is now part of `{}`; remove it by that name", skill.name)));
    }
    library.remove(&skill, Author::Owner, "removed")?;
    Ok(json!({"removed": skill.name}))
}

pub async fn verify(call: Call) -> Outcome<Response> {
    let home = call.home.clone();
    let (skill, workdir) = call.blocking(|call| Ok((find(call)?.1, call.workspace()?))).await?;
    Ok(Json(learning::verify(&home, &skill, &workdir, None).await?).into_response())
}
