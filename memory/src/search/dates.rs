//! Dates that a query mentions. They favour sessions of that time, and exclude none.

use jiff::civil::Date;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Span, ToSpan};

const ISO_DATE_BYTES: usize = "2026-03-09".len();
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
        let (starts, length) = match first_written_date(&lower) {
            Some(date) => (date.possible_starts(today), date.length()),
            None => {
                let (start, length) = relative(&lower, today)?;
                (vec![start], length)
            }
        };
        let stretch = |start: Date| Some((midnight(start, zone)?, midnight(start.checked_add(length).ok()?, zone)?));
        Some(Self(starts.into_iter().filter_map(stretch).collect()))
    }

    /// 1 for anything within it, and less the further away.
    pub fn nearness(&self, first: i64, last: i64) -> f32 {
        let distance = |(start, end): &(i64, i64)| {
            let after = (first - end + 1) as f32 / DAYS_AFTER;
            let before = (start - last) as f32 / DAYS_BEFORE;
            after.max(before).max(0.0) / DAY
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
    let completions = [("", 1.day()), ("-01", 1.month()), ("-01-01", 1.year())];
    let (rest, length) = completions.into_iter().find(|(rest, _)| text.len() + rest.len() == ISO_DATE_BYTES)?;
    let start: Date = format!("{text}{rest}").parse().ok()?;
    Some((midnight(start, zone)?, midnight(start.checked_add(length).ok()?, zone)?))
}

/// A date of which some parts may be missing.
#[derive(Debug, PartialEq)]
struct WrittenDate {
    year: Option<i16>,
    month: Option<i8>,
    day: Option<i8>,
}

impl WrittenDate {
    fn possible_starts(&self, today: Date) -> Vec<Date> {
        let years = match self.year {
            Some(year) => year..=year,
            None => today.year() - YEARS_BACK..=today.year(),
        };
        years.filter_map(|year| Date::new(year, self.month.unwrap_or(1), self.day.unwrap_or(1)).ok()).collect()
    }

    fn length(&self) -> Span {
        match (self.day, self.month) {
            (Some(_), _) => 1.day(),
            (None, Some(_)) => 1.month(),
            (None, None) => 1.year(),
        }
    }
}

/// A year by itself counts only if the text has no fuller date.
fn first_written_date(text: &str) -> Option<WrittenDate> {
    let spaced = text.replace('年', " 年 ").replace('月', " 月 ");
    let words = spaced.split(|c: char| !c.is_ascii_alphanumeric() && !"-年月".contains(c));
    let words: Vec<&str> = words.filter(|word| !["", "of"].contains(word)).collect();
    let cursors = || (0..words.len()).map(|index| Cursor { words: &words, index });
    cursors().find_map(|cursor| cursor.date()).or_else(|| cursors().find_map(|cursor| cursor.lone_year()))
}

/// One word of a text, from which its neighbours can be read.
struct Cursor<'a> {
    words: &'a [&'a str],
    index: usize,
}

impl Cursor<'_> {
    /// Empty beyond the ends of the text.
    fn word(&self, offset: isize) -> &str {
        self.index.checked_add_signed(offset).and_then(|index| self.words.get(index)).copied().unwrap_or("")
    }

    /// The date of which this word is the month, or the whole.
    fn date(&self) -> Option<WrittenDate> {
        let before = self.word(-1);
        let word = self.word(0);
        let after = self.word(1);
        if word.len() == ISO_DATE_BYTES
            && let Ok(date) = word.parse::<Date>()
        {
            return Some(WrittenDate { year: Some(date.year()), month: Some(date.month()), day: Some(date.day()) });
        }
        if word == "月" {
            let month = parse_day(before).filter(|month| *month <= 12)?;
            return Some(WrittenDate { year: parse_year(self.word(-3)), month: Some(month), day: parse_day(after) });
        }
        let month = parse_month(word)?;
        let (day, year) = match parse_day(after) {
            Some(day) => (Some(day), parse_year(self.word(2))),
            None => (parse_day(before), parse_year(after)),
        };
        // `may` and `march` are verbs too.
        let is_date = day.is_some() || year.is_some() || ["in", "during", "last", "early", "late"].contains(&before);
        is_date.then_some(WrittenDate { year, month: Some(month), day })
    }

    fn lone_year(&self) -> Option<WrittenDate> {
        let year = parse_year(self.word(0))?;
        let is_date = self.word(-1) == "in" || self.word(1) == "年";
        is_date.then_some(WrittenDate { year: Some(year), month: None, day: None })
    }
}

fn parse_year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (1990..2100).contains(year))
}

/// An English name, whole or in three letters.
fn parse_month(word: &str) -> Option<i8> {
    ["%B", "%b"].into_iter().find_map(|format| strtime::parse(format, word).ok()?.month())
}

fn parse_day(word: &str) -> Option<i8> {
    let digits = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending)).unwrap_or(word);
    digits.parse().ok().filter(|day| (1..=31).contains(day))
}

/// The start and length of a time such as `last week`.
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

    fn written(text: &str) -> Option<(Option<i16>, Option<i8>, Option<i8>)> {
        first_written_date(text).map(|date| (date.year, date.month, date.day))
    }

    #[test]
    fn a_month_is_its_whole_name_or_three_letters() {
        assert_eq!(["september", "sep", "may"].map(parse_month), [Some(9), Some(9), Some(5)]);
        assert_eq!(["", "se", "sept", "maybe", "marching", "9"].map(parse_month), [None; 6]);
    }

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
