//! Telling, from their words alone, whether two texts state the same fact, a changed one, or different ones.
//!
//! In doubt they are different: a duplicate costs a little room, and a wrong match costs a fact.

use std::collections::BTreeSet;

use crate::words::lexicon::{ALTERNATIVES, ATTRIBUTES, COMMON, FILLER, NEGATION, STOP, SYNONYMS};
use crate::words::{self, Shape};

const UNSPACED_FILLERS: [&str; 12] =
    ["用户", "记住", "什么", "多少", "哪里", "现在", "非常", "总是", "ユーザー", "です", "ます", "사용자"];
const PARTICLES: &str = "的了是我你他她它们很吗呢吧啊请在和也都不没别はがをのに";
/// After one of these comes the value of whatever stands before it.
const COPULAS: [&str; 7] = [" is ", " are ", ": ", " = ", "是", "：", "は"];
/// A subject has one value for each of these at a time.
const SINGLE_VALUED: [(&str, &[&str]); 3] = [
    ("home", &[" lives in ", " live in ", " is based in ", " moved to ", "住在", "搬到"]),
    ("employer", &[" works at ", " work at ", " works for ", " work for "]),
    ("name", &[" is called ", " is named ", " goes by ", "名叫"]),
];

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Relation {
    Different,
    /// The new text corrects the old, or says all of it and more.
    Supersedes,
    /// The old text says everything that the new one does.
    Restates,
}

pub(crate) fn relation(new: &str, old: &str) -> Relation {
    if new.to_lowercase() == old.to_lowercase() {
        return Relation::Restates;
    }
    match between_sentences(new, old) {
        Relation::Restates => Relation::Restates,
        // An entry of several sentences holds other facts, which must not go with the one that changed.
        relation if sentences(old).nth(1).is_none() => relation,
        _ if sentences(old).any(|sentence| between_sentences(new, sentence) == Relation::Restates) => {
            Relation::Restates
        }
        _ if new.contains(old) => Relation::Supersedes,
        _ => Relation::Different,
    }
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let clauses = text.split(['\n', ';', '；', '。', '！', '？']).flat_map(|part| part.split(". "));
    clauses.map(str::trim).filter(|sentence| !sentence.is_empty())
}

fn between_sentences(new_text: &str, old_text: &str) -> Relation {
    let new = Gist::of(new_text);
    let old = Gist::of(old_text);
    let new_set = new.set();
    let old_set = old.set();
    if new_set.is_empty() || old_set.is_empty() {
        return Relation::Different;
    }
    if new_set == old_set {
        // In `tea over coffee` the order is the meaning, so the newer wording wins whenever it may matter.
        let figures = |text: &str| text.chars().filter(|c| c.is_numeric() || "<>$€£%".contains(*c)).collect::<String>();
        let same = new.terms == old.terms
            && new.negated == old.negated
            && figures(new_text) == figures(old_text)
            && directions(new_text) == directions(old_text);
        return if same { Relation::Restates } else { Relation::Supersedes };
    }
    if old.extends(&new) {
        return Relation::Restates;
    }
    let only_new: Vec<_> = new_set.difference(&old_set).map(|term| ALTERNATIVES.get(*term)).collect();
    let only_old: Vec<_> = old_set.difference(&new_set).map(|term| ALTERNATIVES.get(*term)).collect();
    let swaps_alternative = matches!((&*only_new, &*only_old), ([Some(a)], [Some(b)]) if a == b);
    let gives_new_value =
        matches!((Statement::of(new_text), Statement::of(old_text)), (Some(a), Some(b)) if a.changes(&b));
    if new.extends(&old) || (swaps_alternative && new.negated == old.negated) || gives_new_value {
        Relation::Supersedes
    } else {
        Relation::Different
    }
}

/// Small words that are no use in a search but can turn a fact round.
fn directions(text: &str) -> Vec<String> {
    let lower = text.to_lowercase();
    let turns = |word: &&str| ["before", "after", "until", "over", "up", "out"].contains(word);
    lower.split(|c: char| !c.is_alphabetic()).filter(turns).map(str::to_owned).collect()
}

