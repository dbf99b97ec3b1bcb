//! Finds where a key stands in YAML text.
//!
//! The parser gives positions only with errors, so this walks down the path and fails on purpose at its end.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

const FOUND: &str = "\u{1}found";

/// Counted from zero.
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// The position of the last key on `path` that exists. List positions lead on to the keys inside them.
pub fn position(source: &str, path: &[String]) -> Option<Position> {
    (1..=path.len()).rev().find_map(|length| {
        let error = Walk(&path[..length]).deserialize(serde_yaml::Deserializer::from_str(source)).err()?;
        let location = error.location().filter(|_| error.to_string().contains(FOUND))?;
        Some(Position { line: location.line() - 1, column: location.column() - 1 })
    })
}

#[derive(Clone, Copy)]
struct Walk<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a map or a list")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(on_path) = map.next_key_seed(Key(self.0))? {
            if on_path {
                map.next_value_seed(Walk(&self.0[1..]))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        let Some((Ok(index), rest)) = self.0.split_first().map(|(first, rest)| (first.parse::<usize>(), rest)) else {
            return Ok(());
        };
        for _ in 0..index {
            if items.next_element::<IgnoredAny>()?.is_none() {
                return Ok(());
            }
        }
        items.next_element_seed(Walk(rest)).map(drop)
    }
}

/// Says whether a key is the next on the path, and fails if it is the last.
struct Key<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<bool, D::Error> {
        source.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = bool;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        match self.0 {
            [last] if last == key => Err(E::custom(FOUND)),
            path => Ok(path.first().is_some_and(|next| next == key)),
        }
    }
}
