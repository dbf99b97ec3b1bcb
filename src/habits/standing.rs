//! Where each habit stands, and what it has saved.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use habitus_config::clock;
use habitus_memory::journal::TurnId;
use habitus_skills::{Files, Library, RevisionId, Skill, SkillId};
use habitus_store::Db;
use jiff::Timestamp;
use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};

use super::Commission;
use super::promotion::Rehearsal;
use crate::home::OpenHome;
use crate::learning::check::CHECK;
use crate::scripts::{Inputs, RUN};
use crate::tools::skills;

const AUDIT_AFTER_RUNS: u32 = 30;
const AUDIT_AFTER_DAYS: i64 = 90;
const DAYS_BETWEEN_AUDITS: i64 = 7;
const REHEARSALS_KEPT: u32 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The agent does the work, and the script rehearses.
    #[default]
    Rehearsing,
    Proven,
    /// The owner vouched for what could not be proven.
    Approved,
    /// It waits in `habitus review`.
    Proposed,
    Rejected,
    BackedOff,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Habit {
    /// The work as it last was, without that run's inputs.
    pub commission: Commission,
    pub skill: Option<SkillId>,
    /// The revision that `state` is about.
    pub revision: RevisionId,
    pub state: State,
    pub reason: String,
    pub since: Timestamp,
    /// A skill whose proposed change was written for this work, and waits for the owner.
    pub awaited: Option<String>,
    /// Whether the skill was written for the work as it is now.
    pub current: bool,
    /// The turn whose review last wrote the script.
    pub written_after: TurnId,
    /// Scripts written since the last promotion.
    pub attempts: u32,
    /// Where its proofs went, and the files that they all wrote.
    pub hosts: BTreeSet<String>,
    pub outputs: BTreeSet<PathBuf>,
    /// Whom the agent sent to in its proofs.
    pub recipients: Vec<crate::outbox::Target>,
    /// When the agent last confirmed it, and when the agent was last asked to.
    pub confirmed: Timestamp,
    pub audited: Timestamp,
    pub runs_unconfirmed: u32,
    pub runs: u32,
    /// The agent's tokens for one run, as a moving average.
    pub agent_tokens: u64,
    pub saved_tokens: i64,
    pub learning_tokens: u64,
}

/// What a person is shown.
#[derive(Serialize)]
pub struct Summary {
    /// With `h` before it, as `habitus review` takes it.
    pub id: String,
    /// The job, or the skill.
    pub name: String,
    pub skill: Option<String>,
    pub state: State,
    pub reason: String,
    pub since: Timestamp,
    pub runs: u32,
    pub saved_tokens: i64,
    pub learning_tokens: u64,
    /// Saved, less what learning cost.
    pub net_tokens: i64,
    pub rehearsals: Vec<Rehearsal>,
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let state = ["rehearsing", "proven", "approved", "waiting in `habitus review`", "rejected", "given up"]
            [self.state as usize];
        write!(out, "{}{state}", self.skill.as_ref().map(|skill| format!("{skill}, ")).unwrap_or_default())?;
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

fn select(db: &Db, condition: &str, values: impl Params) -> Result<Vec<Habit>> {
    db.read(|connection| {
        let mut query = connection.prepare_cached(&format!("SELECT standing FROM habits WHERE {condition}"))?;
        query.query_and_then(values, |row| Ok(serde_json::from_value(row.get(0)?)?))?.collect()
    })
}

impl Habit {
    pub fn of_subject(db: &Db, subject: &str) -> Result<Option<Self>> {
        Ok(select(db, "subject = ?", [subject])?.pop())
    }

    pub fn of_skill(db: &Db, skill: &Skill) -> Result<Vec<Self>> {
        select(db, "skill = ? ORDER BY subject DESC", [skill.id])
    }

    pub fn proposed(db: &Db) -> Result<Vec<Self>> {
        select(db, "standing ->> 'state' = 'proposed'", [])
    }

