//! Long text, a page at a time.

use anyhow::{Result, ensure};
use habitus_config::clip;

/// Room for the note that says how to go on.
const NOTE_BYTES: usize = 100;

/// The text from character `offset`, within both limits, and then where the next page starts.
pub fn page(text: &str, offset: usize, most_chars: usize, most_bytes: usize) -> Result<String> {
    let total = text.chars().count();
    ensure!(offset < total || offset == 0, "`offset` is past the end: there are {total} characters");
    let byte_of = |text: &str, chars: usize| text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at);
    let rest = text.split_at(byte_of(text, offset)).1;
    let room = most_bytes.saturating_sub(NOTE_BYTES).max(char::MAX.len_utf8());
    let mut shown = clip::head(rest, byte_of(rest, most_chars.max(1)).min(room));
    if shown.len() == rest.len() {
        return Ok(shown.to_owned());
    }
    if let Some(line_end) = shown.rfind('\n').filter(|at| *at > shown.len() / 2) {
        shown = clip::head(shown, line_end + 1);
    }
    let next = offset + shown.chars().count();
    Ok(format!("{shown}\n[Characters {offset} to {next} of {total}. For more, give offset={next}.]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_add_up_to_the_text() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let text: String =
                (0..random.usize(..600)).map(|_| ['a', '记', '🙂', '\n', ' '][random.usize(..5)]).collect();
            let chars = random.usize(..200);
            let bytes = random.usize(110..400);
            let mut joined = String::new();
            loop {
                let shown = page(&text, joined.chars().count(), chars, bytes).unwrap();
                assert!(shown.len() <= bytes);
                let Some((part, note)) = shown.split_once("\n[") else { break joined += &shown };
                joined += part;
                assert!(note.ends_with(&format!("offset={}.]", joined.chars().count())));
            }
            assert_eq!(joined, text);
        }
    }
}
