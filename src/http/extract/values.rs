//! Types of fields that several routes take.

use std::borrow::Cow;

use habitus_memory::{OWNER, Scope};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::http::failure::{Failure, Result};

const LONGEST_PERSON: usize = 200;

/// The query of a route that takes nothing else.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitQuery {
    /// The most to give
    pub limit: Option<u64>,
}

/// A `limit` field as the stores take it.
pub fn limit_or(limit: Option<u64>, default: u32) -> u32 {
    limit.map_or(default, |limit| limit.try_into().unwrap_or(u32::MAX))
}

/// A `bool` in a query. Its case does not matter, since Python's clients send `True`.
#[derive(Clone, Copy, Default, JsonSchema)]
#[schemars(transparent)]
pub struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.to_lowercase().parse().map(Self).map_err(D::Error::custom)
    }
}

/// Whose; by default the owner's
#[derive(Default, Deserialize, JsonSchema)]
pub struct Person(Option<String>);

impl Person {
    pub fn name(&self) -> Result<&str> {
        let name = self.0.as_deref().unwrap_or(OWNER).trim();
        if name.is_empty() || name.len() > LONGEST_PERSON || name.contains(char::is_control) {
            return Err(Failure::bad_request(format!("`person` is 1 to {LONGEST_PERSON} bytes on one line")));
        }
        Ok(name)
    }

    pub fn scope(&self) -> Result<Scope> {
        Ok(Scope::person(self.name()?))
    }
}

/// A field of a change, in which null clears what is there. Its struct needs `#[serde(default)]`.
#[derive(Default)]
pub enum Patch<T> {
    #[default]
    Keep,
    Clear,
    Set(T),
}

impl<T> Patch<T> {
    pub fn is_given(&self) -> bool {
        !matches!(self, Self::Keep)
    }

    /// `Field` is `T`, or `Option<T>`.
    pub fn apply_to<Field: Default + From<T>>(self, field: &mut Field) {
        match self {
            Self::Keep => {}
            Self::Clear => *field = Field::default(),
            Self::Set(value) => *field = value.into(),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Patch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.map_or(Self::Clear, Self::Set))
    }
}

impl<T: JsonSchema> JsonSchema for Patch<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Option::<T>::json_schema(generator)
    }
}
