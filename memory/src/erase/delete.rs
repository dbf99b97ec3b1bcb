//! `session delete`.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use habitus_config::atomic::Lock;

use crate::Scope;
use crate::facts::Facts;
use crate::journal::Session;

/// Deletes each session's whole line, with its subagents, reviews, files and prompts. Gives the ids that went.
pub fn delete_sessions(facts: &Facts, sessions: &[Session]) -> Result<Vec<String>> {
    let home = &facts.home;
    let db = &facts.db;
    let mut locks = Vec::new();
    for root in sessions.iter().map(|session| session.lineage).collect::<BTreeSet<_>>() {
        let lock = Lock::try_acquire(&home.locks().join(format!("session-{root}")))?;
        locks.push(lock.context("the session is in use; close it, or wait for its turn to end")?);
    }
    let mut folders = Vec::new();
    let deleted = db.write_synced(|transaction| {
        let mut family = transaction.prepare(
            "WITH RECURSIVE family (key, id, shared) AS (
                 SELECT key, id, shared FROM sessions WHERE key = ?1 OR root = ?1
                 UNION SELECT s.key, s.id, s.shared FROM sessions s JOIN family ON s.parent = family.id)
             SELECT * FROM family ORDER BY key DESC",
        )?;
        let mut deleted = Vec::new();
        for session in sessions {
            let members: Vec<(i64, String, bool)> =
                family.query_map([session.lineage], |row| row.try_into())?.collect::<Result<_, _>>()?;
            for (key, id, shared) in members {
                transaction.execute("DELETE FROM sessions WHERE key = ?", [key])?;
                transaction.execute("DELETE FROM fact_proposals WHERE session = ?", [&id])?;
                if shared {
                    // Nothing else can reach a group chat's memory.
                    let scope = Scope::group(transaction, &id)?;
                    for table in ["facts", "fact_changes", "fact_proposals"] {
                        transaction.execute(&format!("DELETE FROM {table} WHERE scope = ?"), [scope.name()])?;
                    }
                    folders.push(scope.folder(home));
                }
                folders.push(home.session_files().join(key.to_string()));
                deleted.push(id);
            }
        }
        transaction.execute(
            "DELETE FROM prompt_parts WHERE id NOT IN (
                 SELECT coalesce(value, 0) FROM sessions, json_each(json_array(tools, stable, context, volatile)))",
            [],
        )?;
        Ok(deleted)
    })?;
    folders.push(super::forget::prompt_cache(home));
    folders.iter().try_for_each(|folder| remove_folder(folder))?;
    super::remove_traces(facts)?;
    Ok(deleted.into_iter().rev().collect())
}

pub(super) fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", folder.display()))
        }
        _ => Ok(()),
    }
}
