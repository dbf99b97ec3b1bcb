//! Writing sessions as the JSON lines that import reads.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use crate::journal::Session;
use crate::{Journal, OWNER};

/// Writes a whole lineage as one, under its first id.
pub fn export(journal: &Journal, session: &Session, out: &mut impl Write) -> Result<()> {
    let first = journal.first_in_lineage(session.lineage)?;
    for (number, entry) in journal.lineage_transcript(session.lineage)?.iter().enumerate() {
        let mut line =
            json!({"session": first.id, "at": entry.at, "role": entry.message.role, "text": entry.message.text});
        // Every line says whose it is, so that no part of a file can be imported as someone else's.
        if first.person != OWNER || first.shared {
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
