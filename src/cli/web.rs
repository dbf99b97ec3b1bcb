use std::process::ExitCode;

use anyhow::Result;

use super::Global;

#[derive(clap::Args)]
pub struct Arguments {}

pub async fn run(_arguments: Arguments, _global: Global) -> Result<ExitCode> {
    anyhow::bail!("not written yet")
}
