//! `memory`, `search` and `index`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::Global;

#[derive(Subcommand)]
pub enum Command {}

pub(super) async fn run(command: Command, _global: Global) -> Result<ExitCode> {
    match command {}
}

/// The `session` commands that also concern the index.
#[derive(Subcommand)]
pub enum SessionCommand {}

pub(super) async fn run_session(command: SessionCommand, _global: Global) -> Result<ExitCode> {
    match command {}
}
