//! Scrubbing the text in any table. The schema says which there are, so one that is added later is covered too.

use anyhow::{Result, bail};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Row, Transaction, params_from_iter};

use super::Scrubber;

/// Columns that hold what someone wrote, however short.
const PROSE_COLUMNS: [&str; 9] =
    ["text", "old_text", "title", "sent_as", "reason", "description", "prompt", "answer", "content"];
/// Columns by which other things are found.
const REFERENCE_COLUMNS: [&str; 9] = ["id", "session", "parent", "person", "scope", "path", "root", "workdir", "files"];

/// The values of a row's primary key.
#[derive(Clone, PartialEq)]
pub(super) struct RowKey(Vec<Value>);

impl RowKey {
    pub fn id(&self) -> Result<i64> {
        match self.0[..] {
            [Value::Integer(id)] => Ok(id),
            _ => bail!("the row's key is not a number"),
        }
    }
}

struct Column {
    name: String,
    is_text: bool,
    is_key: bool,
}

/// A value that held the text, as it is to be.
struct Replacement<'a> {
    row: RowKey,
    column: &'a str,
    text: String,
}

pub(super) fn table_names(connection: &Connection) -> Result<Vec<String>> {
    let mut query =
        connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

fn columns(connection: &Connection, table: &str) -> Result<Vec<Column>> {
    let mut query = connection.prepare("SELECT name, type = 'TEXT', pk > 0 FROM pragma_table_info(?)")?;
    let read = |row: &Row| Ok(Column { name: row.get(0)?, is_text: row.get(1)?, is_key: row.get(2)? });
    Ok(query.query_map([table], read)?.collect::<Result<_, _>>()?)
}

/// Scrubs the rows for which `condition` holds, or all of them. Gives those that changed.
pub(super) fn scrub_table(
    transaction: &Transaction,
    scrubber: &Scrubber,
    table: &str,
    condition: Option<&str>,
) -> Result<Vec<RowKey>> {
    let columns = columns(transaction, table)?;
    let mut key_columns = Vec::new();
    let mut text_columns = Vec::new();
    for column in &columns {
        if column.is_key {
            key_columns.push(format!("\"{}\"", column.name));
        } else if column.is_text && !REFERENCE_COLUMNS.contains(&column.name.as_str()) {
            text_columns.push(column.name.as_str());
        }
    }
    if text_columns.is_empty() {
        return Ok(Vec::new());
    }
    if key_columns.is_empty() {
        key_columns.push("rowid".to_owned());
    }

    let texts = text_columns.join("\", \"");
    let keys = key_columns.join(", ");
    let condition = condition.unwrap_or("1");
    let mut query = transaction.prepare(&format!("SELECT \"{texts}\", {keys} FROM \"{table}\" WHERE {condition}"))?;
    let key_indices = text_columns.len()..query.column_count();
    let mut rows = query.query([])?;
    let mut replacements = Vec::new();
    while let Some(row) = rows.next()? {
        for (index, column) in text_columns.iter().enumerate() {
            if let Some(text) = scrub_value(scrubber, column, row.get_ref(index)?) {
                let key = key_indices.clone().map(|index| row.get(index)).collect::<Result<_, _>>()?;
                replacements.push(Replacement { row: RowKey(key), column, text });
            }
        }
    }

    let is_the_row = key_columns.join(" = ? AND ") + " = ?";
    let mut changed = Vec::new();
    for Replacement { row, column, text } in replacements {
        let sql = format!("UPDATE OR REPLACE \"{table}\" SET \"{column}\" = ? WHERE {is_the_row}");
        let text = Value::Text(text);
        transaction.prepare_cached(&sql)?.execute(params_from_iter([&text].into_iter().chain(&row.0)))?;
        changed.push(row);
    }
    changed.dedup();
    Ok(changed)
}

fn scrub_value(scrubber: &Scrubber, column: &str, value: ValueRef) -> Option<String> {
    let ValueRef::Text(bytes) = value else { return None };
    // A lone lower-case word, such as a state, is read by the program.
    let is_label = bytes.iter().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(byte));
    if is_label && !PROSE_COLUMNS.contains(&column) {
        return None;
    }
    scrubber.scrub(&String::from_utf8_lossy(bytes))
}

/// Makes the changes and then takes them back, which shows what they would come to.
pub(super) fn without_effect<T>(transaction: &Transaction, change: impl FnOnce() -> Result<T>) -> Result<T> {
    transaction.execute_batch("SAVEPOINT dry_run")?;
    let value = change()?;
    transaction.execute_batch("ROLLBACK TO dry_run")?;
    Ok(value)
}
