//! Finding out which parts of the home have changed, whichever process changed them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use habitus_memory::search;
use habitus_store::ChangeMark;
use serde::Serialize;

use super::approvals;
use crate::home::OpenHome;
use crate::runtime::Hub;
use crate::tools::{memory, skills};
use crate::{faults, habits, jobs, learning, outbox};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Skills,
    Proposals,
    Memory,
    Sessions,
    Jobs,
    Failures,
    Approvals,
}

#[derive(Default)]
pub struct ChangeWatcher {
    last_mark: Option<ChangeMark>,
    digests: HashMap<Topic, u64>,
}

impl ChangeWatcher {
    /// The topics that have changed since the last call. The first call gives them all.
    pub fn poll(&mut self, home: &OpenHome, hub: &Hub) -> Result<Vec<Topic>> {
        let mark = home.db.change_mark()?;
        let mut current = if self.last_mark == Some(mark) { Vec::new() } else { stored_fingerprints(home)? };
        current.push((Topic::Approvals, vec![serde_json::to_string(&approvals::pending(hub))?]));
        self.last_mark = Some(mark);

        let mut changed = Vec::new();
        for (topic, fingerprints) in current {
            let mut hasher = DefaultHasher::new();
            fingerprints.hash(&mut hasher);
            let digest = hasher.finish();
            let previous = self.digests.insert(topic, digest);
            if previous != Some(digest) {
                changed.push(topic);
            }
        }
        Ok(changed)
    }
}

/// For each topic, values that change when it does. Merely reading a skill changes none of them.
fn stored_fingerprints(home: &OpenHome) -> Result<Vec<(Topic, Vec<String>)>> {
    let db = &home.db;
    let library = skills::library(home, None);
    let facts = memory::facts(home);
    let skills =
        vec![library.fingerprint()?, library.ledger().fingerprint()?, habits::store::rehearsals_fingerprint(db)?];
    let proposals = vec![
        learning::proposals_fingerprint(db)?,
        facts.proposals_fingerprint()?,
        habits::store::states_fingerprint(db)?,
    ];
    Ok(vec![
        (Topic::Skills, skills),
        (Topic::Proposals, proposals),
        (Topic::Memory, vec![facts.fingerprint()?]),
        (Topic::Sessions, vec![home.journal.fingerprint()?, search::fingerprint(db)?]),
        (Topic::Jobs, vec![jobs::store::fingerprint(db)?, outbox::fingerprint(db)?]),
        (Topic::Failures, vec![faults::fingerprint(db)?, learning::queue_fingerprint(db)?]),
    ])
}
