//! A skill's benefit: its runs against runs of the same kinds of task without it.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::ids::{KindId, SkillId};
use crate::ledger::{self, Ledger, Runs, Trial};
use crate::{graph, library};

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "SkillStats")]
pub struct Stats {
    pub uses: u32,
    /// Turns in which the router suggested it.
    pub hints: u32,
    /// The share of those in which it was then used.
    pub hit_rate: Option<f64>,
    pub with: Runs,
    /// Turns that used no skill, of the kinds that it was used for or learned from.
    pub without: Runs,
    /// The newest paired trial of the revision in use.
    pub trial: Option<Trial>,
}

impl Ledger {
    pub fn stats(&self, skill: SkillId) -> Result<Stats> {
        self.db.read(|connection| {
            let source_turns = library::store::revisions::source_turns_of(connection, skill)?;
            let learned_from: Vec<KindId> = graph::store::kinds_of(connection, &source_turns)?.into_values().collect();
            let revision = library::store::skills::revision_in_use(connection, skill)?;
            let hints = ledger::store::hints(connection, skill)?;
            let with = ledger::store::runs_with(connection, skill)?;
            Ok(Stats {
                uses: with.runs,
                hints: hints.count,
                hit_rate: hints.hit_rate,
                with,
                without: ledger::store::runs_without(connection, skill, &learned_from)?,
                trial: ledger::store::latest_trial(connection, skill, revision)?,
            })
        })
    }
}
