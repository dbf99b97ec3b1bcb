//! What a sweep did, as JSON and as text.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::learning::queue::{QueuedTask, Task};

#[derive(Default, Serialize)]
pub struct SweepReport {
    pub(super) at: Timestamp,
    pub(super) dry_run: bool,
    /// How many the library has.
    pub(super) skills: usize,
    pub(super) stale: Vec<String>,
    pub(super) archived: Vec<String>,
    /// Unused, but pinned or needed by a job.
    pub(super) spared: Vec<String>,
    pub(super) merges: Vec<Merge>,
    /// Checks and reviews that are not done.
    pub(super) backlog: Vec<QueuedTask>,
}

#[derive(Serialize)]
pub(super) struct Merge {
    pub from: String,
    pub into: String,
    pub likeness: f32,
    pub outcome: MergeOutcome,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MergeOutcome {
    /// In a dry run, where nothing is tried.
    Found,
    Merged,
    Proposed,
    Refused,
    /// It could not be tried, as when the budget is spent.
    Postponed,
}

impl fmt::Display for MergeOutcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Found => "found",
            Self::Merged => "merged",
            Self::Proposed => "proposed",
            Self::Refused => "refused",
            Self::Postponed => "postponed",
        })
    }
}

impl SweepReport {
    /// One line, if the sweep changed or proposed anything.
    pub fn headline(&self) -> Option<String> {
        let merges = |outcome| self.merges.iter().filter(|merge| merge.outcome == outcome).count();
        let counts = [
            (self.stale.len(), "stale"),
            (self.archived.len(), "archived"),
            (merges(MergeOutcome::Merged), "merged"),
            (merges(MergeOutcome::Proposed), "waiting in `habitus review`"),
        ];
        let parts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
        (!parts.is_empty()).then(|| format!("the weekly sweep of skills: {}", parts.join(", ")))
    }
}

impl fmt::Display for SweepReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let plural = if self.skills == 1 { "" } else { "s" };
        let note = if self.dry_run {
            " This is a dry run, so nothing was changed."
        } else if self.headline().is_none() {
            " Nothing was changed."
        } else {
            ""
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
        for QueuedTask { task, session, given_up, error, .. } in &self.backlog {
            let what = if matches!(task, Task::Check) { "check" } else { "review" };
            let fate = if *given_up { "was given up" } else { "is waiting" };
            let cause = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            writeln!(out, "A {what} of session {session} {fate}{cause}")?;
        }
        Ok(())
    }
}
