//! Bringing a batch's rows into line with its tasks file, which is read once and never held whole.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use habitus_config::clip;
use habitus_memory::transfer::lines;
use habitus_skills::{Library, Skill};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::check::SKILL_CHECK;
use super::task::Task;
use super::{Batch, folder};
use crate::workers::{Assignment, Check, Pack, PackedSkill};

const MOST_RUNS: i64 = 1_000_000;
const BAD_LINES_KEPT: usize = 100;
/// Other processes can write between two such lots.
const LOT_RUNS: usize = 2_000;
const LOT_BYTES: usize = 4 << 20;

/// What holds for every line.
pub struct Plan {
    pub library: Library,
    /// Where relative folders start.
    pub base: PathBuf,
    pub skills: Vec<String>,
    /// For the lines that have none, as is `model`.
    pub check: Option<String>,
    pub model: Option<String>,
    pub rounds: u32,
    pub compare: Option<Skill>,
}

#[derive(Clone, Serialize)]
pub struct BadLine {
    pub line: u64,
    pub error: String,
}

#[derive(Default)]
pub struct Planned {
    /// The first of them.
    pub bad_lines: Vec<BadLine>,
    pub bad_line_count: u32,
    pub compared: Option<Compared>,
    /// As they were when the file was read.
    skills: HashMap<String, PackedSkill>,
    runs: i64,
}

/// The skill on trial.
pub struct Compared {
    pub skill: Skill,
    carried: PackedSkill,
    check: Option<Check>,
}

struct Line {
    number: u64,
    id: Option<String>,
    task: Task,
}

impl Plan {
    pub fn apply(&self, batch: &Batch, file: &File) -> Result<Planned> {
        let compared = self.compare.as_ref().map(|skill| self.load_compared(skill)).transpose()?;
        let mut planned = Planned { compared, ..Planned::default() };
        self.skills.iter().try_for_each(|name| self.carry(name, &mut planned).map(drop))?;
        let home = &batch.home;
        home.db.write(|transaction| {
            Ok(transaction.execute("UPDATE batch_tasks SET position = NULL WHERE batch = ?", [&batch.id])?)
        })?;
        let mut lot = Vec::new();
        let mut bytes = 0;
        let mut repeats = HashMap::new();
        let mut store = |lot: &mut Vec<Line>, planned: &mut Planned| {
            home.db.write(|transaction| {
                lot.drain(..).try_for_each(|line| self.store(transaction, batch, line, &mut repeats, planned))
            })
        };
        lines::each_or_fault(file, |number, text| {
            if text.as_ref().is_ok_and(|text| text.starts_with('#') || text.starts_with("//")) {
                return Ok(());
            }
            bytes += text.as_ref().map_or(0, |text| text.len());
            match text.and_then(|text| self.read(&home.config.secrets.mask(text), &mut planned)) {
                Ok((id, task)) => lot.push(Line { number, id, task }),
                Err(error) => planned.refuse(number, format!("{error:#}")),
            }
            if lot.len() * self.rounds as usize >= LOT_RUNS || bytes >= LOT_BYTES {
                bytes = 0;
                store(&mut lot, &mut planned)?;
            }
            Ok(())
        })?;
        store(&mut lot, &mut planned)?;
        planned.bad_lines.sort_by_key(|bad| bad.line);
        Ok(planned)
    }

    fn load_compared(&self, skill: &Skill) -> Result<Compared> {
        let (skill, files) = self.library.load(skill)?;
        let pack = Pack::of_files(&files)?;
        let script = files.get(SKILL_CHECK).map(|_| files.text(SKILL_CHECK)).transpose()?;
        let check = script.map(|script| Check { script, skill: Some(pack.clone()) });
        Ok(Compared { carried: PackedSkill { name: skill.name.clone(), files: pack }, skill, check })
    }

    /// Gives the skill's own name.
    fn carry(&self, name: &str, planned: &mut Planned) -> Result<String> {
        if planned.skills.contains_key(name) {
            return Ok(name.to_owned());
        }
        let name = self.library.require(name)?.name;
        let is_compared = self.compare.as_ref().is_some_and(|skill| skill.name == name);
        ensure!(!is_compared, "{name} is the skill on trial, so it cannot be given to both sides");
        if !planned.skills.contains_key(&name) {
            planned.skills.insert(name.clone(), PackedSkill::load(&self.library, &name)?);
        }
        Ok(name)
    }

