//! A JSON schema as a regular expression for JSON in one spacing, with properties in the schema's order.

use std::cell::Cell;

use regex::escape;
use serde_json::{Map, Value};

use super::string;
use crate::format::spaced_json;
use crate::{Error, Result};

const MAX_DEPTH: usize = 16;
const MAX_PARTS: usize = 10_000;
/// How deep a value nests where the schema allows anything.
const FREE_DEPTH: usize = 2;
/// A larger `maxLength` or `maxItems` is not enforced, since each repetition is spelled out.
const MAX_LENGTH: u64 = 4096;
const MAX_ITEMS: u64 = 32;

const CHARACTER: &str = r#"(?:[^"\\\x00-\x1f]|\\["\\nrt])"#;
const NATURAL: &str = "(?:0|[1-9][0-9]{0,14})";

pub fn pattern(schema: &Value) -> Result<String> {
    Translator { root: schema, parts: Cell::new(0) }.value(schema, 0)
}

struct Translator<'a> {
    root: &'a Value,
    parts: Cell<usize>,
}

impl Translator<'_> {
    fn value(&self, schema: &Value, depth: usize) -> Result<String> {
        self.parts.set(self.parts.get() + 1);
        if depth > MAX_DEPTH || self.parts.get() > MAX_PARTS {
            return Err(Error::Schema(format!("it has over {MAX_DEPTH} levels or {MAX_PARTS} parts")));
        }
        let list = |key: &str| schema[key].as_array().filter(|items| !items.is_empty());
        let literal = |value: &Value| Ok(escape(&spaced_json(value)));
        if let Some(reference) = schema["$ref"].as_str() {
            let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
            self.value(target.ok_or_else(|| Error::Schema(format!("it lacks `{reference}`")))?, depth + 1)
        } else if let Some(value) = schema.get("const") {
            literal(value)
        } else if let Some(values) = list("enum") {
            one_of(values.iter().map(literal))
        } else if let Some(options) = list("anyOf").or(list("oneOf")).filter(|_| schema["properties"].is_null()) {
            one_of(options.iter().map(|option| self.value(option, depth + 1)))
        } else if let Some(kinds) = list("type") {
            one_of(kinds.iter().map(|kind| self.typed(kind.as_str(), schema, depth)))
        } else {
            self.typed(schema["type"].as_str().or(schema.get("properties").map(|_| "object")), schema, depth)
        }
    }

    fn typed(&self, kind: Option<&str>, schema: &Value, depth: usize) -> Result<String> {
        let sign = if schema["minimum"].as_f64().is_some_and(|minimum| minimum >= 0.0) { "" } else { "-?" };
        Ok(match kind {
            Some("string") => {
                let (least, most) = bounds(schema, "minLength", "maxLength", MAX_LENGTH);
                let matching = schema["pattern"].as_str().and_then(string::content);
                format!("\"{}\"", matching.unwrap_or_else(|| format!("{CHARACTER}{}", times(least, most))))
            }
            Some("integer") => format!("{sign}{NATURAL}"),
            Some("number") => format!(r"{sign}{NATURAL}(?:\.[0-9]{{1,15}})?"),
            Some("boolean") => "(?:true|false)".into(),
            Some("null") => "null".into(),
            Some("array") => {
                let (least, most) = bounds(schema, "minItems", "maxItems", MAX_ITEMS);
                format!(r"\[{}\]", separated(&self.value(&schema["items"], depth + 1)?, least, most))
            }
            Some("object") => match schema["properties"].as_object() {
                Some(properties) => self.object(properties, &schema["required"], depth)?,
                None => map_of(&self.value(&schema["additionalProperties"], depth + 1)?),
            },
            Some(other) => return Err(Error::Schema(format!("`{other}` is not a type"))),
            None => anything(FREE_DEPTH),
        })
    }

    fn object(&self, properties: &Map<String, Value>, required: &Value, depth: usize) -> Result<String> {
        // What has been written so far, if anything has, and whether nothing may have been.
        let mut written = String::new();
        let mut may_be_empty = true;
        for (name, schema) in properties {
            let member =
                format!("{}: {}", escape(&Value::from(name.as_str()).to_string()), self.value(schema, depth + 1)?);
            let is_required = required.as_array().is_some_and(|names| names.iter().any(|other| other == name));
            let next = format!("(?:, {member}){}", if is_required { "" } else { "?" });
            written = match (written.is_empty(), may_be_empty) {
                (true, _) => member,
                (false, true) => format!("(?:{written}{next}|{member})"),
                (false, false) => written + &next,
            };
            may_be_empty &= !is_required;
        }
        Ok(format!(r"\{{(?:{written}){}\}}", if may_be_empty { "?" } else { "" }))
    }
}

fn one_of(options: impl Iterator<Item = Result<String>>) -> Result<String> {
    Ok(format!("(?:{})", options.collect::<Result<Vec<_>>>()?.join("|")))
}

fn bounds(schema: &Value, least: &str, most: &str, limit: u64) -> (u64, Option<u64>) {
    let least = schema[least].as_u64().unwrap_or(0).min(limit);
    (least, schema[most].as_u64().filter(|&most| most <= limit).map(|most| most.max(least)))
}

fn times(least: u64, most: Option<u64>) -> String {
    format!("{{{least},{}}}", most.map(|most| most.to_string()).unwrap_or_default())
}

fn separated(item: &str, least: u64, most: Option<u64>) -> String {
    if most == Some(0) {
        return String::new();
    }
    let further = times(least.saturating_sub(1), most.map(|most| most - 1));
    format!("(?:{item}(?:, {item}){further}){}", if least == 0 { "?" } else { "" })
}

fn map_of(value: &str) -> String {
    format!(r"\{{{}\}}", separated(&format!("\"{CHARACTER}*\": {value}"), 0, None))
}

fn anything(depth: usize) -> String {
    let scalar = format!(r#""{CHARACTER}*"|-?{NATURAL}(?:\.[0-9]{{1,15}})?|true|false|null"#);
    if depth == 0 {
        return format!("(?:{scalar})");
    }
    let inner = anything(depth - 1);
    format!(r"(?:{scalar}|\[{}\]|{})", separated(&inner, 0, None), map_of(&inner))
}
