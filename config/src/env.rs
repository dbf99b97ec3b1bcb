//! Variables: the process's own, and those in the home's `.env`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use crate::atomic::{self, Lock};
use crate::{Home, text};

const SIZE_LIMIT: u64 = 1 << 20;

/// The home's `.env` over the process's environment. Values from the file never enter the process's own
/// environment, so children cannot inherit them by accident.
#[derive(Clone, Default)]
pub struct Env {
    file: BTreeMap<String, String>,
}

impl Env {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.env_file();
        let source = text::read_optional(&path, SIZE_LIMIT)?.unwrap_or_default();
        let entries = parse(&source).with_context(|| path.display().to_string())?;
        Ok(Self { file: entries.into_iter().map(|entry| (entry.name, entry.value)).collect() })
    }

    /// A variable that is set and not empty. A name in the file matches in any letter case.
    pub fn get(&self, name: &str) -> Option<String> {
        let in_any_case = || self.file.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        let filled = |value: &String| !value.is_empty();
        let from_file = self.file.get(name).or_else(in_any_case).cloned();
        from_file.filter(filled).or_else(|| std::env::var(name).ok().filter(filled))
    }

    /// The names and values in `.env`.
    pub fn in_file(&self) -> impl Iterator<Item = (&str, &str)> {
        self.file.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// As if `.env` held this variable too.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.file.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Sets a variable in `.env`, leaving every other line as it is.
    pub fn store(home: &Home, name: &str, value: &str) -> Result<()> {
        ensure!(is_name(name), "`{name}` is not a variable name: use letters, digits and underscores");
        let _lock = Lock::acquire(&home.locks().join("settings"))?;
        let path = home.env_file();
        let saved = text::read_decoded_optional(&path, SIZE_LIMIT)?.unwrap_or_default();
        let entries = parse(&saved.text).with_context(|| path.display().to_string())?;
        let assignment = format!("{name}={}", quote(value));
        let mut lines: Vec<&str> = saved.text.lines().collect();
        match entries.iter().rfind(|entry| entry.name == name) {
            Some(entry) => {
                lines.splice(entry.lines.clone(), [assignment.as_str()]);
            }
            None => lines.push(&assignment),
        }
        atomic::write_private(&path, saved.form.encode(&(lines.join("\n") + "\n"))?)
    }
}

struct Entry {
    name: String,
    value: String,
    lines: std::ops::Range<usize>,
}

/// Errors never quote a line, since it may hold a key.
fn parse(source: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut lines = source.lines().enumerate();
    while let Some((first, line)) = lines.next() {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let exported = line.split_once([' ', '\t']).filter(|(word, _)| word.eq_ignore_ascii_case("export"));
        let assignment = exported.map_or(line, |(_, rest)| rest).split_once('=');
        let Some((name, rest)) = assignment.filter(|(name, _)| is_name(name.trim())) else {
            bail!("line {}: expected NAME=value, or a comment starting with #", first + 1);
        };
        let mut last = first;
        let value = match rest.trim_start().chars().next().and_then(closing_quote) {
            None => without_comment(rest).trim().to_owned(),
            Some(closing) => {
                let mut value = String::new();
                let mut part = rest.trim_start().chars();
                part.next();
                while !read_quoted(part, closing, &mut value) {
                    let unclosed = || format!("line {}: the quote is never closed; add {closing}", first + 1);
                    let (number, next) = lines.next().with_context(unclosed)?;
                    value.push('\n');
                    last = number;
                    part = next.chars();
                }
                value
            }
        };
        entries.push(Entry { name: name.trim().to_owned(), value, lines: first..last + 1 });
    }
    Ok(entries)
}

/// Word processors turn straight quotes into curly ones.
fn closing_quote(opening: char) -> Option<char> {
    [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')].iter().find(|pair| pair.0 == opening).map(|pair| pair.1)
}

fn without_comment(value: &str) -> &str {
    let comment = value.match_indices('#').find(|(at, _)| value[..*at].ends_with([' ', '\t']));
    comment.map_or(value, |(at, _)| &value[..at])
}

/// Appends one line of a quoted value, and says whether the quote closed on it.
fn read_quoted(mut line: std::str::Chars, closing: char, value: &mut String) -> bool {
    while let Some(character) = line.next() {
        match character {
            _ if character == closing => return true,
            '\\' if closing == '"' => match line.next() {
                Some('n') => value.push('\n'),
                Some(escaped @ ('"' | '\\')) => value.push(escaped),
                other => value.extend(std::iter::once('\\').chain(other)),
            },
            _ => value.push(character),
        }
    }
    false
}

fn quote(value: &str) -> String {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/+=@".contains(c)) {
        return value.to_owned();
    }
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(source: &str) -> Vec<String> {
        parse(source).unwrap().into_iter().map(|entry| format!("{}={}", entry.name, entry.value)).collect()
    }

    #[test]
    fn reads_the_usual_spellings() {
        let source = "# keys\n\nexport A = one # mine\nB='t#w $o'\nC=\"x\ny\" # two lines\nD=a#b\nE=“curly”\nF=\n";
        assert_eq!(values(source), ["A=one", "B=t#w $o", "C=x\ny", "D=a#b", "E=curly", "F="]);
    }

    #[test]
    fn a_bad_line_is_named_but_not_quoted() {
        let message = parse("A=1\nsk-secret-value\n").err().unwrap().to_string();
        assert!(message.starts_with("line 2:") && !message.contains("sk-secret"), "{message}");
    }

    #[test]
    fn any_stored_value_reads_back() {
        let mut random = fastrand::Rng::with_seed(2);
        let pieces = ["a", " ", "#", "\"", "'", "\\", "\n", "=", "$", "钥", "n"];
        for _ in 0..2000 {
            let value: String = (0..random.usize(0..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(values(&format!("K={}\n", quote(&value))), [format!("K={value}")]);
        }
    }
}
