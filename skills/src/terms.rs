//! Text as the words that matter: lower case, stemmed, without stop words, and Chinese or Japanese in pairs.
//!
//! The graph stores hashes of these terms, so a change here parts new tasks from the earlier ones of their kind.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use habitus_memory::words::stem_english;

const LONGEST_WORD: usize = 40;
/// Characters that only join words, and so would make meaningless pairs.
const PARTICLES: &str = "的了吗呢吧啊呀我你您他她它们请把是和与这那のをはがにで";

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("stop_words.txt").split_whitespace().collect());

#[derive(Default)]
pub struct Analyzer {
    /// Stemming is most of the cost of indexing, and most words come again. A stop word has no stem.
    stems: HashMap<String, Option<String>>,
}

impl Analyzer {
    pub fn for_each_term(&mut self, text: &str, mut take: impl FnMut(&str)) {
        let is_separator = |c: char| !c.is_alphanumeric() || (!c.is_ascii() && PARTICLES.contains(c));
        for word in text.to_lowercase().split(is_separator) {
            if word.is_ascii() {
                self.take_word(word, &mut take);
                continue;
            }
            let letters: Vec<char> = word.chars().collect();
            for run in letters.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)) {
                if is_unspaced(run[0]) {
                    run.windows(run.len().min(2)).for_each(|pair| take(&String::from_iter(pair)));
                } else {
                    self.take_word(&String::from_iter(run), &mut take);
                }
            }
        }
    }

    fn take_word(&mut self, word: &str, take: &mut impl FnMut(&str)) {
        if word.len() < 2 || word.len() > LONGEST_WORD || word.bytes().all(|byte| byte.is_ascii_digit()) {
            return;
        }
        if !self.stems.contains_key(word) {
            let stem = (!is_stop_word(word)).then(|| stem_english(word).into_owned());
            self.stems.insert(word.to_owned(), stem);
        }
        if let Some(stem) = &self.stems[word] {
            take(stem);
        }
    }
}

pub fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.contains(word)
}

/// Scripts that put no space between words: Thai, kana, Han and, for its attached particles, Hangul.
fn is_unspaced(c: char) -> bool {
    matches!(u32::from(c), 0xE00..=0xE7F | 0x3040..=0x30FF | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0x20000..=0x2FFFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_stay_as_existing_homes_have_stored_them() {
        let mut terms = Vec::new();
        let text = "Organize the children's résumés, added in the evening: 12 bought bus 的周报表";
        Analyzer::default().for_each_term(text, |term| terms.push(term.to_owned()));
        assert_eq!(terms.join(" "), "organiz children résumé add evening bought bus 周报 报表");
    }
}
