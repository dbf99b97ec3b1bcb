//! One line of a file of sessions: a message, and what is known of its session.

use anyhow::{Context, Result, anyhow, bail, ensure};
use habitus_config::clip;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::Value;

use crate::journal::Kind;
use crate::{Message, Role};

/// In bytes, for a session's id, a person or a source.
pub const LONGEST_NAME: usize = 200;
const EXAMPLE: &str =
    r#"each line is like {"session": "a", "at": "2026-01-31T09:00:00Z", "role": "user", "text": "Hi"}"#;

/// A line's fields as they are written.
#[derive(Deserialize)]
pub(super) struct Fields {
    session: Value,
    at: Value,
    role: String,
    pub text: String,
    pub title: Option<String>,
    pub kind: Option<Kind>,
    pub source: Option<String>,
    pub person: Option<String>,
    pub shared: Option<bool>,
    pub parent: Option<String>,
    #[serde(default)]
    pub undone: bool,
    pub details: Option<Message>,
}

pub(super) struct Line {
    pub session: String,
    pub at_ms: i64,
    pub role: Role,
    pub fields: Fields,
}

impl Line {
    /// `zone` is for a time that names none.
    pub fn parse(text: &str, zone: &TimeZone) -> Result<Self> {
        ensure!(text.starts_with('{'), "it is not a JSON object; {EXAMPLE}");
        let fields: Fields = serde_json::from_str(text).map_err(|error| {
            let problem = error.to_string().replace(" at line 1 ", " at ");
            anyhow!("{}; {EXAMPLE}", clip::line(&problem, 200))
        })?;
        let session = match &fields.session {
            Value::String(id) => id.clone(),
            Value::Number(id) => id.to_string(),
            _ => bail!("`session` must be text"),
        };
        check_name("session", Some(&session))?;
        check_name("person", fields.person.as_deref())?;
        check_name("source", fields.source.as_deref())?;
        let role = parse_role(&fields.role)?;
        let at = parse_time(&fields.at, zone).with_context(|| {
            format!("{} is not a time; write it like 2026-01-31T09:00:00Z", clip::line(&fields.at.to_string(), 60))
        })?;
        Ok(Self { session, at_ms: at.as_millisecond(), role, fields })
    }
}

fn check_name(field: &str, name: Option<&str>) -> Result<()> {
    let fits = |name: &str| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
    ensure!(name.is_none_or(fits), "`{field}` must be 1 to {LONGEST_NAME} bytes of text on one line");
    Ok(())
}

fn parse_role(name: &str) -> Result<Role> {
    Ok(match name.trim().to_lowercase().as_str() {
        "user" | "human" => Role::User,
        "assistant" => Role::Assistant,
        "tool" => Role::Tool,
        "note" | "system" => Role::Note,
        other => bail!("`{}` is not a role; use user, assistant, tool or note", clip::line(other, 40)),
    })
}

fn parse_time(at: &Value, zone: &TimeZone) -> Option<Timestamp> {
    if let Some(number) = at.as_f64() {
        // As seconds, a larger number would be past the year 5000.
        let milliseconds = if number < 1e11 { number * 1e3 } else { number };
        return Timestamp::from_millisecond(milliseconds.round() as i64).ok();
    }
    let text = at.as_str()?.trim();
    if let Ok(instant) = text.parse() {
        return Some(instant);
    }
    let local: DateTime = text.parse().ok()?;
    Some(local.to_zoned_datetime(zone.clone()).ok()?.timestamp())
}
