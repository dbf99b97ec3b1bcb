//! The review: one more turn on the end of a session's own request, in which only skill and memory tools work.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use habitus_config::clip;
use habitus_config::template::fill;
use habitus_memory::facts::Action;
use habitus_memory::journal::{Exit, Kind, Session, TurnId};
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Author, Document, Files, Skill};
use serde_json::json;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::budget::check_budget;
use super::draft::{Attribution, StagedDrafts};
use super::gate::Verdict;
use super::manage::SkillManage;
use super::triggers::Trigger;
use super::work::{Evidence, Step};
use super::{Curator, form, is_owner, wording};
use crate::agent::{Agent, Budget, Conversation, Limits, Meter, Opening, Toolbox, TurnOptions};
use crate::home::OpenHome;
use crate::link::Link;
use crate::tools::call::SKILL_MANAGE;
use crate::tools::{self, Registry, ToolContext, memory};

/// The name under which a review's session keeps the turn that it reviewed.
pub const REVIEW_OF: &str = "review_of";
const CLOSE_ENOUGH: f32 = 0.25;
const MOST_CLOSE: usize = 4;
const RECURRING_FROM: u32 = 2;

/// Why a review runs, and on which turn.
#[derive(Clone, Copy)]
pub struct Cause<'a> {
    pub turn: TurnId,
    pub trigger: Trigger,
    pub note: &'a str,
}

/// Gives the news for the person.
pub async fn run(
    home: &OpenHome,
    meter: &Meter,
    session: &Session,
    cause: Cause<'_>,
    cancel: &CancellationToken,
) -> Result<Vec<String>> {
    let Some(evidence) = block_in_place(|| Evidence::gather(&home.journal, session, cause.turn))? else {
        return Ok(Vec::new());
    };
    let model = meter.models.get("review", session.model.as_deref(), &Link::detached()).await?;
    check_budget(home, meter, model.info())?;
    let curator = Curator::of(home, session);
    block_in_place(|| curator.library.refresh())?;
    let prompt = home.journal.prompt(session)?.unwrap_or_default();
    let mut news = if model.info().small || !prompt.tools.iter().any(|tool| tool.name == SKILL_MANAGE) {
        form::review(&curator, meter, &evidence, cause).await?
    } else {
        let review = home.journal.create_session(&session.child(Kind::Review))?;
        home.journal.set_state(&review, REVIEW_OF, &cause.turn)?;
        let tools = toolbox(home, meter, &review)?;
        let agent = Agent { home: home.clone(), meter: meter.clone(), model, purpose: "review", tools, hooks: vec![] };
        let conversation = Conversation::extending(&home.journal, review, session, cause.turn)?;
        converse(&curator, &Arc::new(agent), conversation, &evidence, cause, cancel).await?
    };
    news.retain(|item| !item.is_empty());
    if news.is_empty() && cause.trigger == Trigger::Asked {
        news.push("nothing worth keeping".to_owned());
    }
    Ok(news)
}

pub fn toolbox(home: &OpenHome, meter: &Meter, session: &Session) -> Result<Toolbox> {
    let context = ToolContext::plain(home, session, meter, Link::detached())?;
    let mut registry = Registry::default();
    tools::skills::register(&context, &mut registry)?;
    registry.tools.add(memory::MemoryTool);
    registry.tools.add(SkillManage);
    Ok(registry.tools.only(|_, traits| traits.for_reviews))
}

/// The review's turn and, if the gate refuses something, one more.
async fn converse(
    curator: &Curator,
    agent: &Arc<Agent>,
    mut conversation: Conversation,
    evidence: &Evidence,
    cause: Cause<'_>,
    cancel: &CancellationToken,
) -> Result<Vec<String>> {
    let home = &curator.home;
    let review = conversation.session.clone();
    let context = block_in_place(|| curator.context(evidence, cause))?;
    let mut note =
        fill(include_str!("prompts/review.md"), &[("trigger", cause.trigger.describe()), ("context", &context)]);
    let mut news = Vec::new();
    let mut refusals = Vec::new();
    for is_last_try in [false, true] {
        let limits =
            Limits { steps: home.config.settings.learning.review_steps.get(), ..(&home.config.settings.budget).into() };
        let options =
            TurnOptions { link: Link::detached(), cancel: cancel.clone(), budget: Budget::new(limits), parent: None };
        let report = agent.run_turn(&mut conversation, Opening::Note(std::mem::take(&mut note)), options).await?;
        let turn = home.journal.last_turn(&review)?.map(|turn| turn.id).unwrap_or_default();
        news.extend(memory_news(home, turn)?);
        if matches!(report.exit, Exit::Failed | Exit::Interrupted) || report.steps == 0 {
            if is_last_try {
                break;
            }
            bail!(report.reason.unwrap_or_default());
        }
        let said = clip::line(&report.answer, 300);
        let reason = if said.is_empty() { cause.trigger.describe().to_owned() } else { said };
        let attribution = Attribution { author: Author::Review, reason, source: evidence.source() };
        let mut stage = StagedDrafts::of_review(&home.journal, &review)?;
        refusals.clear();
        for draft in std::mem::take(&mut stage.drafts) {
            let verdict = curator.gate(&draft, Some(evidence), &attribution).await?;
            home.journal.note(turn, "gate", &json!({"skill": draft.name, "verdict": verdict.to_string()}))?;
            if matches!(verdict, Verdict::Refused { .. }) {
                refusals.push(verdict.to_string());
                stage.drafts.push(draft);
            } else {
                news.push(verdict.to_string());
            }
        }
        stage.save(&home.journal, &review)?;
        if refusals.is_empty() {
            break;
        }
        note = wording("refused", &[("reasons", &refusals.join("\n"))]);
    }
    Ok([news, refusals].concat())
}

