//! Trajectories of batches and of sessions, as JSON lines.

use std::io::Write;

use anyhow::Result;
use habitus_config::Secrets;
use habitus_memory::journal::{Exit, Session, Usage};
use habitus_memory::transfer::trajectory::{self, Trajectory};
use habitus_skills::{Ledger, ledger};
use serde::Serialize;

use super::Batch;
use super::run::Label;
use crate::home::OpenHome;
use crate::workers::{Outcome, TaskResult};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// {messages, tools, metadata}
    Openai,
    /// {conversations, metadata}
    Sharegpt,
}

#[derive(Serialize)]
struct RunMetadata<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    outcome: Outcome,
    steps: u32,
    usage: Usage,
}

#[derive(Serialize)]
struct SessionMetadata {
    id: String,
    title: String,
    outcome: Outcome,
}

fn write_line(
    secrets: &Secrets,
    format: Format,
    trajectory: &Trajectory,
    metadata: impl Serialize,
    out: &mut dyn Write,
) -> Result<()> {
    let mut line = match format {
        Format::Openai => trajectory.openai(),
        Format::Sharegpt => trajectory.sharegpt(),
    };
    line["metadata"] = serde_json::to_value(metadata)?;
    trajectory::mask(&mut line, secrets);
    Ok(writeln!(out, "{line}")?)
}

/// With no `outcomes`, every run that reached the model.
pub fn batch(
    batch: &Batch,
    secrets: &Secrets,
    format: Format,
    outcomes: &[Outcome],
    out: &mut dyn Write,
) -> Result<()> {
    batch.each_finished(|run, result| {
        let is_wanted = if outcomes.is_empty() { result.steps > 0 } else { outcomes.contains(&result.outcome) };
        if is_wanted && let Some(trajectory) = batch.trajectory(run)? {
            let TaskResult { outcome, steps, usage, .. } = *result;
            write_line(secrets, format, &trajectory, RunMetadata { label: run.label(), outcome, steps, usage }, out)?;
        }
        Ok(())
    })
}

pub fn session(home: &OpenHome, session: &Session, format: Format, out: &mut dyn Write) -> Result<()> {
    let first = home.journal.first_in_lineage(session.lineage)?;
    let metadata = SessionMetadata { id: first.id, title: first.title, outcome: outcome_of(home, session)? };
    write_line(&home.config.secrets, format, &Trajectory::of(&home.db, session)?, metadata, out)
}

/// That of its last turn with a known outcome, since thanks or a correction comes in the turn after the work.
pub fn outcome_of(home: &OpenHome, session: &Session) -> Result<Outcome> {
    let ledger = Ledger::new(home.db.clone());
    for turn in home.journal.turns(session)?.iter().rev().filter(|turn| !turn.undone) {
        let outcomes: Vec<_> = ledger.of_turn(turn.id)?.iter().map(|entry| entry.outcome).collect();
        if outcomes.contains(&ledger::Outcome::Failure) {
            return Ok(Outcome::Failure);
        }
        if outcomes.contains(&ledger::Outcome::Success) {
            return Ok(Outcome::Success);
        }
        if matches!(turn.exit, Some(Exit::Failed | Exit::Limit)) {
            return Ok(Outcome::Failure);
        }
    }
    Ok(Outcome::Unknown)
}
