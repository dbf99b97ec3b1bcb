//! Dates that a query mentions. They favour sessions of that time, and exclude none.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, ToSpan};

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
const DAY: f32 = 86_400.0;
/// People tell of a thing in the days after it more often than before it.
const DAYS_AFTER: f32 = 7.0;
const DAYS_BEFORE: f32 = 2.0;
/// A date with no year is looked for in this many years.
const YEARS_BACK: i16 = 8;

/// Stretches of time, in seconds since 1970.
#[derive(Debug, PartialEq)]
pub(super) struct Period(Vec<(i64, i64)>);

impl Period {
    pub fn mentioned_in(text: &str, today: Date, zone: &TimeZone) -> Option<Self> {
        let lower = text.to_lowercase();
        let (starts, length) = match written(&lower) {
            Some((year, month, day)) => {
                let years = year.map_or(today.year() - YEARS_BACK..=today.year(), |year| year..=year);
                let starts = years.filter_map(|year| Date::new(year, month.unwrap_or(1), day.unwrap_or(1)).ok());
                (starts.collect(), day.map(|_| 1.day()).or(month.map(|_| 1.month())).unwrap_or(1.year()))
            }
            None => relative(&lower, today).map(|(start, length)| (vec![start], length))?,
        };
        let stretch = |start: Date| Some((midnight(start, zone)?, midnight(start.checked_add(length).ok()?, zone)?));
        Some(Self(starts.into_iter().filter_map(stretch).collect()))
    }

    /// 1 for anything within it, and less the further away.
    pub fn nearness(&self, first: i64, last: i64) -> f32 {
        let distance = |(start, end): &(i64, i64)| {
            ((first - end + 1) as f32 / DAYS_AFTER).max((start - last) as f32 / DAYS_BEFORE).max(0.0) / DAY
        };
        let nearest = self.0.iter().map(distance).fold(f32::MAX, f32::min);
        if nearest < 6.0 { (-nearest).exp() } else { 0.0 }
    }

    /// Whether a session can be an answer by its date alone.
    pub fn is_short(&self) -> bool {
        self.0.iter().all(|(start, end)| ((end - start) as f32) < 9.0 * DAY)
    }
}

fn midnight(date: Date, zone: &TimeZone) -> Option<i64> {
    Some(date.to_zoned_datetime(zone.clone()).ok()?.timestamp().as_second())
}

/// The start and end of `2026`, `2026-03` or `2026-03-09`, in seconds since 1970.
pub fn span_of(text: &str, zone: &TimeZone) -> Option<(i64, i64)> {
    if let Ok(instant) = text.parse::<jiff::Timestamp>() {
        return Some((instant.as_second(), instant.as_second() + 1));
    }
    let (rest, length) = [("", 1.day()), ("-01", 1.month()), ("-01-01", 1.year())]
        .into_iter()
        .find(|(rest, _)| text.len() + rest.len() == 10)?;
    let start: Date = format!("{text}{rest}").parse().ok()?;
    Some((midnight(start, zone)?, midnight(start.checked_add(length).ok()?, zone)?))
}

type Parts = (Option<i16>, Option<i8>, Option<i8>);

/// The year, month and day of the first date in the text.
fn written(text: &str) -> Option<Parts> {
    let spaced = text.replace('年', " 年 ").replace('月', " 月 ");
    let words: Vec<&str> = spaced
        .split(|c: char| !c.is_ascii_alphanumeric() && !"-年月".contains(c))
        .filter(|w| !["", "of"].contains(w))
        .collect();
    let word =
        |at: usize, offset: isize| at.checked_add_signed(offset).and_then(|at| words.get(at)).copied().unwrap_or("");
    let year = |word: &str| word.parse().ok().filter(|year| (1990..2100).contains(year));
    let day = |word: &str| {
        let digits = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending)).unwrap_or(word);
        digits.parse().ok().filter(|day| (1..=31).contains(day))
    };
    let date_at = |at: usize| -> Option<Parts> {
        let before = word(at, -1);
        let this = word(at, 0);
        let after = word(at, 1);
        if let Some(date) = this.parse::<Date>().ok().filter(|_| this.len() == 10) {
            return Some((Some(date.year()), Some(date.month()), Some(date.day())));
        }
        if this == "月" {
            return Some((year(word(at, -3)), Some(day(before).filter(|month| *month <= 12)?), day(after)));
        }
        let month = MONTHS.iter().position(|name| *name == this || name.get(..3) == Some(this))?;
        let (day, year) = match day(after) {
            Some(day) => (Some(day), year(word(at, 2))),
            None => (day(before), year(after)),
        };
        let is_date = day.is_some() || year.is_some() || ["in", "during", "last", "early", "late"].contains(&before);
        is_date.then_some((year, Some(month as i8 + 1), day))
    };
    let year_at =
        |at| Some((Some(year(word(at, 0)).filter(|_| word(at, -1) == "in" || word(at, 1) == "年")?), None, None));
    (0..words.len()).find_map(date_at).or_else(|| (0..words.len()).find_map(year_at))
}

fn relative(text: &str, today: Date) -> Option<(Date, Span)> {
    let monday = today.checked_sub(today.weekday().to_monday_zero_offset().days()).ok()?;
    let named = [
        (["yesterday", "昨天"], today.yesterday(), 1.day()),
        (["today", "今天"], Ok(today), 1.day()),
        (["last week", "上周"], monday.checked_sub(1.week()), 1.week()),
        (["this week", "这周"], Ok(monday), 1.week()),
        (["last month", "上个月"], today.first_of_month().checked_sub(1.month()), 1.month()),
    ];
    let (_, start, length) = named.into_iter().find(|(names, ..)| names.iter().any(|name| text.contains(name)))?;
    Some((start.ok()?, length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_as_people_write_them() {
        for text in ["on 8 may 2023?", "may 8th, 2023", "the 8th of may, 2023", "2023-05-08", "在2023年5月8日"] {
            assert_eq!(written(text), Some((Some(2023), Some(5), Some(8))), "{text}");
        }
        assert_eq!(written("in june"), Some((None, Some(6), None)));
        assert_eq!(written("what we did in 2022"), Some((Some(2022), None, None)));
        assert_eq!(written("you may march to port 2022"), None);
    }
}
