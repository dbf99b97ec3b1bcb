//! When rehearsals add up to a proof.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use habitus_skills::RevisionId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Rehearsal {
    pub at: Timestamp,
    pub revision: RevisionId,
    pub binding: String,
    /// How the script differed from the agent; `None` if they agreed.
    pub disagreement: Option<String>,
    pub doctored: bool,
    /// The run was made after the script was written.
    pub unseen: bool,
    pub silent: bool,
    pub inputs: String,
    /// A digest of each part of the result.
    pub agent: BTreeMap<String, String>,
    pub script: BTreeMap<String, String>,
    pub hosts: BTreeSet<String>,
    /// Whom the agent really sent to.
    pub recipients: Vec<crate::outbox::Target>,
    pub outputs: BTreeSet<PathBuf>,
}

/// The agreements that still count: those of this revision and this work, since its last disagreement.
pub fn standing<'a>(rehearsals: &'a [Rehearsal], revision: RevisionId, binding: &str) -> Vec<&'a Rehearsal> {
    let relevant =
        rehearsals.iter().rev().filter(|rehearsal| rehearsal.revision == revision && rehearsal.binding == binding);
    relevant.take_while(|rehearsal| rehearsal.disagreement.is_none()).collect()
}

/// What the agreements have yet to show; `None` if they are a proof.
pub fn lacking(agreements: &[&Rehearsal], has_condition: bool) -> Option<&'static str> {
    let pairs = || agreements.iter().enumerate().flat_map(|(at, a)| agreements[at + 1..].iter().map(move |b| (*a, *b)));
    let has_condition = has_condition || agreements.iter().any(|agreement| agreement.silent);
    if !agreements.iter().any(|agreement| agreement.unseen && !agreement.doctored) {
        Some("a run made after the script was written")
    } else if has_condition && !pairs().any(|(a, b)| a.silent != b.silent) {
        Some("a run on each side of its condition")
    } else if !pairs()
        .any(|(a, b)| a.inputs != b.inputs && a.script != b.script && a.agent != b.agent && follows_the_data(a, b))
    {
        Some("a run whose inputs and results both differ")
    } else {
        None
    }
}

/// Every file that changed for the agent changed for the script too. A chart that never does is a picture of old data.
fn follows_the_data(a: &Rehearsal, b: &Rehearsal) -> bool {
    let mut changed = a.agent.iter().filter(|(part, digest)| b.agent.get(*part).is_some_and(|other| other != *digest));
    changed.all(|(part, _)| part == "answer" || a.script.get(part) != b.script.get(part))
}
