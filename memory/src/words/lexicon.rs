//! What is known of English words. The lists are in `lexicon.txt`.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use super::stem;

fn lines(list: &'static str) -> impl Iterator<Item = impl Iterator<Item = &'static str>> {
    let all = include_str!("lexicon.txt").lines();
    let after =
        all.skip_while(move |line| line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) != Some(list));
    after
        .skip(1)
        .take_while(|line| !line.starts_with('['))
        .filter(|line| !line.starts_with('#'))
        .map(str::split_whitespace)
}

fn stems(list: &'static str) -> HashSet<String> {
    lines(list).flatten().map(|word| stem(word).into_owned()).collect()
}

/// Each word of a line, with the line's first word.
fn by_first(list: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    lines(list).flat_map(|words| words.scan(None, |first, word| Some((word, *first.get_or_insert(word)))))
}

fn stems_by_first(list: &'static str) -> HashMap<String, String> {
    by_first(list).map(|(word, first)| (stem(word).into_owned(), stem(first).into_owned())).collect()
}

pub(super) static IRREGULAR: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| by_first("irregular").collect());
pub(crate) static STOP: LazyLock<HashSet<String>> = LazyLock::new(|| stems("stop"));
pub(crate) static FILLER: LazyLock<HashSet<String>> = LazyLock::new(|| stems("filler"));
pub(crate) static NEGATION: LazyLock<HashSet<String>> = LazyLock::new(|| stems("negation"));
pub(crate) static COMMON: LazyLock<HashSet<String>> = LazyLock::new(|| stems("common"));
pub(crate) static SYNONYMS: LazyLock<HashMap<String, String>> = LazyLock::new(|| stems_by_first("synonyms"));
