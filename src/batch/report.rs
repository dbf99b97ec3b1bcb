//! What a batch came to: `results.jsonl`, its totals and, for a trial, the verdict.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use habitus_memory::journal::Usage;
use habitus_skills::ledger::{Pairs, Sample, Trial};
use serde::Serialize;

use super::plan::BadLine;
use super::run::{Arm, Label, Run};
use super::{Batch, Counts, Planned, StopReason};
use crate::learning::Curator;
use crate::workers::{Outcome, TaskResult};

#[derive(Serialize)]
pub struct Report {
    pub batch: String,
    pub folder: PathBuf,
    pub results: PathBuf,
    #[serde(flatten)]
    pub counts: Counts,
    pub bad_lines: Vec<BadLine>,
    pub stopped: Option<StopReason>,
    /// Of the runs that have a result.
    pub usage: Usage,
    pub trial: Option<TrialReport>,
}

#[derive(Serialize)]
pub struct TrialReport {
    pub skill: String,
    /// It is in the ledger. Stopping when the figures look good would bias them, so an unfinished trial is not.
    pub recorded: bool,
    /// What became of the skill.
    pub action: Option<String>,
    #[serde(flatten)]
    pub figures: Trial,
}

/// A line of `results.jsonl`.
#[derive(Serialize)]
struct ResultLine<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    #[serde(flatten)]
    result: &'a TaskResult,
    folder: String,
}

/// Writes `results.jsonl` anew, in the order of the tasks file, and has the curator conclude a trial that is complete.
pub fn report(batch: &Batch, planned: &Planned, stopped: Option<StopReason>, curator: &Curator) -> Result<Report> {
    let results = batch.folder.join("results.jsonl");
    let totals = write_results(batch, &results).with_context(|| format!("cannot write {}", results.display()))?;
    let counts = batch.counts()?;
    let mut trial = None;
    if let (Some(compared), Some(figures)) = (&planned.compared, totals.pairs.trial()) {
        let recorded = counts.pending == 0;
        let action = if recorded { curator.conclude_trial(&compared.skill, &batch.id, &figures)? } else { None };
        trial = Some(TrialReport { skill: compared.skill.name.clone(), recorded, action, figures });
    }
    Ok(Report {
        batch: batch.id.clone(),
        folder: batch.folder.clone(),
        results,
        counts,
        bad_lines: planned.bad_lines.clone(),
        stopped,
        usage: totals.usage,
        trial,
    })
}

fn write_results(batch: &Batch, path: &Path) -> Result<Totals> {
    let mut totals = Totals::default();
    // Beside the results, and as readable as any other new file.
    let unfinished = batch.folder.join(".results");
    let mut out = BufWriter::new(File::create(&unfinished)?);
    batch.each_finished(|run, result| {
        totals.add(run, result);
        serde_json::to_writer(&mut out, &ResultLine { label: run.label(), result, folder: run.relative_folder() })?;
        Ok(writeln!(out)?)
    })?;
    out.flush()?;
    fs::rename(unfinished, path)?;
    Ok(totals)
}

#[derive(Default)]
struct Totals {
    usage: Usage,
    pairs: Pairs,
    /// The position and sample of the last run that had the skill. Its partner is the run at the next position.
    last_with_skill: Option<(i64, Sample)>,
}

impl Totals {
    fn add(&mut self, run: &Run, result: &TaskResult) {
        self.usage.add(&result.usage);
        // An error says nothing of the skill, so its pair is left out.
        if result.outcome == Outcome::Error {
            return;
        }
        let success = result.outcome == Outcome::Success;
        let sample = Sample { success, steps: result.steps, tokens: result.usage.tokens() };
        match run.arm {
            Some(Arm::WithSkill) => self.last_with_skill = Some((run.position, sample)),
            Some(Arm::WithoutSkill) => {
                if let Some((position, with_skill)) = self.last_with_skill.take()
                    && position + 1 == run.position
                {
                    self.pairs.add(with_skill, sample);
                }
            }
            None => {}
        }
    }
}
