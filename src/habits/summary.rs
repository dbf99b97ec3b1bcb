//! A habit as every front end reports it.

use std::fmt;

use anyhow::Result;
use habitus_config::clock::TimestampSchema;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::promotion::Rehearsal;
use super::{Habit, State, store};
use crate::home::OpenHome;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Habit")]
pub struct Summary {
    /// As `habitus review` takes it.
    pub id: String,
    /// The job, or the skill.
    pub name: String,
    pub skill: Option<String>,
    pub state: State,
    pub reason: String,
    #[schemars(with = "TimestampSchema")]
    pub since: Timestamp,
    pub runs: u32,
    pub saved_tokens: i64,
    pub learning_tokens: u64,
    /// Saved, less what learning cost.
    pub net_tokens: i64,
    pub rehearsals: Vec<Rehearsal>,
}

impl Habit {
    pub fn summary(&self, home: &OpenHome) -> Result<Summary> {
        let skill = self.skill_to_show(home)?;
        let can_run = skill.as_ref().is_some_and(|skill| self.can_run(skill));
        let mut summary = Summary {
            id: self.id(),
            name: self.task.name.clone(),
            skill: skill.map(|skill| skill.name),
            state: self.state,
            reason: self.reason.clone(),
            since: self.since,
            runs: self.runs,
            saved_tokens: self.saved_tokens,
            learning_tokens: self.learning_tokens,
            net_tokens: self.saved_tokens - self.learning_tokens as i64,
            rehearsals: store::rehearsals(&home.db, self.task.subject)?,
        };
        if self.state.is_promoted() && !can_run {
            summary.state = State::Rehearsing;
            summary.reason = "its skill has changed, so it must be proven again or approved".to_owned();
        }
        Ok(summary)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(skill) = &self.skill {
            write!(out, "{skill}, ")?;
        }
        out.write_str(match self.state {
            State::Rehearsing => "rehearsing",
            State::Proven => "proven",
            State::Approved => "approved",
            State::Proposed => "waiting in `habitus review`",
            State::Rejected => "rejected",
            State::BackedOff => "given up",
        })?;
        if !self.reason.is_empty() {
            write!(out, ": {}", self.reason)?;
        }
        let Self { runs, saved_tokens, learning_tokens, net_tokens, .. } = self;
        write!(
            out,
            "\nIts {runs} runs saved {saved_tokens} tokens and learning cost {learning_tokens}: {net_tokens} net."
        )
    }
}
