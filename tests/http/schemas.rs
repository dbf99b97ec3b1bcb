//! Holds answers against the OpenAPI document. The client does so for every JSON answer that any test reads.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use jsonschema::Validator;
use serde_json::{Value, json};

use super::serving;

/// From a daemon of its own, so that fetching it does not count among a test's requests.
pub static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let (_world, _daemon, api) = serving("");
    serde_json::from_str(&api.send("GET", "/openapi.json", "").text(200)).unwrap()
});

/// Each with its method, in capitals, and its path's pattern.
pub fn operations() -> impl Iterator<Item = (String, &'static str, &'static Value)> {
    DOCUMENT["paths"].as_object().unwrap().iter().flat_map(|(pattern, methods)| {
        let methods = methods.as_object().unwrap().iter();
        methods.map(move |(method, operation)| (method.to_uppercase(), pattern.as_str(), operation))
    })
}

/// The pattern that a request's path falls under.
pub fn pattern_of(path: &str) -> Option<&'static str> {
    let parts: Vec<_> = path.split('?').next().unwrap().split('/').collect();
    let fits = |pattern: &&str| {
        let same = |(wanted, part): (&str, &&str)| wanted.starts_with('{') || wanted == *part;
        pattern.split('/').count() == parts.len() && pattern.split('/').zip(&parts).all(same)
    };
    let patterns = DOCUMENT["paths"].as_object().unwrap().keys().map(String::as_str);
    patterns.filter(fits).min_by_key(|pattern| pattern.matches('{').count())
}

/// The first status that the document gives for a request that succeeds.
pub fn success_status(method: &str, path: &str) -> u16 {
    let responses = &DOCUMENT["paths"][pattern_of(path).unwrap()][method.to_lowercase()]["responses"];
    responses.as_object().unwrap().keys().find_map(|status| status.parse().ok()).unwrap()
}

#[track_caller]
pub fn check_answer(method: &str, path: &str, status: u16, answer: &Value) {
    let error = json!({"$ref": "#/components/schemas/Error"});
    let schema = if status >= 400 {
        &error
    } else {
        let operation = &DOCUMENT["paths"][pattern_of(path).unwrap()][method.to_lowercase()];
        &operation["responses"][status.to_string()]["content"]["application/json"]["schema"]
    };
    assert!(schema.is_object(), "the document has no JSON answer with {status} for {method} {path}");
    let validator = validator_for(schema);
    let faults: Vec<_> = validator.iter_errors(answer).map(|fault| fault.to_string()).collect();
    assert!(faults.is_empty(), "{method} {path} does not fit its schema: {faults:#?}\n{answer}");
}

fn validator_for(schema: &Value) -> Arc<Validator> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Validator>>>> = LazyLock::new(Mutex::default);
    let whole = json!({"allOf": [schema], "components": DOCUMENT["components"]});
    let compile = || Arc::new(jsonschema::options().should_validate_formats(true).build(&whole).unwrap());
    COMPILED.lock().unwrap().entry(schema.to_string()).or_insert_with(compile).clone()
}
