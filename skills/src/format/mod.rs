//! SKILL.md: read as people write it, written as the Agent Skills specification demands.
//!
//! It works on text alone, and knows neither folders nor the database.

mod needs;
mod read;
mod write;

use anyhow::{Result, ensure};
pub use needs::Needs;
use serde_yaml::{Mapping, Value};

pub const MAIN_FILE: &str = "SKILL.md";
pub const LONGEST_NAME: usize = 64;
pub const LONGEST_DESCRIPTION: usize = 1_024;
const LONGEST_COMPATIBILITY: usize = 500;
/// The most bytes of a SKILL.md that is read.
pub const LARGEST_MAIN_FILE: usize = 1 << 20;
/// The most characters of a SKILL.md that is written.
pub const LONGEST_WRITTEN: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    /// As the header gives it, which may be not at all.
    pub name: String,
    pub description: String,
    /// The rest of the header.
    pub fields: Mapping,
    pub body: String,
}

impl Document {
    /// A field of the header or, since that is where unofficial ones are written, of its `metadata`.
    pub fn field(&self, key: &str) -> Option<&Value> {
        entry(&self.fields, key).or_else(|| entry(entry(&self.fields, "metadata")?.as_mapping()?, key))
    }

    pub fn set_metadata(&mut self, key: &str, value: &str) {
        let mut metadata = self.fields.get("metadata").and_then(Value::as_mapping).cloned().unwrap_or_default();
        metadata.insert(key.into(), value.into());
        self.fields.insert("metadata".into(), metadata.into());
    }

    /// What the header says, beside the description, of when to use it.
    pub fn triggers(&self) -> String {
        let fields = ["when-to-use", "triggers", "keywords", "tags"].map(|key| self.field(key));
        let hermes = self.field("hermes").and_then(|hermes| hermes.get("tags"));
        fields.into_iter().chain([hermes]).flatten().flat_map(words).collect::<Vec<_>>().join(" ")
    }

    /// The keys and defaults of the settings that a skill written for Hermes declares.
    pub fn settings(&self) -> Vec<(String, String)> {
        let declared = self.field("hermes").and_then(|hermes| hermes.get("config")?.as_sequence());
        let read = |setting: &Value| {
            Some((scalar(setting.get("key")?)?, setting.get("default").and_then(scalar).unwrap_or_default()))
        };
        declared.into_iter().flatten().filter_map(read).collect()
    }

    /// Whether only a person may invoke it.
    pub fn is_manual(&self) -> bool {
        self.field("disable-model-invocation").is_some_and(is_true)
    }

    /// Checks what the specification demands and [`Document::render`] cannot put right.
    pub fn validate(&self) -> Result<()> {
        check_name(&self.name)?;
        let length = self.description.chars().count();
        ensure!(!self.description.trim().is_empty(), "the `description` is empty; say what it does and when to use it");
        ensure!(
            length <= LONGEST_DESCRIPTION,
            "the `description` has {length} characters; shorten it to {LONGEST_DESCRIPTION}"
        );
        let compatibility = self.fields.get("compatibility").map(|value| words(value).join(" ")).unwrap_or_default();
        ensure!(
            compatibility.chars().count() <= LONGEST_COMPATIBILITY,
            "shorten `compatibility` to {LONGEST_COMPATIBILITY} characters"
        );
        ensure!(!self.body.trim().is_empty(), "there are no instructions below the header");
        ensure!(
            self.body.chars().count() <= LONGEST_WRITTEN,
            "SKILL.md holds at most {LONGEST_WRITTEN} characters; move details to references/"
        );
        Ok(())
    }
}

/// Rewrites a SKILL.md so that it is valid in a folder called `name`, or says why it cannot be.
pub fn normalize(text: &str, name: &str) -> Result<String> {
    let document = Document { name: name.to_owned(), ..Document::parse(text)? };
    document.validate()?;
    Ok(document.render())
}

pub fn check_name(name: &str) -> Result<()> {
    ensure!(
        !name.is_empty() && slug(name) == name,
        "`{}` cannot be a skill's name: use at most {LONGEST_NAME} lower-case letters, digits and single hyphens",
        habitus_config::clip::line(name, 80)
    );
    Ok(())
}

/// The valid name nearest to `text`. It is empty if the text has no letter or digit.
pub fn slug(text: &str) -> String {
    let lower = text.to_lowercase();
    let words: Vec<&str> = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").chars().take(LONGEST_NAME).collect::<String>().trim_end_matches('-').to_owned()
}

/// `Allowed_Tools` and `allowed-tools` are one key.
fn plain_key(key: &str) -> String {
    key.trim().to_lowercase().replace('_', "-")
}

fn entry<'a>(mapping: &'a Mapping, key: &str) -> Option<&'a Value> {
    mapping.iter().find(|(other, _)| other.as_str().is_some_and(|other| plain_key(other) == key)).map(|entry| entry.1)
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Tagged(tagged) => scalar(&tagged.value),
        _ => None,
    }
}

fn is_true(value: &Value) -> bool {
    scalar(value).is_some_and(|text| matches!(text.to_lowercase().as_str(), "true" | "yes"))
}

/// A scalar, or each scalar of a list.
fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Sequence(items) => items.iter().filter_map(scalar).collect(),
        other => scalar(other).into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_read_as_people_write_them() {
        for (header, description) in [
            ("description: Deploy: staging first", "Deploy: staging first"),
            ("Description: \"Deploy: staging first\"", "Deploy: staging first"),
            ("description: Post to #general", "Post to #general"),
            ("description: Post it # a comment", "Post it"),
            ("description: [beta] Ship it", "[beta] Ship it"),
            ("description: >\n  Two\n  lines\ntags: [a", "Two lines"),
            ("description: Use when: one\n\tor two", "Use when: one or two"),
            ("description: 'It's fine'", "It's fine"),
            ("description:no space", "no space"),
            ("description：全角冒号", "全角冒号"),
        ] {
            let document = Document::parse(&format!("\n--- \nname: a\n{header}\n---\n\nBody\n---\nMore")).unwrap();
            assert_eq!((&*document.name, &*document.description), ("a", description));
            assert_eq!(document.body, "Body\n---\nMore");
        }
    }

    #[test]
    fn whatever_is_written_reads_back() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces =
            ["a", ": ", " #", "---", "\n", "\"", "'", "\\", "[", "{", "*", "记", "🙂", "\u{85}", "\t", "no", "1", " "];
        for _ in 0..2_000 {
            let mut text = || (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
            let mut document = Document { name: "a".into(), description: text().trim().into(), ..Document::default() };
            document.body = format!("Do {}.", text());
            document.set_metadata(&text(), &text());
            if document.validate().is_ok() {
                let written = document.render();
                assert_eq!(Document::parse(&written).unwrap(), document, "{written}");
                assert!(written.splitn(3, "---").nth(2).unwrap().starts_with("\n\nDo "), "{written}");
            }
            // Nor does any header panic.
            let _ = Document::parse(&format!("---\n{}\ndescription:{}\n---\n", text(), text()));
        }
    }

    #[test]
    fn unofficial_fields_move_to_metadata_and_keep_their_meaning() {
        let text = "---\nname: X\ndescription: d\nversion: 1.2\nprerequisites: {commands: [jq], env_vars: []}\n---\nGo";
        let written = normalize(text, "x").unwrap();
        assert!(!written.contains("\nversion") && !written.contains('['), "{written}");
        assert_eq!(Document::parse(&written).unwrap().needs().programs, ["jq"]);
    }
}
