//! Writing a SKILL.md in the subset of YAML that the reference validator reads: block style, with no tags.

use serde_yaml::{Mapping, Value};

use super::{Document, plain_key, scalar, words};

/// The only keys that may stand beside `name`, `description` and `metadata`.
const OFFICIAL: [&str; 3] = ["license", "compatibility", "allowed-tools"];

impl Document {
    /// The text of the file. Fields that the specification does not know go under `metadata`.
    pub fn render(&self) -> String {
        let mut header = Mapping::new();
        let mut metadata = Mapping::new();
        header.insert("name".into(), self.name.as_str().into());
        header.insert("description".into(), self.description.as_str().into());
        for (key, value) in &self.fields {
            let plain = plain_key(&scalar(key).unwrap_or_default());
            match value {
                Value::Mapping(entries) if plain == "metadata" => metadata.extend(entries.clone()),
                _ if OFFICIAL.contains(&plain.as_str()) && !words(value).is_empty() => {
                    header.insert(plain.into(), words(value).join(" ").into());
                }
                _ => metadata.extend([(key.clone(), value.clone())]),
            }
        }
        header.insert("metadata".into(), metadata.into());
        format!("---{}\n---\n\n{}\n", block(&header.into(), 0), self.body.trim_end())
    }
}

/// What follows a key or a dash. It is empty for what block style cannot express: nulls and empty collections.
fn block(value: &Value, depth: usize) -> String {
    let line = |lead: String, value: &Value| {
        let rest = block(value, depth + 1);
        if rest.is_empty() { rest } else { format!("\n{}{lead}{rest}", "  ".repeat(depth)) }
    };
    match value {
        Value::Mapping(entries) => {
            entries.iter().filter_map(|(key, value)| Some(line(quote(&scalar(key)?) + ":", value))).collect()
        }
        Value::Sequence(items) => items.iter().map(|item| line("-".into(), item)).collect(),
        other => scalar(other).map(|text| format!(" {}", quote(&text))).unwrap_or_default(),
    }
}

fn quote(text: &str) -> String {
    let is_plain = text.starts_with(char::is_alphabetic)
        && !text.ends_with(' ')
        && !text.contains("--")
        && !text.contains("  ")
        && text.chars().all(|c| c.is_alphanumeric() || " -_.,;/()'，。、".contains(c))
        && !["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str());
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    // The reference reader ends the header at the first `---`, even inside quotes.
    format!("\"{}\"", text.chars().map(escape).collect::<String>().replace("---", "--\\x2d"))
}
