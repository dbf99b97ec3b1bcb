//! The OpenAPI document.

use std::fmt::Write;

use serde_json::{Value, json};

use super::schemas::{DOCUMENT, check_answer, operations};

#[test]
fn every_operation_declares_what_it_answers_with() {
    for (method, pattern, operation) in operations() {
        let responses = operation["responses"].as_object().unwrap();
        let successes: Vec<_> = responses.iter().filter(|(status, _)| *status != "default").collect();
        assert!(!successes.is_empty(), "{method} {pattern} must return a type from src/http/respond.rs");
        for (status, response) in successes {
            let Some(content) = response["content"].as_object() else {
                assert_eq!(status, "101", "{method} {pattern} has no body");
                continue;
            };
            let json = content.get("application/json");
            assert!(json.is_none_or(|json| json["schema"].is_object()), "{method} {pattern} has no schema");
        }
        assert_eq!(type_of(&responses["default"]["content"]["application/json"]["schema"]), "Error");
    }
}

#[test]
fn every_schema_is_used_and_has_a_name_of_its_own() {
    let text = DOCUMENT.to_string();
    for name in DOCUMENT["components"]["schemas"].as_object().unwrap().keys() {
        assert!(text.contains(&format!("\"#/components/schemas/{name}\"")), "{name} is not used");
        assert!(!name.ends_with(char::is_numeric), "{name} clashes with another; give it #[schemars(rename)]");
    }
}

#[test]
#[should_panic(expected = "does not fit its schema")]
fn an_answer_that_lacks_a_field_is_caught() {
    check_answer("GET", "/v1/sessions", 200, &json!([{"id": "abc"}]));
}

#[test]
fn the_interface_is_as_in_its_snapshot() {
    let mut interface = String::new();
    for (method, pattern, operation) in operations() {
        describe_operation(&mut interface, &method, pattern, operation);
    }
    let mut schemas: Vec<_> = DOCUMENT["components"]["schemas"].as_object().unwrap().iter().collect();
    schemas.sort_by_key(|(name, _)| *name);
    for (name, schema) in schemas {
        writeln!(interface, "{name} = {}", type_of(schema)).unwrap();
    }
    crate::support::assert_snapshot("http.txt", &interface);
}

fn describe_operation(out: &mut String, method: &str, pattern: &str, operation: &Value) {
    let access = if operation["security"].is_array() { ", open to anyone" } else { "" };
    writeln!(out, "{method} {pattern} ({}{access})", operation["operationId"].as_str().unwrap()).unwrap();
    for parameter in items(&operation["parameters"]).filter(|parameter| parameter["in"] == "query") {
        let mark = if parameter["required"] == true { "" } else { "?" };
        writeln!(out, "  query {}{mark}: {}", parameter["name"].as_str().unwrap(), type_of(&parameter["schema"]))
            .unwrap();
    }
    if operation["requestBody"].is_object() {
        writeln!(out, "  body {}", content_of(&operation["requestBody"])).unwrap();
    }
    for (status, response) in operation["responses"].as_object().unwrap() {
        if status != "default" {
            writeln!(out, "  {status} {}", content_of(response)).unwrap();
        }
    }
}

fn content_of(body: &Value) -> String {
    let Some(content) = body["content"].as_object() else { return "nothing".to_owned() };
    let describe = |(media_type, content): (&String, &Value)| content.get("schema").map_or(media_type.clone(), type_of);
    content.iter().map(describe).collect::<Vec<_>>().join(" or ")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A schema on one line, without its prose. `name?` may be absent, and `exactly` refuses other fields.
fn type_of(schema: &Value) -> String {
    let mut parts = Vec::new();
    if let Some(reference) = schema["$ref"].as_str() {
        parts.push(reference.rsplit('/').next().unwrap().to_owned());
    }
    let values: Vec<_> = items(&schema["enum"]).chain(schema.get("const")).map(Value::to_string).collect();
    let kinds = schema["type"].as_str().into_iter().chain(items(&schema["type"]).filter_map(Value::as_str));
    let own = if values.is_empty() { kinds.map(|kind| type_of_kind(kind, schema)).collect() } else { values };
    let alternatives = items(&schema["oneOf"]).chain(items(&schema["anyOf"])).map(type_of).collect();
    parts.extend([own, alternatives].into_iter().filter(|it: &Vec<_>| !it.is_empty()).map(|it| it.join(" | ")));
    parts.extend(items(&schema["allOf"]).map(type_of));
    if parts.is_empty() { "any".to_owned() } else { parts.join(" & ") }
}

fn type_of_kind(kind: &str, schema: &Value) -> String {
    match kind {
        "array" => format!("[{}]", type_of(&schema["items"])),
        "string" => schema["format"].as_str().unwrap_or("string").to_owned(),
        "object" => {
            let field = |(name, field): (&String, &Value)| {
                let mark = if items(&schema["required"]).any(|required| required == name) { "" } else { "?" };
                format!("{name}{mark}: {}", type_of(field))
            };
            let fields: Vec<_> = schema["properties"].as_object().into_iter().flatten().map(field).collect();
            match &schema["additionalProperties"] {
                Value::Bool(false) => format!("exactly {{{}}}", fields.join(", ")),
                values @ Value::Object(_) => format!("map of {}", type_of(values)),
                _ => format!("{{{}}}", fields.join(", ")),
            }
        }
        other => other.to_owned(),
    }
}
