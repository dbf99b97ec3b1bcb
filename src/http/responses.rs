//! The JSON Schemas of what routes answer with, from the short notation of responses.txt.

use serde_json::{Map, Value, json};

/// By the name of a shape, or the id of an operation.
pub fn schemas() -> Map<String, Value> {
    let text = include_str!("responses.txt").replace("\n    ", " ");
    let definitions = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(" = "));
    definitions.map(|(name, definition)| (name.to_owned(), of_definition(definition))).collect()
}

fn of_definition(definition: &str) -> Value {
    if definition.starts_with(['[', '{']) {
        return of_type(definition);
    }
    let (bases, fields): (Vec<_>, Vec<_>) = definition.split(' ').partition(|word| word.starts_with('+'));
    let fields: Vec<_> = fields.into_iter().map(|field| field.split_once(':').unwrap_or((field, "text"))).collect();
    let required: Vec<_> = fields.iter().filter(|(_, kind)| !kind.ends_with('?')).map(|(name, _)| name).collect();
    let properties = Value::from_iter(fields.iter().map(|(name, kind)| (*name, of_type(kind))));
    let own = (!fields.is_empty()).then(|| json!({"type": "object", "properties": properties, "required": required}));
    let mut parts: Vec<_> = bases.iter().map(|base| of_type(base.trim_start_matches('+'))).chain(own).collect();
    if parts.len() == 1 { parts.remove(0) } else { json!({"allOf": parts}) }
}

fn of_type(kind: &str) -> Value {
    let between = |opening, closing| kind.strip_prefix(opening)?.strip_suffix(closing);
    match kind {
        "text" => json!({"type": "string"}),
        "time" => json!({"type": "string", "format": "date-time"}),
        "integer" | "number" => json!({"type": kind}),
        "flag" => json!({"type": "boolean"}),
        "any" => json!({}),
        _ if let Some(kind) = kind.strip_suffix('?') => json!({"anyOf": [of_type(kind), {"type": "null"}]}),
        _ if let Some(item) = between('[', ']') => json!({"type": "array", "items": of_type(item)}),
        _ if let Some(value) = between('{', '}') => json!({"type": "object", "additionalProperties": of_type(value)}),
        shape => json!({"$ref": format!("#/components/schemas/{shape}")}),
    }
}
