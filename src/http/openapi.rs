//! The OpenAPI document, made from the routes.

use serde_json::{Map, Value, json};

use super::call::Call;
use super::failure::Outcome;
use super::route::{Access, Field, Kind, Route};
use super::{responses, routes};

pub fn document(_: &Call) -> Outcome {
    let mut paths = json!({});
    let mut schemas = responses::schemas();
    for route in routes::ALL {
        paths[route.path][route.verb.name()] = operation(route, &mut schemas);
    }
    let details = json!({"message": {"type": "string"}, "type": {"type": "string"}, "status": {"type": "integer"}});
    let error = json!({"type": "object", "properties": {"error": {"type": "object", "properties": details}}});
    schemas.insert("Error".to_owned(), error);
    Ok(json!({
        "openapi": "3.1.0",
        "info": {"title": "Habitus", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}, "schemas": schemas},
    }))
}

/// Takes the schema of its answer out of `schemas`.
fn operation(route: &Route, schemas: &mut Map<String, Value>) -> Value {
    let words = route.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !matches!(*word, "" | "v1"));
    let id = std::iter::once(route.verb.name()).chain(words).collect::<Vec<_>>().join("_");
    let in_path = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path =
        in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let in_query = route
        .fields()
        .filter(|_| !route.verb.has_body())
        .map(|field| json!({"name": field.name, "in": "query", "required": field.required, "schema": schema(field)}));
    let mut content = Value::from_iter(route.media_types.iter().map(|media_type| (*media_type, json!({}))));
    if let Some(schema) = schemas.shift_remove(&id) {
        content["application/json"]["schema"] = schema;
    }
    let error = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}});
    let mut operation = json!({
        "operationId": id,
        "summary": route.summary,
        "parameters": Value::from_iter(in_path.chain(in_query)),
        "responses": {
            (route.status.as_str()): {"description": route.status.canonical_reason(), "content": content},
            "default": {"description": "An error", "content": error},
        },
    });
    if !route.access.is_private() {
        operation["security"] = json!([]);
    }
    if route.access == Access::Signature {
        operation["requestBody"] = json!({"content": {"*/*": {}}});
    } else if route.verb.has_body() && route.fields().next().is_some() {
        let required: Vec<_> = route.fields().filter(|field| field.required).map(|field| field.name).collect();
        let properties = Value::from_iter(route.fields().map(|field| (field.name, schema(field))));
        let body = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": route.lenient});
        operation["requestBody"] =
            json!({"required": !required.is_empty(), "content": {"application/json": {"schema": body}}});
    }
    operation
}

fn schema(field: &Field) -> Value {
    let mut schema = match field.kind {
        Kind::Text => json!({"type": "string"}),
        Kind::Flag => json!({"type": "boolean"}),
        Kind::Count => json!({"type": "integer", "minimum": 0}),
        Kind::Number => json!({"type": "number"}),
        Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
        Kind::Objects => json!({"type": "array", "items": {"type": "object"}}),
    };
    schema["description"] = field.about.into();
    schema
}
