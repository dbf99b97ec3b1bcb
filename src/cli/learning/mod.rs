//! `review` and `curator`.

mod review;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;

use super::Global;
use crate::learning::{Curator, SweepMode};

#[derive(Subcommand)]
pub enum Command {
    /// Show the changes to skills and memory that wait for you, and decide on them
    Review {
        #[command(subcommand)]
        decision: Option<review::Decision>,
    },
    /// Look after the library of skills
    #[command(subcommand)]
    Curator(CuratorCommand),
}

#[derive(Subcommand)]
pub enum CuratorCommand {
    /// Rest the skills that go unused, and merge near copies
    Run {
        /// Only say what would be done; call no model
        #[arg(long)]
        dry_run: bool,
    },
}

pub(super) async fn run(command: Command, global: Global) -> Result<ExitCode> {
    match command {
        Command::Review { decision } => review::run(decision, global),
        Command::Curator(CuratorCommand::Run { dry_run }) => {
            let host = global.host()?;
            let mode = if dry_run { SweepMode::DryRun } else { SweepMode::ByHand };
            let report = Curator::new(&host.home, None).sweep(&host.meter, mode).await?;
            let report = report.context("another process is sweeping; try again when it has finished")?;
            global.output().print(&report, || report.to_string())
        }
    }
}
