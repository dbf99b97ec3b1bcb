//! Reading a SKILL.md whose header may not be valid YAML.

use anyhow::{Context, Result, bail, ensure};
use serde_yaml::{Mapping, Value};

use super::{Document, plain_key, scalar};

const LARGEST_HEADER: usize = 32 * 1024;

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        let (header, body) = split_header_from_body(text)?;
        ensure!(header.len() <= LARGEST_HEADER, "its header is larger than the limit of {LARGEST_HEADER} bytes");
        let entries = entries(header);
        let mut fields = serde_yaml::from_str::<Mapping>(header)
            .unwrap_or_else(|_| entries.iter().map(|(key, raw)| (Value::from(*key), parse_entry_alone(raw))).collect());
        let name = take_text(&mut fields, &entries, "name");
        let description = take_text(&mut fields, &entries, "description");
        ensure!(!description.is_empty(), "its header has no `description`; add one that says when to use the skill");
        Ok(Self { name, description, fields, body: body.trim_start_matches(['\n', '\r']).trim_end().to_owned() })
    }
}

/// Removes a field and gives it as text. Where YAML made something else of it, the line as written is used.
fn take_text(fields: &mut Mapping, entries: &[(&str, String)], wanted: &str) -> String {
    let key = fields.keys().find(|key| key.as_str().is_some_and(|key| plain_key(key) == wanted)).cloned();
    let parsed = match key {
        Some(key) => fields.shift_remove(key).as_ref().and_then(scalar),
        None => None,
    };
    let as_written = entries.iter().find(|(key, _)| plain_key(key) == wanted).map(|(_, raw)| as_text(raw));
    let text = match (parsed, as_written) {
        (Some(parsed), Some(as_written)) if was_cut_at_hash(&parsed, &as_written) => as_written,
        (parsed, as_written) => parsed.or(as_written).unwrap_or_default(),
    };
    text.trim().to_owned()
}

fn split_header_from_body(text: &str) -> Result<(&str, &str)> {
    let is_fence = |line: &str| line.trim_end().len() >= 3 && line.trim_end().bytes().all(|byte| byte == b'-');
    let mut text = text.trim_start_matches('\u{feff}').trim_start();
    while let Some((_, rest)) = text.strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
        text = rest.trim_start();
    }
    ensure!(!text.is_empty(), "it is empty");
    let (_, rest) = text
        .split_once('\n')
        .filter(|(first, _)| is_fence(first))
        .context("it has no header; start it with a `---` line, `name:` and `description:`, and another `---` line")?;
    let mut offset = 0;
    for line in rest.split_inclusive('\n') {
        if is_fence(line) || line.trim_end() == "..." {
            return Ok((&rest[..offset], &rest[offset + line.len()..]));
        }
        offset += line.len();
    }
    bail!("its header never ends; add a `---` line after it")
}

/// Each top-level key, with everything up to the next.
fn entries(header: &str) -> Vec<(&str, String)> {
    let is_key = |key: &str| {
        key.starts_with(char::is_alphabetic) && key.trim_end().chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    };
    let indent = header
        .lines()
        .find(|line| !line.trim().is_empty())
        .map_or("", |line| line.strip_suffix(line.trim_start()).unwrap_or_default());
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in header.lines().map(|line| line.strip_prefix(indent).unwrap_or(line)) {
        match (line.split_once([':', '：']).filter(|(key, _)| is_key(key)), entries.last_mut()) {
            (Some((key, value)), _) => entries.push((key.trim_end(), value.trim().to_owned())),
            (None, Some((_, value))) if !line.starts_with('#') => value.extend(["\n", line]),
            (None, _) => {}
        }
    }
    entries
}

/// One entry as YAML if it is that, so that a fault in another does not cost it its structure.
fn parse_entry_alone(raw: &str) -> Value {
    let parsed = serde_yaml::from_str::<Mapping>(&format!("key: {}", raw.replace("\n\t", "\n  ")));
    parsed.ok().and_then(|mut entry| entry.remove("key")).unwrap_or_else(|| as_text(raw).into())
}

fn as_text(raw: &str) -> String {
    let words = raw.split_whitespace().skip_while(|word| matches!(*word, ">" | ">-" | "|" | "|-"));
    let text = words.collect::<Vec<_>>().join(" ");
    let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    unquoted.unwrap_or(&text).to_owned()
}

/// YAML takes the end of `Post to #general` for a comment, which its writer did not mean.
fn was_cut_at_hash(parsed: &str, raw: &str) -> bool {
    let rest = raw.strip_prefix(parsed).and_then(|rest| rest.strip_prefix(" #"));
    rest.is_some_and(|rest| rest.starts_with(char::is_alphanumeric))
}
