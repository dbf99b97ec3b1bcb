//! Schedules: reading them, and finding their next time in a time zone.

mod crontab;
mod phrases;

use anyhow::{Context, Result, ensure};
use crontab::Crontab;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};
pub use phrases::duration;

const LONGEST_TEXT: usize = 1_000;

pub enum When {
    Calendar(Crontab),
    /// Counted from `start`, whatever the clocks on the wall do.
    Every {
        period: SignedDuration,
        start: Timestamp,
    },
    Once(Timestamp),
}

impl When {
    /// `written` is when the schedule was set, from which `in 20m` and `every 2h` count.
    pub fn parse(text: &str, zone: &TimeZone, written: Timestamp) -> Result<Self> {
        ensure!(text.len() <= LONGEST_TEXT, "a schedule holds at most {LONGEST_TEXT} bytes");
        let text = text.trim().trim_matches(['"', '\'', '“', '”']).to_lowercase();
        // Whole seconds, so that the times shown are the times meant.
        let written = Timestamp::from_second(written.as_second())?;
        let parsed = match phrases::parse(&text, zone, written) {
            Some(parsed) => parsed,
            None => Crontab::parse(&text).map(Self::Calendar),
        };
        parsed.with_context(|| format!("`{text}` is not a schedule"))
    }

    /// The first time later than `after`; `None` if there is no more.
    pub fn next_after(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::Once(at) => Some(*at).filter(|at| *at > after),
            Self::Every { period, start } => {
                let elapsed = (after.as_second() - start.as_second()).max(0);
                let periods = elapsed / period.as_secs() + 1;
                let offset = periods.checked_mul(period.as_secs())?;
                Timestamp::from_second(start.as_second().checked_add(offset)?).ok()
            }
            Self::Calendar(crontab) => {
                let first = crontab.next_after(zone.to_datetime(after));
                let local_times = std::iter::successors(first, |last| crontab.next_after(*last));
                // While the clocks repeat an hour, a later local time may have passed already.
                local_times.map_while(|time| instant(time, zone)).find(|at| *at > after)
            }
        }
    }

    pub fn upcoming<'a>(&'a self, after: Timestamp, zone: &'a TimeZone) -> impl Iterator<Item = Timestamp> + 'a {
        std::iter::successors(self.next_after(after, zone), |last| self.next_after(*last, zone))
    }
}

/// A local time that the clocks skip is the moment of the jump, and one that they repeat is its first pass.
fn instant(local: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    let ambiguous = zone.to_ambiguous_timestamp(local);
    let earlier = ambiguous.earlier().ok()?;
    match ambiguous.offset() {
        AmbiguousOffset::Gap { .. } => Some(zone.following(earlier).next()?.timestamp()),
        _ => Some(earlier),
    }
}

/// A time with an offset, or a date and time in `zone`.
pub fn parse_time(text: &str, zone: &TimeZone) -> Result<Timestamp> {
    let text = text.trim().to_uppercase();
    let local = || instant(text.parse().ok()?, zone);
    text.parse().ok().or_else(local).with_context(|| format!("`{text}` is not a time; write it as 2027-01-31 09:00"))
}

pub fn parse_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name.trim())
        .ok()
        .with_context(|| format!("`{name}` is not a time zone; use a name such as Europe/Berlin"))
}

/// As `2027-01-01T09:00:00+01:00`.
pub fn show(at: Timestamp, zone: &TimeZone) -> String {
    format!("{:.0}", at.display_with_offset(zone.to_offset(at)))
}
