//! Taking a new version from a skill's source, without losing what was changed here.

use anyhow::Result;

use super::store::skills;
use super::{Change, Library, Skill, State};
use crate::files::Files;
use crate::merge::{self, Side};

#[derive(Clone, Copy, Default)]
pub struct UpdateOptions {
    /// The side that wins where both changed the same lines. Without one, that is a conflict.
    pub prefer: Option<Side>,
    pub dry_run: bool,
}

pub enum Update {
    Current,
    /// `kept_changes` says that local changes were merged in.
    Updated {
        diff: String,
        kept_changes: bool,
    },
    /// Nothing was changed. Both diffs start from the files as they were installed.
    Conflict {
        paths: Vec<String>,
        local: String,
        upstream: String,
    },
}

impl Library {
    pub(crate) fn merge_update(
        &self,
        skill: &Skill,
        upstream: &Files,
        source: &str,
        options: UpdateOptions,
    ) -> Result<Update> {
        let (skill, local) = self.load(skill)?;
        let base = self.db.read(|connection| skills::upstream(connection, skill.id))?;
        if *upstream == base {
            return Ok(Update::Current);
        }
        let merged = match merge::merge_files(&base, &local, upstream, options.prefer) {
            Ok(merged) => merged,
            Err(paths) => {
                return Ok(Update::Conflict { paths, local: base.diff(&local), upstream: base.diff(upstream) });
            }
        };
        let update = Update::Updated { diff: local.diff(&merged), kept_changes: merged != *upstream };
        if !options.dry_run {
            let state = if skill.state == State::Quarantined { State::Trial } else { skill.state };
            let change = Change::from_upstream(merged, format!("updated from {source}"), state);
            self.commit(&skill, skill.revision, &change)?;
            self.set_upstream(&skill, source, upstream)?;
        }
        Ok(update)
    }

    /// Remembers the files as they came, as the base of the next merge.
    pub(crate) fn set_upstream(&self, skill: &Skill, source: &str, files: &Files) -> Result<()> {
        self.db.write(|transaction| skills::set_upstream(transaction, skill.id, source, files))
    }
}
