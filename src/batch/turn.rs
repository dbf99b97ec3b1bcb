//! One task's turn, and its outcome.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use habitus_config::settings::Dollars;
use habitus_memory::journal::{Exit, Kind, NewSession, Session};
use habitus_memory::transfer::trajectory::Trajectory;
use habitus_skills::ledger::{self, Basis};
use tokio_util::sync::CancellationToken;

use super::bench::Bench;
use super::check;
use crate::home::OpenHome;
use crate::jobs::Sessions;
use crate::learning::Curator;
use crate::protocol::{Command, Event, Input, Report, SessionHandle, SessionOptions, Which};
use crate::workers::{Assignment, Limits, Outcome, TaskResult};

impl Bench {
    /// An error means that the turn could not begin.
    pub(super) async fn perform(
        &self,
        work: &Assignment,
        folder: &Path,
        stop: &CancellationToken,
    ) -> Result<TaskResult> {
        let home = self.limited(&work.limits);
        let started = Instant::now();
        let (kind, source) = if work.job { (Kind::Job, "job") } else { (Kind::Conversation, "batch") };
        let new = NewSession { kind, model: work.model.clone(), ..NewSession::conversation(source, folder.to_owned()) };
        let session = home.journal.create_session(&new)?;
        work.state.iter().try_for_each(|(name, value)| home.journal.set_state(&session, name, value))?;

        let handle = Sessions::open(&self.host, home.clone(), self.options(work, &session))?;
        let input = Input { context: work.context.clone(), ..Input::text(&work.prompt) };
        let report = follow(handle, input, work.limits.seconds, stop).await?;
        let ms = started.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        let (outcome, reason) = judge(&home, &session, work, &report, stop).await;
        let Report { answer, exit, steps, usage, .. } = report;
        let exit = Some(if stop.is_cancelled() && outcome == Outcome::Error { Exit::Interrupted } else { exit });
        let trajectory = Some(Trajectory::of(&home.db, &session)?);
        let mut done =
            TaskResult { outcome, answer, reason, exit, steps, usage, ms, trajectory, ..TaskResult::default() };
        for name in work.state.keys() {
            done.state.extend(home.journal.state(&session, name)?.map(|value| (name.clone(), value)));
        }
        match self.is_owners() {
            true if work.check.is_some() || work.expect.is_some() => enter_in_ledger(&home, &session, outcome)?,
            true => {}
            false => throw_away(&home, &session)?,
        }
        Ok(done)
    }

    /// A step limit replaces the setting. Tokens and dollars can only be lowered, since the keys are this home's.
    fn limited(&self, limits: &Limits) -> OpenHome {
        self.host.home.adjusted(|settings| {
            let budget = &mut settings.budget;
            budget.steps = limits.steps.unwrap_or(budget.steps);
            budget.tokens = budget.tokens.into_iter().chain(limits.tokens).min();
            budget.usd = budget.usd.map(|usd| usd.0).into_iter().chain(limits.usd).reduce(f64::min).map(Dollars);
        })
    }

    fn options(&self, work: &Assignment, session: &Session) -> SessionOptions {
        let tools = work.tools.clone().filter(|_| !self.is_owners());
        let which = Which::Id(session.id.clone());
        SessionOptions {
            learn: self.is_owners(),
            skills: work.skills.iter().map(|skill| skill.name.clone()).collect(),
            tools,
            in_batch: !self.is_owners(),
            ..SessionOptions::new(which, &session.source, session.workdir.clone(), self.attendance)
        }
    }
}

/// Returns once the session has closed, so none of its processes is still at work in the folder.
async fn follow(handle: SessionHandle, input: Input, seconds: Option<u64>, stop: &CancellationToken) -> Result<Report> {
    let SessionHandle { commands, mut events, mut task, .. } = handle;
    commands.send(Command::Send(input))?;
    let mut time_out = std::pin::pin!(tokio::time::sleep(seconds.map_or(Duration::MAX, Duration::from_secs)));
    let mut outcome = None;
    let mut stopping = false;
    let mut opened = false;
    loop {
        let event = tokio::select! {
            event = events.recv() => Some(event.context("the session closed early")?),
            () = stop.cancelled(), if !stopping => None,
            () = &mut time_out, if !stopping => None,
        };
        match event {
            None => stopping = commands.send(Command::Stop).is_ok(),
            Some(Event::Idle { .. }) if std::mem::replace(&mut opened, true) => break,
            Some(Event::Error(error)) => outcome = Some(Err(anyhow!(error))),
            Some(Event::TurnEnded(report)) => outcome = Some(Ok(report)),
            Some(_) => {}
        }
    }
    drop((commands, events));
    if stop.run_until_cancelled(&mut task).await.is_none() {
        task.abort();
    }
    let too_late = format!("it passed its time-out of {} seconds (--timeout)", seconds.unwrap_or_default());
    let mut report = outcome.with_context(|| format!("{too_late} before the model was ready"))??;
    if report.exit == Exit::Interrupted && !stop.is_cancelled() {
        report.exit = Exit::Limit;
        report.reason = Some(too_late);
    }
    Ok(report)
}

/// As for a skill, a check outranks a limit, and an outage says nothing of the work.
async fn judge(
    home: &OpenHome,
    session: &Session,
    work: &Assignment,
    report: &Report,
    stop: &CancellationToken,
) -> (Outcome, Option<String>) {
    let reason = report.reason.clone();
    match report.exit {
        _ if report.may_retry => (Outcome::Error, reason),
        Exit::Interrupted => (Outcome::Error, reason),
        Exit::Failed => (Outcome::Failure, reason),
        Exit::Answered if work.check.is_none() && work.expect.is_none() => (Outcome::Unknown, None),
        Exit::Limit if work.check.is_none() && work.expect.is_none() => (Outcome::Failure, reason),
        Exit::Answered | Exit::Limit => {
            match stop.run_until_cancelled(check::fault(home, session, work, &report.answer)).await {
                Some(Ok(None)) => (Outcome::Success, None),
                Some(Ok(Some(fault))) => {
                    (Outcome::Failure, Some(reason.map_or(fault.clone(), |why| format!("{why}; {fault}"))))
                }
                Some(Err(error)) => (Outcome::Error, Some(format!("cannot run its check: {error:#}"))),
                None => (Outcome::Error, Some("interrupted".to_owned())),
            }
        }
    }
}

fn enter_in_ledger(home: &OpenHome, session: &Session, outcome: Outcome) -> Result<()> {
    let outcome = match outcome {
        Outcome::Success => ledger::Outcome::Success,
        Outcome::Failure => ledger::Outcome::Failure,
        Outcome::Unknown | Outcome::Error => return Ok(()),
    };
    let Some(turn) = home.journal.last_turn(session)? else { return Ok(()) };
    Curator::new(home, Some(&session.workdir)).judge(turn.id, outcome, Basis::Check).map(drop)
}

/// A bench's database is in memory.
fn throw_away(home: &OpenHome, session: &Session) -> Result<()> {
    let sql = "WITH RECURSIVE family (id) AS (VALUES (?) UNION SELECT s.id FROM sessions s JOIN family ON s.parent = family.id)
               DELETE FROM sessions WHERE id IN family";
    let _ = std::fs::remove_dir_all(session.files_folder(&home.config.paths));
    home.db.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute([&session.id]).map(drop)?))
}
