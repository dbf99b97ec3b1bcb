//! Trajectories of batches and of sessions, as JSON lines.

use std::io::Write;

use anyhow::Result;
use habitus_config::Config;
use habitus_memory::journal::{Exit, Session};
use habitus_memory::transfer::trajectory::{self, Trajectory};
use habitus_skills::{Ledger, ledger};
use serde_json::{Value, json};

use super::{Batch, report};
use crate::home::OpenHome;
use crate::workers::Outcome;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// {messages, tools, metadata}
    Openai,
    /// {conversations, metadata}
    Sharegpt,
}

fn write(config: &Config, format: Format, trajectory: &Trajectory, metadata: Value, out: &mut dyn Write) -> Result<()> {
    let mut line = match format {
        Format::Openai => trajectory.openai(),
        Format::Sharegpt => trajectory.sharegpt(),
    };
    line["metadata"] = metadata;
    trajectory::mask(&mut line, &config.secrets);
    Ok(writeln!(out, "{line}")?)
}

/// With no `outcomes`, every run that reached the model.
pub fn batch(batch: &Batch, format: Format, outcomes: &[Outcome], out: &mut dyn Write) -> Result<()> {
    batch.each_finished(|row, done| {
        let is_wanted = if outcomes.is_empty() { done.steps > 0 } else { outcomes.contains(&done.outcome) };
        let Some(trajectory) = is_wanted.then(|| batch.trajectory(row)).transpose()?.flatten() else { return Ok(()) };
        let mut metadata = report::label(row);
        metadata["outcome"] = json!(done.outcome);
        metadata["steps"] = json!(done.steps);
        metadata["usage"] = json!(done.usage);
        write(&batch.home.config, format, &trajectory, metadata, out)
    })
}

pub fn session(home: &OpenHome, session: &Session, format: Format, out: &mut dyn Write) -> Result<()> {
    let first = home.journal.first_in_lineage(session.lineage)?;
    let metadata = json!({"id": first.id, "title": first.title, "outcome": outcome_of(home, session)?});
    write(&home.config, format, &Trajectory::of(&home.db, session)?, metadata, out)
}

/// That of its last turn with a known outcome, since thanks or a correction comes in the turn after the work.
pub fn outcome_of(home: &OpenHome, session: &Session) -> Result<Outcome> {
    let ledger = Ledger::new(home.db.clone());
    for turn in home.journal.turns(session)?.iter().rev().filter(|turn| !turn.undone) {
        let has = |rows: &[ledger::Entry], outcome| rows.iter().any(|row| row.outcome == outcome);
        match ledger.of_turn(turn.id)? {
            rows if has(&rows, ledger::Outcome::Failure) => return Ok(Outcome::Failure),
            rows if has(&rows, ledger::Outcome::Success) => return Ok(Outcome::Success),
            _ if matches!(turn.exit, Some(Exit::Failed | Exit::Limit)) => return Ok(Outcome::Failure),
            _ => {}
        }
    }
    Ok(Outcome::Unknown)
}
