//! Choosing the stretch of a text that shows best why it was found.

use std::collections::HashMap;

use habitus_config::clip;

use crate::words;

const SNIPPET_BYTES: usize = 320;
const LEAD_IN_BYTES: usize = 60;

/// Each term that was looked for, with its weight.
pub(super) type TermWeights = HashMap<String, f32>;

struct Match<'a> {
    start: usize,
    term: &'a str,
    weight: f32,
}

/// On one line, with `…` where the text goes on.
pub(super) fn snippet(text: &str, terms: &TermWeights) -> String {
    if text.len() <= SNIPPET_BYTES {
        return clip::line(text, SNIPPET_BYTES);
    }
    let start = lead_in(text, best_start(text, terms));
    let shown = clip::head(&text[start..], SNIPPET_BYTES);
    let before = if start > 0 { "…" } else { "" };
    let after = if start + shown.len() < text.len() { "…" } else { "" };
    format!("{before}{}{after}", clip::line(shown, SNIPPET_BYTES))
}

/// Where the earliest of the stretches with the most weight starts.
fn best_start(text: &str, terms: &TermWeights) -> usize {
    let mut matches = Vec::new();
    words::each(text, |token| {
        if let Some((term, weight)) = terms.get_key_value(token.term) {
            matches.push(Match { start: token.span.start, term, weight: *weight });
        }
    });
    let stretches = (0..matches.len()).rev().map(|first| (weight_of_stretch(&matches[first..]), matches[first].start));
    stretches.max_by(|(a, _), (b, _)| a.total_cmp(b)).map_or(0, |(_, start)| start)
}

/// The weight of the distinct terms in a snippet that starts at the first of these matches.
fn weight_of_stretch(matches: &[Match]) -> f32 {
    let end = matches[0].start + SNIPPET_BYTES - 2 * LEAD_IN_BYTES;
    let within = &matches[..matches.partition_point(|found| found.start < end)];
    let mut weight = 0.0;
    for (index, found) in within.iter().enumerate() {
        if within[..index].iter().all(|earlier| earlier.term != found.term) {
            weight += found.weight;
        }
    }
    weight
}

/// A place a little before `focus`, between words if possible.
fn lead_in(text: &str, focus: usize) -> usize {
    let rough = text.floor_char_boundary(focus.saturating_sub(LEAD_IN_BYTES));
    if rough == 0 {
        return 0;
    }
    rough + text[rough..focus].find([' ', '\n']).unwrap_or(0)
}
