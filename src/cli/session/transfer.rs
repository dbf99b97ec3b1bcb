//! `session import|export`.

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use habitus_memory::journal::Session;
use habitus_memory::transfer::{self, BadLine, Imported, Importer};

use crate::batch::export::{self, Format};
use crate::cli::Global;
use crate::cli::memory::count;
use crate::cli::output::progress;
use crate::home::OpenHome;
use crate::tools::memory;
use crate::workers::Outcome;

pub fn import(home: &OpenHome, path: &Path, person: &str, global: Global) -> Result<ExitCode> {
    let file = transfer::lines::open(path, &home.config.paths)?;
    let _lock = transfer::lock_imports(&home.config.paths)?;
    let zone = home.config.settings.time_zone();
    let importer = Importer { db: &home.db, secrets: &home.config.secrets, zone, person };
    let imported = match importer.import(&file) {
        Ok(imported) => imported,
        Err(error) if error.is::<BadLine>() => bail!("{}, {error}. Nothing was imported", path.display()),
        Err(error) => return Err(error.context("the import stopped part-way; run it again to add the rest")),
    };
    if let Err(error) = memory::search_index(home).update() {
        progress(format!("The messages are imported, but not yet indexed: {error:#}"));
    }
    global.output().print(&imported, || describe(&imported))
}

fn describe(imported: &Imported) -> String {
    let messages = count(imported.messages as usize, "message");
    let sessions = count(imported.sessions as usize, "session");
    let mut text = format!("Imported {messages} in {sessions}.");
    if imported.skipped > 0 {
        text += &format!(" Skipped {} already here.", imported.skipped);
    }
    text
}

/// Prints each lineage once. If `outcomes` names any, only those with one of them.
pub fn export(home: &OpenHome, sessions: &[Session], format: Option<Format>, outcomes: &[Outcome]) -> Result<ExitCode> {
    let mut lineages_seen = HashSet::new();
    super::print_lines(|mut out| {
        for session in sessions {
            let is_new = lineages_seen.insert(session.lineage);
            let is_wanted = is_new && (outcomes.is_empty() || outcomes.contains(&export::outcome_of(home, session)?));
            if !is_wanted {
                continue;
            }
            match format {
                Some(format) => export::session(home, session, format, out)?,
                None => transfer::export(&home.journal, session, &mut out)?,
            }
        }
        Ok(())
    })
}
