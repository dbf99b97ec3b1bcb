//! A skill's `routes.yaml`: ordered rules that say how to answer a message.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use habitus_config::{clip, yaml};
use regex::{RegexBuilder, RegexSet, RegexSetBuilder};
use serde::Deserialize;

pub const FILE: &str = "routes.yaml";
pub const LARGEST_FILE: usize = 32 << 10;
const MOST_RULES: usize = 32;
const MOST_PATTERNS: usize = 256;
const LONGEST_NAME: usize = 40;
const LONGEST_INSTRUCTION: usize = 400;
/// Matching costs at most the patterns' compiled size times the text's length, so both are bounded.
const COMPILED_BYTES: usize = 1 << 20;
/// Of a long message, this much of each end is matched: people ask before or after what they paste.
const END_BYTES: usize = 2 << 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    rules: Vec<WrittenRule>,
    topic: Option<WrittenRule>,
    until: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenRule {
    name: String,
    r#match: Vec<String>,
    unless: Vec<String>,
    image: Option<bool>,
    say: String,
}

pub struct Rules {
    patterns: RegexSet,
    rules: Vec<Rule>,
    topic: Option<Rule>,
    until: Range<usize>,
}

pub struct Rule {
    pub name: String,
    pub say: String,
    /// Places in the set of patterns.
    any_of: Range<usize>,
    none_of: Range<usize>,
    image: Option<bool>,
}

/// What the rules make of one message.
pub struct Choice<'a> {
    /// The first that matches.
    pub rule: Option<&'a Rule>,
    /// The topic's rule, if the message starts a new one.
    pub topic: Option<&'a Rule>,
    pub ends: bool,
}

impl Rules {
    pub fn parse(source: &str) -> Result<Self> {
        ensure!(source.len() <= LARGEST_FILE, "it is larger than the limit of {LARGEST_FILE} bytes");
        let Written { rules, topic, until } = yaml::parse(source)?;
        ensure!((1..=MOST_RULES).contains(&rules.len()), "`rules` must list 1 to {MOST_RULES} rules");
        for (at, WrittenRule { name, say, .. }) in rules.iter().enumerate() {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            ensure!(
                is_plain && (1..=LONGEST_NAME).contains(&name.len()),
                "rule {} needs a `name` of at most {LONGEST_NAME} ASCII letters, digits, `_` and `-`",
                at + 1
            );
            ensure!(!say.trim().is_empty(), "the rule {name} needs `say`, the instruction that it appends");
        }
        let mut patterns = Vec::new();
        let until = add_patterns(&mut patterns, until);
        let mut to_rule = |written: WrittenRule| {
            let say = written.say.split_whitespace().collect::<Vec<_>>().join(" ");
            ensure!(
                say.chars().count() <= LONGEST_INSTRUCTION,
                "shorten `{}` to {LONGEST_INSTRUCTION} characters",
                clip::line(&say, 40)
            );
            let any_of = add_patterns(&mut patterns, written.r#match);
            let none_of = add_patterns(&mut patterns, written.unless);
            Ok(Rule { name: written.name, say, any_of, none_of, image: written.image })
        };
        let rules = rules.into_iter().map(&mut to_rule).collect::<Result<_>>()?;
        let topic = topic.map(to_rule).transpose()?;
        Ok(Self { patterns: compile(&patterns)?, rules, topic, until })
    }

    pub fn choose(&self, text: &str, has_image: bool) -> Choice<'_> {
        let found = self.patterns.matches(&plain_ends(text));
        let any = |places: &Range<usize>| places.clone().any(|place| found.matched(place));
        let holds = |rule: &&Rule| {
            (rule.any_of.is_empty() || any(&rule.any_of))
                && !any(&rule.none_of)
                && rule.image.is_none_or(|wanted| wanted == has_image)
        };
        Choice { rule: self.rules.iter().find(holds), topic: self.topic.iter().find(holds), ends: any(&self.until) }
    }
}

fn add_patterns(patterns: &mut Vec<String>, more: Vec<String>) -> Range<usize> {
    let start = patterns.len();
    patterns.extend(more);
    start..patterns.len()
}

fn compile(patterns: &[String]) -> Result<RegexSet> {
    ensure!(patterns.len() <= MOST_PATTERNS, "it has more than {MOST_PATTERNS} patterns; join some with `|`");
    RegexSetBuilder::new(patterns).case_insensitive(true).size_limit(COMPILED_BYTES).build().map_err(|_| {
        // With no room to compile into, this only parses.
        let fault = |pattern: &String| match RegexBuilder::new(pattern).size_limit(0).build() {
            Err(regex::Error::Syntax(cause)) => {
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Some(anyhow!("`{}` is not a regular expression: {cause}", clip::line(pattern, 80)))
            }
            _ => None,
        };
        let too_large = || anyhow!("its patterns compile to over 1 MiB; use fewer, or smaller counts in `{{…}}`");
        patterns.iter().find_map(fault).unwrap_or_else(too_large)
    })
}

/// One line, with the quotes and full-width forms of phone keyboards as plain ASCII.
fn plain_ends(text: &str) -> String {
    let text = text.trim();
    let (head, rest) = text.split_at(clip::head(text, END_BYTES).len());
    let tail = clip::tail(rest, END_BYTES);
    let gap = if tail.len() < rest.len() { " … " } else { "" };
    let narrow = |c: char| match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        _ => c,
    };
    let narrowed: String = [head, gap, tail].concat().chars().map(narrow).collect();
    narrowed.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_message_is_matched_within_the_limit_and_keeps_both_ends() {
        let mut random = fastrand::Rng::with_seed(12);
        let pieces = ["a", " ", "\n", "记", "🙂", "？", "’", "\u{3000}"];
        for _ in 0..200 {
            let middle: String = (0..random.usize(..4_000)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let plain = plain_ends(&format!("ｗｈｙ{middle}对吗？"));
            assert!(plain.starts_with("why") && plain.ends_with("对吗?") && !plain.contains('\n'));
            assert!(plain.len() <= 2 * END_BYTES + " … ".len());
        }
    }
}
