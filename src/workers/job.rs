//! A job's run on a worker. Its files and its session come back to the home.

use anyhow::{Context, Result};
use habitus_memory::journal::{Exit, Kind, NewSession, Session};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::{Carried, Done, Queue, Work, blocking};
use crate::home::OpenHome;
use crate::tools::skills;

pub struct Errand<'a> {
    /// The same for a run that is taken up again after a crash, and different for any other of this home.
    pub run: String,
    pub title: String,
    /// Whose run it is, and its folder.
    pub place: &'a Session,
    pub skills: Vec<String>,
    pub work: Work,
}

fn carry(home: &OpenHome, names: &[String]) -> Result<Vec<Carried>> {
    let library = skills::library(home, None);
    library.refresh()?;
    names.iter().map(|name| Carried::load(&library, name)).collect()
}

/// Gives how it went, and the id of its session in the home. An error means that no worker could be had.
pub async fn run(home: &OpenHome, errand: Errand<'_>, stop: &CancellationToken) -> Result<(Done, Option<String>)> {
    let Errand { run, title, place, skills, work } = errand;
    let own = home.clone();
    let skills = match blocking(move || carry(&own, &skills)).await {
        Ok(skills) => skills,
        Err(error) => return Ok((Done { outcome: super::Outcome::Failure, ..Done::error(&error) }, None)),
    };
    let ticket = habitus_config::hex(&Sha256::digest(format!("{} {run}", home.config.paths.root().display()))[..16]);
    let queue = Queue::open(home).await?;
    // The result is left to expire on the server, where a run that is cut off before its conclusion finds it again.
    let returned = queue.run(&ticket, &Work { job: true, skills, ..work }, &place.workdir, stop).await?;
    let (mut done, _) = returned.context("it was withdrawn from the workers")?;
    let messages = done.trajectory.take().unwrap_or_default().messages();
    let Some((opening, rest)) = messages.split_first() else { return Ok((done, None)) };

    let journal = &home.journal;
    let new = NewSession { kind: Kind::Job, ..NewSession::conversation("job", place.workdir.clone()) };
    let session = journal.create_session(&new)?;
    journal.set_title(&session, &title)?;
    let (turn, _) = journal.begin_turn(&session, opening)?;
    rest.iter().try_for_each(|message| journal.append(&session, turn, message).map(drop))?;
    journal.end_turn(&session, turn, done.exit.unwrap_or(Exit::Failed), done.reason.as_deref())?;
    Ok((done, Some(session.id)))
}
