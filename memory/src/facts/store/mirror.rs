//! What an outside memory server has been sent of the owner's facts, and what it still lacks.

use anyhow::Result;
use rusqlite::{Params, Row, params};

use crate::OWNER;
use crate::facts::{FactId, Facts, Target};

/// One fact on which a server is out of date.
#[derive(Debug)]
pub struct Difference {
    pub fact: FactId,
    pub target: Target,
    /// What the server has, and should not.
    pub to_remove: Option<String>,
    /// What it should have.
    pub to_add: Option<String>,
}

impl Facts {
    /// Removals come first.
    pub fn differences(&self, server: &str) -> Result<Vec<Difference>> {
        let sql = "SELECT id, target, p.text, iif(state = 'removed', NULL, f.text) AS wanted
                   FROM facts f LEFT JOIN provider_facts p ON p.fact = f.id AND server = ?
                   WHERE scope = ? AND p.text IS NOT wanted ORDER BY wanted IS NOT NULL, id";
        self.select_differences(sql, [server, OWNER])
    }

    /// The differences that there would be if these facts were removed, and no others.
    pub fn differences_if_removed(&self, server: &str, facts: &[FactId]) -> Result<Vec<Difference>> {
        let sql = "SELECT id, target, p.text, NULL FROM facts f JOIN provider_facts p ON p.fact = f.id AND server = ?
                   WHERE scope = ? AND id IN (SELECT value FROM json_each(?)) ORDER BY id";
        self.select_differences(sql, [server, OWNER, &serde_json::to_string(facts)?])
    }

    fn select_differences(&self, sql: &str, values: impl Params) -> Result<Vec<Difference>> {
        let read = |row: &Row| {
            Ok(Difference { fact: row.get(0)?, target: row.get(1)?, to_remove: row.get(2)?, to_add: row.get(3)? })
        };
        self.db.read(|connection| {
            let mut query = connection.prepare_cached(sql)?;
            Ok(query.query_map(values, read)?.collect::<Result<_, _>>()?)
        })
    }

    /// Notes the text that the server now has for a fact, or that it has none.
    pub fn record_sent(&self, server: &str, fact: FactId, text: Option<&str>) -> Result<()> {
        self.db.write(|transaction| {
            transaction.execute("DELETE FROM provider_facts WHERE fact = ? AND server = ?", params![fact, server])?;
            if let Some(text) = text {
                // The fact may have been forgotten while it was being sent.
                let sql = "INSERT INTO provider_facts SELECT id, ?2, ?3 FROM facts WHERE id = ?1";
                transaction.execute(sql, params![fact, server, text])?;
            }
            Ok(())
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
