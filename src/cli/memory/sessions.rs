//! `session import|export|delete`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use habitus_config::atomic::Lock;
use habitus_memory::journal::Session;
use habitus_memory::search::Search;
use habitus_memory::transfer::{self, BadLine, Importer};
use habitus_memory::{OWNER, erase};
use serde_json::json;

use super::{count, person};
use crate::cli::output::progress;
use crate::cli::{BadCall, Global};
use crate::home::OpenHome;
use crate::tools::memory;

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
    /// Print sessions as the JSON lines that `import` reads
    Export {
        /// By default, every conversation and job
        ids: Vec<String>,
        /// Only this person's
        #[arg(long, value_name = "NAME", value_parser = person, conflicts_with = "ids")]
        person: Option<String>,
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
        SessionCommand::Export { ids, person } if ids.is_empty() => {
            let mut sessions = home.journal.recent_sessions(person.as_deref(), false, u32::MAX)?;
            sessions.sort_by_key(|session| session.root);
            export(&home, &sessions)
        }
        SessionCommand::Export { ids, .. } => export(&home, &named(&ids)?),
        SessionCommand::Delete { ids } => {
            let deleted = erase::delete_sessions(&memory::facts(&home), &named(&ids)?)?;
            global
                .output()
                .print(&json!({"deleted": deleted}), || format!("Deleted {}.", count(deleted.len(), "session")))
        }
    }
}

/// The input is read twice, so a pipe is first copied to a file with no name.
fn open_input(home: &OpenHome, path: &Path) -> Result<File> {
    let mut source: Box<dyn io::Read> = if path == Path::new("-") {
        Box::new(io::stdin().lock())
    } else {
        ensure!(!path.is_dir(), "it is a folder");
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            return Ok(file);
        }
        Box::new(file)
    };
    let mut copy = tempfile::tempfile_in(home.paths.root())?;
    io::copy(&mut source, &mut copy)?;
    Ok(copy)
}

fn import(home: &OpenHome, path: &Path, person: &str, global: Global) -> Result<ExitCode> {
    let file = open_input(home, path).with_context(|| format!("cannot read {}", path.display()))?;
    let _lock = Lock::acquire(&home.paths.locks().join("import.lock"))?;
    let importer = Importer { db: &home.db, secrets: &home.secrets, zone: home.settings.time_zone(), person };
    let imported = importer.import(&file).map_err(|error| match error.is::<BadLine>() {
        true => anyhow::anyhow!("{}, {error}. Nothing was imported", path.display()),
        false => error.context("the import stopped part-way; run it again to add the rest"),
    })?;
    if let Err(error) = Search::new(&home.paths, &home.db).update(false) {
        progress(format!("The messages are imported, but not yet indexed: {error:#}"));
    }
    global.output().print(&imported, || {
        let skipped =
            if imported.skipped > 0 { format!(" Skipped {} already here.", imported.skipped) } else { String::new() };
        let (messages, sessions) =
            (count(imported.messages as usize, "message"), count(imported.sessions as usize, "session"));
        format!("Imported {messages} in {sessions}.{skipped}")
    })
}

fn export(home: &OpenHome, sessions: &[Session]) -> Result<ExitCode> {
    let (mut out, mut done) = (BufWriter::new(io::stdout().lock()), HashSet::new());
    let mut lines = sessions.iter().filter(|session| done.insert(session.root));
    let written =
        lines.try_for_each(|session| transfer::export(&home.db, session, &mut out)).and_then(|()| Ok(out.flush()?));
    match written {
        Err(error)
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
