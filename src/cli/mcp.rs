//! `mcp`.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use anyhow::Result;

use super::Global;
use super::output::progress;
use crate::mcp_server::{self, Allow};

#[derive(clap::Args)]
pub struct Arguments {
    /// Let the other agent do more than read (repeatable)
    #[arg(long, value_enum, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Allow>,
}

pub async fn run(Arguments { allow }: Arguments, global: Global) -> Result<ExitCode> {
    let host = global.host()?;
    if stdin().is_terminal() {
        progress("This command is for another agent to start. It is waiting for the Model Context Protocol on stdin.");
    }
    mcp_server::serve(host, allow).await?;
    Ok(ExitCode::SUCCESS)
}
