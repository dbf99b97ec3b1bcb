//! Schedules in words: `every 2h`, `every friday 17:00`, `in 20m`, `tomorrow 9am`, or a date and time.

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::crontab::{Crontab, weekday_named};
use super::{When, instant, parse_time};

/// `None` if the text, which is in lower case, is not a phrase at all.
pub fn parse(text: &str, zone: &TimeZone, now: Timestamp) -> Option<Result<When>> {
    let (first, rest) = text.split_once(' ').map_or((text, ""), |(first, rest)| (first, rest.trim()));
    let is_iso_date =
        first.get(..4).is_some_and(|year| year.bytes().all(|byte| byte.is_ascii_digit())) && first.contains('-');
    let could_be_crontab = text.contains('*') || text.split(' ').count() >= 5;
    // Such as `1/2/2027` or `1.2.2027`.
    let is_local_date = first.matches(['/', '.']).count() == 2 && !could_be_crontab;
    Some(match first {
        "every" => every(rest, now),
        "hourly" if rest.is_empty() => Crontab::parse("@hourly").map(When::Calendar),
        "daily" | "weekdays" | "weekends" => on_days(text),
        "in" => duration(rest).and_then(|wait| Ok(When::Once(now.checked_add(wait)?))),
        "today" => time_of_day(rest).and_then(|time| on_day(0, time, zone, now)),
        "tomorrow" => time_of_day(rest).and_then(|time| on_day(1, time, zone, now)),
        "at" | "on" if rest.contains('-') => return parse(rest, zone, now),
        "at" => time_of_day(rest).and_then(|time| next_at(time, zone, now)),
        _ if is_iso_date => date_and_time(text, zone),
        _ if is_local_date => {
            Err(anyhow::anyhow!("the order of day and month is ambiguous; write the date as 2027-01-31 09:00"))
        }
        _ if duration(text).is_ok() => Err(anyhow::anyhow!("write `in {text}` for once, or `every {text}` to repeat")),
        _ => return None,
    })
}

/// Such as `90s`, `20 minutes`, `1h30m` or `2 weeks`. A day is 24 hours.
pub fn duration(text: &str) -> Result<SignedDuration> {
    let text = text.trim().to_lowercase();
    let counted = text.strip_prefix("an ").or(text.strip_prefix("a ")).map_or(text.clone(), |unit| format!("1 {unit}"));
    let length = counted.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let length = length.ok().with_context(|| format!("`{text}` is not a length of time such as 20m, 2h or 3d"))?;
    ensure!(length.as_secs() >= 1, "the shortest length of time is one second");
    Ok(SignedDuration::from_secs(length.as_secs()))
}

fn every(text: &str, now: Timestamp) -> Result<When> {
    if matches!(text, "second" | "minute" | "hour" | "day" | "week") {
        return Ok(When::Every { period: duration(&format!("1 {text}"))?, start: now });
    }
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return Ok(When::Every { period: duration(text)?, start: now });
    }
    on_days(text)
}

/// Days of the week and then a time: `mon, wed and fri at 9:30`, `weekday 8am`, `mon-fri 8:00`.
fn on_days(text: &str) -> Result<When> {
    let clock_starts = text.find(|c: char| c.is_ascii_digit()).or(text.find("noon")).or(text.find("midnight"));
    let (days, time) = text.split_at(clock_starts.unwrap_or(text.len()));
    let words = days.split([' ', ',']).filter(|word| !matches!(*word, "" | "at" | "and" | "on"));
    let weekdays = words.map(weekday_field).collect::<Result<Vec<_>>>()?.join(",");
    ensure!(!time.is_empty(), "add a time of day, as in `every friday 17:00`");
    let time = time_of_day(time)?;
    Crontab::parse(&format!("{} {} * * {weekdays}", time.minute(), time.hour())).map(When::Calendar)
}

fn weekday_field(word: &str) -> Result<&str> {
    let singular = word.strip_suffix('s').filter(|singular| singular.ends_with("day") || singular.ends_with("end"));
    Ok(match singular.unwrap_or(word) {
        "day" | "daily" | "morning" => "*",
        "weekday" => "1-5",
        "weekend" => "0,6",
        day if day.contains('-') || weekday_named(day).is_some() => day,
        other => bail!("`{other}` is not a day of the week; for days of the month use crontab, as in `0 9 1 * *`"),
    })
}

fn time_of_day(text: &str) -> Result<Time> {
    let compact = text.trim_start_matches("at ").replace(' ', "").replace("noon", "12pm").replace("midnight", "12am");
    read_clock(&compact).with_context(|| format!("`{text}` is not a time of day such as 17:00 or 5pm"))
}

/// Reads `17:00`, `17.00`, `5pm` or `5:30pm`. A bare `5` could be morning or afternoon, so it is no time.
fn read_clock(text: &str) -> Option<Time> {
    let (digits, half_day_start) = match (text.strip_suffix("am"), text.strip_suffix("pm")) {
        (Some(digits), _) => (digits, Some(0)),
        (_, Some(digits)) => (digits, Some(12)),
        _ => (text, None),
    };
    let (hour, minute) = match digits.split_once([':', '.']) {
        Some((hour, minute)) if minute.len() == 2 => (hour, minute),
        None if half_day_start.is_some() => (digits, "00"),
        _ => return None,
    };
    let hour: i8 = hour.parse().ok()?;
    let hour = match half_day_start {
        None => hour,
        Some(start) if (1..=12).contains(&hour) => start + hour % 12,
        Some(_) => return None,
    };
    Time::new(hour, minute.parse().ok()?, 0, 0).ok()
}

/// Today if that time is still to come, else tomorrow.
fn next_at(time: Time, zone: &TimeZone, now: Timestamp) -> Result<When> {
    let has_passed = time <= zone.to_datetime(now).time();
    on_day(if has_passed { 1 } else { 0 }, time, zone, now)
}

fn on_day(days_ahead: i8, time: Time, zone: &TimeZone, now: Timestamp) -> Result<When> {
    let date = zone.to_datetime(now).date().checked_add(Span::new().days(days_ahead))?;
    instant(date.to_datetime(time), zone).map(When::Once).context("that time is out of range")
}

fn date_and_time(text: &str, zone: &TimeZone) -> Result<When> {
    ensure!(text.len() > "2027-01-31".len(), "add a time of day, as in `2027-01-31 09:00`");
    let in_words = text.split_once(' ').and_then(|(date, time)| Some(format!("{date} {}", time_of_day(time).ok()?)));
    parse_time(in_words.as_deref().unwrap_or(text), zone).map(When::Once)
}
