//! What a review is told that the conversation does not show.

use std::collections::HashSet;

use anyhow::Result;
use habitus_config::clip;
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Document, Files, Skill};

use super::Cause;
use crate::learning::gate::trace::verdicts_in;
use crate::learning::triggers::Trigger;
use crate::learning::work::{Evidence, Work};
use crate::learning::{Curator, is_owner, wording};

/// The likeness from which a skill may already cover the work.
const RELATED_FROM: f32 = 0.25;
const MOST_RELATED: usize = 4;
const RECURRING_FROM: u32 = 2;

pub fn compose(curator: &Curator, evidence: &Evidence, cause: Cause) -> Result<String> {
    let library = &curator.library;
    let work = evidence.work();
    let mut notes = Vec::new();
    if !cause.note.is_empty() {
        let name = if cause.trigger == Trigger::CheckFailed { "check failed" } else { "focus" };
        notes.push(wording(name, &[("note", cause.note)]));
    }
    for verdict in verdicts_in(&curator.home.journal, work.turn)? {
        notes.push(wording("gated", &[("verdict", &verdict)]));
    }

    let entries = library.ledger().of_turn(work.turn)?;
    let mut mentioned = HashSet::new();
    for entry in &entries {
        let Some((id, _)) = entry.skill else { continue };
        let skill = library.by_id(id)?;
        let values = [("name", &*skill.name), ("state", skill.state.as_str()), ("outcome", entry.outcome.as_str())];
        notes.push(wording("used", &values));
        mentioned.insert(id);
    }

    let mut candidates = Vec::new();
    if let Some(kind) = entries.first().and_then(|entry| entry.kind) {
        let graph = library.graph();
        for edge in graph.skills_of(kind)? {
            candidates.extend(library.get(&library.by_id(edge.skill)?.name)?);
        }
        // Only this session's own words are quoted: a kind's label may be someone else's.
        let times = graph.times_without_skill(work.turn)?;
        if times >= RECURRING_FROM {
            let values = [("times", &*times.to_string()), ("request", &*clip::line(work.request(), 100))];
            notes.push(wording("recurring", &values));
        }
    }
    for (skill, likeness) in library.similar(&as_skill(work)?, None)? {
        if likeness >= RELATED_FROM {
            candidates.push(skill);
        }
    }
    let mut related = Vec::new();
    for skill in &candidates {
        let is_new = mentioned.insert(skill.id);
        if is_new && related.len() < MOST_RELATED {
            related.push(describe(skill));
        }
    }
    if !related.is_empty() {
        notes.push(wording("close", &[("skills", &related.join("\n"))]));
    }

    if is_owner(&evidence.session) {
        let rejected = curator.rejections_for(&mentioned)?;
        if !rejected.is_empty() {
            notes.push(wording("rejected", &[("changes", &rejected.join("\n"))]));
        }
    }
    Ok(notes.iter().map(|note| format!("\n{note}\n")).collect())
}

fn describe(skill: &Skill) -> String {
    format!("- {} ({}): {}", skill.name, skill.state, clip::line(&skill.description, 160))
}

/// The work in the shape of a skill, to compare with those in the library.
fn as_skill(work: &Work) -> Result<Files> {
    let request = clip::line(work.request(), 500);
    let mut lines: Vec<_> = work.actions().take(40).map(|step| clip::line(step.subject(), 200)).collect();
    lines.push(request.clone());
    let document = Document { name: "x".into(), description: request, body: lines.join("\n"), ..Document::default() };
    let mut files = Files::default();
    files.set(MAIN_FILE, document.render())?;
    Ok(files)
}
