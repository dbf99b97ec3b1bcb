//! What an outside memory server has been sent of the owner's facts, and what it still lacks.

use anyhow::Result;
use rusqlite::params;

use super::{Facts, Target};
use crate::OWNER;

#[derive(Debug)]
pub struct Difference {
    pub fact: i64,
    pub target: Target,
    /// What the server has, and should not.
    pub sent: Option<String>,
    /// What it should have.
    pub text: Option<String>,
}

impl Facts {
    /// With `withdrawn`, the differences that there would be if those facts were removed, and no others.
    pub fn differences(&self, server: &str, withdrawn: Option<&[i64]>) -> Result<Vec<Difference>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT id, target, p.text, iif(state = 'removed' OR ?3 IS NOT NULL, NULL, f.text) AS wanted
                 FROM facts f LEFT JOIN provider_facts p ON p.fact = f.id AND server = ?1
                 WHERE scope = ?2 AND p.text IS NOT wanted AND (?3 IS NULL OR id IN (SELECT value FROM json_each(?3)))
                 ORDER BY wanted IS NOT NULL, id",
            )?;
            let ids = withdrawn.map(serde_json::to_string).transpose()?;
            let rows = query.query_map(params![server, OWNER, ids], |row| {
                Ok(Difference { fact: row.get(0)?, target: row.get(1)?, sent: row.get(2)?, text: row.get(3)? })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    pub fn record_sent(&self, server: &str, fact: i64, text: Option<&str>) -> Result<()> {
        self.db.write(|transaction| {
            transaction.execute("DELETE FROM provider_facts WHERE fact = ? AND server = ?", params![fact, server])?;
            let sql = "INSERT INTO provider_facts SELECT id, ?2, ?3 FROM facts WHERE id = ?1 AND ?3 IS NOT NULL";
            Ok(transaction.execute(sql, params![fact, server, text]).map(drop)?)
        })
    }

    /// Every text that the server has from us.
    pub fn sent_to(&self, server: &str) -> Result<Vec<String>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT text FROM provider_facts WHERE server = ?")?;
            Ok(query.query_map([server], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }
}
