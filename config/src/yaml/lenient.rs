//! Turns a YAML tree into typed settings, remembering the path to any mistake.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde_yaml::Value;

use super::key_text;

#[derive(Debug)]
pub struct Fault {
    /// Keys and list positions from the top of the file down to the mistake.
    pub path: Vec<String>,
    message: String,
}

impl Fault {
    fn inside(mut self, key: String) -> Self {
        self.path.insert(0, key);
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.path.is_empty() {
            write!(out, "`{}`: ", self.path.join("."))?;
        }
        out.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { path: Vec::new(), message: message.to_string() }
    }
}

fn fault<T>(message: impl fmt::Display) -> Result<T, Fault> {
    Err(de::Error::custom(message))
}

pub fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, Fault> {
    T::deserialize(Node(value))
}

/// `Base-URL`, `baseUrl` and `base_url` are one key.
pub fn same_key(a: &str, b: &str) -> bool {
    let letters = |key| str::chars(key).filter(|c| !matches!(c, '_' | '-' | ' ')).flat_map(char::to_lowercase);
    letters(a).eq(letters(b))
}

pub fn unknown_key(key: &str, valid: &[&str]) -> String {
    match crate::nearest(key, valid.iter().copied()) {
        Some(nearest) => format!("unknown key; did you mean `{nearest}`?"),
        None => format!("unknown key; the keys here are {}", valid.join(", ")),
    }
}

struct Node(Value);

impl Node {
    /// The value without the curly quotes that a word processor may have put round it.
    fn text(&self) -> Option<&str> {
        let text = self.0.as_str()?;
        let unquoted = |(open, close)| text.strip_prefix::<char>(open)?.strip_suffix::<char>(close);
        Some([('“', '”'), ('‘', '’')].into_iter().find_map(unquoted).unwrap_or(text))
    }

    /// Accepts `64000`, `64_000`, `64,000` and `"64000"`. A lone decimal comma is ambiguous, and refused.
    fn number(&self) -> Option<serde_yaml::Number> {
        if let Value::Number(number) = &self.0 {
            return Some(number.clone());
        }
        let text = self.text()?.trim();
        let whole = text.split('.').next()?;
        let commas_group_thousands = whole.split(',').skip(1).all(|group| group.len() == 3) && !whole.starts_with("0,");
        if !commas_group_thousands {
            return None;
        }
        text.replace([',', '_'], "").parse().ok()
    }

    fn entries(self, fields: &'static [&'static str]) -> Result<Entries, Fault> {
        let entries: Vec<_> = match self.0 {
            Value::Mapping(map) => map.into_iter().map(|(key, value)| (key_text(&key), value)).collect(),
            Value::Null => Vec::new(),
            _ if fields.is_empty() => return fault("expected `key: value` lines"),
            _ => return fault(format!("expected `key: value` lines, with keys from: {}", fields.join(", "))),
        };
        Ok(Entries { entries: entries.into_iter(), fields, pending: None })
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            let number = self.number();
            let exact = |float: &f64| float.fract() == 0.0 && float.abs() < 1e15;
            let whole = number.and_then(|n| n.as_i64().or_else(|| n.as_f64().filter(exact).map(|float| float as i64)));
            let Some(whole) = whole else { return fault("expected a whole number, such as 30") };
            visitor.visit_i64::<Fault>(whole).or_else(|_| fault(format!("{whole} is out of range")))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Node {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Mapping(_) => self.deserialize_map(visitor),
            Value::Sequence(_) => self.deserialize_seq(visitor),
            scalar => scalar.deserialize_any(visitor).or_else(fault),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.text().map_or_else(|| key_text(&self.0), str::to_lowercase).trim() {
            "true" | "yes" | "on" | "1" => visitor.visit_bool(true),
            "false" | "no" | "off" | "0" => visitor.visit_bool(false),
            _ => fault("expected true or false"),
        }
    }

    whole_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64);

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.number().and_then(|number| number.as_f64()).filter(|number| number.is_finite()) {
            Some(number) => visitor.visit_f64(number),
            None => fault("expected a number, such as 2.5"),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match (self.text(), &self.0) {
            (Some(text), _) => visitor.visit_str(text),
            // 1.10 has already become 1.1.
            (_, Value::Number(number)) if number.is_f64() => fault("expected text; put the value in quotes"),
            (_, Value::Number(_) | Value::Bool(_)) => visitor.visit_string(key_text(&self.0)),
            _ => fault("expected text"),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    /// A single value stands for a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let items = match self.0 {
            Value::Sequence(items) => items,
            Value::Null => Vec::new(),
            single => vec![single],
        };
        visitor.visit_seq(Items(items.into_iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_map(self.entries(&[])?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_map(self.entries(fields)?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match variants.iter().find(|variant| self.text().is_some_and(|text| same_key(text, variant))) {
            Some(variant) => visitor.visit_enum(variant.into_deserializer()),
            None => fault(format!("expected one of: {}", variants.join(", "))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u128 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items(std::iter::Enumerate<std::vec::IntoIter<Value>>);

impl<'de> de::SeqAccess<'de> for Items {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Node(item)).map(Some).map_err(|fault| fault.inside(index.to_string()))
    }
}

struct Entries {
    entries: std::vec::IntoIter<(String, Value)>,
    /// Empty for a map whose keys the user chooses.
    fields: &'static [&'static str],
    pending: Option<(String, Value)>,
}

impl<'de> de::MapAccess<'de> for Entries {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        for (key, value) in self.entries.by_ref() {
            let name = match self.fields.iter().find(|field| same_key(field, &key)) {
                None if self.fields.is_empty() => key.clone(),
                None => return Err(Fault { message: unknown_key(&key, self.fields), path: vec![key] }),
                Some(_) if value.is_null() => continue,
                Some(field) => field.to_string(),
            };
            let parsed = seed.deserialize(Node(Value::String(name))).map_err(|fault| fault.inside(key.clone()));
            self.pending = Some((key, value));
            return parsed.map(Some);
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let (key, value) = self.pending.take().unwrap_or_default();
        seed.deserialize(Node(value)).map_err(|fault| fault.inside(key))
    }
}
