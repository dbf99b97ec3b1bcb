//! Taking a fact out of a text: word for word, and in any sentence that says the same.

use std::collections::BTreeSet;

use anyhow::Result;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use crate::facts::likeness::Gist;
use crate::words::lexicon::COMMON;

const MARK: &str = "[forgotten]";
/// Fields of stored JSON that the program reads rather than shows.
const STRUCTURE: [&str; 10] =
    ["id", "call_id", "tool", "type", "role", "status", "origin", "media_type", "base64", "signature"];

pub(super) struct Scrubber {
    exact: Regex,
    /// The telling words of each fact that has at least two.
    gists: Vec<BTreeSet<String>>,
    /// Matches wherever one of those might be, far faster than cutting the text into words.
    hint: Option<Regex>,
}

/// The text in any letter case and spacing, and not inside a longer word.
fn pattern(text: &str) -> String {
    let text = Some(text.trim().trim_end_matches(['.', '。', '!'])).filter(|rest| !rest.is_empty()).unwrap_or(text);
    let edge =
        |c: Option<char>| if c.is_some_and(|c| c.is_ascii_alphanumeric()) { r"(?-u:\b|(?:\\[ntr]))" } else { "" };
    let words: Vec<_> = text.split_whitespace().map(regex::escape).collect();
    let end = if edge(text.chars().last()).is_empty() { "" } else { r"(?-u:\b)" };
    format!("{}{}{end}", edge(text.chars().next()), words.join(r"(?:\s|\\n)+"))
}

fn any_of(patterns: Vec<String>) -> Result<Regex> {
    Ok(RegexBuilder::new(&patterns.join("|")).case_insensitive(true).size_limit(1 << 28).build()?)
}

impl Scrubber {
    pub fn exact(text: &str) -> Result<Self> {
        Ok(Self { exact: any_of(vec![pattern(text)])?, gists: Vec::new(), hint: None })
    }

    /// `text` goes word for word; `facts` go in other wordings too.
    pub fn new(text: &str, facts: &[String]) -> Result<Self> {
        let mut texts: Vec<&str> = facts.iter().map(String::as_str).chain([text]).collect();
        texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
        let telling = |fact: &String| Gist::of(fact).terms.into_iter().filter(|term| !COMMON.contains(term)).collect();
        let gists: Vec<BTreeSet<String>> =
            facts.iter().map(telling).filter(|gist: &BTreeSet<_>| gist.len() >= 2).collect();
        let starts = gists.iter().flatten().map(|term| regex::escape(&term.chars().take(4).collect::<String>()));
        let hint = (!gists.is_empty()).then(|| any_of(starts.collect())).transpose()?;
        Ok(Self { exact: any_of(texts.into_iter().map(pattern).collect())?, gists, hint })
    }

    /// The text without the fact, or `None` if it does not hold it. JSON stays JSON.
    pub fn scrub(&self, text: &str) -> Option<String> {
        let is_escaped = text.contains('\\');
        if !is_escaped && !self.exact.is_match(text) && !self.hint.as_ref().is_some_and(|hint| hint.is_match(text)) {
            return None;
        }
        match text.starts_with(['{', '[', '"']).then(|| text.parse::<Value>().ok()).flatten() {
            Some(mut value) => self.scrub_json(&mut value).then(|| value.to_string()),
            None => self.scrub_prose(text),
        }
    }

    fn scrub_json(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.scrub(text).map(|clean| *text = clean).is_some(),
            Value::Number(number) if self.exact.is_match(&number.to_string()) => {
                *value = 0.into();
                true
            }
            Value::Array(items) => items.iter_mut().fold(false, |changed, item| self.scrub_json(item) | changed),
            Value::Object(fields) => {
                let is_call = fields.contains_key("arguments");
                let is_content = |name: &str, value: &Value| {
                    let is_plain = value.as_str().is_some_and(|text| !text.contains(' '));
                    !(is_plain && (STRUCTURE.contains(&name) || (is_call && name == "name")))
                };
                let content = fields.iter_mut().filter(|(name, value)| is_content(name, value));
                content.fold(false, |changed, (_, value)| self.scrub_json(value) | changed)
            }
            _ => false,
        }
    }

    fn scrub_prose(&self, text: &str) -> Option<String> {
        let mut clean = String::with_capacity(text.len());
        // An earlier mark must not be scrubbed in its turn.
        for (number, part) in text.split(MARK).enumerate() {
            clean += if number > 0 { MARK } else { "" };
            for sentence in sentences(&self.exact.replace_all(part, MARK)) {
                match self.restates(sentence) {
                    true => clean.extend([MARK, &sentence[sentence.trim_end().len()..]]),
                    false => clean += sentence,
                }
            }
        }
        (clean != text).then_some(clean)
    }

    /// A long passage that merely has all the words somewhere is left alone.
    fn restates(&self, sentence: &str) -> bool {
        if !self.hint.as_ref().is_some_and(|hint| hint.is_match(sentence)) {
            return false;
        }
        let said = Gist::of(sentence);
        let said = said.set();
        self.gists.iter().any(|gist| said.len() <= 3 * gist.len() + 6 && gist.iter().all(|term| said.contains(&**term)))
    }
}

/// Pieces that add up to the text.
fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut previous = ' ';
    text.split_inclusive(move |c: char| {
        let after_stop = matches!(std::mem::replace(&mut previous, c), '.' | '!' | '?');
        matches!(c, '\n' | '。' | '！' | '？') || (c == ' ' && after_stop)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fact_goes_in_any_wording_and_the_rest_stays() {
        let scrubber = Scrubber::new("locker is 41", &["The user's locker is 41.".to_owned()]).unwrap();
        let scrub = |text| scrubber.scrub(text);
        assert_eq!(scrub("Hi. My LOCKER\nis 41, thanks").unwrap(), "Hi. My [forgotten], thanks");
        assert_eq!(scrub("Sure. You have locker number 41. Bye").unwrap(), "Sure. [forgotten] Bye");
        assert_eq!(scrub("The locker is 415. Take bus 41."), None);
        let nested = r#"{"calls":[{"id":"1","arguments":"{\"content\":\"locker is 41\"}"}]}"#;
        assert_eq!(scrub(nested).unwrap(), nested.replace("locker is 41", MARK));
    }
}
