//! Five-field crontab expressions, with crontab's meaning.
//!
//! The `cron` crate counts weekdays from 1, and wants both day fields to match. So each field is expanded to a plain
//! list here, and "day of month or day of week" becomes two of its schedules.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::DateTime;
use jiff::tz::Offset;

pub const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

struct Field {
    name: &'static str,
    first: u32,
    last: u32,
    names: &'static [&'static str],
}

const MINUTE: Field = Field { name: "minute", first: 0, last: 59, names: &[] };
const HOUR: Field = Field { name: "hour", first: 0, last: 23, names: &[] };
const DAY: Field = Field { name: "day of the month", first: 1, last: 31, names: &[] };
const MONTH: Field = Field { name: "month", first: 1, last: 12, names: &MONTHS };
const WEEKDAY: Field = Field { name: "day of the week", first: 0, last: 7, names: &WEEKDAYS };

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
        let minutes = list(MINUTE.expand(minute)?);
        let hours = list(HOUR.expand(hour)?);
        let months = list(MONTH.expand(month)?);
        let days = list(DAY.expand(day)?);
        let weekdays = list(WEEKDAY.expand(weekday)?.into_iter().map(|day| day % 7 + 1).collect());
        let unrestricted = |field: &str| field.starts_with(['*', '?']);
        let day_fields = match unrestricted(day) || unrestricted(weekday) {
            true => vec![(days.as_str(), weekdays.as_str())],
            false => vec![(days.as_str(), "*"), ("*", weekdays.as_str())],
        };
        let schedule = |(days, weekdays)| Ok(format!("0 {minutes} {hours} {days} {months} {weekdays}").parse()?);
        day_fields.into_iter().map(schedule).collect::<Result<_>>().map(Self)
    }

    /// The next local time that matches. Time zones are the caller's business, so the crate sees only UTC.
    pub fn next_after(&self, after: DateTime) -> Option<DateTime> {
        let after = chrono::DateTime::from_timestamp(Offset::UTC.to_timestamp(after).ok()?.as_second(), 0)?;
        let next = self.0.iter().filter_map(|schedule| schedule.after(&after).next()).min()?;
        Some(Offset::UTC.to_datetime(jiff::Timestamp::from_second(next.timestamp()).ok()?))
    }
}

fn list(values: BTreeSet<u32>) -> String {
    values.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

impl Field {
    fn expand(&self, text: &str) -> Result<BTreeSet<u32>> {
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
            let top = if self.last == WEEKDAY.last { 6 } else { self.last };
            let (from, to) = match range.split_once('-') {
                _ if matches!(range, "*" | "?") => (self.first, top),
                Some((from, to)) => (self.value(from)?, self.value(to)?),
                None => self.value(range).map(|from| (from, if step.is_some() { top.max(from) } else { from }))?,
            };
            let step = step.map_or(Some(1), |step| step.parse().ok()).filter(|step| *step > 0);
            let step = step.with_context(|| format!("the step in `{item}` must be a whole number above 0"))?;
            // A range such as `fri-mon` or `22-2` goes round the end.
            let (before_end, after_start) =
                if from <= to { (from..=to, 0..0) } else { (from..=top, self.first..to + 1) };
            values.extend(before_end.chain(after_start).step_by(step));
        }
        Ok(values)
    }

    fn value(&self, text: &str) -> Result<u32> {
        let named =
            || Some(self.names.iter().position(|name| text.len() >= 3 && name.starts_with(text))? as u32 + self.first);
        let value = text.parse().ok().or_else(named).with_context(|| format!("`{text}` is not a {}", self.name))?;
        ensure!(
            (self.first..=self.last).contains(&value),
            "the {} must be from {} to {}",
            self.name,
            self.first,
            self.last
        );
        Ok(value)
    }
}
