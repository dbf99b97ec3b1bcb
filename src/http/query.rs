//! Reports that are read straight from the database.

use anyhow::Result;
use habitus_config::clock;
use habitus_store::Db;
use rusqlite::Params;
use rusqlite::types::ValueRef;
use serde_json::{Value, json};

/// Each row as an object with its columns' names. A column named `at` holds a time.
pub fn rows(db: &Db, sql: &str, values: impl Params) -> Result<Vec<Value>> {
    db.read(|connection| {
        let mut query = connection.prepare_cached(sql)?;
        let names: Vec<String> = query.column_names().map(str::to_owned).collect();
        let objects = query.query_and_then(values, |row| {
            let cells = names.iter().enumerate().map(|(column, name)| {
                let value = match row.get_ref(column)? {
                    ValueRef::Integer(ms) if name == "at" => json!(clock::from_ms(ms)),
                    ValueRef::Integer(number) => number.into(),
                    ValueRef::Real(number) => number.into(),
                    ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                    ValueRef::Null | ValueRef::Blob(_) => Value::Null,
                };
                anyhow::Ok((name.clone(), value))
            });
            cells.collect::<Result<Value>>()
        })?;
        objects.collect()
    })
}
