//! The sweep: rests the learned skills that go unused, and merges near copies. It never deletes.

use std::collections::HashSet;
use std::fmt;

use anyhow::Result;
use habitus_config::atomic::{self, Lock};
use habitus_config::clock;
use habitus_skills::{NEAR_COPY, Origin, Skill, State};
use jiff::Timestamp;
use serde::Serialize;
use tokio::task::block_in_place;

use super::Curator;
use super::gate::Verdict;
use super::queue::{self, Queued, Task};
use crate::agent::Meter;

const DAY_MS: i64 = 24 * 3_600_000;
const WEEK_MS: i64 = 7 * DAY_MS;
const MOST_MERGES: usize = 5;
/// How many skills, newest first, one sweep seeks a copy of. Each is compared with the whole library.
const MOST_COMPARED: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sweep {
    /// It looks for copies only of learned skills.
    Weekly,
    ByHand,
    /// It changes nothing, and calls no model.
    DryRun,
}

#[derive(Serialize)]
pub struct Report {
    at: Timestamp,
    dry_run: bool,
    skills: usize,
    stale: Vec<String>,
    archived: Vec<String>,
    /// Unused, but pinned or needed by a job.
    spared: Vec<String>,
    merges: Vec<Merge>,
    /// Checks and reviews that are not done.
    backlog: Vec<Queued>,
}

#[derive(Serialize)]
struct Merge {
    from: String,
    into: String,
    likeness: f32,
    /// `found` in a dry run; else `merged`, `proposed`, `refused` or `postponed`.
    outcome: &'static str,
    detail: String,
}

impl Curator {
    /// The first week is counted from the first time that this is asked.
    pub fn sweep_is_due(&self) -> Result<bool> {
        let sql = "SELECT max(at) FROM sweeps";
        match self.home.db.read(|connection| Ok(connection.query_row(sql, [], |row| row.get::<_, Option<i64>>(0))?))? {
            // A clock that was once far ahead must not stop the sweep for good.
            Some(last) => Ok((clock::now_ms() - last).abs() >= WEEK_MS),
            None => self.mark_swept().map(|()| false),
        }
    }

    fn mark_swept(&self) -> Result<()> {
        self.home.db.write(|transaction| {
            transaction.execute("DELETE FROM sweeps", [])?;
            Ok(transaction.execute("INSERT INTO sweeps VALUES (?)", [clock::now_ms()]).map(drop)?)
        })
    }

    /// `None` if another process is sweeping.
    pub async fn sweep(&self, meter: &Meter, mode: Sweep) -> Result<Option<Report>> {
        let Some(_lock) = Lock::try_acquire(&self.home.config.paths.locks().join("sweep"))? else { return Ok(None) };
        let dry_run = mode == Sweep::DryRun;
        if !dry_run {
            self.mark_swept()?;
        }
        let (mut report, pairs) = block_in_place(|| {
            self.library.refresh()?;
            let report = self.rest_unused(dry_run)?;
            let pairs = self.near_copies(mode, &report.archived)?;
            anyhow::Ok((report, pairs))
        })?;
        for (keeper, absorbed, likeness) in pairs {
            let (outcome, detail) =
                if dry_run { ("found", String::new()) } else { self.try_merge(meter, &keeper, &absorbed).await? };
            report.merges.push(Merge { from: absorbed.name, into: keeper.name, likeness, outcome, detail });
        }
        if !dry_run {
            let text = format!("Sweep of {}\n\n{report}", self.home.config.local_time(report.at));
            atomic::write(
                &self.home.config.paths.logs().join("sweep.txt"),
                self.home.config.secrets.mask(&text).as_bytes(),
            )?;
        }
        Ok(Some(report))
    }

    fn is_spared(&self, skill: &Skill) -> Result<bool> {
        Ok(skill.pinned || !self.library.holders(skill)?.is_empty())
    }

    fn rest_unused(&self, dry_run: bool) -> Result<Report> {
        let skills = self.library.list()?;
        let settings = &self.home.config.settings.learning;
        let at = clock::now();
        let (stale, archived, spared, merges) = Default::default();
        let backlog = queue::backlog(&self.home.db)?;
        let mut report = Report { at, dry_run, skills: skills.len(), stale, archived, spared, merges, backlog };
        for skill in skills.iter().filter(|skill| !skill.is_owners() && is_offered(skill)) {
            // Being revived or revised starts the count anew.
            let changed = match skill.state {
                State::Stale => self.library.revision(skill.revision)?.at,
                _ => skill.state_since,
            };
            let days =
                (at.as_millisecond() - changed.max(skill.last_used.unwrap_or(changed)).as_millisecond()) / DAY_MS;
            let (state, list) = match days {
                _ if days < settings.stale_days.min(settings.archive_days).get().into() => continue,
                _ if self.is_spared(skill)? => (None, &mut report.spared),
                _ if days >= settings.archive_days.get().into() => (Some(State::Archived), &mut report.archived),
                _ if skill.state == State::Stale => continue,
                _ => (Some(State::Stale), &mut report.stale),
            };
            list.push(skill.name.clone());
            if let Some(state) = state.filter(|_| !dry_run) {
                self.library.set_state(skill, state, &format!("unused for {days} days"))?;
            }
        }
        Ok(report)
    }

