//! Skills, and the proposals that wait for the owner.

use axum::http::StatusCode;
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Author, Library, Skill, State};
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Outcome};
use super::memory::tell_provider;
use crate::learning::Curator;
use crate::tools::{memory, skills};

const MOST_FOUND: u32 = 1_000;

fn library(call: &Call) -> Outcome<Library> {
    let library = skills::library(&call.home, None);
    library.refresh()?;
    Ok(library)
}

fn find(call: &Call) -> Outcome<(Library, Skill)> {
    let library = library(call)?;
    let skill = library.require(call.subject()).map_err(Failure::blaming(StatusCode::NOT_FOUND))?;
    Ok((library, skill))
}

fn view(call: &Call, skill: &Skill) -> Value {
    let mut shown = json!(skill);
    shown["missing"] = json!(skills::missing(&call.home, skill));
    shown
}

pub fn list(call: &Call) -> Outcome {
    let library = library(call)?;
    let all: Vec<Skill> = match call.text("q") {
        Some(task) => {
            library.find(task, call.limit(10).min(MOST_FOUND) as usize)?.into_iter().map(|it| it.skill).collect()
        }
        None => library.list()?,
    };
    let wanted = all.iter().filter(|skill| call.text("state").is_none_or(|state| skill.state.as_str() == state));
    Ok(wanted.take(call.limit(u32::MAX) as usize).map(|skill| view(call, skill)).collect())
}

pub fn show(call: &Call) -> Outcome {
    let (library, skill) = find(call)?;
    let (skill, files) = library.load(&skill)?;
    let text = files.text(call.text("file").unwrap_or(MAIN_FILE));
    let mut shown = view(call, &skill);
    shown["text"] = text.map_err(|error| Failure::new(StatusCode::NOT_FOUND, error))?.into();
    shown["files"] = files.iter().map(|(path, _)| path).collect();
    Ok(shown)
}

pub fn history(call: &Call) -> Outcome {
    let (library, skill) = find(call)?;
    Ok(json!(library.history(&skill)?))
}

pub fn pin(call: &Call) -> Outcome {
    let ((library, skill), pinned) = (find(call)?, call.flag("pinned"));
    library.set_pinned(&skill, pinned)?;
    if pinned && matches!(skill.state, State::Stale | State::Archived) {
        library.revive(&skill, "pinned by the owner")?;
    }
    Ok(view(call, &library.by_id(skill.id)?))
}

pub fn remove(call: &Call) -> Outcome {
    let (library, skill) = find(call)?;
    if !skill.name.eq_ignore_ascii_case(call.subject()) {
        let message = format!("that skill is now part of `{}`; remove it by that name", skill.name);
        return Err(Failure::new(StatusCode::CONFLICT, message));
    }
    library.remove(&skill, Author::Owner, "removed")?;
    Ok(json!({"removed": skill.name}))
}

/// A memory's id starts with `m`.
pub fn proposals(call: &Call) -> Outcome {
    let of_kind = |kind: &str, mut shown: Value| {
        shown["kind"] = kind.into();
        shown
    };
    let skills = Curator::new(&call.home, None).proposals()?.into_iter().map(|it| of_kind("skill", json!(it)));
    let memories = memory::facts(&call.home).proposals()?.into_iter().map(|proposal| {
        let mut shown = of_kind("memory", json!(proposal));
        shown["id"] = format!("m{}", proposal.id).into();
        shown
    });
    Ok(skills.chain(memories).collect())
}

enum Waiting {
    Skill(i64),
    Memory(i64),
}

fn waiting(call: &Call) -> Outcome<Waiting> {
    let id = call.subject();
    let is_listed = proposals(call)?.as_array().is_some_and(|all| all.iter().any(|proposal| proposal["id"] == id));
    let parsed =
        id.strip_prefix('m').map_or_else(|| id.parse().map(Waiting::Skill), |id| id.parse().map(Waiting::Memory));
    parsed
        .ok()
        .filter(|_| is_listed)
        .ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, format!("no proposal `{id}` waits")))
}

pub fn approve(call: &Call) -> Outcome {
    let edited = call.text("text").map(|text| call.home.secrets.mask(text));
    if edited.as_ref().is_some_and(|text| text.trim().is_empty()) {
        return Err(Failure::bad("`text` is empty, so nothing was changed"));
    }
    match waiting(call)? {
        Waiting::Skill(id) => Curator::new(&call.home, None).approve(id, edited.as_deref()).map(drop)?,
        Waiting::Memory(id) => {
            memory::facts(&call.home).approve(id, edited.as_deref().map(str::trim))?;
            tell_provider(&call.home);
        }
    }
    Ok(json!({"id": call.subject(), "status": "approved"}))
}

pub fn reject(call: &Call) -> Outcome {
    match waiting(call)? {
        Waiting::Skill(id) => Curator::new(&call.home, None).reject(id)?,
        Waiting::Memory(id) => memory::facts(&call.home).reject(id).map(drop)?,
    }
    Ok(json!({"id": call.subject(), "status": "rejected"}))
}
