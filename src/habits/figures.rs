//! Comparing two texts by their figures and links, which code does better than a model.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::scripts::{Ask, links_in};

const MOST_LISTED: usize = 8;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:(?:^|[\s(:=,|\[])([-−]))?[$€£¥]?([0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]+)?\b|[0-9]+(?:\.[0-9]+)?)")
        .unwrap()
});
static LIST_MARK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^\s*[0-9]{1,2}[.)]\s").unwrap());
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let month = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?";
    let forms = [
        r"\d{4}-\d\d-\d\d(?:T[\d:.]+(?:Z|[+-]\d\d:?\d\d)?)?",
        r"\d{1,4}[/.]\d{1,2}[/.]\d{2,4}|\d{4}年\d+月\d+日|\d{4}-W\d\d|\bweek \d+|\b\d{1,2}:\d\d(?::\d\d)?",
        &format!(
            r"\b\d{{1,2}}(?:st|nd|rd|th)? {month}(?: \d{{4}})?|\b{month} \d{{1,2}}(?:st|nd|rd|th)?\b(?:,? \d{{4}})?"
        ),
        r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b",
    ];
    Regex::new(&format!("(?i){}", forms.join("|"))).unwrap()
});

/// The links in a text, and its numbers without thousands separators or spare zeros.
pub fn of(text: &str) -> BTreeSet<String> {
    let mut figures: BTreeSet<_> = links_in(text).map(str::to_owned).collect();
    let mut rest = LIST_MARK.replace_all(text, " ").into_owned();
    // In reverse, so that a link goes before any other that is its start.
    for link in figures.iter().rev() {
        rest = rest.replace(link, " ");
    }
    for number in NUMBER.captures_iter(&rest) {
        let sign = if number.get(1).is_some() { "-" } else { "" };
        figures.insert(format!("{sign}{}", plain_number(&number[2])));
    }
    figures
}

fn plain_number(written: &str) -> String {
    let digits = written.replace(',', "");
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let whole = match whole.trim_start_matches('0') {
        "" => "0",
        whole => whole,
    };
    match fraction.trim_end_matches('0') {
        "" => whole.to_owned(),
        fraction => format!("{whole}.{fraction}"),
    }
}

/// What is left of a text without what changes by the calendar alone.
pub fn undated(text: &str) -> String {
    single_spaced(&DATE.replace_all(text, " "))
}

pub fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// How the script's figures and links fall short of the agent's, if they do.
/// A model that the script asked may choose among the figures in its question, but not invent any.
pub fn conflict(agent: &str, script: &str, asks: &[Ask]) -> Option<String> {
    let agents = of(agent);
    let scripts = of(script);
    let in_questions: BTreeSet<_> = asks.iter().flat_map(|ask| of(&ask.question)).collect();
    let in_answers: BTreeSet<_> = asks.iter().flat_map(|ask| of(&ask.answer)).collect();
    let uses_an_answer = asks.iter().any(|ask| script.contains(&ask.answer)) || !in_answers.is_disjoint(&scripts);

    let was_passed_over = |figure: &String| uses_an_answer && in_questions.contains(figure);
    let was_chosen = |figure: &String| in_answers.contains(figure) && in_questions.contains(figure);
    let missing = listed(agents.difference(&scripts).filter(|figure| !was_passed_over(figure)));
    let extra = listed(scripts.difference(&agents).filter(|figure| !was_chosen(figure)));
    match (missing, extra) {
        (None, None) => None,
        (Some(missing), None) => Some(format!("the script lacks {missing}")),
        (None, Some(extra)) => Some(format!("only the script has {extra}")),
        (Some(missing), Some(extra)) => Some(format!("the agent has {missing} where the script has {extra}")),
    }
}

fn listed<'a>(figures: impl Iterator<Item = &'a String>) -> Option<String> {
    let first: Vec<_> = figures.take(MOST_LISTED).map(String::as_str).collect();
    if first.is_empty() { None } else { Some(first.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_does_not_matter_but_value_and_sign_do() {
        assert_eq!(
            conflict(
                "1. Total: $1,200.50 (up 07%)\n2. See https://a.test/x1.",
                "total=1200.5, up 7 %: https://a.test/x1",
                &[]
            ),
            None
        );
        assert_eq!(
            conflict("Change: -3.5", "Change: 3.5", &[]).unwrap(),
            "the agent has -3.5 where the script has 3.5"
        );
        assert_eq!(conflict("12 and 14", "12", &[]).unwrap(), "the script lacks 14");
        assert_eq!(
            conflict("https://a.test/1", "https://a.test/1 https://b.test", &[]).unwrap(),
            "only the script has https://b.test"
        );
    }

    #[test]
    fn prose_from_ask_may_choose_among_its_input_but_not_invent() {
        let ask =
            |answer: &str| [Ask { question: "Summarise: 5 opened, 9 closed".to_owned(), answer: answer.to_owned() }];
        assert_eq!(conflict("14 items. 5 opened", "14 items. Closed 9", &ask("Closed 9")), None);
        assert_eq!(
            conflict("14 items. 5 opened", "14 items. Closed 8", &ask("Closed 8")).unwrap(),
            "only the script has 8"
        );
        assert!(conflict("14 items. 5 opened", "15 items. Closed 9", &ask("Closed 9")).is_some());
    }

    #[test]
    fn a_date_alone_is_no_difference_but_any_changed_figure_is() {
        assert_eq!(
            undated("Friday 8 January 2027, week 1 (2027-01-08T17:00:00+01:00): 42"),
            undated("Monday Feb 1, 2027, week 5 (2027-02-01): 42")
        );
        let mut random = fastrand::Rng::with_seed(10);
        for _ in 0..500 {
            let a = random.i64(-99_999..99_999);
            let b = random.i64(1..999);
            let report = |cents: i64| format!("North: {:.2} units", cents as f64 / 100.0);
            assert!(
                conflict(&report(a), &report(a + b), &[]).is_some() && undated(&report(a)) != undated(&report(a + b))
            );
        }
    }
}
