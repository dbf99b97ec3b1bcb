//! Five-field crontab expressions, with crontab's meaning.
//!
//! The `cron` crate counts weekdays from 1, and wants both day fields to match. So each field is expanded to a plain
//! list here, and "day of month or day of week" becomes two of its schedules.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::{DateTime, date};
use jiff::tz::Offset;

struct Field {
    name: &'static str,
    first: u32,
    /// Where `*` and open ranges end.
    last: u32,
    /// The highest number that may be written. Sunday may be 7 as well as 0.
    highest: u32,
    value_named: fn(&str) -> Option<u32>,
}

const MINUTE: Field = Field { name: "minute", first: 0, last: 59, highest: 59, value_named: |_| None };
const HOUR: Field = Field { name: "hour", first: 0, last: 23, highest: 23, value_named: |_| None };
const DAY: Field = Field { name: "day of the month", first: 1, last: 31, highest: 31, value_named: |_| None };
const MONTH: Field = Field { name: "month", first: 1, last: 12, highest: 12, value_named: month_named };
const WEEKDAY: Field = Field { name: "day of the week", first: 0, last: 6, highest: 7, value_named: weekday_named };

/// January is 1.
fn month_named(text: &str) -> Option<u32> {
    (1..=12).find(|month| abbreviates(text, date(2000, *month as i8, 1).strftime("%B")))
}

/// Sunday is 0.
pub fn weekday_named(text: &str) -> Option<u32> {
    // 1 January 2023 was a Sunday.
    (0..7).find(|weekday| abbreviates(text, date(2023, 1, 1 + *weekday as i8).strftime("%A")))
}

/// Whether `text`, which is in lower case, is at least the first three letters of `name`.
fn abbreviates(text: &str, name: impl Display) -> bool {
    text.len() >= 3 && name.to_string().to_lowercase().starts_with(text)
}

/// Matches when any of its schedules does.
pub struct Crontab(Vec<cron::Schedule>);

impl Crontab {
    /// `text` is in lower case.
    pub fn parse(text: &str) -> Result<Self> {
        let text = match text {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            other => other,
        };
        let [minute, hour, day, month, weekday] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!(
                "write five crontab fields (`0 9 * * 1-5`), `@daily`, `every 2h`, `every friday 17:00`, `in 20m` or `2027-01-31 09:00`"
            );
        };
        let minutes = comma_separated(MINUTE.expand(minute)?);
        let hours = comma_separated(HOUR.expand(hour)?);
        let months = comma_separated(MONTH.expand(month)?);
        let days = comma_separated(DAY.expand(day)?);
        let weekdays = comma_separated(WEEKDAY.expand(weekday)?.into_iter().map(|day| day % 7 + 1).collect());
        let schedule = |days: &str, weekdays: &str| -> Result<cron::Schedule> {
            Ok(format!("0 {minutes} {hours} {days} {months} {weekdays}").parse()?)
        };
        let is_unrestricted = |field: &str| field.starts_with(['*', '?']);
        if is_unrestricted(day) || is_unrestricted(weekday) {
            Ok(Self(vec![schedule(&days, &weekdays)?]))
        } else {
            Ok(Self(vec![schedule(&days, "*")?, schedule("*", &weekdays)?]))
        }
    }

    /// The next local time that matches. Time zones are the caller's business, so the crate sees only UTC.
    pub fn next_after(&self, after: DateTime) -> Option<DateTime> {
        let after = chrono::DateTime::from_timestamp(Offset::UTC.to_timestamp(after).ok()?.as_second(), 0)?;
        let next = self.0.iter().filter_map(|schedule| schedule.after(&after).next()).min()?;
        Some(Offset::UTC.to_datetime(jiff::Timestamp::from_second(next.timestamp()).ok()?))
    }
}

fn comma_separated(values: BTreeSet<u32>) -> String {
    values.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

impl Field {
    fn expand(&self, text: &str) -> Result<BTreeSet<u32>> {
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            values.extend(self.expand_item(item)?);
        }
        Ok(values)
    }

    /// Such as `*`, `5`, `mon-fri` or `10/15`.
    fn expand_item(&self, item: &str) -> Result<Vec<u32>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step)),
            None => (item, None),
        };
        let (from, to) = if matches!(range, "*" | "?") {
            (self.first, self.last)
        } else if let Some((from, to)) = range.split_once('-') {
            (self.value(from)?, self.value(to)?)
        } else {
            let from = self.value(range)?;
            (from, if step.is_some() { self.last.max(from) } else { from })
        };
        let step = match step.map(str::parse::<usize>) {
            None => 1,
            Some(Ok(step)) if step > 0 => step,
            Some(_) => bail!("the step in `{item}` must be a whole number above 0"),
        };
        if from <= to {
            Ok((from..=to).step_by(step).collect())
        } else {
            // A range such as `fri-mon` or `22-2` goes round the end.
            Ok((from..=self.last).chain(self.first..=to).step_by(step).collect())
        }
    }

    fn value(&self, text: &str) -> Result<u32> {
        let Self { name, first, highest, value_named, .. } = self;
        let value = text.parse().ok().or_else(|| value_named(text));
        let value = value.with_context(|| format!("`{text}` is not a {name}"))?;
        ensure!((*first..=*highest).contains(&value), "the {name} must be from {first} to {highest}");
        Ok(value)
    }
}
