//! Scrubbing every text in the database. Tables are discovered, so that one added later is covered too.

use std::io::{Read, Write};

use anyhow::Result;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, params, params_from_iter};

use super::scrubber::Scrubber;

/// Columns that hold what someone wrote, however short.
const PROSE: [&str; 9] =
    ["text", "old_text", "title", "sent_as", "reason", "description", "prompt", "answer", "content"];
/// Columns by which other things are found.
const NAMES: [&str; 9] = ["id", "session", "parent", "person", "scope", "path", "root", "workdir", "files"];

/// Gives the number of messages that changed, and of other rows.
pub(super) fn scrub_all(connection: &Connection, scrubber: &Scrubber) -> Result<(usize, usize)> {
    let mut query =
        connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'")?;
    let tables: Vec<String> = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    // A scrubbed permission would allow something else, and a scrubbed copy of a file would be restored as the file.
    let mut rows = each_holding(connection, scrubber, "approvals", "key || ' ' || what", "DELETE FROM approvals")?;
    rows += each_holding(connection, scrubber, "file_edits", "before", "UPDATE file_edits SET before = x''")?;
    let mut messages = 0;
    for table in tables {
        let changed = scrub_table(connection, scrubber, &table)?;
        for key in &changed {
            after_scrubbing(connection, &table, &key[0])?;
        }
        *(if table == "messages" { &mut messages } else { &mut rows }) += changed.len();
    }
    Ok((messages, rows))
}

fn each_holding(connection: &Connection, scrubber: &Scrubber, table: &str, value: &str, action: &str) -> Result<usize> {
    let mut query = connection.prepare(&format!("SELECT id, CAST(coalesce({value}, '') AS BLOB) FROM {table}"))?;
    let mut rows = query.query([])?;
    let mut ids = Vec::<i64>::new();
    while let Some(row) = rows.next()? {
        if scrubber.scrub(&String::from_utf8_lossy(row.get_ref(1)?.as_bytes()?)).is_some() {
            ids.push(row.get(0)?);
        }
    }
    ids.iter().map(|id| Ok(connection.execute(&format!("{action} WHERE id = ?"), [id])?)).sum()
}

/// Gives the key of each row that changed.
fn scrub_table(connection: &Connection, scrubber: &Scrubber, table: &str) -> Result<Vec<Vec<Value>>> {
    let mut query = connection.prepare("SELECT name, type, pk > 0 FROM pragma_table_info(?)")?;
    let columns: Vec<(String, String, bool)> =
        query.query_map([table], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let is_text =
        |(name, kind, is_key): &&(String, String, bool)| kind == "TEXT" && !is_key && !NAMES.contains(&&**name);
    let texts: Vec<&str> = columns.iter().filter(is_text).map(|column| &*column.0).collect();
    let mut keys: Vec<String> =
        columns.iter().filter(|column| column.2).map(|column| format!("\"{}\"", column.0)).collect();
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    if keys.is_empty() {
        keys.push("rowid".to_owned());
    }
    // Tool schemas hold no one's words, and must stay valid.
    let only = if table == "prompt_parts" { "WHERE id NOT IN (SELECT coalesce(tools, 0) FROM sessions)" } else { "" };
    let mut query = connection.prepare(&format!(
        "SELECT \"{}\", {} FROM \"{table}\" {only}",
        texts.join("\", \""),
        keys.join(", ")
    ))?;
    let mut rows = query.query([])?;
    let mut changed = Vec::new();
    let mut updates = Vec::new();
    while let Some(row) = rows.next()? {
        let before = updates.len();
        for (at, column) in texts.iter().enumerate() {
            let ValueRef::Text(bytes) = row.get_ref(at)? else { continue };
            let is_label = !PROSE.contains(column) && bytes.iter().all(|b| b.is_ascii_lowercase() || b"_-".contains(b));
            let clean = if is_label { None } else { scrubber.scrub(&String::from_utf8_lossy(bytes)) };
            updates.extend(clean.map(|clean| (changed.len(), column, Value::Text(clean))));
        }
        if updates.len() > before {
            changed.push((0..keys.len()).map(|at| row.get(texts.len() + at)).collect::<Result<Vec<Value>, _>>()?);
        }
    }
    for (row, column, clean) in updates {
        let sql = format!("UPDATE OR REPLACE \"{table}\" SET \"{column}\" = ? WHERE {} = ?", keys.join(" = ? AND "));
        connection.prepare_cached(&sql)?.execute(params_from_iter([&clean].into_iter().chain(&changed[row])))?;
    }
    Ok(changed)
}

/// A session whose history or prompt changed starts a new prefix, in which old signatures do not hold.
fn after_scrubbing(connection: &Connection, table: &str, key: &Value) -> Result<()> {
    const REWRITTEN: &str =
        "UPDATE sessions SET rewritten_through = (SELECT coalesce(max(id), 0) FROM messages WHERE session = key)";
    let statements = match table {
        "messages" => vec![
            format!("{REWRITTEN} WHERE key = (SELECT session FROM messages WHERE id = ?)"),
            "INSERT INTO index_changes (item) VALUES (?)".to_owned(),
            // A provider's sealed reasoning cannot be read, and may hold the fact.
            "UPDATE messages SET details = json_remove(details, '$.reasoning.replay') WHERE id = ?".to_owned(),
        ],
        "prompt_parts" => vec![
            format!("{REWRITTEN} WHERE ? IN (stable, context, volatile)"),
            "UPDATE prompt_parts SET hash = randomblob(32) WHERE id = ?".to_owned(),
        ],
        _ => Vec::new(),
    };
    statements.iter().try_for_each(|sql| Ok(connection.prepare_cached(sql)?.execute([key]).map(drop)?))
}

/// Scrubs the stored revisions of skills, which are compressed. Gives the number of files that changed.
pub(super) fn scrub_skill_history(connection: &Connection, scrubber: &Scrubber) -> Result<usize> {
    let mut query = connection.prepare("SELECT hash, data FROM skill_blobs")?;
    let mut rows = query.query([])?;
    let mut updates = Vec::new();
    while let Some(row) = rows.next()? {
        let mut text = String::new();
        if DeflateDecoder::new(row.get_ref(1)?.as_bytes()?).read_to_string(&mut text).is_ok()
            && let Some(clean) = scrubber.scrub(&text)
        {
            let mut packed = DeflateEncoder::new(Vec::new(), Compression::fast());
            packed.write_all(clean.as_bytes())?;
            updates.push((row.get::<_, String>(0)?, packed.finish()?));
        }
    }
    let update = |(hash, data): &(String, Vec<u8>)| {
        Ok(connection.execute("UPDATE skill_blobs SET data = ? WHERE hash = ?", params![data, hash])?)
    };
    updates.iter().map(update).sum()
}
