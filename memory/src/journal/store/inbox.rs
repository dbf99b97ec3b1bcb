//! Messages that were accepted and wait for their turn.

use anyhow::Result;
use rusqlite::{Connection, Transaction, params};

use crate::journal::{Journal, LineageId, Receipt};

pub(super) fn remove(connection: &Connection, receipt: Receipt) -> Result<()> {
    Ok(connection.prepare_cached("DELETE FROM inbox WHERE id = ?")?.execute([receipt]).map(drop)?)
}

/// Like [`Journal::accept`] with no limit, for a message that leaves another queue in the same transaction.
pub fn add_to_inbox(transaction: &Transaction, lineage: LineageId, input: &str) -> Result<Receipt> {
    let mut insert = transaction.prepare_cached("INSERT INTO inbox (root, input) VALUES (?, ?)")?;
    Ok(Receipt(insert.insert(params![lineage, input])?))
}

/// Whether any message waits in this lineage. For use within another module's transaction.
pub fn has_waiting(connection: &Connection, lineage: LineageId) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM inbox WHERE root = ?")?.exists([lineage])?)
}

impl Journal {
    /// Puts a message on the disk and gives its receipt; `None` if `most` already wait in this lineage.
    pub fn accept(&self, lineage: LineageId, input: &str, most: u32) -> Result<Option<Receipt>> {
        self.db.write_synced(|transaction| {
            let mut count = transaction.prepare_cached("SELECT count(*) FROM inbox WHERE root = ?")?;
            let waiting: u32 = count.query_row([lineage], |row| row.get(0))?;
            if waiting >= most {
                return Ok(None);
            }
            add_to_inbox(transaction, lineage, input).map(Some)
        })
    }

    /// Receipts and messages, oldest first.
    pub fn waiting(&self, lineage: LineageId) -> Result<Vec<(Receipt, String)>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT id, input FROM inbox WHERE root = ? ORDER BY id")?;
            Ok(query.query_map([lineage], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })
    }

    /// Drops a message that was stopped or refused.
    pub fn withdraw(&self, receipt: Receipt) -> Result<()> {
        self.db.write(|transaction| remove(transaction, receipt))
    }
}
