//! A job's run on a worker. Its files and its session come back to the home.

use std::path::Path;

use anyhow::{Context, Result};
use habitus_memory::Journal;
use habitus_memory::journal::{Exit, Kind, NewSession};
use habitus_skills::Library;
use tokio_util::sync::CancellationToken;

use super::{Assignment, Outcome, PackedSkill, Queue, TaskResult, Ticket, on_blocking_thread};
use crate::home::OpenHome;
use crate::tools::skills;

pub struct JobTask<'a> {
    /// The same for a run that is taken up again after a crash, and different for any other of this home.
    pub run: String,
    /// Of the session that the run leaves in the home.
    pub title: String,
    pub workdir: &'a Path,
    /// The names of the skills to send with it.
    pub skills: Vec<String>,
    pub assignment: Assignment,
}

pub struct Returned {
    pub result: TaskResult,
    /// The id of its session in the home, unless the turn never began.
    pub session: Option<String>,
}

/// An error means that no worker could be had.
pub async fn run(home: &OpenHome, task: JobTask<'_>, stop: &CancellationToken) -> Result<Returned> {
    let JobTask { run, title, workdir, skills, assignment } = task;
    let library = skills::library(home, None);
    let skills = match on_blocking_thread(move || pack_skills(&library, &skills)).await {
        Ok(skills) => skills,
        Err(error) => {
            let result = TaskResult { outcome: Outcome::Failure, ..TaskResult::error(&error) };
            return Ok(Returned { result, session: None });
        }
    };
    let assignment = Assignment { job: true, skills, ..assignment };
    let ticket = Ticket::derived_from(&format!("{} {run}", home.config.paths.root().display()));
    let queue = Queue::open(&home.config).await?;
    let returned = queue.run(&ticket, &assignment, workdir, stop).await?;
    // The result is left to expire on the server, where a run that is cut off before its conclusion finds it again.
    let (mut result, _receipt) = returned.context("it was withdrawn from the workers")?;
    let session = save_session(&home.journal, &title, workdir, &mut result)?;
    Ok(Returned { result, session })
}

fn pack_skills(library: &Library, names: &[String]) -> Result<Vec<PackedSkill>> {
    library.refresh()?;
    names.iter().map(|name| PackedSkill::load(library, name)).collect()
}

/// Moves the result's trajectory into a new session, and gives the id of that.
fn save_session(journal: &Journal, title: &str, workdir: &Path, result: &mut TaskResult) -> Result<Option<String>> {
    let messages = result.trajectory.take().unwrap_or_default().messages();
    let Some((opening, rest)) = messages.split_first() else { return Ok(None) };
    let new = NewSession { kind: Kind::Job, ..NewSession::conversation("job", workdir.to_owned()) };
    let session = journal.create_session(&new)?;
    journal.set_title(&session, title)?;
    let (turn, _) = journal.begin_turn(&session, opening)?;
    for message in rest {
        journal.append(&session, turn, message)?;
    }
    journal.end_turn(&session, turn, result.exit.unwrap_or(Exit::Failed), result.reason.as_deref())?;
    Ok(Some(session.id))
}
