//! The outer loop's part in a turn: a snapshot, a few rows, and the commands `/learn`, `/good` and `/bad`.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use habitus_config::clip;
use habitus_memory::ToolCall;
use habitus_memory::journal::{Exit, Kind, Session, TurnId};
use habitus_skills::Author;
use habitus_skills::ledger::{Basis, Outcome};
use serde_json::json;
use tokio::task::spawn_blocking;

use super::draft::{Attribution, StagedDrafts};
use super::due::tell;
use super::queue::{self, Task};
use super::triggers::{self, Reaction, Trigger};
use super::work::{Evidence, Work};
use super::{Curator, HabitFormation, is_owner, snapshot};
use crate::agent::{Hook, SlashOutcome, TurnContext};
use crate::outbox;
use crate::protocol::{Report, SlashCommand};
use crate::tools::ToolContext;

const REVIEWED_THROUGH: &str = "reviewed_through";
const LONGEST_NOTE: usize = 2_000;

pub struct Learner {
    context: ToolContext,
    curator: Curator,
    habits: &'static dyn HabitFormation,
}

impl Learner {
    pub fn new(context: &ToolContext, habits: &'static dyn HabitFormation) -> Self {
        Self { context: context.clone(), curator: Curator::of(&context.home, &context.session), habits }
    }

    /// The session's turns before `turn` that still stand.
    fn turns_before(&self, session: &Session, turn: TurnId) -> Result<Vec<TurnId>> {
        let turns = self.context.home.journal.turns(session)?;
        Ok(turns.iter().filter(|earlier| earlier.id < turn && !earlier.undone).map(|earlier| earlier.id).collect())
    }

    fn queue_review(&self, session: &Session, turn: TurnId, trigger: Trigger, note: &str) -> Result<()> {
        let home = &self.context.home;
        let note = clip::head(&home.config.secrets.mask(note), LONGEST_NOTE).to_owned();
        queue::push(&home.db, turn, &Task::Review { trigger, note })?;
        home.journal.set_state(session, REVIEWED_THROUGH, &turn)?;
        home.journal.note(turn, "review", &json!({"trigger": trigger}))
    }

    /// Gates what the agent itself wrote with `skill_manage`, now that there is finished work to test it on.
    async fn gate_stage(&self, turn: &TurnContext, exit: Exit) -> Result<()> {
        let session = &turn.session;
        let journal = &self.context.home.journal;
        let mut stage = StagedDrafts::of_turn(journal, session, turn.turn)?;
        if stage.drafts.is_empty() {
            return Ok(());
        }
        let drafts = std::mem::take(&mut stage.drafts);
        stage.save(journal, session)?;
        ensure!(exit != Exit::Interrupted, "The turn was stopped, so its changes to skills were not saved.");
        let Some(evidence) = Evidence::gather(journal, session, turn.turn)? else { return Ok(()) };
        let attribution =
            Attribution { author: Author::Agent, reason: "saved during a turn".into(), source: evidence.source() };
        let mut news = Vec::new();
        for draft in &drafts {
            let gated = turn.cancel.run_until_cancelled(self.curator.gate(draft, Some(&evidence), &attribution)).await;
            news.push(gated.with_context(|| format!("Stopped, so {} was not saved.", draft.name))??.to_string());
        }
        turn.trace("gate", json!(news));
        tell(&self.context.home.config, &turn.link, news);
        Ok(())
    }

    fn feedback(&self, session: &Session, turn: TurnId, outcome: Outcome, note: &str) -> Result<String> {
        ensure!(is_owner(session), "only the owner's feedback counts for a skill");
        let news = self.curator.judge(turn, outcome, Basis::Feedback)?;
        let mut names = Vec::new();
        for (skill, _) in self.curator.library.ledger().of_turn(turn)?.into_iter().filter_map(|entry| entry.skill) {
            names.push(self.curator.library.by_id(skill)?.name);
        }
        // With nothing said of what was wrong, a review could only guess.
        if outcome == Outcome::Failure && !note.is_empty() {
            self.queue_review(session, turn, Trigger::Correction, note)?;
        }
        tell(&self.context.home.config, &self.context.link, news);
        Ok(match names.is_empty() {
            true => format!("Noted as a {outcome}. That turn used no skill."),
            false => format!("Noted as a {outcome} for {}.", names.join(", ")),
        })
    }
}

impl Curator {
    /// The owner says that a turn's work was right or wrong. Gives the news for them.
    pub fn record_feedback(&self, turn: TurnId, outcome: Outcome) -> Result<Vec<String>> {
        self.judge(turn, outcome, Basis::Feedback)
    }
}

