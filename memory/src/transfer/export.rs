//! Writing sessions as the JSON lines that import reads.

use std::io::Write;

use anyhow::Result;
use habitus_store::Db;
use serde_json::json;

use crate::journal::{Entry, Session};
use crate::{Journal, Role};

/// What was said in the line that starts at `first`, without the summaries and copies that join its sessions.
pub(super) fn entries(db: &Db, first: &Session) -> Result<Vec<Entry>> {
    let mut entries = db.read(|connection| {
        let mut query = connection.prepare_cached(
            "SELECT * FROM messages WHERE session IN (SELECT key FROM sessions WHERE key = ?1 OR root = ?1)
             AND NOT copied ORDER BY id",
        )?;
        query.query_and_then([first.key], Entry::from_row)?.collect::<Result<Vec<_>>>()
    })?;
    entries.retain(|entry| entry.session == first.key || entry.turn.is_some() || entry.message.role != Role::Note);
    Ok(entries)
}

/// Writes a whole lineage as one, under its first id.
pub fn export(db: &Db, session: &Session, out: &mut impl Write) -> Result<()> {
    let first = Journal::new(db.clone()).first_in_lineage(session.lineage)?;
    for (number, entry) in entries(db, &first)?.iter().enumerate() {
        let mut line =
            json!({"session": first.id, "at": entry.at, "role": entry.message.role, "text": entry.message.text});
        // Every line says whose it is, so that no part of a file can be imported as someone else's.
        if first.person != crate::OWNER || first.shared {
            line["person"] = json!(first.person);
            line["shared"] = json!(first.shared);
        }
        if number == 0 {
            line["title"] = json!(first.title);
            line["kind"] = json!(first.kind);
            line["source"] = json!(first.source);
            if let Some(parent) = &first.parent {
                line["parent"] = json!(parent);
            }
        }
        if entry.undone {
            line["undone"] = json!(true);
        }
        let details = json!(entry.message);
        if details != json!({}) {
            line["details"] = details;
        }
        writeln!(out, "{line}")?;
    }
    Ok(())
}
