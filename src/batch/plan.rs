//! Bringing a batch's runs into line with its tasks file, which is read once and never held whole.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use habitus_config::{Secrets, clip};
use habitus_memory::transfer::lines;
use habitus_skills::{Library, RevisionId, Skill};
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::run::Arm;
use super::store::runs::{PlannedRun, RunWriter};
use super::task::Task;
use super::{Batch, task_folder};
use crate::learning::check::CHECK;
use crate::workers::{Assignment, Check, PackedSkill, Tarball};

const MOST_RUNS: i64 = 1_000_000;
const BAD_LINES_KEPT: usize = 100;
/// Runs are saved in chunks of about this size, so that other processes can write in between.
const CHUNK_RUNS: usize = 2_000;
const CHUNK_BYTES: usize = 4 << 20;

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
    /// The skill on trial.
    pub compare: Option<Skill>,
}

#[derive(Clone, Serialize)]
pub struct BadLine {
    pub line: u64,
    pub error: String,
}

/// What came of reading the tasks file.
#[derive(Default)]
pub struct Planned {
    /// The first of them.
    pub bad_lines: Vec<BadLine>,
    pub bad_line_count: u32,
    pub compared: Option<ComparedSkill>,
    /// By name, as they were when the file was read.
    skills: HashMap<String, PackedSkill>,
}

/// The skill on trial, as it was when the file was read.
pub struct ComparedSkill {
    pub skill: Skill,
    packed: PackedSkill,
    check: Option<Check>,
}

impl ComparedSkill {
    fn load(library: &Library, skill: &Skill) -> Result<Self> {
        let (skill, files) = library.load(skill)?;
        let tarball = Tarball::of_files(&files)?;
        let check = match files.get(CHECK) {
            Some(_) => Some(Check { script: files.text(CHECK)?, skill: Some(tarball.clone()) }),
            None => None,
        };
        Ok(Self { packed: PackedSkill { name: skill.name.clone(), files: tarball }, skill, check })
    }
}

struct Line {
    number: u64,
    id: Option<String>,
    task: Task,
}

impl Plan {
    /// Secrets in the file are masked before anything is stored.
    pub fn apply(&self, batch: &Batch, file: &File, secrets: &Secrets) -> Result<Planned> {
        let mut planner = Planner::new(self)?;
        batch.clear_positions()?;
        let mut chunk = Vec::new();
        let mut chunk_bytes = 0;
        lines::each_or_fault(file, |number, text| {
            let line = match text {
                Ok(text) if text.starts_with('#') || text.starts_with("//") => return Ok(()),
                Ok(text) => {
                    chunk_bytes += text.len();
                    planner.read_line(number, &secrets.mask(text))
                }
                Err(error) => Err(error),
            };
            match line {
                Ok(line) => chunk.push(line),
                Err(error) => planner.refuse(number, format!("{error:#}")),
            }
            if chunk.len() * self.rounds as usize >= CHUNK_RUNS || chunk_bytes >= CHUNK_BYTES {
                planner.save_chunk(batch, &chunk)?;
                chunk.clear();
                chunk_bytes = 0;
            }
            Ok(())
        })?;
        planner.save_chunk(batch, &chunk)?;
        planner.planned.bad_lines.sort_by_key(|bad| bad.line);
        Ok(planner.planned)
    }

    fn arms(&self) -> &'static [Option<Arm>] {
        if self.compare.is_some() { &[Some(Arm::WithSkill), Some(Arm::WithoutSkill)] } else { &[None] }
    }
}

/// The state of one reading of the file.
struct Planner<'a> {
    plan: &'a Plan,
    planned: Planned,
    runs: i64,
    /// For each id that was made up for several equal lines, how many have had it.
    repeats: HashMap<String, u32>,
}

impl<'a> Planner<'a> {
    fn new(plan: &'a Plan) -> Result<Self> {
        let mut planner = Self { plan, planned: Planned::default(), runs: 0, repeats: HashMap::new() };
        if let Some(skill) = &plan.compare {
            planner.planned.compared = Some(ComparedSkill::load(&plan.library, skill)?);
        }
        for name in &plan.skills {
            planner.pack_skill(name)?;
        }
        Ok(planner)
    }

    fn refuse(&mut self, line: u64, error: String) {
        self.planned.bad_line_count += 1;
        if self.planned.bad_lines.len() < BAD_LINES_KEPT {
            self.planned.bad_lines.push(BadLine { line, error });
        }
    }

    /// Packs a skill unless that has been done, and gives its exact name.
    fn pack_skill(&mut self, name: &str) -> Result<String> {
        let packed = &mut self.planned.skills;
        if packed.contains_key(name) {
            return Ok(name.to_owned());
        }
        let name = self.plan.library.require(name)?.name;
        let is_compared = self.plan.compare.as_ref().is_some_and(|skill| skill.name == name);
        ensure!(!is_compared, "{name} is the skill on trial, so it cannot be given to both sides");
        if !packed.contains_key(&name) {
            packed.insert(name.clone(), PackedSkill::load(&self.plan.library, &name)?);
        }
        Ok(name)
    }