pub fn memory_news(home: &OpenHome, turn: TurnId) -> Result<Vec<String>> {
    let facts = memory::facts(home);
    let changes = facts.changed_in(turn)?.into_iter().map(|change| {
        let verb = if change.action == Action::Removed { "forgot" } else { "remembered" };
        format!("{verb} \"{}\"", clip::line(&change.text, 80))
    });
    let waiting = (!facts.proposed_in(turn)?.is_empty()).then(|| "a memory waits in `habitus review`".to_owned());
    Ok(changes.chain(waiting).collect())
}

impl Curator {
    /// What the runtime knows, and the conversation does not show.
    fn context(&self, evidence: &Evidence, cause: Cause) -> Result<String> {
        let library = &self.library;
        let graph = self.library.graph();
        let work = evidence.work();
        let mut notes = Vec::new();
        if !cause.note.is_empty() {
            let name = if cause.trigger == Trigger::CheckFailed { "check failed" } else { "focus" };
            notes.push(wording(name, &[("note", cause.note)]));
        }
        let traced = self.home.journal.notes(work.turn)?;
        let verdicts = traced.iter().filter(|note| note.kind == "gate").filter_map(|note| note.data.as_array());
        let verdicts = verdicts.flatten().filter_map(|verdict| verdict.as_str().filter(|text| !text.is_empty()));
        notes.extend(verdicts.map(|verdict| wording("gated", &[("verdict", verdict)])));
        let entries = library.ledger().of_turn(work.turn)?;
        let mut seen = HashSet::new();
        let mut close = Vec::new();
        for (id, entry) in entries.iter().filter_map(|entry| Some((entry.skill?.0, entry))) {
            let skill = library.by_id(id)?;
            let values = [("name", &*skill.name), ("state", skill.state.as_str()), ("outcome", entry.outcome.as_str())];
            notes.push(wording("used", &values));
            seen.insert(id);
        }
        if let Some(kind) = entries.first().and_then(|entry| entry.kind) {
            for edge in graph.skills_of(kind)? {
                close.extend(library.get(&library.by_id(edge.skill)?.name)?);
            }
            // Only this session's own words are quoted: a kind's label may be someone else's.
            let times = graph.times_without_skill(work.turn)?;
            if times >= RECURRING_FROM {
                let values = [("times", &*times.to_string()), ("request", &*clip::line(work.request(), 100))];
                notes.push(wording("recurring", &values));
            }
        }
        let alike = library.similar(&sketch(evidence)?, None)?.into_iter();
        close.extend(alike.filter(|(_, alike)| *alike >= CLOSE_ENOUGH).map(|(skill, _)| skill));
        close.retain(|skill| seen.insert(skill.id));
        let line =
            |skill: &Skill| format!("- {} ({}): {}", skill.name, skill.state, clip::line(&skill.description, 160));
        if !close.is_empty() {
            let skills: Vec<_> = close.iter().take(MOST_CLOSE).map(line).collect();
            notes.push(wording("close", &[("skills", &skills.join("\n"))]));
        }
        let rejected = if is_owner(&evidence.session) { self.rejections_for(&seen)? } else { Vec::new() };
        if !rejected.is_empty() {
            notes.push(wording("rejected", &[("changes", &rejected.join("\n"))]));
        }
        Ok(notes.iter().map(|note| format!("\n{note}\n")).collect())
    }
}

/// The work in the shape of a skill, to compare with those in the library.
fn sketch(evidence: &Evidence) -> Result<Files> {
    let request = clip::line(evidence.work().request(), 500);
    let steps = evidence.work().actions().map(Step::subject).map(|subject| clip::line(subject, 200));
    let body = steps.take(40).chain([request.clone()]).collect::<Vec<_>>().join("\n");
    let mut files = Files::default();
    files.set(MAIN_FILE, Document { name: "x".into(), description: request, body, ..Document::default() }.render())?;
    Ok(files)
}
