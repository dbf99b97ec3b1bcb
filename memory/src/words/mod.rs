//! Cutting text into the terms by which it is found. The index, queries and facts all use this.

pub(crate) mod lexicon;

use std::borrow::Cow;
use std::ops::Range;

use frostem::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A longer word, such as a run of base64, is known by its start.
const LONGEST_TERM: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Word,
    /// `user` in `getUserName`.
    Part,
    /// Two neighbouring characters of a script that has no spaces.
    Pair,
    /// One such character among others.
    Character,
    /// One such character by itself.
    Lone,
}

pub(crate) struct Token<'a> {
    pub term: &'a str,
    pub shape: Shape,
    pub position: usize,
    /// Its bytes in the text.
    pub span: Range<usize>,
}

/// Chinese, Japanese, Korean, Thai, Lao, Burmese and Khmer, whose words have no spaces or carry their particles.
pub(crate) fn is_unspaced(c: char) -> bool {
    matches!(c as u32,
        0x0E01..=0x0EFF | 0x1000..=0x11FF | 0x1780..=0x17D3 | 0x3005..=0x3007 | 0x3041..=0x30FA | 0x30FC..=0x318F
        | 0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0xFF66..=0xFF9F | 0x20000..=0x323AF)
}

fn is_letter(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphanumeric();
    }
    !is_unspaced(c) && (c.is_alphanumeric() || (is_combining_mark(c) && c != '\u{fe0f}'))
}

fn is_picture(c: char) -> bool {
    matches!(c as u32, 0x2600..=0x27BF | 0x1F300..=0x1FAFF)
}

/// Gives each token of the text, in order of position.
pub(crate) fn each(text: &str, mut give: impl FnMut(Token)) {
    let mut start = 0;
    let mut position = 0;
    let mut folded = String::new();
    let end_of = |from: usize, keep: fn(char) -> bool| text[from..].find(|c| !keep(c)).map_or(text.len(), |n| from + n);
    while let Some(c) = text[start..].chars().next() {
        let mut end = start + c.len_utf8();
        if is_letter(c) {
            end = end_of(start, is_letter);
            let word = &text[start..end];
            let mut term = stem(fold(word, &mut folded));
            if let Some(ending) = text[end..].strip_prefix(['\'', '’']) {
                let after = end_of(text.len() - ending.len(), is_letter);
                match &*text[text.len() - ending.len()..after].to_ascii_lowercase() {
                    "t" if word.ends_with(['n', 'N']) => {
                        term = "not".into();
                        end = after;
                    }
                    "s" | "m" | "d" | "ll" | "re" | "ve" => end = after,
                    _ => {}
                }
            }
            give(Token { term: &term, shape: Shape::Word, position, span: start..end });
            for part in camel_case_parts(word) {
                give(Token { term: &stem(fold(part, &mut folded)), shape: Shape::Part, position, span: start..end });
            }
            position += 1;
        } else if is_unspaced(c) {
            end = end_of(start, is_unspaced);
            position += each_unspaced(&text[start..end], start, position, &mut give);
        } else if is_picture(c) {
            give(Token { term: &text[start..end], shape: Shape::Word, position, span: start..end });
            position += 1;
        }
        start = end;
    }
}

/// Pairs of characters find a word of any length without a dictionary. Gives the number of characters.
fn each_unspaced(run: &str, offset: usize, first: usize, give: &mut impl FnMut(Token)) -> usize {
    let plain = run.chars().all(|c| matches!(c as u32, 0x3041..=0x3096 | 0x4E00..=0x9FFF | 0xAC00..=0xD7A3));
    let normal: Cow<str> = if plain { run.into() } else { run.nfkc().collect::<String>().into() };
    let bounds: Vec<usize> = normal.char_indices().map(|(at, _)| at).chain([normal.len()]).collect();
    let count = bounds.len() - 1;
    for n in 0..count {
        let single = if count == 1 { Shape::Lone } else { Shape::Character };
        for (shape, end) in [(single, bounds.get(n + 1)), (Shape::Pair, bounds.get(n + 2))] {
            let Some(&end) = end else { continue };
            let span = offset + run.floor_char_boundary(bounds[n])..offset + run.floor_char_boundary(end);
            give(Token { term: &normal[bounds[n]..end], shape, position: first + n, span });
        }
    }
    count
}

