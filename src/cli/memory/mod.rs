//! `memory`, `search` and `index`, and the `session` commands that also concern the index.

mod facts;
mod search;
mod sessions;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

pub use self::sessions::SessionCommand;
use super::Global;

#[derive(Subcommand)]
pub enum Command {
    /// Show and change what the agent remembers
    Memory(facts::Arguments),
    /// Search past sessions and memory
    Search(search::Arguments),
    /// Bring the search index up to date
    Index {
        /// Build it again from the journal
        #[arg(long)]
        rebuild: bool,
    },
}

pub(super) async fn run(command: Command, global: Global) -> Result<ExitCode> {
    match command {
        Command::Memory(arguments) => facts::run(arguments, global).await,
        Command::Search(arguments) => search::search(&arguments, global),
        Command::Index { rebuild } => search::index(rebuild, global),
    }
}

pub(super) async fn run_session(command: SessionCommand, global: Global) -> Result<ExitCode> {
    sessions::run(command, global)
}

fn person(name: &str) -> Result<String, &'static str> {
    let fits = (1..=200).contains(&name.trim().len()) && !name.contains(char::is_control);
    fits.then(|| name.trim().to_owned()).ok_or("a person's name is 1 to 200 bytes on one line")
}

fn count(number: usize, one: &str) -> String {
    match number {
        1 => format!("1 {one}"),
        number => format!("{number} {one}s"),
    }
}
