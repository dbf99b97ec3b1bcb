//! One run of one task, and the count of a batch's runs by outcome.

use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value};

use super::task::Task;
use crate::workers::{Outcome, Ticket};

habitus_store::id_type!(RunKey);

/// The side of a paired trial that a run is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arm {
    WithSkill,
    WithoutSkill,
}

/// A line of the tasks file asks for one run in each round and, in a trial, on each arm.
pub struct Run {
    pub key: RunKey,
    /// In the order of the file, from 1.
    pub position: i64,
    pub folder_name: String,
    pub task_id: String,
    pub line: u32,
    pub round: u32,
    pub arm: Option<Arm>,
    pub task: Task,
    /// Once it has been submitted to workers.
    pub ticket: Option<Ticket>,
}

/// What tells one run from the others, in results and in exports.
#[derive(Serialize)]
pub struct Label<'a> {
    id: &'a str,
    line: u32,
    round: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    with_skill: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra: Option<&'a Map<String, Value>>,
}

impl Run {
    pub fn label(&self) -> Label<'_> {
        Label {
            id: &self.task_id,
            line: self.line,
            round: self.round,
            with_skill: self.arm.map(|arm| arm == Arm::WithSkill),
            extra: Some(&self.task.extra).filter(|extra| !extra.is_empty()),
        }
    }

    /// Its folder, from the batch's.
    pub fn relative_folder(&self) -> String {
        format!("work/{}", self.folder_name)
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub tasks: u32,
    pub success: u32,
    pub failure: u32,
    pub unknown: u32,
    pub error: u32,
    pub pending: u32,
}

impl Counts {
    /// With no outcome, the runs are pending.
    pub(super) fn add(&mut self, outcome: Option<Outcome>, runs: u32) {
        self.tasks += runs;
        match outcome {
            Some(outcome) => *self.count_of(outcome) += runs,
            None => self.pending += runs,
        }
    }

    pub(super) fn finish_one(&mut self, outcome: Outcome) {
        self.pending -= 1;
        *self.count_of(outcome) += 1;
    }

    fn count_of(&mut self, outcome: Outcome) -> &mut u32 {
        match outcome {
            Outcome::Success => &mut self.success,
            Outcome::Failure => &mut self.failure,
            Outcome::Unknown => &mut self.unknown,
            Outcome::Error => &mut self.error,
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let parts = [
            (self.success, "succeeded"),
            (self.failure, "failed"),
            (self.unknown, "answered with no check"),
            (self.error, "set aside"),
            (self.pending, "to do"),
        ];
        let shown: Vec<_> =
            parts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
        out.write_str(&shown.join(", "))
    }
}
