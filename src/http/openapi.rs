//! The OpenAPI document, derived from the types that the handlers take and return.

use aide::generate::{GenContext, in_context};
use aide::openapi::{
    self, Components, Info, MediaType, OpenApi, Operation, PathItem, Paths, ReferenceOr, RequestBody, Response,
    SchemaObject, SecurityScheme,
};
use aide::operation::{ParamLocation, add_parameters, parameters_from_schema, set_body};
use axum::http::{Method, StatusCode};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, json_schema};
use serde_json::{Map, Value, json};

use super::guard::Access;
use super::route::Route;

const JSON: &str = "application/json";
const SECURITY_SCHEME: &str = "key";

/// Each with its status. One without is the default, which covers errors.
pub type Responses = Vec<(Option<u16>, Response)>;

pub fn document(routes: &[Route]) -> OpenApi {
    in_context(|context| {
        let mut settings = SchemaSettings::draft2020_12().for_serialize();
        settings.definitions_path = "/components/schemas".into();
        context.schema = settings.into_generator();

        let mut paths = Paths::default();
        for route in routes {
            let entry = paths.paths.entry(route.rules.path.to_owned());
            if let ReferenceOr::Item(item) = entry.or_insert_with(|| ReferenceOr::Item(PathItem::default())) {
                *slot_for(item, &route.method) = Some(operation(context, route));
            }
        }
        OpenApi {
            info: Info { title: "Habitus".into(), version: env!("CARGO_PKG_VERSION").into(), ..Info::default() },
            security: vec![[(SECURITY_SCHEME.to_owned(), Vec::new())].into()],
            paths: Some(paths),
            components: Some(components(context)),
            ..OpenApi::default()
        }
    })
}

fn slot_for<'a>(item: &'a mut PathItem, method: &Method) -> &'a mut Option<Operation> {
    match *method {
        Method::GET => &mut item.get,
        Method::POST => &mut item.post,
        Method::PUT => &mut item.put,
        Method::PATCH => &mut item.patch,
        Method::DELETE => &mut item.delete,
        _ => unreachable!("no route has the method {method}"),
    }
}

fn components(context: &mut GenContext) -> Components {
    let mut components = Components::default();
    let bearer = SecurityScheme::Http {
        scheme: "bearer".into(),
        bearer_format: None,
        description: None,
        extensions: Default::default(),
    };
    components.security_schemes.insert(SECURITY_SCHEME.into(), ReferenceOr::Item(bearer));
    for (name, schema) in context.schema.take_definitions(true) {
        let schema = Schema::try_from(schema).expect("schemars defines only schemas");
        components.schemas.insert(name, schema_object(schema));
    }
    components
}

fn operation(context: &mut GenContext, route: &Route) -> Operation {
    let mut operation = Operation {
        operation_id: Some(operation_id(route)),
        summary: Some(route.summary.to_owned()),
        ..Operation::default()
    };
    add_path_parameters(context, &mut operation, route.rules.path);
    (route.describe_request)(context, &mut operation);
    let responses = (route.describe_responses)(context, &mut operation);
    operation.responses = Some(by_status(responses));
    if route.rules.access == Access::Anyone {
        // An empty requirement is one that every caller meets.
        operation.security = vec![Default::default()];
    }
    operation
}

/// `GET /v1/jobs/{name}` is `get_jobs_name`.
fn operation_id(route: &Route) -> String {
    let mut id = route.method.as_str().to_lowercase();
    for word in route.rules.path.split(|c: char| !c.is_alphanumeric()) {
        if !matches!(word, "" | "v1") {
            id.push('_');
            id.push_str(word);
        }
    }
    id
}

fn add_path_parameters(context: &mut GenContext, operation: &mut Operation, path: &str) {
    let names: Vec<_> = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).collect();
    let properties: Map<_, _> = names.iter().map(|name| (name.to_string(), json!({"type": "string"}))).collect();
    let schema = json_schema!({"properties": properties, "required": names});
    let parameters = parameters_from_schema(context, schema, ParamLocation::Path);
    add_parameters(context, operation, parameters);
}

/// Two responses with one status become one, with the media types of both.
fn by_status(responses: Responses) -> openapi::Responses {
    let mut all = openapi::Responses::default();
    for (status, response) in responses {
        let Some(status) = status else {
            all.default = Some(ReferenceOr::Item(Response { description: "An error".into(), ..response }));
            continue;
        };
        let reason = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
        let empty = Response { description: reason.unwrap_or_default().into(), ..Response::default() };
        let entry = all.responses.entry(openapi::StatusCode::Code(status));
        if let ReferenceOr::Item(merged) = entry.or_insert(ReferenceOr::Item(empty)) {
            merged.content.extend(response.content);
        }
    }
    all
}

/// Whether a handler with these extractors reads a query or a body.
pub fn takes_fields(describe_request: fn(&mut GenContext, &mut Operation)) -> bool {
    let mut operation = Operation::default();
    in_context(|context| describe_request(context, &mut operation));
    !operation.parameters.is_empty() || operation.request_body.is_some()
}

/// The schema by which `T` is read. It is whole in itself, since a type may be read and written by different rules.
pub fn request_schema<T: JsonSchema>() -> Schema {
    let mut settings = SchemaSettings::draft2020_12().for_deserialize();
    settings.inline_subschemas = true;
    T::json_schema(&mut settings.into_generator())
}

pub fn add_query<T: JsonSchema>(context: &mut GenContext, operation: &mut Operation) {
    let parameters = parameters_from_schema(context, request_schema::<T>(), ParamLocation::Query);
    add_parameters(context, operation, parameters);
}

pub fn add_json_body<T: JsonSchema>(context: &mut GenContext, operation: &mut Operation) {
    let schema = request_schema::<T>();
    let required = schema.get("required").and_then(Value::as_array).is_some_and(|names| !names.is_empty());
    let content = [(JSON.to_owned(), media_type_with(schema))].into();
    set_body(context, operation, RequestBody { content, required, ..RequestBody::default() });
}

pub fn add_raw_body(context: &mut GenContext, operation: &mut Operation) {
    let content = [("*/*".to_owned(), MediaType::default())].into();
    set_body(context, operation, RequestBody { content, ..RequestBody::default() });
}

pub fn json_response<T: JsonSchema>(context: &mut GenContext) -> Response {
    let content = [(JSON.to_owned(), media_type_with(context.schema.subschema_for::<T>()))].into();
    Response { content, ..Response::default() }
}

pub fn media_response(media_types: &[&str]) -> Response {
    let content = media_types.iter().map(|name| (name.to_string(), MediaType::default())).collect();
    Response { content, ..Response::default() }
}

fn media_type_with(schema: Schema) -> MediaType {
    MediaType { schema: Some(schema_object(schema)), ..MediaType::default() }
}

fn schema_object(json_schema: Schema) -> SchemaObject {
    SchemaObject { json_schema, external_docs: None, example: None }
}
