//! The agent's part of a run: one unattended turn in a session of its own.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use habitus_memory::Role;
use habitus_memory::journal::{Exit, Kind, NewSession, Session, SpendingFilter};

use super::runner::Attempt;
use super::runs::{self, By};
use super::{Sessions, brief};
use crate::habits::{Commission, Habit};
use crate::link::Attendance;
use crate::outbox;
use crate::protocol::{Command, Event, Input, SessionHandle, SessionOptions, Which};
use crate::tools::{roles, send};

/// Gives the agent's answer.
pub async fn run(
    attempt: &mut Attempt<'_>,
    sessions: &dyn Sessions,
    commission: &Commission,
    material: String,
) -> Result<String> {
    attempt.run.result.by = By::Agent;
    let mut home = attempt.home.clone();
    let spec = &attempt.job.spec;
    let learned = Habit::skill_for(&home, commission)?;
    // The script is proven against this run, so the agent must not lean on it.
    let scripted = learned.iter().filter(|skill| skill.path.join(crate::scripts::RUN).exists());
    Arc::make_mut(&mut home.config.settings).sandbox.hidden.extend(scripted.map(|skill| skill.path.join("scripts")));
    let skills = spec
        .skills
        .iter()
        .cloned()
        .chain(learned.map(|skill| skill.name).filter(|name| !spec.skills.contains(name)))
        .collect();
    let role =
        spec.role.as_ref().map(|role| roles::find(&home, spec.workdir.as_deref(), role, &spec.skills)).transpose()?;
    let role = role.unwrap_or_default();
    let session = match attempt.run.session.as_ref().and_then(|id| home.journal.find_session(id).ok()) {
        Some(session) => session,
        None => create_session(attempt, &role)?,
    };
    commission.attach(&home.journal, &session)?;
    let command = match home.journal.last_turn(&session)?.map(|turn| turn.exit) {
        None => Some(Command::Send(Input { context: material, ..Input::text(&spec.prompt) })),
        Some(None) => Some(Command::Resume),
        // The crash came between the answer and its record.
        Some(Some(Exit::Answered)) => None,
        Some(Some(_)) => Some(Command::Send(Input::text(brief::wording("retry", &[])))),
    };
    let spent =
        || home.journal.total_spending(&SpendingFilter { lineage: Some(session.lineage), ..SpendingFilter::default() });
    let answer = match command {
        Some(command) => {
            follow(sessions.open(home.clone(), options(attempt, &session, skills, role.tools))?, command, attempt).await
        }
        None => last_answer(attempt, &session),
    };
    attempt.run.result.usage.add(&spent()?.usage);
    let answer = answer?;
    if let Some(reason) = outbox::failure_in(&answer) {
        // Most often a source is down. The retry starts afresh, since what this one read is stale by then.
        attempt.run.result.gave_up = true;
        attempt.run.result.passing = attempt.run.result.denied.is_empty();
        bail!("{reason}");
    }
    if let Some(carry_over) = home.journal.state(&session, brief::CARRY_OVER)? {
        attempt.carry_over = carry_over;
    }
    Ok(answer)
}

fn create_session(attempt: &mut Attempt, role: &roles::Role) -> Result<Session> {
    let home = &attempt.home;
    let job = attempt.job;
    let session = home.journal.create_session(&NewSession {
        kind: Kind::Job,
        person: job.person.clone(),
        model: job.spec.model.clone().or(role.model.clone()),
        ..NewSession::conversation("job", job.workdir(&home.config))
    })?;
    home.journal.set_title(&session, &format!("Job {}", job.name))?;
    home.journal.set_state(&session, brief::BRIEF, &brief::instructions(attempt, &role.prompt)?)?;
    home.journal.set_state(&session, brief::CARRY_OVER, &attempt.carry_over)?;
    home.journal.set_state(&session, send::RECIPIENTS, &job.spec.deliver)?;
    attempt.run.session = Some(session.id.clone());
    runs::save_progress(&home.db, attempt.run)?;
    Ok(session)
}

fn options(attempt: &Attempt, session: &Session, skills: Vec<String>, tools: Option<Vec<String>>) -> SessionOptions {
    SessionOptions {
        granted: attempt.job.spec.granted_actions(),
        skills,
        tools,
        ..SessionOptions::new(Which::Id(session.id.clone()), "job", session.workdir.clone(), Attendance::Unattended)
    }
}

async fn follow(handle: SessionHandle, command: Command, attempt: &mut Attempt<'_>) -> Result<String> {
    let SessionHandle { commands, mut events, .. } = handle;
    commands.send(command)?;
    let mut outcome = None;
    let mut stopping = false;
    let mut opened = false;
    loop {
        let event = tokio::select! {
            event = events.recv() => event.context("the session closed early")?,
            () = attempt.stop.cancelled(), if !stopping => {
                stopping = true;
                commands.send(Command::Stop)?;
                continue;
            }
        };
        match event {
            Event::Idle { .. } if std::mem::replace(&mut opened, true) => return outcome.context("it was stopped")?,
            Event::Denied { grant } => attempt.note_denial(grant),
            Event::Error { text } => outcome = Some(Err(anyhow::anyhow!(text))),
            Event::TurnEnded(report) => {
                attempt.run.result.passing = report.may_retry;
                attempt.run.result.answer = report.answer.clone();
                outcome = Some(report.reason.map_or(Ok(report.answer), |reason| Err(anyhow::anyhow!(reason))));
            }
            _ => {}
        }
    }
}

fn last_answer(attempt: &Attempt, session: &Session) -> Result<String> {
    let journal = &attempt.home.journal;
    let history = journal.history(&journal.newest_in_lineage(session.lineage)?)?;
    let answer = history.into_iter().rfind(|entry| entry.message.role == Role::Assistant);
    Ok(answer.context("its session has no answer")?.message.text)
}
