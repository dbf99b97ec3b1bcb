//! `acp`.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::SessionArguments;
use super::output::progress;
use crate::remote::Place;

#[derive(clap::Args)]
pub struct Arguments {
    /// Use this model: NAME or PROVIDER:NAME
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// Do not review this work for skills and memories
    #[arg(long)]
    no_learn: bool,
    /// Approve whatever the agent asks to do beyond its sandbox
    #[arg(short, long)]
    yes: bool,
    /// Work in this folder, whichever the editor has open
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<PathBuf>,
}

pub async fn run(Arguments { model, no_learn, yes, workdir }: Arguments, place: Place) -> Result<ExitCode> {
    let is_fixed = workdir.is_some();
    let arguments = SessionArguments { model, no_learn, yes, workdir, ..SessionArguments::default() };
    let mut template = arguments.options(&place, "acp", true).await?;
    if !is_fixed {
        template.workdir.clear();
    }
    if stdin().is_terminal() {
        progress("This command is for an editor to start. It is waiting for the Agent Client Protocol on stdin.");
    }
    crate::acp::serve(place, template).await.map(|()| ExitCode::SUCCESS)
}
