//! A skill's state, its pin, and what depends on it.

use anyhow::{Result, ensure};
use habitus_config::{clip, clock};
use rusqlite::{Connection, params};

use super::{Library, Skill, SkillId, State};

impl Library {
    /// `Active` also marks the current revision as good, and `Quarantined` as not good.
    pub fn set_state(&self, skill: &Skill, state: State, reason: &str) -> Result<()> {
        self.db.write(|transaction| set_state(transaction, skill.id, state, reason))
    }

    /// Offers a skill again: as active if its revision was proven, else on trial.
    pub fn revive(&self, skill: &Skill, reason: &str) -> Result<State> {
        let state = if self.revision(skill.revision)?.good { State::Active } else { State::Trial };
        self.set_state(skill, state, reason)?;
        Ok(state)
    }

    pub fn set_pinned(&self, skill: &Skill, pinned: bool) -> Result<()> {
        self.execute("UPDATE skills SET pinned = ?2 WHERE id = ?1", params![skill.id, pinned])
    }

    /// Archives `absorbed`. Its name, its references and the wordings that led to it now lead to `into`.
    pub fn merge_into(&self, absorbed: &Skill, into: &Skill) -> Result<()> {
        let target = self.successor(self.by_id(into.id)?)?.map(|skill| skill.id);
        ensure!(absorbed.id != into.id && target == Some(into.id), "{} cannot take in {}", into.name, absorbed.name);
        self.db.write(|transaction| {
            set_state(transaction, absorbed.id, State::Archived, &format!("merged into {}", into.name))?;
            let pair = [absorbed.id, into.id];
            transaction.execute("UPDATE skills SET merged_into = ?2 WHERE id = ?1", pair)?;
            transaction.execute("UPDATE OR REPLACE skill_references SET skill = ?2 WHERE skill = ?1", pair)?;
            Ok(())
        })
    }

    /// Records that `holder`, such as `job:weekly-report`, depends on the skill.
    pub fn hold(&self, skill: &Skill, holder: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO skill_references VALUES (?1, ?2)", params![skill.id, holder])
    }

    /// Drops every reference of this holder.
    pub fn release(&self, holder: &str) -> Result<()> {
        self.execute("DELETE FROM skill_references WHERE holder = ?1", [holder])
    }

    pub fn holders(&self, skill: &Skill) -> Result<Vec<String>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT holder FROM skill_references WHERE skill = ?1")?;
            Ok(query.query_map([skill.id], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    pub(super) fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<()> {
        self.db.write(|transaction| Ok(transaction.execute(sql, values).map(drop)?))
    }
}

pub(super) fn set_state(connection: &Connection, id: SkillId, state: State, reason: &str) -> Result<()> {
    connection.execute(
        "UPDATE skills SET state = ?2, state_reason = ?3, state_since = ?4,
                           merged_into = iif(?2 = 'archived', merged_into, NULL) WHERE id = ?1",
        params![id, state, clip::line(reason, 300), clock::now_ms()],
    )?;
    if matches!(state, State::Active | State::Quarantined) {
        connection.execute(
            "UPDATE skill_revisions SET good = ?2 WHERE id = (SELECT revision FROM skills WHERE id = ?1)",
            params![id, state == State::Active],
        )?;
    }
    Ok(())
}
