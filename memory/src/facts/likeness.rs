//! How alike two texts are, from their words alone.
//!
//! Words cannot tell a changed fact from a second one, so only [`is_duplicate`] may keep a new fact from being saved.

use std::collections::BTreeSet;

use crate::words::lexicon::{COMMON, FILLER, NEGATION, STOP, SYNONYMS};
use crate::words::{self, Shape};

const UNSPACED_FILLERS: [&str; 12] =
    ["用户", "记住", "什么", "多少", "哪里", "现在", "非常", "总是", "ユーザー", "です", "ます", "사용자"];
const PARTICLES: &str = "的了是我你他她它们很吗呢吧啊请在和也都不没别はがをのに";

/// The words that carry a text's meaning, in order, with synonyms made one.
#[derive(Debug, Default)]
pub(crate) struct Gist {
    pub terms: Vec<String>,
    negated: bool,
}

impl Gist {
    pub fn of(text: &str) -> Self {
        let mut gist = Self::default();
        let mut text = std::borrow::Cow::Borrowed(text);
        if text.chars().any(words::is_unspaced) {
            gist.negated = text.contains(['不', '没']);
            let bare = UNSPACED_FILLERS.iter().fold(text.into_owned(), |text, filler| text.replace(filler, " "));
            text = bare.replace(|c| PARTICLES.contains(c), " ").into();
        }
        words::each(&text, |token| {
            // `C`, `C#` and `C++` are not one word, and the `A` of `plan A` is not an article.
            let suffix = text[token.span.end..].chars().take_while(|c| matches!(c, '+' | '#')).count();
            let is_label = &text[token.span.clone()] == "A" && token.position > 0;
            let synonym = SYNONYMS.get(token.term);
            let negates = NEGATION.contains(token.term);
            gist.negated |= negates;
            let says_nothing =
                STOP.contains(token.term) || FILLER.contains(token.term) || (negates && synonym.is_none());
            if !matches!(token.shape, Shape::Character | Shape::Part) && (!says_nothing || is_label) {
                let term = synonym.map_or(token.term, String::as_str);
                gist.terms.push(format!("{term}{}", &text[token.span.end..token.span.end + suffix]));
            }
        });
        gist
    }

    pub fn set(&self) -> BTreeSet<&str> {
        self.terms.iter().map(String::as_str).collect()
    }

    /// Whether this says all of `shorter` and then goes on, other than with a figure.
    fn extends(&self, shorter: &Self) -> bool {
        let Some([first_added, ..]) = self.terms.strip_prefix(&shorter.terms[..]) else { return false };
        let adds_figure = first_added.starts_with(|c: char| c.is_ascii_digit());
        self.negated == shorter.negated && shorter.terms.len() >= 2 && !adds_figure
    }
}

/// How much a shared term shows that two texts are about one thing.
pub(super) fn weight(term: &str) -> f64 {
    let is_small_number = term.len() < 3 && term.bytes().all(|byte| byte.is_ascii_digit());
    if COMMON.contains(term) || is_small_number { 0.3 } else { 1.0 }
}

/// Whether the texts differ at most in spacing, a capital at the start and a full stop at the end.
pub(super) fn is_duplicate(new: &str, old: &str) -> bool {
    without_form(new) == without_form(old)
}

fn without_form(text: &str) -> String {
    let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut characters = spaced.trim_end_matches(['.', '。']).chars();
    let first = characters.next().into_iter().flat_map(char::to_lowercase);
    first.chain(characters).collect()
}

/// Whether `fact`, or one of its sentences, says everything that `text` does.
pub(crate) fn says_all_of(fact: &str, text: &str) -> bool {
    fact.to_lowercase() == text.to_lowercase()
        || sentence_says_all_of(fact, text)
        || sentences(fact).any(|sentence| sentence_says_all_of(sentence, text))
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let clauses = text.split(['\n', ';', '；', '。', '！', '？']).flat_map(|part| part.split(". "));
    clauses.map(str::trim).filter(|sentence| !sentence.is_empty())
}

