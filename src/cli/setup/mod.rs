//! `setup`, `doctor` and `completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::Global;

#[derive(Subcommand)]
pub enum Command {}

pub(super) async fn run(command: Command, _global: Global) -> Result<ExitCode> {
    match command {}
}
