//! Facts, and search.

use axum::http::StatusCode;
use habitus_memory::facts::{self, Author, Edit, Source, Target, Trust};
use habitus_memory::search::{MOST_RESULTS, Query, Request};
use habitus_memory::{Scope, erase};
use serde_json::json;
use tokio::runtime::Handle;

use super::call::Call;
use super::failure::{Failure, Outcome};
use crate::home::OpenHome;
use crate::tools::memory::{self, Provider};

const TARGETS: [(&str, Target); 2] = [("memory", Target::Memory), ("user", Target::User)];

fn scope(call: &Call) -> Outcome<Scope> {
    Ok(Scope::person(call.person()?))
}

fn text(call: &Call) -> Option<String> {
    call.text("text").map(|text| call.home.config.secrets.mask(text).into_owned())
}

pub fn show(call: &Call) -> Outcome {
    let facts = memory::facts(&call.home);
    let scope = scope(call)?;
    let mut report = json!({});
    for (name, target) in TARGETS {
        let live = facts.live(&scope, target)?;
        report[name] = json!({"chars": facts::size(&live), "limit": facts.limit(target), "entries": live});
    }
    let archived = facts.archived(&scope)?;
    report["archived"] = archived.len().into();
    report["archive"] = json!(call.flag("archive").then_some(archived));
    Ok(report)
}

pub fn add(call: &Call) -> Outcome {
    let wanted = call.text("target").unwrap_or("memory");
    let target = TARGETS.into_iter().find(|(name, _)| *name == wanted);
    let (_, target) = target.ok_or_else(|| Failure::bad("`target` must be memory or user"))?;
    write(call, Edit::Add { target, text: text(call).unwrap_or_default() }, call.flag("pinned"))
}

pub fn edit(call: &Call) -> Outcome {
    let name = entry(call)?;
    match (text(call), call.field("pinned").as_bool()) {
        (Some(text), None) => write(call, Edit::Replace { name, text }, false),
        (None, Some(pinned)) => write(call, Edit::Pin { name, pinned }, false),
        _ => Err(Failure::bad("give either `text` or `pinned`")),
    }
}

pub fn remove(call: &Call) -> Outcome {
    write(call, Edit::Remove { name: entry(call)? }, false)
}

/// The name by which an edit finds the fact in the path.
fn entry(call: &Call) -> Outcome<String> {
    let facts = memory::facts(&call.home);
    let scope = scope(call)?;
    let id = call.number::<facts::FactId>()?;
    let all = [facts.live(&scope, Target::Memory)?, facts.live(&scope, Target::User)?, facts.archived(&scope)?];
    match all.iter().flatten().find(|fact| fact.id == id) {
        None => Err(Failure::missing(format!("this person's memory has no fact {id}"))),
        Some(fact) if call.text("old_text").is_some_and(|seen| seen != fact.text) => {
            Err(Failure::conflict(format!("fact {id} has changed since this edit began")))
        }
        Some(_) => Ok(format!("#{id}")),
    }
}

pub fn history(call: &Call) -> Outcome {
    Ok(json!(memory::facts(&call.home).history(&scope(call)?, None, call.limit(50))?))
}

pub fn undo(call: &Call) -> Outcome {
    let undone = memory::facts(&call.home).undo(&scope(call)?, call.field("change").as_i64().map(facts::ChangeId));
    let revisions = undone.map_err(Failure::blaming(StatusCode::CONFLICT))?;
    tell_provider(&call.home);
    Ok(json!(revisions))
}

pub fn forget(call: &Call) -> Outcome {
    let eraser = memory::eraser(&call.home);
    let text = call.text("text").unwrap_or_default().trim();
    let dry_run = call.flag("dry_run");
    if !erase::is_specific(text) {
        return Err(Failure::bad("that would match far too much; give the fact itself, or a telling part of it"));
    }
    let mut warning = None;
    if let Some(provider) = Provider::configured(&call.home).filter(|_| !dry_run) {
        let withdrawn = Handle::current().block_on(provider.withdraw(&eraser.facts_holding(text)?));
        warning = withdrawn.err().map(|error| call.home.config.secrets.mask(&format!("{error:#}")).into_owned());
    }
    let mut report = json!(eraser.forget(text, if dry_run { erase::Mode::DryRun } else { erase::Mode::Erase })?);
    report["warning"] = json!(warning);
    Ok(report)
}

fn write(call: &Call, edit: Edit, pinned: bool) -> Outcome {
    let facts = memory::facts(&call.home);
    let scope = scope(call)?;
    let source = Source::by(Author::Owner, "over HTTP");
    let written = match pinned {
        true => facts.write_pinned(&scope, &edit, &source)?,
        false => facts.write(&scope, &[edit], &source, &Trust::default())?,
    };
    tell_provider(&call.home);
    let mut report = json!(written.outcomes.first());
    report["archived"] = json!(written.archived);
    Ok(report)
}

/// What an outside memory service misses now, it is sent with the next change.
pub fn tell_provider(home: &OpenHome) {
    if let Some(provider) = Provider::configured(home) {
        tokio::spawn(async move {
            if let Err(error) = provider.send_changes().await {
                tracing::warn!("{error:#}");
            }
        });
    }
}

pub fn search(call: &Call) -> Outcome {
    let query = Query::parse(call.text("q").unwrap_or_default(), &call.home.config.settings.time_zone());
    let limit = (call.limit(10) as usize).clamp(1, MOST_RESULTS);
    let request = Request { query, scope: scope(call)?, limit, in_view: None };
    Ok(json!(memory::find(&call.home, &call.api.search, &request)?))
}