/// Lower case, without accents or full-width forms.
fn fold<'a>(word: &str, folded: &'a mut String) -> &'a str {
    let word = habitus_config::clip::head(word, LONGEST_TERM);
    folded.clear();
    if word.is_ascii() {
        folded.push_str(word);
        folded.make_ascii_lowercase();
        return folded;
    }
    for c in word.nfkc().flat_map(char::to_lowercase) {
        match c {
            'ß' => folded.push_str("ss"),
            'й' => folded.push(c),
            _ => folded.extend(c.nfd().filter(|mark| !('\u{300}'..='\u{36f}').contains(mark))),
        }
    }
    folded
}

fn stem(word: &str) -> Cow<'_, str> {
    if word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        let word = lexicon::IRREGULAR.get(word).copied().unwrap_or(word);
        if word.len() <= 3 { word.into() } else { stem_english(word) }
    } else if word.chars().all(|c| ('а'..='я').contains(&c)) {
        Stemmer::new(Algorithm::Russian).stem(word)
    } else {
        word.into()
    }
}

/// The plain Snowball stem of a word in lower case. Skills are found by these too.
pub fn stem_english(word: &str) -> Cow<'_, str> {
    Stemmer::new(Algorithm::English).stem(word)
}

/// Empty unless the word is a name in camel case. Random strings are not taken apart.
fn camel_case_parts(word: &str) -> Vec<&str> {
    let bytes = word.as_bytes();
    let starts_part = |at: &usize| {
        let lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
        bytes[*at].is_ascii_uppercase() && (lower(at - 1) || (*at > 1 && lower(at + 1)))
    };
    if word.len() > LONGEST_TERM || !(1..bytes.len()).any(|at| starts_part(&at)) {
        return Vec::new();
    }
    let bounds: Vec<_> = [0].into_iter().chain((1..bytes.len()).filter(starts_part)).chain([bytes.len()]).collect();
    let parts = bounds.windows(2).map(|pair| &word[pair[0]..pair[1]]);
    if (bounds.len() - 1) * 3 > word.len() { Vec::new() } else { parts.filter(|part| part.len() > 1).collect() }
}

/// A hash that stays the same between releases (FNV-1a), since it is stored.
pub fn stable_hash(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step)
}

pub(crate) fn hash(text: &str) -> u64 {
    stable_hash(text.bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(text: &str) -> String {
        let mut terms = Vec::new();
        each(text, |token| terms.push(token.term.to_owned()));
        terms.join(" ")
    }

    #[test]
    fn forms_of_a_word_share_a_term() {
        assert_eq!(terms("Robin's children bought PAINTINGS, didn’t they?"), "robin child buy paint not they");
        assert_eq!(terms("Zürich Zu\u{308}rich ＺＵＲＩＣＨ"), "zurich zurich zurich");
        assert_eq!(terms("getUserName ORD-77"), "getusernam get user name ord 77");
        assert_eq!(terms("用Rust写代码"), "用 rust 写 写代 代 代码 码");
        assert_eq!(terms("ｶﾞｽ"), terms("ガス"));
    }

    #[test]
    fn any_text_gives_ordered_tokens_within_it() {
        let mut random = fastrand::Rng::with_seed(6);
        let pieces =
            ["a", "Bc", "n", "'", "’t", " ", "é", "\u{301}", "记", "ｶﾞ", "한", "🙂", "İ", "ß", "7", "\0", "ก", "я"];
        for _ in 0..3_000 {
            let text: String = (0..random.usize(..90)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let mut last = 0;
            each(&text, |token| {
                assert!(text.get(token.span).is_some() && token.position >= last, "{text:?}");
                last = token.position;
            });
        }
    }
}
