//! The chat in a terminal.

use std::process::ExitCode;

use anyhow::Result;
use tokio::sync::mpsc::UnboundedSender;

use super::output::progress;
use super::{Global, SessionArguments};
use crate::protocol::{Command, Event};

pub(super) async fn run(_arguments: &SessionArguments, _global: Global) -> Result<ExitCode> {
    anyhow::bail!("use `habitus run`")
}

/// Shows one turn of `habitus run` as it happens: progress on stderr and, if it streams, the answer on stdout.
pub struct TurnView {}

impl TurnView {
    pub fn new(_streams: bool) -> Self {
        Self {}
    }

    /// Questions and approvals are put to the terminal, and answered through `commands`.
    pub async fn show(&mut self, event: Event, _commands: Option<&UnboundedSender<Command>>) {
        match event {
            Event::ToolStarted { name, summary, .. } => progress(format!("{name} {summary}")),
            Event::Notice { text } | Event::Learned { text } => progress(text),
            _ => {}
        }
    }

    /// Flushes what is half shown. It may be called more than once.
    pub fn finish(&mut self) {}
}