    fn read_line(&mut self, number: u64, text: &str) -> Result<Line> {
        let plan = self.plan;
        let (id, mut task) = Task::parse(text, &plan.base)?;
        let mut skills = Vec::new();
        for name in task.skills.iter().chain(&plan.skills) {
            skills.push(self.pack_skill(name)?);
        }
        skills.sort();
        skills.dedup();
        task.skills = skills;
        task.check = task.check.or_else(|| plan.check.clone());
        task.model = task.model.or_else(|| plan.model.clone());
        if let Some(ComparedSkill { skill, check: None, .. }) = &self.planned.compared {
            let fix = "give it a `check` or an `expect`, or use --check";
            ensure!(task.can_be_judged(), "a trial must tell right from wrong, and {} has no check; {fix}", skill.name);
        }
        Ok(Line { number, id, task })
    }

    fn save_chunk(&mut self, batch: &Batch, chunk: &[Line]) -> Result<()> {
        batch.write_runs(|writer| chunk.iter().try_for_each(|line| self.save_line(writer, line)))
    }

    fn save_line(&mut self, writer: &RunWriter, line: &Line) -> Result<()> {
        let id = match &line.id {
            Some(id) => id.clone(),
            None => self.make_up_id(writer, &line.task)?,
        };
        if let Some(earlier) = self.line_with_id(writer, &id)? {
            let error = format!("line {earlier} has the id `{}` too; give each its own", clip::line(&id, 80));
            self.refuse(line.number, error);
            return Ok(());
        }
        let Task { prompt, check, expect, files, folder, skills, model, extra: _ } = &line.task;
        let content = Sha256::new_with_prefix(json!([prompt, check, expect, files, folder, skills, model]).to_string());
        for round in 1..=self.plan.rounds {
            for &arm in self.plan.arms() {
                self.runs += 1;
                ensure!(self.runs <= MOST_RUNS, "a batch holds at most {MOST_RUNS} runs; split the file");
                let revision = self.revision_that_shapes(&line.task, arm);
                let digest = content.clone().chain_update(revision.0.to_le_bytes()).finalize();
                writer.save(&PlannedRun {
                    position: self.runs,
                    folder_name: &folder_name(&id, round, arm),
                    task_id: &id,
                    line: line.number,
                    round,
                    arm,
                    task: &line.task,
                    digest: &digest[..16],
                })?;
            }
        }
        Ok(())
    }

    /// It comes from the task itself, so that it stays when lines are added or moved.
    fn make_up_id(&mut self, writer: &RunWriter, task: &Task) -> Result<String> {
        let id = habitus_config::hex(&Sha256::digest(json!([task.prompt, task.files]).to_string())[..5]);
        if self.line_with_id(writer, &id)?.is_none() {
            return Ok(id);
        }
        let count = self.repeats.entry(id.clone()).or_insert(1);
        *count += 1;
        Ok(format!("{id}-{count}"))
    }

    fn line_with_id(&self, writer: &RunWriter, id: &str) -> Result<Option<i64>> {
        writer.line_using(&folder_name(id, 1, self.plan.arms()[0]))
    }

    /// The skill on trial shapes a run that gets it, or that its check judges. A new revision has those done again.
    fn revision_that_shapes(&self, task: &Task, arm: Option<Arm>) -> RevisionId {
        match &self.planned.compared {
            Some(compared) if arm == Some(Arm::WithSkill) || !task.can_be_judged() => compared.skill.revision,
            _ => RevisionId::NONE,
        }
    }
}

fn folder_name(id: &str, round: u32, arm: Option<Arm>) -> String {
    let round = if round > 1 { format!(".{round}") } else { String::new() };
    let arm = match arm {
        Some(Arm::WithSkill) => ".with",
        Some(Arm::WithoutSkill) => ".without",
        None => "",
    };
    format!("{}{round}{arm}", task_folder::name_for(id))
}

impl Planned {
    /// It has no limits yet.
    pub(super) fn assignment(&self, task: &Task, arm: Option<Arm>) -> Assignment {
        let mut skills: Vec<_> = task.skills.iter().filter_map(|name| self.skills.get(name)).cloned().collect();
        let mut check = task.check.clone().map(|script| Check { script, skill: None });
        if let Some(compared) = &self.compared {
            if arm == Some(Arm::WithSkill) {
                skills.push(compared.packed.clone());
            }
            // The skill's own check judges both arms.
            if !task.can_be_judged() {
                check = compared.check.clone();
            }
        }
        Assignment {
            prompt: task.prompt.clone(),
            skills,
            model: task.model.clone(),
            check,
            expect: task.expect.clone(),
            ..Assignment::default()
        }
    }
}
