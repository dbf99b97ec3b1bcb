//! Which skills a turn used, and the rows that this makes in the ledger and the graph.

use anyhow::Result;
use habitus_config::clock;
use habitus_memory::journal::{Exit, Kind, Session, TurnId};
use habitus_sandbox::Sandbox;
use habitus_skills::ledger::{Basis, Entry, Outcome};
use habitus_skills::{Files, Skill};
use tokio::task::block_in_place;

use super::check::CHECK;
use super::queue::{self, Task};
use super::triggers::Trigger;
use super::work::{Step, Work};
use super::{Curator, commands, snapshot};
use crate::protocol::Report;
use crate::tools::call::CallKind;

/// The skills that the last turn to act viewed or used. The next may follow them without looking again.
const IN_VIEW: &str = "skills_in_view";
/// A check that fails this long after its turn may be looking at a folder that has moved on.
const FRESH_MS: i64 = 3_600_000;

/// Whether a step ran one of a skill's commands or used one of its files.
fn follows(skill: &Skill, files: &Files, step: &Step) -> bool {
    if step.kind() == CallKind::SkillView {
        let file = step.arguments["file_path"].as_str().unwrap_or_default();
        let is_material = !file.starts_with("scripts/") && !file.eq_ignore_ascii_case("SKILL.md");
        return !step.failed && step.arguments["name"] == *skill.name && is_material && files.get(file).is_some();
    }
    let Some(body) = files.document().ok().map(|document| document.body).filter(|_| step.is_action()) else {
        return false;
    };
    let folder = skill.path.to_string_lossy();
    let uses_file = |text: &str| {
        let mut own = files.iter().map(|(path, _)| path).filter(|path| !path.eq_ignore_ascii_case("SKILL.md"));
        own.any(|path| text.contains(path) && (path.contains('/') || text.contains(&*folder)))
    };
    // A skill with no shell command tells the agent which tools to call, and on which files.
    let is_named = || {
        let subject = std::path::Path::new(step.subject()).file_name().and_then(|name| name.to_str());
        let lines = commands::lines(&body);
        let mut names = lines.iter().filter(|line| !line.in_pitfalls).flat_map(|line| line.code());
        names.any(|name| name == step.tool || subject.is_some_and(|file| file.contains('.') && file == name))
    };
    step.texts().any(uses_file) || commands::follows(&body, step) || (step.command().is_none() && is_named())
}

impl Curator {
    /// Those that were invoked or attached, and those that were viewed and then followed.
    fn skills_used(&self, session: &Session, work: &Work, steps: &[Step], attached: &[String]) -> Result<Vec<Skill>> {
        let library = &self.library;
        let journal = &self.home.journal;
        let invoked = work.request().strip_prefix('/').and_then(|line| line.split_whitespace().next());
        let mut used = Vec::new();
        for name in attached.iter().map(String::as_str).chain(invoked.filter(|name| !name.contains('/'))) {
            used.extend(library.get(name)?);
        }
        if steps.is_empty() && used.is_empty() {
            return Ok(used);
        }
        let earlier: Vec<String> = journal.state(session, IN_VIEW)?.unwrap_or_default();
        let views = steps.iter().enumerate().filter(|(_, step)| step.kind() == CallKind::SkillView && !step.failed);
        let mut views: Vec<_> =
            views.filter_map(|(at, step)| Some((step.arguments["name"].as_str()?, at + 1))).collect();
        // A small model is given a skill's text with the message, and makes no call to view it.
        let trace = journal.notes(work.turn)?;
        if views.is_empty() {
            let given = trace.iter().filter(|note| note.kind == "skill_viewed");
            views.extend(given.filter_map(|note| Some((note.data["name"].as_str()?, 0))));
        }
        for (name, from) in earlier.iter().map(|name| (name.as_str(), 0)).chain(views.iter().copied()) {
            let Some(skill) = library.get(name)? else { continue };
            let files = library.files_at(skill.revision)?;
            if steps[from..].iter().any(|step| follows(&skill, &files, step)) {
                used.push(skill);
            }
        }
        used.sort_by_key(|skill| skill.id);
        used.dedup_by_key(|skill| skill.id);
        let in_view: Vec<_> = views.iter().map(|view| view.0).chain(used.iter().map(|it| it.name.as_str())).collect();
        if in_view != earlier && (work.acted() || !in_view.is_empty()) {
            journal.set_state(session, IN_VIEW, &in_view)?;
        }
        Ok(used)
    }