    pub(super) fn any_in_chat(db: &Db) -> Result<Vec<Self>> {
        select(db, "subject GLOB 'skill:*' AND standing ->> 'state' IN ('proven', 'approved')", [])
    }

    /// The habit for this work. One that was for other work starts again from nothing.
    pub(super) fn for_commission(db: &Db, commission: &Commission) -> Result<Self> {
        let mut habit = Self::of_subject(db, &commission.subject)?.unwrap_or_default();
        if !habit.commission.subject.is_empty() && habit.commission.binding() != commission.binding() {
            habit.set_state(State::Rehearsing, "the job has changed");
            habit.current = false;
            habit.attempts = 0;
            habit.hosts = BTreeSet::new();
            habit.recipients.clear();
        }
        habit.commission = Commission { inputs: Inputs::default(), ..commission.clone() };
        Ok(habit)
    }

    /// The skill that the agent should follow when it does this work itself.
    pub fn skill_for(home: &OpenHome, commission: &Commission) -> Result<Option<Skill>> {
        let habit = Self::for_commission(&home.db, commission)?;
        let skill = habit.load(&habit.library(home))?.filter(|_| habit.current);
        Ok(skill.map(|(skill, _)| skill).filter(|skill| skill.state != habitus_skills::State::Quarantined))
    }

    /// The habit by which this skill can run without the agent, if there is one.
    pub fn ready_for(home: &OpenHome, skill: &Skill) -> Result<Option<Self>> {
        for habit in Self::of_skill(&home.db, skill)? {
            if habit.runnable(home)?.is_some() {
                return Ok(Some(habit));
            }
        }
        Ok(None)
    }

    pub(super) fn library(&self, home: &OpenHome) -> Library {
        skills::library(home, Some(&self.commission.workdir))
    }

    /// Its skill as it is on the disk now, hand edits included.
    pub(super) fn load(&self, library: &Library) -> Result<Option<(Skill, Files)>> {
        let named = self.skill.map(|id| library.by_id(id)).transpose()?;
        let skill = named.map(|skill| library.get(&skill.name)).transpose()?.flatten();
        Ok(skill.and_then(|skill| library.load(&skill).ok()))
    }

    /// Its skill and files, if exactly those were proven or approved.
    pub(super) fn runnable(&self, home: &OpenHome) -> Result<Option<(Skill, Files)>> {
        if !matches!(self.state, State::Proven | State::Approved) {
            return Ok(None);
        }
        let loaded = self.load(&self.library(home))?;
        Ok(loaded
            .filter(|(skill, _)| skill.revision == self.revision && skill.state != habitus_skills::State::Quarantined))
    }

    pub(super) fn audit_is_due(&self) -> bool {
        let days_since = |at: Timestamp| at.duration_until(clock::now()).as_hours() / 24;
        let is_old = self.runs_unconfirmed >= AUDIT_AFTER_RUNS || days_since(self.confirmed) >= AUDIT_AFTER_DAYS;
        // An approved habit could not be rehearsed, so an audit would have nothing to compare.
        self.state == State::Proven && is_old && days_since(self.audited) >= DAYS_BETWEEN_AUDITS
    }

    pub(super) fn confirm(&mut self) {
        self.confirmed = clock::now();
        self.audited = clock::now();
        self.runs_unconfirmed = 0;
    }

    pub(super) fn set_state(&mut self, state: State, reason: impl Into<String>) {
        self.state = state;
        self.reason = reason.into();
        self.since = clock::now();
    }

    pub(super) fn save(&self, home: &OpenHome) -> Result<()> {
        let standing = home.config.secrets.mask(&serde_json::to_string(self)?).into_owned();
        let sql = "INSERT INTO habits VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET skill = ?2, standing = ?3";
        home.db.write(|transaction| {
            Ok(transaction.execute(sql, params![self.commission.subject, self.skill, standing]).map(drop)?)
        })
    }

    /// Forgets the habit of a job that is being removed. Its skill stays in the library.
    pub fn remove(home: &OpenHome, subject: &str) -> Result<()> {
        skills::library(home, None).release(subject)?;
        home.db.write(|transaction| {
            Ok(transaction.execute("DELETE FROM habits WHERE subject = ?", [subject]).map(drop)?)
        })
    }

