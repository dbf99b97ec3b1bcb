//! Messages that were accepted and wait for their turn.

use anyhow::Result;
use rusqlite::{Connection, params};

use super::{Journal, LineageId};

pub(super) fn remove(connection: &Connection, receipt: i64) -> Result<()> {
    Ok(connection.prepare_cached("DELETE FROM inbox WHERE id = ?")?.execute([receipt]).map(drop)?)
}

impl Journal {
    /// Puts a message on the disk and gives its receipt; `None` if `most` already wait in this lineage.
    pub fn accept(&self, lineage: LineageId, input: &str, most: u32) -> Result<Option<i64>> {
        self.db.write_synced(|transaction| {
            let sql =
                "INSERT INTO inbox (root, input) SELECT ?1, ?2 WHERE (SELECT count(*) FROM inbox WHERE root = ?1) < ?3";
            let added = transaction.prepare_cached(sql)?.execute(params![lineage, input, most])?;
            Ok((added > 0).then(|| transaction.last_insert_rowid()))
        })
    }

    /// Receipts and messages, oldest first.
    pub fn waiting(&self, lineage: LineageId) -> Result<Vec<(i64, String)>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT id, input FROM inbox WHERE root = ? ORDER BY id")?;
            Ok(query.query_map([lineage], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })
    }

    /// Drops a message that was stopped or refused.
    pub fn withdraw(&self, receipt: i64) -> Result<()> {
        self.db.write(|transaction| remove(transaction, receipt))
    }
}