    /// Enters a turn that has just ended, and queues its checks. Gives the news for the person.
    pub fn record_turn(
        &self,
        session: &Session,
        work: &Work,
        report: &Report,
        attached: &[String],
    ) -> Result<Vec<String>> {
        let library = &self.library;
        let graph = self.library.graph();
        let journal = &self.home.journal;
        let steps = work.steps_with_subagents(journal, session)?;
        let used = self.skills_used(session, work, &steps, attached)?;
        if used.is_empty() && !work.acted() {
            return Ok(Vec::new());
        }
        self.note_missing_programs(&steps)?;
        let kind = graph.assign(work.turn, work.request())?;
        let tools: std::collections::BTreeSet<_> = work.actions().map(|step| &step.tool).collect();
        tools.into_iter().try_for_each(|tool| graph.link_tool(work.turn, tool))?;

        let mut returning = used.clone();
        for edge in kind.filter(|_| used.is_empty()).map_or(Ok(Vec::new()), |kind| graph.skills_of(kind))? {
            if edge.successes > edge.failures || (edge.learned && edge.failures == 0) {
                returning.push(library.by_id(edge.skill)?);
            }
        }
        let mut news = Vec::new();
        for skill in &returning {
            news.extend(self.revive_if_resting(skill)?.map(|_| format!("skill {} is back in use", skill.name)));
        }

        let (outcome, basis) = match report.exit {
            Exit::Failed | Exit::Limit => (Outcome::Failure, Basis::Exit),
            Exit::Answered | Exit::Interrupted => (Outcome::Unknown, Basis::Nothing),
        };
        let at = clock::now();
        let started = journal.last_turn(session)?.map_or(at, |turn| turn.started);
        let entry = Entry {
            at,
            skill: None,
            session: session.id.clone(),
            turn: work.turn,
            kind,
            outcome,
            basis,
            steps: report.steps,
            tokens: report.usage.tokens(),
            ms: (at.as_millisecond() - started.as_millisecond()).max(0).unsigned_abs(),
        };
        if used.is_empty() {
            library.ledger().record(&entry)?;
        }
        let mut has_check = false;
        for skill in &used {
            library.ledger().record(&Entry { skill: Some((skill.id, skill.revision)), ..entry.clone() })?;
            has_check |= skill.path.join(CHECK).exists();
        }
        // The check outranks a limit, so the skill's standing waits for it.
        let is_here = Sandbox::for_session(&self.home.config, &self.home.db, session).remote()?.is_none();
        if has_check && is_here && matches!(report.exit, Exit::Answered | Exit::Limit) {
            queue::push(&self.home.db, work.turn, &Task::Check)?;
        } else if outcome == Outcome::Failure {
            news.extend(self.settle_turn(work.turn)?);
        }
        Ok(news)
    }

    /// Runs the checks of the skills that a turn used. A failure is queued for review.
    pub async fn check_turn(&self, session: &Session, turn: TurnId) -> Result<Vec<String>> {
        let library = &self.library;
        let ledger = self.library.ledger();
        let Some((_, work)) = Work::recall(&self.home.journal, &session.id, turn)? else { return Ok(Vec::new()) };
        let example = self.example(session, &work)?;
        let mut failures = Vec::new();
        for entry in ledger.of_turn(turn)? {
            let Some((skill, revision)) = entry.skill else { continue };
            let files = block_in_place(|| library.files_at(revision))?;
            if files.get(CHECK).is_none() {
                continue;
            }
            let run = self.run_check(&files, &example).await?;
            let is_late = clock::now_ms() - entry.at.as_millisecond() > FRESH_MS;
            if !run.passed && (is_late || snapshot::written_since(&self.home.db, turn, &session.workdir)?) {
                continue;
            }
            // The owner may have given feedback while the check ran.
            if ledger.of_turn(turn)?.iter().all(|entry| entry.basis != Basis::Feedback) {
                let outcome = if run.passed { Outcome::Success } else { Outcome::Failure };
                ledger.record(&Entry { outcome, basis: Basis::Check, ..entry })?;
            }
            if !run.passed {
                failures.push(format!("the check of skill {} failed: {}", library.by_id(skill)?.name, run.account));
            }
        }
        // A job's skill is mended along with its script.
        let is_mended_elsewhere = session.kind == Kind::Job && self.home.config.settings.learning.habits;
        if !failures.is_empty() && !is_mended_elsewhere {
            queue::push(
                &self.home.db,
                turn,
                &Task::Review { trigger: Trigger::CheckFailed, note: failures.join("\n") },
            )?;
        }
        failures.extend(block_in_place(|| self.settle_turn(turn))?);
        Ok(failures)
    }
}