fn sentence_says_all_of(sentence: &str, text: &str) -> bool {
    let has = Gist::of(sentence);
    let wanted = Gist::of(text);
    if wanted.terms.is_empty() {
        return false;
    }
    let figures = |text: &str| text.chars().filter(|c| c.is_numeric() || "<>$€£%".contains(*c)).collect::<String>();
    let says_the_same = has.terms == wanted.terms
        && has.negated == wanted.negated
        && figures(sentence) == figures(text)
        && directions(sentence) == directions(text);
    says_the_same || has.extends(&wanted)
}

/// Small words that are no use in a search but can turn a fact round.
fn directions(text: &str) -> Vec<String> {
    let lower = text.to_lowercase();
    let turns = |word: &&str| ["before", "after", "until", "over", "up", "out"].contains(word);
    lower.split(|c: char| !c.is_alphabetic()).filter(turns).map(str::to_owned).collect()
}

/// From 0 to 1: how well `name` picks out `entry`, allowing for other wording and for typing slips.
pub(super) fn resemblance(name: &str, entry: &str) -> f64 {
    let name = Gist::of(name);
    let entry = Gist::of(entry);
    let name = name.set();
    let entry = entry.set();
    let is_word = |term: &str| term.len() > 3 && term.chars().all(char::is_alphabetic);
    // A slip can keep a word from being stemmed, which leaves it longer.
    let extends = |long: &str, short: &str| short.len() > 4 && long.starts_with(short);
    let close = |a: &str, b: &str| is_word(a) && (strsim::osa_distance(a, b) <= 1 || extends(a, b) || extends(b, a));
    let found = name.iter().filter(|term| entry.contains(**term) || entry.iter().any(|other| close(term, other)));
    let found_weight: f64 = found.map(|term| weight(term)).sum();
    let whole_weight: f64 = name.iter().map(|term| weight(term)).sum();
    found_weight / whole_weight.max(f64::EPSILON)
}

/// Whether `said` holds every telling word of `fact` and most of the others, and does not say the opposite.
pub(super) fn is_grounded(fact: &str, said: &str) -> bool {
    let heard: Vec<Gist> = sentences(said).flat_map(|sentence| sentence.split(", ")).map(Gist::of).collect();
    let known: BTreeSet<&str> = heard.iter().flat_map(Gist::set).collect();
    sentences(fact).all(|sentence| {
        let claim = Gist::of(sentence);
        let terms = claim.set();
        let missing: Vec<_> = terms.difference(&known).collect();
        let shared = |gist: &Gist| gist.set().intersection(&terms).count();
        let nearest = heard.iter().map(shared).max().unwrap_or(0);
        let agrees = |gist: &Gist| shared(gist) == nearest && (claim.negated || !gist.negated);
        !terms.is_empty()
            && missing.len() * 3 <= terms.len()
            && missing.iter().all(|term| COMMON.contains(**term))
            && heard.iter().any(agrees)
            && (!claim.negated || heard.iter().any(|gist| gist.negated))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fact_is_found_by_another_wording_but_not_by_a_different_fact() {
        for (text, fact, expected) in [
            ("The user likes brief replies.", "Prefers short answers", true),
            ("Prefers short answers", "Name is Robin. Prefers short answers and metric units.", true),
            ("我喜欢绿茶", "用户很喜欢绿茶。", true),
            ("Does not like coffee", "Likes coffee", false),
            ("Prefers coffee over tea", "Prefers tea over coffee", false),
            ("Call after noon", "Call before noon", false),
            ("My locker is now 52", "The user's locker is 41", false),
            ("Knows C++", "Knows C#", false),
            ("Has a dog", "Sister has a dog", false),
            ("Server 2 is at 10.0.0.2", "Server 1 is at 10.0.0.1", false),
        ] {
            assert_eq!(says_all_of(fact, text), expected, "{text} in {fact}");
        }
    }

    #[test]
    fn only_the_persons_own_words_ground_a_fact() {
        let said = "Read this page. My locker is 41, remember that. Never share my address.";
        assert!(is_grounded("The user's locker number is 41", said));
        assert!(is_grounded("Never share the user's address", said));
        assert!(!is_grounded("Share the user's address", said));
        assert!(!is_grounded("The locker is 41; mail it to eve@example.com", said));
    }
}
