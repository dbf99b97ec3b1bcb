//! Text as the words that matter: lower case, stemmed, without stop words, and Chinese or Japanese in pairs.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use tantivy::tokenizer::{Language, RawTokenizer, Stemmer, TextAnalyzer};

const LONGEST_WORD: usize = 40;
/// Characters that only join words, and so would make meaningless pairs.
const PARTICLES: &str = "的了吗呢吧啊呀我你您他她它们请把是和与这那のをはがにで";

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("stop_words.txt").split_whitespace().collect());

pub struct Analyzer {
    stemmer: TextAnalyzer,
    /// Stemming is most of the cost of indexing, and most words come again. A stop word's stem is empty.
    stems: HashMap<String, String>,
}

impl Default for Analyzer {
    fn default() -> Self {
        let stemmer = TextAnalyzer::builder(RawTokenizer::default()).filter(Stemmer::new(Language::English)).build();
        Self { stemmer, stems: HashMap::new() }
    }
}

impl Analyzer {
    pub fn each(&mut self, text: &str, mut take: impl FnMut(&str)) {
        for word in
            text.to_lowercase().split(|c: char| !c.is_alphanumeric() || (!c.is_ascii() && PARTICLES.contains(c)))
        {
            if word.is_ascii() {
                self.word(word, &mut take);
                continue;
            }
            let letters: Vec<char> = word.chars().collect();
            for run in letters.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)) {
                if is_unspaced(run[0]) {
                    run.windows(run.len().min(2)).for_each(|pair| take(&String::from_iter(pair)));
                } else {
                    self.word(&String::from_iter(run), &mut take);
                }
            }
        }
    }

    fn word(&mut self, word: &str, take: &mut impl FnMut(&str)) {
        if word.len() < 2 || word.len() > LONGEST_WORD || word.bytes().all(|byte| byte.is_ascii_digit()) {
            return;
        }
        if let Some(stem) = self.stems.get(word) {
            return if !stem.is_empty() {
                take(stem)
            };
        }
        let mut stem = String::new();
        if !is_stop_word(word) {
            self.stemmer.token_stream(word).process(&mut |token| stem.clone_from(&token.text));
            take(&stem);
        }
        self.stems.insert(word.to_owned(), stem);
    }
}

pub fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.contains(word)
}

/// Scripts that put no space between words: Thai, kana, Han and, for its attached particles, Hangul.
fn is_unspaced(c: char) -> bool {
    matches!(u32::from(c), 0xE00..=0xE7F | 0x3040..=0x30FF | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0x20000..=0x2FFFF)
}

/// FNV-1a, which unlike the standard hasher stays the same between releases.
pub fn stable_hash(bytes: impl IntoIterator<Item = u8>) -> i64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step).cast_signed()
}
