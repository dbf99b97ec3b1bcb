//! Answers that should be JSON.

use serde_json::Value;

/// The JSON in a model's answer, with or without a fence or words around it.
pub fn json_in(answer: &str) -> Option<Value> {
    let embedded = || serde_json::Deserializer::from_str(&answer[answer.find(['{', '['])?..]).into_iter().next()?.ok();
    answer.parse().ok().or_else(embedded)
}

/// Checks `type`, `enum`, `required`, `properties` and `items`. Not every provider holds a model to its schema.
pub fn fits(value: &Value, schema: &Value) -> bool {
    let is_a = |wanted: &Value| match wanted.as_str().unwrap_or_default() {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "null" => value.is_null(),
        _ => true,
    };
    schema["type"].as_array().map_or_else(|| is_a(&schema["type"]), |any| any.iter().any(is_a))
        && schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value))
        && schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .all(|key| value.get(key).is_some())
        && value.as_object().into_iter().flatten().all(|(key, inner)| fits(inner, &schema["properties"][key]))
        && value.as_array().into_iter().flatten().all(|item| fits(item, &schema["items"]))
}