    /// Pairs to merge, each as the skill to keep, the one to absorb and their likeness. No skill is in two.
    fn near_copies(&self, mode: Sweep, archived: &[String]) -> Result<Vec<(Skill, Skill, f32)>> {
        let in_play = |skill: &Skill| is_offered(skill) && !archived.contains(&skill.name) && !skill.pinned;
        let mut skills = self.library.list()?;
        skills.retain(|it| {
            in_play(it) && (it.origin == Origin::Learned || (mode != Sweep::Weekly && it.origin == Origin::Owner))
        });
        skills.sort_by_key(|skill| (skill.origin != Origin::Learned, std::cmp::Reverse(skill.revision)));
        let mut pairs = Vec::new();
        let mut paired = HashSet::new();
        for skill in skills.into_iter().take(MOST_COMPARED) {
            if pairs.len() == MOST_MERGES {
                break;
            }
            for (other, likeness) in
                self.library.similar(&self.library.main_file_at(skill.revision)?, Some(skill.id))?
            {
                if likeness < NEAR_COPY || !in_play(&other) || paired.contains(&other.id) || paired.contains(&skill.id)
                {
                    continue;
                }
                let (keeper, absorbed) = match self.claim_to_stay(&skill)? > self.claim_to_stay(&other)? {
                    true => (skill.clone(), other),
                    false => (other, skill.clone()),
                };
                if !self.is_spared(&absorbed)? && (mode != Sweep::Weekly || !self.was_tried(&keeper, &absorbed)?) {
                    paired.extend([keeper.id, absorbed.id]);
                    pairs.push((keeper, absorbed, likeness));
                }
            }
        }
        Ok(pairs)
    }

    /// Of two copies, the one that a job needs stays; then the owner's, the proven one, the older.
    fn claim_to_stay(&self, skill: &Skill) -> Result<(bool, bool, bool, i64)> {
        Ok((self.is_spared(skill)?, skill.is_owners(), self.library.revision(skill.revision)?.good, -skill.id.0))
    }

    fn was_tried(&self, keeper: &Skill, absorbed: &Skill) -> Result<bool> {
        let sql = "SELECT 1 FROM tried_merges WHERE keeper = ? AND absorbed = ?";
        self.home
            .db
            .read(|connection| Ok(connection.prepare_cached(sql)?.exists([keeper.revision, absorbed.revision])?))
    }

    async fn try_merge(&self, meter: &Meter, keeper: &Skill, absorbed: &Skill) -> Result<(&'static str, String)> {
        let outcome = match self.merge(meter, keeper, absorbed).await {
            Ok(Verdict::Saved { .. }) => ("merged", String::new()),
            Ok(Verdict::Proposed { id, why, .. }) => ("proposed", format!("proposal {id}, because {why}")),
            Ok(Verdict::Unchanged) => ("proposed", "it already waits in `habitus review`".to_owned()),
            Ok(Verdict::Refused { faults, .. }) => ("refused", faults.join("; ")),
            Err(error) => return Ok(("postponed", self.home.config.secrets.mask(&format!("{error:#}")).into_owned())),
        };
        let sql = "INSERT OR IGNORE INTO tried_merges VALUES (?, ?)";
        self.home.db.write(|transaction| Ok(transaction.execute(sql, [keeper.revision, absorbed.revision])?))?;
        Ok(outcome)
    }
}

fn is_offered(skill: &Skill) -> bool {
    matches!(skill.state, State::Trial | State::Active | State::Stale)
}

impl Report {
    /// One line, if the sweep changed or proposed anything.
    pub fn headline(&self) -> Option<String> {
        let merges = |outcome| self.merges.iter().filter(|merge| merge.outcome == outcome).count();
        let counts = [
            (self.stale.len(), "stale"),
            (self.archived.len(), "archived"),
            (merges("merged"), "merged"),
            (merges("proposed"), "waiting in `habitus review`"),
        ];
        let parts: Vec<_> =
            counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}")).collect();
        (!parts.is_empty()).then(|| format!("the weekly sweep of skills: {}", parts.join(", ")))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let plural = if self.skills == 1 { "" } else { "s" };
        let note = match self.dry_run {
            true => " This is a dry run, so nothing was changed.",
            false if self.headline().is_none() => " Nothing was changed.",
            false => "",
        };
        writeln!(out, "Looked at {} skill{plural}.{note}", self.skills)?;
        for (label, names) in [("Stale", &self.stale), ("Archived", &self.archived), ("Spared", &self.spared)] {
            if !names.is_empty() {
                writeln!(out, "{label}: {}", names.join(", "))?;
            }
        }
        for Merge { from, into, likeness, outcome, detail } in &self.merges {
            let detail = if detail.is_empty() { String::new() } else { format!(": {detail}") };
            writeln!(out, "Merge of {from} into {into} ({:.0}% alike), {outcome}{detail}", likeness * 100.0)?;
        }
        for Queued { task, session, given_up, error, .. } in &self.backlog {
            let what = if matches!(task, Task::Check) { "check" } else { "review" };
            let fate = if *given_up { "was given up" } else { "is waiting" };
            let cause = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            writeln!(out, "A {what} of session {session} {fate}{cause}")?;
        }
        Ok(())
    }
}
