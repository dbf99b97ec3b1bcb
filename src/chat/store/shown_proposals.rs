//! The table `shown_proposals`: the codes of the waiting proposals that the owner has been shown in a chat.

use anyhow::Result;
use habitus_store::Db;

/// Forgets all but these.
pub fn retain(db: &Db, codes: &[String]) -> Result<()> {
    let sql = "DELETE FROM shown_proposals WHERE code NOT IN (SELECT value FROM json_each(?))";
    db.write(|transaction| Ok(transaction.execute(sql, [serde_json::json!(codes)]).map(drop)?))
}

/// False if it was shown before.
pub fn insert(db: &Db, code: &str) -> Result<bool> {
    db.write(|transaction| Ok(transaction.execute("INSERT OR IGNORE INTO shown_proposals VALUES (?)", [code])? > 0))
}
