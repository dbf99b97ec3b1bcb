//! `usage`: what the models have cost.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use habitus_memory::journal::{Grouping, SpendingFilter};
use jiff::ToSpan;
use serde_json::{Value, json};

use super::{BadCall, Global};
use crate::home::OpenHome;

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

const TABLES: [(By, &str, Grouping); 4] = [
    (By::Purpose, "purpose", Grouping::Purpose),
    (By::Model, "model", Grouping::Model),
    (By::Day, "day", Grouping::Day),
    (By::Session, "session", Grouping::Session),
];

pub(super) fn run(arguments: &Arguments, global: Global) -> Result<ExitCode> {
    let home = OpenHome::open()?;
    let session =
        arguments.session.as_ref().map(|id| home.journal.find_session(id)).transpose().map_err(BadCall::new)?;
    let since =
        arguments.days.map(|days| home.config.now().date().saturating_sub(i32::from(days - 1).days()).to_string());
    let filter = SpendingFilter { since: since.unwrap_or_default(), lineage: session.map(|session| session.lineage) };

    let total = home.journal.total_spending(&filter)?;
    let mut report = json!(total);
    let mut text = format!("Total: {total}\n");
    for (by, name, grouping) in TABLES {
        let mut rows = home.journal.spending(&filter, grouping)?;
        report[format!("by_{name}")] = Value::from_iter(rows.iter().map(|(name, totals)| (name, json!(totals))));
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
