//! `usage`: what the models have cost.

use std::num::NonZeroU16;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{BadCall, Global};
use crate::home::OpenHome;
use crate::runtime::services::{sessions, usage};

/// Rows of each table, unless it was asked for by name.
const ROWS_SHOWN: usize = 7;

#[derive(Args)]
pub struct Arguments {
    /// Show one table, in full
    #[arg(long, value_enum)]
    by: Option<By>,
    /// Only the last N days, today included
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    days: Option<u16>,
    /// Only this session, with its subagents and reviews
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum By {
    Purpose,
    Model,
    Day,
    Session,
}

pub(super) fn run(arguments: &Arguments, global: Global) -> Result<ExitCode> {
    let home = OpenHome::open()?;
    let session = arguments.session.as_ref().map(|id| sessions::find(&home.journal, id));
    let session = session.transpose().map_err(BadCall::if_refused)?;
    let days = arguments.days.and_then(NonZeroU16::new);
    let report = usage::report(&home.journal, home.config.now().date(), days, session.as_ref())?;

    let tables = [
        (By::Purpose, "purpose", &report.by_purpose),
        (By::Model, "model", &report.by_model),
        (By::Day, "day", &report.by_day),
        (By::Session, "session", &report.by_session),
    ];
    let mut text = format!("Total: {}\n", report.total);
    for (by, name, table) in tables {
        let mut rows: Vec<_> = table.iter().collect();
        if rows.is_empty() || arguments.by.is_some_and(|wanted| wanted != by) {
            continue;
        }
        match by {
            By::Day => rows.reverse(),
            _ => rows.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.usage.tokens())),
        }
        let shown = &rows[..if arguments.by.is_some() { rows.len() } else { rows.len().min(ROWS_SHOWN) }];
        let width = shown.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        text += &format!("\nBy {name}\n");
        text.extend(shown.iter().map(|(name, totals)| format!("  {name:<width$}  {totals}\n")));
        if shown.len() < rows.len() {
            text += &format!("  … and {} more: --by {name}\n", rows.len() - shown.len());
        }
    }
    global.output().print(&report, || text)
}