/// A statement of the form "subject is value".
struct Statement {
    subject: Vec<String>,
    value: Gist,
    /// The value is a path or a link.
    is_path: bool,
    single_valued: bool,
}

impl Statement {
    fn of(text: &str) -> Option<Self> {
        let text = format!(" {}", text.replace(" now ", " "));
        let lower = text.to_ascii_lowercase();
        let verbs = SINGLE_VALUED.iter().flat_map(|(name, verbs)| verbs.iter().map(|verb| (*verb, Some(*name))));
        let links = verbs.chain(COPULAS.map(|copula| (copula, None)));
        let (at, link, attribute) =
            links.filter_map(|(link, name)| Some((lower.find(link)?, link, name))).min_by_key(|found| found.0)?;
        let before = &text[..at];
        let after = &text[at + link.len()..];
        let mut subject = Gist::of(before).terms;
        // `favorit` is the stem of `favourite`.
        let qualifier = subject.first().filter(|term| ["favorit", "default"].contains(&term.as_str()));
        let single_valued = attribute.is_some()
            || [qualifier, subject.last()].into_iter().flatten().any(|term| ATTRIBUTES.contains(term))
            || ["最", "名字", "地址", "生日"].iter().any(|sign| before.contains(sign));
        subject.extend(attribute.map(str::to_owned));
        let is_path = after.split_whitespace().count() <= 2 && after.contains('/');
        (!subject.is_empty()).then(|| Self { subject, value: Gist::of(after), is_path, single_valued })
    }

    /// Whether this gives the subject of `old` a value in place of the one that it had.
    fn changes(&self, old: &Self) -> bool {
        let has_figure = |term: &&String| term.contains(|c: char| c.is_ascii_digit());
        let prose = |statement: &Self| {
            statement.value.terms.iter().filter(|term| !has_figure(term)).cloned().collect::<Vec<_>>()
        };
        let only_figures_differ = prose(self) == prose(old) && prose(old).len() <= 3;
        // A long value may hold a second fact.
        let replaces_value = self.single_valued && old.value.terms.len() <= 4;
        self.subject == old.subject
            && !self.value.negated
            && !old.value.negated
            && (only_figures_differ || replaces_value || (self.is_path && old.is_path))
    }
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
    use super::Relation::*;
    use super::*;

    #[test]
    fn wordings_changes_and_different_facts_are_told_apart() {
        for (new, old, expected) in [
            ("The user likes brief replies.", "Prefers short answers", Restates),
            ("Prefers short answers", "Name is Robin. Prefers short answers and metric units.", Restates),
            ("我喜欢绿茶", "用户很喜欢绿茶。", Restates),
            ("Wants answers to be concise", "Prefers short answers", Supersedes),
            ("Prefers detailed answers", "Prefers short answers", Supersedes),
            ("Does not like coffee", "Likes coffee", Supersedes),
            ("Prefers coffee over tea", "Prefers tea over coffee", Supersedes),
            ("Call after noon", "Call before noon", Supersedes),
            ("My locker is now 52", "The user's locker is 41", Supersedes),
            ("Favourite colour is green", "Favorite color is blue", Supersedes),
            ("Moved to Lisbon", "User lives in Berlin", Supersedes),
            ("The log is in /srv/b.csv", "The log is in ~/a.csv", Supersedes),
            ("我的储物柜是52号", "用户的储物柜是41号", Supersedes),
            ("Likes tea", "Likes coffee", Different),
            ("Knows C++", "Knows C#", Different),
            ("Has a dog", "Sister has a dog", Different),
            ("Sister lives in Rome", "Lives in Berlin", Different),
            ("Sam is a doctor", "Sam is allergic to nuts", Different),
            ("Server 2 is at 10.0.0.2", "Server 1 is at 10.0.0.1", Different),
            ("Name is Sam", "Name is Robin. Prefers metric units.", Different),
        ] {
            assert_eq!(relation(new, old), expected, "{new} after {old}");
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
