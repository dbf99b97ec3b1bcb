//! Running a habit for real. Nothing leaves it until its check has passed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use habitus_config::{clip, clock};
use habitus_memory::journal::{Kind, Session, Usage};
use habitus_skills::Files;
use tokio_util::sync::CancellationToken;

use super::rehearsal::trusted;
use super::{Commission, Habit, State, declared, wording};
use crate::agent::{Budget, Meter};
use crate::home::OpenHome;
use crate::learning::Curator;
use crate::learning::snapshot::Before;
use crate::link::Link;
use crate::outbox::{self, Target};
use crate::scripts::{Desk, Performance, Program, Reach, Script};

const CALLS_SHOWN: usize = 20;

/// Where, and with whose permissions, a habit runs.
pub struct Setting<'a> {
    pub home: &'a OpenHome,
    pub meter: &'a Meter,
    pub place: &'a Session,
    pub link: Link,
    pub budget: Option<Arc<Budget>>,
    pub timeout: Duration,
    pub cancel: &'a CancellationToken,
}

pub enum Attempted {
    /// There is no habit for this work, or it is time for the agent to audit it.
    NotTried,
    Done {
        answer: String,
        state: String,
        sends: Vec<(Target, String)>,
        usage: Usage,
        saved: i64,
        session: Option<String>,
    },
    /// `handover` tells the agent what the script has already done.
    Failed { fault: String, handover: String, outage: bool, usage: Usage },
}

pub async fn perform(commission: &Commission, setting: Setting<'_>) -> Result<Attempted> {
    let home = setting.home;
    let mut habit = Habit::for_commission(&home.db, commission)?;
    let Some((skill, files)) = habit.runnable(home)? else { return Ok(Attempted::NotTried) };
    // A focus is an instruction, which only the agent can follow.
    if !commission.inputs.focus.is_empty() {
        return Ok(Attempted::NotTried);
    }
    // With learning off nothing would compare the two, and the agent's run would be wasted.
    let can_audit = home.config.settings.learning.enabled
        && home.config.settings.learning.habits
        && setting.place.kind == Kind::Job;
    if can_audit && habit.audit_is_due() {
        habit.audited = clock::now();
        return habit.save(home).map(|()| Attempted::NotTried);
    }
    let is_approved = habit.state == State::Approved;
    let mut desk = Desk::new(home, setting.meter, setting.place, format!("Habit {}", skill.name), setting.cancel);
    desk.reach = Reach {
        hosts: Some(habit.hosts.clone()),
        recipients: Some([&commission.recipients[..], &habit.recipients].concat()),
        effects: is_approved,
        ..Reach::default()
    };
    desk.link = setting.link;
    desk.budget = setting.budget.unwrap_or(desk.budget.clone());
    let network = is_approved && declared(&files, "network") == ["true"];
    let script = Script {
        program: Program::Skill(&skill, &files),
        inputs: &commission.inputs,
        network,
        timeout: setting.timeout,
    };
    // File systems keep coarser time than the clock.
    let started = SystemTime::now() - Duration::from_millis(20);
    let performance = match script.run(desk).await {
        Err(error) if !setting.cancel.is_cancelled() => return Ok(failed(&skill.name, format!("{error:#}"), None)),
        performance => performance?,
    };
    let answer = match vouch(home, &habit, &files, setting.place, &performance, started).await {
        Ok(answer) => answer,
        Err(fault) => return Ok(failed(&skill.name, format!("{fault:#}"), Some(&performance))),
    };
    let Performance { state, log, .. } = performance;
    let saved = habit.agent_tokens as i64 - log.usage.tokens() as i64;
    habit.runs = habit.runs + 1;
    habit.runs_unconfirmed = habit.runs_unconfirmed + 1;
    habit.saved_tokens = habit.saved_tokens + saved;
    habit.save(home)?;
    let sql = "INSERT INTO daily_savings VALUES (?1, ?2) ON CONFLICT DO UPDATE SET tokens = tokens + ?2";
    home.db.write(|transaction| Ok(transaction.execute(sql, (home.config.now().date().to_string(), saved))?))?;
    habit.library(home).ledger().mark_used(skill.id)?;
    Ok(Attempted::Done { answer, state, sends: log.sends, usage: log.usage, saved, session: log.session })
}

/// The answer, if everything about the run is as it was when the habit was proven.
async fn vouch(
    home: &OpenHome,
    habit: &Habit,
    files: &Files,
    place: &Session,
    performance: &Performance,
    started: SystemTime,
) -> Result<String> {
    let answer = trusted(performance)?.trim();
    ensure!(!answer.is_empty() || !performance.log.sends.is_empty(), "the script printed nothing");
    for output in &habit.outputs {
        let is_fresh =
            place.workdir.join(output).metadata().and_then(|file| file.modified()).is_ok_and(|at| at >= started);
        ensure!(is_fresh, "the script did not write {}", output.display());
    }
    for message in performance.log.sends.iter().map(|(_, text)| text.as_str()).chain([answer]) {
        outbox::split_media(message, &place.workdir, |_| true)?;
    }
    let check = Curator::of(home, place).run_check_on(files, place, answer, &Before::Unchanged).await?;
    ensure!(check.passed, "the check failed: {}", check.account);
    Ok(answer.to_owned())
}

fn failed(name: &str, fault: String, performance: Option<&Performance>) -> Attempted {
    let log = performance.map(|performance| &performance.log);
    let calls = log.map_or(&[][..], |log| &log.calls[log.calls.len().saturating_sub(CALLS_SHOWN)..]).join("\n");
    let printed = performance.map_or("", |performance| clip::head(performance.finished.stdout.trim(), 1_500));
    let handover = wording("handover", &[("name", name), ("fault", &fault), ("calls", &calls), ("printed", printed)]);
    tracing::warn!("habit {name} failed: {}", clip::line(&fault, 300));
    let outage = log.is_some_and(|log| log.outage.is_some() && log.overstep.is_none());
    Attempted::Failed { fault, handover, outage, usage: log.map(|log| log.usage).unwrap_or_default() }
}

/// Whether the work of an agent that took over during an outage passes the habit's check, and so is whole.
pub async fn judge_takeover(home: &OpenHome, commission: &Commission, place: &Session, answer: &str) -> Result<bool> {
    let Some((_, files)) = Habit::for_commission(&home.db, commission)?.runnable(home)? else { return Ok(true) };
    Ok(Curator::of(home, place).run_check_on(&files, place, answer, &Before::Unchanged).await?.passed)
}
