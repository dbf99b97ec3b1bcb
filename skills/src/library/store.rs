//! The content of revisions: each distinct file once, deflated.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};

use crate::{File, Files};

/// Each file's hash, and whether it is executable.
#[derive(Debug, Default, PartialEq)]
pub struct Manifest(pub BTreeMap<String, (String, bool)>);

impl Manifest {
    pub fn of(files: &Files) -> Self {
        let hash = |bytes: &[u8]| {
            let digest = Sha256::digest(bytes);
            digest
                .iter()
                .flat_map(|byte| [byte >> 4, byte & 15])
                .filter_map(|d| char::from_digit(d.into(), 16))
                .collect()
        };
        Self(files.iter().map(|(path, file)| (path.to_owned(), (hash(&file.bytes), file.executable))).collect())
    }

    pub fn parse(json: &str) -> Result<Self> {
        Ok(Self(serde_json::from_str(json)?))
    }

    pub fn json(&self) -> String {
        serde_json::json!(self.0).to_string()
    }

    /// Stores whichever of its files are new.
    pub fn save(&self, connection: &Connection, files: &Files) -> Result<()> {
        for ((hash, _), (_, file)) in self.0.values().zip(files.iter()) {
            if !connection.prepare_cached("SELECT 1 FROM skill_blobs WHERE hash = ?1")?.exists([hash])? {
                let mut packed = DeflateEncoder::new(Vec::new(), Compression::fast());
                packed.write_all(&file.bytes)?;
                let mut insert = connection.prepare_cached("INSERT INTO skill_blobs VALUES (?1, ?2)")?;
                insert.execute(params![hash, packed.finish()?])?;
            }
        }
        Ok(())
    }

    pub fn load(self, connection: &Connection) -> Result<Files> {
        let mut query = connection.prepare_cached("SELECT data FROM skill_blobs WHERE hash = ?1")?;
        let load = |(path, (hash, executable)): (String, (String, bool))| {
            let packed: Vec<u8> = query.query_row([hash], |row| row.get(0))?;
            let mut bytes = Vec::new();
            DeflateDecoder::new(&*packed).read_to_end(&mut bytes).context("a stored revision is damaged")?;
            Ok((path, File { bytes, executable }))
        };
        self.0.into_iter().map(load).collect::<Result<_>>().map(Files)
    }
}
