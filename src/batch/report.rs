//! What a batch came to: `results.jsonl`, its totals and, for a trial, the verdict.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use habitus_memory::journal::Usage;
use habitus_skills::ledger::{Pairs, Sample, Trial};
use serde::Serialize;
use serde_json::{Value, json};

use super::plan::BadLine;
use super::store::Row;
use super::{Batch, Counts, Halt, Planned};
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
    pub stopped: Option<Halt>,
    /// Of the runs that have a result.
    pub usage: Usage,
    pub trial: Option<Tried>,
}

#[derive(Serialize)]
pub struct Tried {
    pub skill: String,
    /// It is in the ledger. Stopping when the figures look good would bias them, so an unfinished trial is not.
    pub recorded: bool,
    /// What became of the skill.
    pub action: Option<String>,
    #[serde(flatten)]
    pub figures: Trial,
}

/// What tells one run from the others.
pub(super) fn label(row: &Row) -> Value {
    let mut label = json!({"id": row.id, "line": row.line, "round": row.round});
    if let Some(has_skill) = row.arm {
        label["with_skill"] = has_skill.into();
    }
    if !row.task.extra.is_empty() {
        label["extra"] = row.task.extra.clone().into();
    }
    label
}

/// Writes `results.jsonl` anew, in the order of the tasks file, and concludes a trial that is complete.
pub fn report(batch: &Batch, planned: &Planned, stopped: Option<Halt>) -> Result<Report> {
    let results = batch.folder.join("results.jsonl");
    let mut usage = Usage::default();
    let mut pairs = Pairs::default();
    let mut with = None;
    let mut write = || {
        // Beside the results, and as readable as any other new file.
        let draft = batch.folder.join(".results");
        let mut out = BufWriter::new(std::fs::File::create(&draft)?);
        batch.each_finished(|row, done| {
            usage.add(&done.usage);
            match (row.arm, sample(done), with.take()) {
                (Some(true), Some(sample), _) => with = Some((row.position, sample)),
                (Some(false), Some(without), Some((at, with))) if at + 1 == row.position => pairs.add(with, without),
                _ => {}
            }
            let mut line = label(row);
            if let (Some(line), Value::Object(result)) = (line.as_object_mut(), json!(done)) {
                line.extend(result);
            }
            line["folder"] = format!("work/{}", row.name).into();
            Ok(writeln!(out, "{line}")?)
        })?;
        out.flush()?;
        anyhow::Ok(std::fs::rename(draft, &results)?)
    };
    write().with_context(|| format!("cannot write {}", results.display()))?;

    let counts = batch.counts()?;
    let conclude = |(compared, figures): (&super::plan::Compared, Trial)| {
        let skill = &compared.skill;
        let recorded = counts.pending == 0;
        let curator = Curator::new(&batch.home, std::env::current_dir().ok().as_deref());
        let action = if recorded { curator.conclude_trial(skill, &batch.id, &figures)? } else { None };
        anyhow::Ok(Tried {
            skill: skill.name.clone(),
            recorded,
            action: action.filter(|news| !news.is_empty()),
            figures,
        })
    };
    let trial = planned.compared.as_ref().zip(pairs.trial()).map(conclude).transpose()?;
    let folder = batch.folder.clone();
    let bad_lines = planned.bad_lines.clone();
    Ok(Report { batch: batch.id.clone(), folder, results, counts, bad_lines, stopped, usage, trial })
}

/// An error says nothing of the skill, so its pair is left out.
fn sample(done: &TaskResult) -> Option<Sample> {
    let success = done.outcome == Outcome::Success;
    (done.outcome != Outcome::Error).then_some(Sample { success, steps: done.steps, tokens: done.usage.tokens() })
}
