//! `session import|export|delete`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use habitus_config::atomic::Lock;
use habitus_memory::journal::Session;
use habitus_memory::search::Search;
use habitus_memory::transfer::{self, BadLine, Importer};
use habitus_memory::{OWNER, erase};
use serde_json::json;

use super::{count, person};
use crate::batch::export::{self, Format};
use crate::cli::output::progress;
use crate::cli::{BadCall, Global, session};
use crate::home::OpenHome;
use crate::tools::memory;
use crate::workers::Outcome;

#[derive(Subcommand)]
pub enum SessionCommand {
    /// Add sessions from JSON lines: {session, at, role, text}
    Import {
        /// The file, or - for standard input
        file: PathBuf,
        /// Whose the sessions are, unless a line says
        #[arg(long, value_name = "NAME", default_value = OWNER, value_parser = person)]
        person: String,
    },
    /// Print sessions as the JSON lines that `import` reads, or as trajectories
    Export {
        /// By default, every conversation and job
        ids: Vec<String>,
        /// Only this person's
        #[arg(long, value_name = "NAME", value_parser = person, conflicts_with = "ids")]
        person: Option<String>,
        /// One trajectory a line, with secrets masked
        #[arg(long, ignore_case = true)]
        format: Option<Format>,
        /// Only those with this outcome: success, failure or unknown (repeatable)
        #[arg(long, value_delimiter = ',', hide_possible_values = true, ignore_case = true)]
        outcome: Vec<Outcome>,
    },
    /// Delete sessions for good, with their subagents, reviews and files
    Delete {
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

pub fn run(command: SessionCommand, global: Global) -> Result<ExitCode> {
    let home = OpenHome::open()?;
    let named = |ids: &[String]| -> Result<Vec<Session>> {
        let find = |id: &String| match id.is_empty() {
            true => Err(BadCall::new("a session's id cannot be empty")),
            false => home.journal.find_session(id).map_err(BadCall::new),
        };
        ids.iter().map(find).collect()
    };
    match command {
        SessionCommand::Import { file, person } => import(&home, &file, &person, global),
        SessionCommand::Export { ids, person, format, outcome } if ids.is_empty() => {
            let mut sessions = home.journal.recent_sessions(person.as_deref(), false, u32::MAX)?;
            sessions.sort_by_key(|session| session.lineage);
            export(&home, &sessions, format, &outcome)
        }
        SessionCommand::Export { ids, format, outcome, .. } => export(&home, &named(&ids)?, format, &outcome),
        SessionCommand::Delete { ids } => {
            let deleted = erase::delete_sessions(&memory::facts(&home), &named(&ids)?)?;
            global
                .output()
                .print(&json!({"deleted": deleted}), || format!("Deleted {}.", count(deleted.len(), "session")))
        }
    }
}

fn import(home: &OpenHome, path: &Path, person: &str, global: Global) -> Result<ExitCode> {
    let file = transfer::lines::open(path, &home.config.paths)?;
    let _lock = Lock::acquire(&home.config.paths.locks().join("import.lock"))?;
    let importer =
        Importer { db: &home.db, secrets: &home.config.secrets, zone: home.config.settings.time_zone(), person };
    let imported = importer.import(&file).map_err(|error| match error.is::<BadLine>() {
        true => anyhow::anyhow!("{}, {error}. Nothing was imported", path.display()),
        false => error.context("the import stopped part-way; run it again to add the rest"),
    })?;
    if let Err(error) = Search::new(&home.config.paths, &home.db).update(false) {
        progress(format!("The messages are imported, but not yet indexed: {error:#}"));
    }
    global.output().print(&imported, || {
        let skipped =
            if imported.skipped > 0 { format!(" Skipped {} already here.", imported.skipped) } else { String::new() };
        let messages = count(imported.messages as usize, "message");
        let sessions = count(imported.sessions as usize, "session");
        format!("Imported {messages} in {sessions}.{skipped}")
    })
}

fn export(home: &OpenHome, sessions: &[Session], format: Option<Format>, outcomes: &[Outcome]) -> Result<ExitCode> {
    let mut done = HashSet::new();
    session::print_lines(|mut out| {
        for session in sessions.iter().filter(|session| done.insert(session.lineage)) {
            match format {
                _ if !outcomes.is_empty() && !outcomes.contains(&export::outcome_of(home, session)?) => {}
                Some(format) => export::session(home, session, format, out)?,
                None => transfer::export(&home.db, session, &mut out)?,
            }
        }
        Ok(())
    })
}
