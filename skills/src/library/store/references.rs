//! The table `skill_references`: what depends on a skill, such as `job:weekly-report`.

use anyhow::Result;
use rusqlite::{Connection, params};

use crate::ids::SkillId;

pub fn insert(connection: &Connection, skill: SkillId, holder: &str) -> Result<()> {
    connection.execute("INSERT OR IGNORE INTO skill_references VALUES (?1, ?2)", params![skill, holder])?;
    Ok(())
}

pub fn delete_all_of(connection: &Connection, holder: &str) -> Result<()> {
    connection.execute("DELETE FROM skill_references WHERE holder = ?1", [holder])?;
    Ok(())
}

pub fn move_all(connection: &Connection, from: SkillId, to: SkillId) -> Result<()> {
    connection.execute("UPDATE OR REPLACE skill_references SET skill = ?2 WHERE skill = ?1", [from, to])?;
    Ok(())
}

pub fn holders(connection: &Connection, skill: SkillId) -> Result<Vec<String>> {
    let mut query = connection.prepare_cached("SELECT holder FROM skill_references WHERE skill = ?1")?;
    Ok(query.query_map([skill], |row| row.get(0))?.collect::<Result<_, _>>()?)
}