    /// Oldest first.
    pub(super) fn rehearsals(&self, db: &Db) -> Result<Vec<Rehearsal>> {
        db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT record FROM rehearsals WHERE subject = ? ORDER BY id")?;
            query.query_and_then([&self.commission.subject], |row| Ok(serde_json::from_value(row.get(0)?)?))?.collect()
        })
    }

    pub(super) fn record(&self, home: &OpenHome, rehearsal: &Rehearsal) -> Result<()> {
        self.save(home)?;
        home.db.write(|transaction| {
            let subject = &self.commission.subject;
            transaction.execute("INSERT INTO rehearsals (subject, record) VALUES (?, ?)", params![subject, serde_json::to_value(rehearsal)?])?;
            let sql = "DELETE FROM rehearsals WHERE id IN (SELECT id FROM rehearsals WHERE subject = ? ORDER BY id DESC LIMIT -1 OFFSET ?)";
            Ok(transaction.execute(sql, params![subject, REHEARSALS_KEPT]).map(drop)?)
        })
    }

    /// The owner vouches for the skill's files as they are now.
    pub fn approve(mut self, home: &OpenHome) -> Result<Skill> {
        let (skill, files) = self.load(&self.library(home))?.context("its skill is gone, or cannot be read")?;
        ensure!(files.get(RUN).is_some() && files.get(CHECK).is_some(), "a habit needs both {RUN} and {CHECK}");
        self.revision = skill.revision;
        self.current = true;
        self.attempts = 0;
        // The hosts that the owner can see in the script are part of what they approve.
        let script = files.text(RUN).unwrap_or_default();
        self.hosts
            .extend(crate::scripts::links_in(&script).filter_map(|link| crate::scripts::host_of(&link.parse().ok()?)));
        self.outputs.clear();
        self.set_state(State::Approved, "");
        self.confirm();
        self.save(home).map(|()| skill)
    }

    /// Approves a skill's habits or, if it has none, makes it one for chat.
    pub fn approve_skill(home: &OpenHome, skill: &Skill, workdir: PathBuf) -> Result<()> {
        let mut habits = Self::of_skill(&home.db, skill)?;
        if habits.is_empty() {
            let commission = Commission {
                subject: format!("skill:{}", skill.id),
                name: skill.name.clone(),
                workdir,
                ..Commission::default()
            };
            habits.push(Self { commission, skill: Some(skill.id), ..Self::default() });
        }
        habits.into_iter().try_for_each(|habit| habit.approve(home).map(drop))
    }

    pub fn reject(mut self, home: &OpenHome) -> Result<()> {
        self.set_state(State::Rejected, "");
        self.save(home)
    }

    pub fn id(&self) -> String {
        format!("h{}", self.commission.subject.replace("job:", "j").replace("skill:", "s"))
    }

    /// What the owner is asked to approve.
    pub fn script(&self, home: &OpenHome) -> Result<String> {
        self.library(home).files_at(self.revision)?.text(RUN)
    }

    pub fn summary(&self, home: &OpenHome) -> Result<Summary> {
        let skill = self.load(&self.library(home))?.map(|(skill, _)| skill);
        let was_edited = matches!(self.state, State::Proven | State::Approved) && self.runnable(home)?.is_none();
        let edited = || (State::Rehearsing, "its skill has changed, so it must be proven again or approved".to_owned());
        let (state, reason) = if was_edited { edited() } else { (self.state, self.reason.clone()) };
        Ok(Summary {
            id: self.id(),
            name: self.commission.name.clone(),
            skill: skill.map(|skill| skill.name),
            state,
            reason,
            since: self.since,
            runs: self.runs,
            saved_tokens: self.saved_tokens,
            learning_tokens: self.learning_tokens,
            net_tokens: self.saved_tokens - self.learning_tokens as i64,
            rehearsals: self.rehearsals(&home.db)?,
        })
    }
}
