//! What the models have cost.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use anyhow::Result;
use habitus_memory::Journal;
use habitus_memory::journal::{Grouping, Session, SpendingFilter, Totals};
use jiff::ToSpan;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct UsageReport {
    #[serde(flatten)]
    pub total: Totals,
    pub by_purpose: BTreeMap<String, Totals>,
    pub by_model: BTreeMap<String, Totals>,
    pub by_day: BTreeMap<String, Totals>,
    pub by_session: BTreeMap<String, Totals>,
}

/// `days` includes today. A session counts with its subagents and reviews.
pub fn report(
    journal: &Journal,
    today: Date,
    days: Option<NonZeroU16>,
    session: Option<&Session>,
) -> Result<UsageReport> {
    let filter = SpendingFilter {
        since: days.map(|days| first_day(today, days).to_string()).unwrap_or_default(),
        lineage: session.map(|session| session.lineage),
    };
    let table = |grouping| journal.spending(&filter, grouping).map(BTreeMap::from_iter);
    Ok(UsageReport {
        total: journal.total_spending(&filter)?,
        by_purpose: table(Grouping::Purpose)?,
        by_model: table(Grouping::Model)?,
        by_day: table(Grouping::Day)?,
        by_session: table(Grouping::Session)?,
    })
}

/// The first of so many days that end today.
pub(super) fn first_day(today: Date, days: NonZeroU16) -> Date {
    today.saturating_sub(i32::from(days.get() - 1).days())
}
