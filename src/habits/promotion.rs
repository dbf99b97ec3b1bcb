//! When rehearsals add up to a proof.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use habitus_config::clock::TimestampSchema;
use habitus_skills::RevisionId;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outputs::ANSWER_PART;
use crate::outbox::Target;

/// One run of a script on the inputs that the agent had.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Rehearsal {
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub revision: RevisionId,
    /// A digest of the task as it then was.
    pub binding: String,
    /// How the script differed from the agent; `None` if they agreed.
    pub disagreement: Option<String>,
    /// A model had altered the inputs.
    #[serde(rename = "doctored")]
    pub altered: bool,
    /// The agent's run was made after the script was written.
    pub unseen: bool,
    /// The agent had nothing to tell anyone.
    pub silent: bool,
    /// A digest of the inputs.
    pub inputs: String,
    /// A digest of each part of the agent's result.
    pub agent: BTreeMap<String, String>,
    /// The same for the script's.
    pub script: BTreeMap<String, String>,
    pub hosts: BTreeSet<String>,
    /// Whom the agent really sent to.
    #[schemars(with = "Vec<String>")]
    pub recipients: Vec<Target>,
    pub outputs: BTreeSet<PathBuf>,
}

/// What a proof still needs.
#[derive(Clone, Copy)]
pub enum Lacking {
    UnseenRun,
    BothSidesOfCondition,
    DifferentRun,
}

impl fmt::Display for Lacking {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::UnseenRun => "a run made after the script was written",
            Self::BothSidesOfCondition => "a run on each side of its condition",
            Self::DifferentRun => "a run whose inputs and results both differ",
        })
    }
}

/// The agreements that still count, newest first: those of this revision and this task, since its last disagreement.
pub fn agreements<'a>(rehearsals: &'a [Rehearsal], revision: RevisionId, binding: &str) -> Vec<&'a Rehearsal> {
    let relevant =
        rehearsals.iter().rev().filter(|rehearsal| rehearsal.revision == revision && rehearsal.binding == binding);
    relevant.take_while(|rehearsal| rehearsal.disagreement.is_none()).collect()
}

/// `None` if the agreements are a proof.
pub fn lacking(agreements: &[&Rehearsal], task: &super::Task) -> Option<Lacking> {
    let has_unseen = agreements.iter().any(|agreement| agreement.unseen && !agreement.altered);
    let has_silent = agreements.iter().any(|agreement| agreement.silent);
    let has_spoken = agreements.iter().any(|agreement| !agreement.silent);
    let has_condition = task.has_condition() || has_silent;
    let has_differing_pair = agreements.iter().any(|a| agreements.iter().any(|b| differ_throughout(a, b)));
    if !has_unseen {
        Some(Lacking::UnseenRun)
    } else if has_condition && !(has_silent && has_spoken) {
        Some(Lacking::BothSidesOfCondition)
    } else if !has_differing_pair {
        Some(Lacking::DifferentRun)
    } else {
        None
    }
}

fn differ_throughout(a: &Rehearsal, b: &Rehearsal) -> bool {
    a.inputs != b.inputs && a.script != b.script && a.agent != b.agent && follows_the_data(a, b)
}

/// Every file that changed for the agent changed for the script too. A chart that never does is a picture of old data.
fn follows_the_data(a: &Rehearsal, b: &Rehearsal) -> bool {
    let mut changed = a.agent.iter().filter(|(part, digest)| b.agent.get(*part).is_some_and(|other| other != *digest));
    changed.all(|(part, _)| part == ANSWER_PART || a.script.get(part) != b.script.get(part))
}
