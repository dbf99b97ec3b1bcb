//! What a query means. There is no syntax to get wrong: whatever is not a filter or a phrase is words.

use habitus_config::{clip, clock};
use jiff::tz::TimeZone;

use super::dates::{Period, span_of};
use crate::journal::{LineageId, MessageId};
use crate::words::lexicon::{COMMON, STOP};
use crate::words::{self, Shape};
use crate::{Role, Scope};

const BYTES_READ: usize = 4_096;
const COMMON_WEIGHT: f32 = 0.5;
const CHARACTER_WEIGHT: f32 = 0.3;
const PARTICLES: &str = "的了是我你他她它们很吗呢吧啊请在和也都么什这那个有不はがをのにでとす";

pub struct Request {
    pub query: Query,
    pub scope: Scope,
    pub limit: usize,
    /// These messages are left out.
    pub in_view: Option<InView>,
}

/// The messages that the asker already has: those of one lineage, from one on.
#[derive(Clone, Copy, Debug)]
pub struct InView {
    pub lineage: LineageId,
    pub first: MessageId,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Seconds since 1970. `until` itself is excluded.
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// A session's source or kind, or `memory` for facts.
    pub source: Option<String>,
    pub role: Option<Role>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pattern {
    Term(String),
    Character(String),
    /// Terms and their positions.
    Phrase(Vec<(usize, String)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Need {
    Optional,
    /// Required, unless no session has it.
    IfFound,
    Required,
}

#[derive(Clone, Debug)]
pub(super) struct Clause {
    pub pattern: Pattern,
    pub weight: f32,
    pub need: Need,
}

#[derive(Clone, Copy, PartialEq)]
enum StopWords {
    Skip,
    Keep,
}

pub struct Query {
    pub(super) clauses: Vec<Clause>,
    pub(super) period: Option<Period>,
    pub filter: Filter,
}

impl Query {
    pub fn parse(text: &str, zone: &TimeZone) -> Self {
        let mut query = Self { clauses: Vec::new(), period: None, filter: Filter::default() };
        let parts: Vec<&str> = clip::head(text, BYTES_READ).split(['"', '“', '”', '「', '」']).collect();
        let mut quoted = Vec::new();
        let mut loose = Vec::new();
        for (at, part) in parts.iter().enumerate() {
            // A quotation that is never closed is loose words.
            let is_quoted = at % 2 == 1 && at + 1 < parts.len();
            if is_quoted {
                quoted.push(*part);
                continue;
            }
            for word in part.split_whitespace() {
                let is_filter = query.filter.take(word, zone);
                if !is_filter {
                    loose.push(word);
                }
            }
        }
        let need = if loose.is_empty() { Need::Required } else { Need::IfFound };
        for phrase in &quoted {
            query.add_exact(phrase, need);
        }
        for chunk in &loose {
            // `ORD-2024-17` and `数据库` are several terms each, which belong together.
            let alone = loose.len() == 1 && quoted.is_empty();
            if exact_patterns(chunk).iter().any(|pattern| matches!(pattern, Pattern::Phrase(_))) {
                query.add_exact(chunk, if alone { Need::IfFound } else { Need::Optional });
            }
        }
        let words = [loose.join(" "), quoted.join(" ")].join(" ");
        let before = query.clauses.len();
        query.add_words(&words, StopWords::Skip);
        if query.clauses.len() == before {
            query.add_words(&words, StopWords::Keep);
        }
        let today = clock::now().to_zoned_datetime(zone.clone()).date();
        query.period = Period::mentioned_in(&loose.join(" "), today, zone);
        query
    }

    fn add(&mut self, pattern: Pattern, weight: f32, need: Need) {
        if !self.clauses.iter().any(|clause| clause.pattern == pattern) {
            self.clauses.push(Clause { pattern, weight, need });
        }
    }

    fn add_exact(&mut self, text: &str, need: Need) {
        for pattern in exact_patterns(text) {
            self.add(pattern, 1.0, need);
        }
    }

    fn add_words(&mut self, text: &str, stop_words: StopWords) {
        // The bytes of each stretch without spaces that is long enough to be a sentence.
        let mut long_runs = Vec::new();
        for run in text.split(|c| !words::is_unspaced(c)).filter(|run| run.chars().count() > 3) {
            let start = run.as_ptr().addr() - text.as_ptr().addr();
            long_runs.push(start..start + run.len());
        }
        words::each(text, |token| {
            let term = token.term.to_owned();
            let particles = term.chars().filter(|c| PARTICLES.contains(*c)).count();
            let (pattern, weight) = match token.shape {
                Shape::Word | Shape::Part if STOP.contains(&term) && stop_words == StopWords::Skip => return,
                Shape::Word if COMMON.contains(&term) => (Pattern::Term(term), COMMON_WEIGHT),
                Shape::Word => (Pattern::Term(term), 1.0),
                Shape::Part => (Pattern::Term(term), CHARACTER_WEIGHT),
                Shape::Pair if particles == 0 => (Pattern::Term(term), 1.0),
                Shape::Pair if particles == 1 => (Pattern::Term(term), COMMON_WEIGHT),
                Shape::Pair => (Pattern::Term(term), CHARACTER_WEIGHT),
                Shape::Lone => (Pattern::Character(term), 1.0),
                // A sentence may have words of one character in it. Only ideographs mean enough to be one.
                Shape::Character => {
                    let is_ideograph = term.chars().all(|c| ('\u{3400}'..='\u{9fff}').contains(&c));
                    if particles > 0 || !is_ideograph || !long_runs.iter().any(|run| run.contains(&token.span.start)) {
                        return;
                    }
                    (Pattern::Character(term), CHARACTER_WEIGHT)
                }
            };
            self.add(pattern, weight, Need::Optional);
        });
    }
}

/// What a message must have to hold this text.
fn exact_patterns(text: &str) -> Vec<Pattern> {
    let mut terms = Vec::new();
    let mut patterns = Vec::new();
    words::each(text, |token| match token.shape {
        Shape::Word | Shape::Pair => terms.push((token.position, token.term.to_owned())),
        Shape::Lone => patterns.push(Pattern::Character(token.term.to_owned())),
        Shape::Part | Shape::Character => {}
    });
    match terms.len() {
        0 | 1 => patterns.extend(terms.pop().map(|(_, term)| Pattern::Term(term))),
        _ => patterns.push(Pattern::Phrase(terms)),
    }
    patterns
}

impl Filter {
    /// Takes in a word such as `since:2026-03`, and says whether it was one.
    pub fn take(&mut self, word: &str, zone: &TimeZone) -> bool {
        let Some((name, value)) = word.split_once(':').filter(|(_, value)| !value.is_empty()) else { return false };
        let role = [Role::User, Role::Assistant, Role::Tool].into_iter().find(|role| role.name() == value);
        match (&*name.to_ascii_lowercase(), span_of(value, zone)) {
            ("since", Some((start, _))) | ("after", Some((_, start))) => self.since = Some(start),
            ("until", Some((_, end))) | ("before", Some((end, _))) => self.until = Some(end),
            ("source", _) => self.source = Some(value.to_lowercase()),
            ("role", _) if role.is_some() => self.role = role,
            _ => return false,
        }
        true
    }
}