    fn read(&self, text: &str, planned: &mut Planned) -> Result<(Option<String>, Task)> {
        let (id, mut task) = Task::parse(text, &self.base)?;
        let names = task.skills.iter().chain(&self.skills).map(|name| self.carry(name, planned));
        task.skills = names.collect::<Result<_>>()?;
        task.skills.sort();
        task.skills.dedup();
        task.check = task.check.or_else(|| self.check.clone());
        task.model = task.model.or_else(|| self.model.clone());
        if let Some(Compared { skill, check: None, .. }) = &planned.compared {
            let fix = "give it a `check` or an `expect`, or use --check";
            ensure!(is_judged(&task), "a trial must tell right from wrong, and {} has no check; {fix}", skill.name);
        }
        Ok((id, task))
    }

    /// `repeats` counts the lines that are the same as an earlier one, and have no id.
    fn store(
        &self,
        connection: &Connection,
        batch: &Batch,
        Line { number, id, task }: Line,
        repeats: &mut HashMap<String, u32>,
        planned: &mut Planned,
    ) -> Result<()> {
        let arms: &[_] = if self.compare.is_some() { &[Some(true), Some(false)] } else { &[None] };
        let taken_by = |id: &str| {
            let sql = "SELECT line FROM batch_tasks WHERE batch = ? AND path = ? AND position IS NOT NULL";
            let values = params![batch.id, run_name(id, 1, arms[0])];
            connection.prepare_cached(sql)?.query_row(values, |row| row.get::<_, i64>(0)).optional()
        };
        let id = match id {
            Some(id) => id,
            // It comes from the task itself, so that it stays when lines are added or moved.
            None => match habitus_config::hex(&Sha256::digest(json!([task.prompt, task.files]).to_string())[..5]) {
                id if taken_by(&id)?.is_none() => id,
                id => format!("{id}-{}", repeats.entry(id.clone()).and_modify(|count| *count += 1).or_insert(2)),
            },
        };
        if let Some(earlier) = taken_by(&id)? {
            planned
                .refuse(number, format!("line {earlier} has the id `{}` too; give each its own", clip::line(&id, 80)));
            return Ok(());
        }
        let mut upsert = connection.prepare_cached(
            "INSERT INTO batch_tasks (batch, path, id, round, arm, position, line, digest, task)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
             ON CONFLICT DO UPDATE SET id = ?3, position = ?6, line = ?7, digest = ?8, task = ?9,
                 ticket = iif(digest = ?8, ticket, NULL), outcome = iif(digest = ?8, outcome, NULL),
                 result = iif(digest = ?8, result, NULL)",
        )?;
        let Task { prompt, check, expect, files, folder, skills, model, extra: _ } = &task;
        let content = Sha256::new_with_prefix(json!([prompt, check, expect, files, folder, skills, model]).to_string());
        let json = serde_json::to_string(&task)?;
        for (round, &arm) in (1..=self.rounds).flat_map(|round| arms.iter().map(move |arm| (round, arm))) {
            planned.runs += 1;
            ensure!(planned.runs <= MOST_RUNS, "a batch holds at most {MOST_RUNS} runs; split the file");
            let shaping = planned.compared.as_ref().filter(|_| arm == Some(true) || !is_judged(&task));
            let revision = shaping.map_or(0, |compared| compared.skill.revision.0);
            let digest = content.clone().chain_update(revision.to_le_bytes()).finalize()[..16].to_vec();
            let name = run_name(&id, round, arm);
            upsert.execute(params![
                batch.id,
                name,
                id,
                round,
                arm,
                planned.runs,
                number.cast_signed(),
                digest,
                json
            ])?;
        }
        Ok(())
    }
}

fn is_judged(task: &Task) -> bool {
    task.check.is_some() || task.expect.is_some()
}

fn run_name(id: &str, round: u32, arm: Option<bool>) -> String {
    let round = if round > 1 { format!(".{round}") } else { String::new() };
    let arm = arm.map_or("", |has_skill| if has_skill { ".with" } else { ".without" });
    format!("{}{round}{arm}", folder::name_for(id))
}

impl Planned {
    fn refuse(&mut self, line: u64, error: String) {
        self.bad_line_count += 1;
        if self.bad_lines.len() < BAD_LINES_KEPT {
            self.bad_lines.push(BadLine { line, error });
        }
    }

    /// `has_compared` says whether it gets the skill on trial. That skill's check judges both sides.
    pub(super) fn work(&self, task: Task, has_compared: bool) -> Assignment {
        let compared = self.compared.as_ref();
        let own = task.skills.iter().filter_map(|name| self.skills.get(name));
        let skills = own.chain(compared.filter(|_| has_compared).map(|it| &it.carried)).cloned().collect();
        let fallback = compared.filter(|_| !is_judged(&task)).and_then(|it| it.check.clone());
        let check = task.check.map(|script| Check { script, skill: None }).or(fallback);
        Assignment {
            prompt: task.prompt,
            skills,
            model: task.model,
            check,
            expect: task.expect,
            ..Assignment::default()
        }
    }
}
