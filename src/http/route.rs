//! What a route is. Routing, the checking of requests and the OpenAPI document all read this one description.

use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::MethodFilter;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use super::call::Call;
use super::failure::{Failure, Outcome};

#[derive(Clone, Copy)]
pub enum Verb {
    Get,
    Post,
    Patch,
    Delete,
}

impl Verb {
    pub fn filter(self) -> MethodFilter {
        match self {
            Self::Get => MethodFilter::GET,
            Self::Post => MethodFilter::POST,
            Self::Patch => MethodFilter::PATCH,
            Self::Delete => MethodFilter::DELETE,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::Post => "post",
            Self::Patch => "patch",
            Self::Delete => "delete",
        }
    }

    /// Otherwise the fields are in the query.
    pub fn has_body(self) -> bool {
        matches!(self, Self::Post | Self::Patch)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// The key, or a browser that has logged in.
    Owner,
    Key,
    /// The handler checks a signature of the body, which may be anything.
    Signature,
    Anyone,
}

impl Access {
    pub fn is_private(self) -> bool {
        matches!(self, Self::Owner | Self::Key)
    }
}

#[derive(Clone, Copy)]
pub enum Handler {
    /// May block on the disk, and answers with JSON.
    Plain(fn(&Call) -> Outcome),
    /// May block on the disk, and makes its own response.
    Custom(fn(&Call) -> Outcome<Response>),
    /// Makes its own response, and may wait for long.
    Waiting(fn(Call) -> BoxFuture<'static, Outcome<Response>>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Flag,
    /// A whole number, not below zero.
    Count,
    Number,
    Texts,
    Objects,
}

impl Kind {
    fn accepts(self, value: &Value) -> bool {
        let list_of = |is: fn(&Value) -> bool| value.as_array().is_some_and(|items| items.iter().all(is));
        match self {
            Self::Text => value.is_string(),
            Self::Flag => value.is_boolean(),
            Self::Count => value.is_u64(),
            Self::Number => value.is_number(),
            Self::Texts => list_of(Value::is_string),
            Self::Objects => list_of(Value::is_object),
        }
    }

    fn in_words(self) -> &'static str {
        match self {
            Self::Text => "a string",
            Self::Flag => "true or false",
            Self::Count => "a whole number",
            Self::Number => "a number",
            Self::Texts => "a list of strings",
            Self::Objects => "a list of objects",
        }
    }
}

pub struct Field {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    pub about: &'static str,
}

pub const fn needs(name: &'static str, kind: Kind, about: &'static str) -> Field {
    Field { name, kind, required: true, about }
}

pub const fn may(name: &'static str, kind: Kind, about: &'static str) -> Field {
    Field { name, kind, required: false, about }
}

pub struct Route {
    pub verb: Verb,
    pub path: &'static str,
    pub summary: &'static str,
    pub handler: Handler,
    pub access: Access,
    pub status: StatusCode,
    pub media_types: &'static [&'static str],
    groups: &'static [&'static [Field]],
    /// Whether fields that it does not list are let through.
    pub lenient: bool,
}

impl Route {
    pub const fn new(verb: Verb, path: &'static str, summary: &'static str, handler: Handler) -> Self {
        let access = Access::Owner;
        let status = StatusCode::OK;
        let media_types = &["application/json"];
        Self { verb, path, summary, handler, access, status, media_types, groups: &[], lenient: false }
    }

    pub const fn taking(self, groups: &'static [&'static [Field]]) -> Self {
        Self { groups, ..self }
    }

    pub const fn and_more(self) -> Self {
        Self { lenient: true, ..self }
    }

    pub const fn answering(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub const fn giving(self, media_types: &'static [&'static str]) -> Self {
        Self { media_types, ..self }
    }

    pub const fn open_to(self, access: Access) -> Self {
        Self { access, ..self }
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.groups.iter().copied().flatten()
    }

    /// The request's fields, from its body or its query, once they are known to be as this route lists them.
    pub fn read(&self, query: &str, body: &[u8]) -> Outcome<Map<String, Value>> {
        let given = match self.verb.has_body() {
            _ if self.access == Access::Signature => Map::new(),
            true => read_object(body)?,
            false => self.read_query(query),
        };
        if let Some(name) = given.keys().find(|name| !self.lenient && self.fields().all(|field| field.name != *name)) {
            let known: Vec<_> = self.fields().map(|field| field.name).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            return Err(Failure::bad(format!("`{name}` is not a field of this route, which takes {known}")));
        }
        for Field { name, kind, required, .. } in self.fields() {
            let value = given.get(*name).filter(|value| !value.is_null());
            if value.map_or(*required, |value| !kind.accepts(value)) {
                return Err(Failure::bad(format!("`{name}` must be {}", kind.in_words())));
            }
        }
        Ok(given)
    }

    fn read_query(&self, query: &str) -> Map<String, Value> {
        let pairs = url::form_urlencoded::parse(query.as_bytes()).map(|(name, text)| {
            let is_typed = self.fields().any(|field| field.name == name && field.kind != Kind::Text);
            let typed = is_typed.then(|| serde_json::from_str(&text.to_lowercase()).ok()).flatten();
            (name.into_owned(), typed.unwrap_or_else(|| Value::from(text)))
        });
        pairs.collect()
    }
}

fn read_object(body: &[u8]) -> Outcome<Map<String, Value>> {
    if body.trim_ascii().is_empty() {
        return Ok(Map::new());
    }
    let text = habitus_config::text::decode(body).map_err(Failure::bad)?.text;
    serde_json::from_str(&text).map_err(|error| Failure::bad(format!("the body must be a JSON object: {error}")))
}
