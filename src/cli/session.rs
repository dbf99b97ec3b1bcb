//! `session list|show`.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use habitus_config::clip;
use habitus_memory::Role;
use habitus_memory::journal::{Entry, Session, Turn};
use serde_json::{Value, json};

use super::{BadCall, Global, memory};
use crate::home::OpenHome;

#[derive(Subcommand)]
pub enum Command {
    /// List sessions, newest first
    List {
        /// Show at most N [default: 50, or all with --json]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        /// Include subagents and reviews
        #[arg(long)]
        all: bool,
    },
    /// Print a session
    Show {
        /// Its id, or the start of it; by default, the latest
        id: Option<String>,
        /// Show each step's time, tokens and cost
        #[arg(long)]
        trace: bool,
    },
    #[command(flatten)]
    Stored(memory::SessionCommand),
}

pub(super) async fn run(command: Command, global: Global) -> Result<ExitCode> {
    match command {
        Command::Stored(command) => memory::run_session(command, global).await,
        Command::List { limit, all } => {
            let home = OpenHome::open()?;
            let sessions =
                home.journal.recent_sessions(None, all, limit.unwrap_or(if global.json { u32::MAX } else { 50 }))?;
            let line = |session: &Session| {
                format!("{}  {}  {}\n", session.id, home.config.local_time(session.updated), session.title)
            };
            global.output().print(&sessions, || match sessions.is_empty() {
                true => "No sessions yet. Start one with `habitus`.".to_owned(),
                false => sessions.iter().map(line).collect(),
            })
        }
        Command::Show { id, trace } => {
            let home = OpenHome::open()?;
            let session = match id {
                Some(id) => home.journal.find_session(&id).map_err(BadCall::new)?,
                None => home
                    .journal
                    .recent_sessions(None, false, 1)?
                    .pop()
                    .ok_or_else(|| BadCall::new("there are no sessions yet"))?,
            };
            show(&home, &session, trace, global)
        }
    }
}

/// Streams an export to stdout. A reader that has left, such as `head`, is no error.
pub(super) fn print_lines(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(error) if error.downcast_ref::<io::Error>().is_none_or(|it| it.kind() != ErrorKind::BrokenPipe) => {
            Err(error)
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn show(home: &OpenHome, session: &Session, trace: bool, global: Global) -> Result<ExitCode> {
    let entries = home.journal.transcript(session)?;
    let mut report = json!(session);
    report["messages"] = entries.iter().map(entry_json).collect();
    let mut text = format!(
        "{}  {}\n{}, in {}\n",
        session.id,
        session.title,
        home.config.local_time(session.created),
        session.workdir.display()
    );
    text.extend(session.parent.iter().map(|parent| format!("From session {parent}\n")));
    let newest = home.journal.newest_in_lineage(session.lineage)?;
    if newest.key != session.key {
        report["continued_in"] = json!(newest.id);
        text += &format!("Summarised, and continued in {}\n", newest.id);
    }
    if trace {
        let mut turns = Vec::new();
        for (number, turn) in home.journal.turns(session)?.iter().enumerate() {
            let (traced, lines) = trace_turn(home, session, turn)?;
            text += &format!("\nTurn {}  {lines}", number + 1);
            turns.push(traced);
        }
        report["turns"] = turns.into();
        report["prompt"] = json!(home.journal.prompt(session)?);
    } else {
        text.extend(entries.iter().map(entry_text));
    }
    global.output().print(&report, || text)
}

fn entry_json(entry: &Entry) -> Value {
    let mut shown = json!({"role": entry.message.role, "text": entry.message.text, "at": entry.at, "turn": entry.turn, "undone": entry.undone});
    if let (Some(shown), Value::Object(details)) = (shown.as_object_mut(), json!(entry.message)) {
        shown.extend(details);
    }
    shown
}

fn entry_text(entry: &Entry) -> String {
    let message = &entry.message;
    let undone = if entry.undone { " (undone)" } else { "" };
    let said = match message.role {
        Role::Tool => format!("    {} {}\n", if message.failed { "✗" } else { "→" }, clip::line(&message.text, 160)),
        _ if message.text.is_empty() => String::new(),
        role => format!("\n{}{undone}: {}\n", role.name(), message.text),
    };
    let calls = message.calls.iter().map(|call| format!("  {} {}\n", call.name, clip::line(&call.arguments, 160)));
    said + &calls.collect::<String>()
}

/// One turn's model calls and the runtime's notes, as JSON and as a timeline.
fn trace_turn(home: &OpenHome, session: &Session, turn: &Turn) -> Result<(Value, String)> {
    let calls = home.journal.calls_of_turn(session, turn.id)?;
    let notes = home.journal.notes(turn.id)?;
    let steps = calls.iter().map(|call| {
        (call.at, format!("{:<11}{:>7} ms  {}  {}", call.purpose, call.ms, call.charge.model, call.charge.usage))
    });
    let noted = notes.iter().map(|note| match (note.kind.as_str(), &note.data) {
        ("tool", data) => {
            let failed = if data["failed"] == true { " (failed)" } else { "" };
            (
                note.at,
                format!(
                    "  tool     {:>7} ms  {}{failed}",
                    data["ms"].to_string(),
                    data["name"].as_str().unwrap_or_default()
                ),
            )
        }
        (kind, data) => (note.at, format!("  {kind}  {data}")),
    });
    let mut timeline: Vec<_> = steps.chain(noted).collect();
    timeline.sort_by_key(|(at, _)| *at);

    let mut traced = json!(turn);
    let ending = turn.reason.as_deref().or(traced["exit"].as_str()).unwrap_or("unfinished");
    let mut text =
        format!("{}  {ending}{}\n", home.config.local_time(turn.started), if turn.undone { " (undone)" } else { "" });
    for (at, line) in timeline {
        text += &format!("  {:>7.2}s  {line}\n", at.duration_since(turn.started).as_secs_f64());
    }
    traced["steps"] = json!(calls);
    traced["notes"] = json!(notes);
    Ok((traced, text))
}