#[async_trait]
impl Hook for Learner {
    async fn on_message(&self, turn: &TurnContext) -> Result<Option<String>> {
        if !self.context.learn {
            return Ok(None);
        }
        let is_the_owner_speaking = is_owner(&turn.session) && turn.session.kind == Kind::Conversation;
        if let Some(reaction) = triggers::reaction(&turn.request).filter(|_| is_the_owner_speaking)
            && let Some(&previous) = self.turns_before(&turn.session, turn.turn)?.last()
        {
            let outcome = if reaction == Reaction::Thanks { Outcome::Success } else { Outcome::Failure };
            let curator = self.curator.clone();
            let news = spawn_blocking(move || curator.judge(previous, outcome, Basis::Reply)).await??;
            tell(&self.context.home.config, &turn.link, news);
        }
        let programs = self.curator.newly_installed()?;
        let curator = self.curator.clone();
        if programs.is_empty() {
            return Ok(None);
        }
        spawn_blocking(move || curator.retire_warnings(&programs)).await?
    }

    async fn before_write(&self, turn: &TurnContext, _: &ToolCall) -> Result<()> {
        if !self.context.learn {
            return Ok(());
        }
        let context = self.context.clone();
        let id = turn.top_turn;
        let take = move || snapshot::take(&context.home, id, &context.session.workdir, &context.sandbox);
        if let Some(reason) = spawn_blocking(take).await?.context("cannot take a snapshot of the folder")? {
            turn.trace("snapshot", json!({"skipped": reason}));
        }
        Ok(())
    }

    async fn on_end(&self, turn: &TurnContext, report: &Report) -> Result<()> {
        let session = &turn.session;
        let journal = &self.context.home.journal;
        // An outage says nothing of a skill, and teaches nothing.
        let was_outage =
            report.may_retry || (session.kind == Kind::Job && outbox::failure_in(&report.answer).is_some());
        if self.context.learn && !was_outage {
            let work = Work::read(journal, session, turn.turn, Some(report.exit))?;
            let news = self.curator.record_turn(session, &work, report, &self.context.attached_skills)?;
            tell(&self.context.home.config, &turn.link, news);
            let earlier = self.turns_before(session, turn.turn)?;
            let reviewed: TurnId = journal.state(session, REVIEWED_THROUGH)?.unwrap_or_default();
            let unreviewed = 1 + earlier.iter().filter(|id| **id > reviewed).count();
            let forms_habit = self.habits.is_due(&self.curator, session, &work)?;
            if forms_habit {
                queue::push(&self.context.home.db, turn.turn, &Task::Habit)?;
            }
            // After a model's failure a review would fail too, and after a stop the person wants nothing more.
            if matches!(report.exit, Exit::Answered | Exit::Limit)
                && !(forms_habit && session.kind == Kind::Job)
                && let Some(trigger) = triggers::trigger_for(&work, !earlier.is_empty(), unreviewed)
                    .or(triggers::recurrence(&self.curator, session, &work)?)
            {
                self.queue_review(session, turn.turn, trigger, "")?;
            }
        }
        self.gate_stage(turn, report.exit).await
    }

    async fn on_undo(&self, session: &Session, turn: TurnId) -> Result<Option<String>> {
        queue::drop_turn(&self.context.home.db, turn)?;
        let curator = self.curator.clone();
        let session = session.clone();
        spawn_blocking(move || curator.unlearn(&session, turn)).await?
    }

    fn commands(&self) -> Vec<SlashCommand> {
        vec![
            SlashCommand::new("learn", "[WHAT]", "Review this session now for skills and memories"),
            SlashCommand::new("good", "", "Say that the last turn's work was right"),
            SlashCommand::new("bad", "[WHY]", "Say that the last turn's work was wrong"),
        ]
    }

    async fn command(&self, session: &Session, name: &str, arguments: &str) -> Result<Option<SlashOutcome>> {
        if !matches!(name, "learn" | "good" | "bad") {
            return Ok(None);
        }
        ensure!(self.context.learn, "learning is off here; leave out --no-learn, and set learning.enabled to true");
        let last = self.context.home.journal.last_turn(session)?.filter(|turn| turn.ended.is_some());
        let turn = last
            .with_context(|| {
                format!("/{name} is about a finished turn, and this session has none; continue one with -c")
            })?
            .id;
        Ok(Some(SlashOutcome::Show(match name {
            "good" => self.feedback(session, turn, Outcome::Success, arguments)?,
            "bad" => self.feedback(session, turn, Outcome::Failure, arguments)?,
            _ => {
                self.queue_review(session, turn, Trigger::Asked, arguments)?;
                "Reviewing this session.".to_owned()
            }
        })))
    }
}
