//! Keeping the index on disk in step with the journal.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use habitus_store::Db;
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy};
use tantivy::{Index, IndexWriter};

use super::documents::{self, Document, MessageReader};

/// An index in another format is rebuilt. Raise this with any change to the fields or to how text is cut.
const FORMAT: u32 = 1;
const WRITER_MEMORY: usize = 96 << 20;
/// Text between commits. It bounds what waits in the writer's queue, and what an interrupted build loses.
const COMMIT_BYTES: usize = 32 << 20;
/// A segment of this size is left alone, so that no search waits for a large merge.
const LARGEST_MERGED: usize = 50_000;

/// How far into the journal something reaches. The index keeps its own in each commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Mark {
    format: u32,
    pub message: i64,
    /// That message's time, which tells this journal from a restored one that has grown as long.
    at: Option<i64>,
    pub change: i64,
}

impl Mark {
    pub fn of_journal(connection: &Connection) -> Result<Self> {
        let mut last = connection.prepare_cached("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?")?;
        let change = last.query_row(["index_changes"], |row| row.get(0))?;
        Self::at_message(connection, last.query_row(["messages"], |row| row.get(0))?, change)
    }

    fn at_message(connection: &Connection, message: i64, change: i64) -> Result<Self> {
        let mut time = connection.prepare_cached("SELECT at FROM messages WHERE id = ?")?;
        Ok(Self { format: FORMAT, message, at: time.query_row([message], |row| row.get(0)).optional()?, change })
    }

    /// An error if the index was not made from this journal, in this format.
    pub fn of_index(payload: Option<&str>, db: &Db) -> Result<Self> {
        let mark: Self = serde_json::from_str(payload.context("its first build was cut off")?)?;
        let (head, same) = db.read(|c| Ok((Self::of_journal(c)?, Self::at_message(c, mark.message, mark.change)?)))?;
        ensure!(mark.format == FORMAT, "it is in another format");
        let follows = mark.message <= head.message && mark.change <= head.change && (same.at.is_none() || same == mark);
        ensure!(follows, "it was made from another journal");
        Ok(mark)
    }

    pub fn reaches(&self, other: &Self) -> bool {
        self.message >= other.message && self.change >= other.change
    }
}

/// The items that changed between two marks, and what they now hold.
pub(super) fn changes(db: &Db, from: &Mark, to: &Mark) -> Result<(Vec<i64>, Vec<Document>)> {
    db.read(|connection| {
        let sql = "SELECT DISTINCT item FROM index_changes WHERE id > ? AND id <= ? AND item <= ?";
        let mut query = connection.prepare_cached(sql)?;
        let items: Vec<i64> =
            query.query_map([from.change, to.change, from.message], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let mut documents = Vec::new();
        for &item in &items {
            documents.extend(match item < 0 {
                true => documents::of_facts(connection, "id = ?", [-item])?,
                false => MessageReader::default().batch(connection, &mut (item..item + 1))?,
            });
        }
        Ok((items, documents))
    })
}

/// Opened afresh each time, since tantivy remembers a list of files that another process may have changed.
pub(super) fn open(folder: &Path) -> Result<Index> {
    let mut index = Index::open_in_dir(folder)?;
    ensure!(index.schema() == documents::schema(), "it is in another format");
    index.set_tokenizers(documents::tokenizers());
    Ok(index)
}

pub(super) fn remove(folder: &Path) -> Result<()> {
    let remove = || if folder.is_file() { fs::remove_file(folder) } else { fs::remove_dir_all(folder) };
    // A reader may put its lock file into the folder while that is being emptied.
    let removed = remove().or_else(|_| remove()).or_else(|_| remove());
    match removed {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", folder.display()))
        }
        _ => Ok(()),
    }
}

/// Writes whatever the index lacks. With no mark it starts a new index. The caller holds the lock.
pub(super) fn catch_up(folder: &Path, db: &Db, from: Option<Mark>, purge: bool) -> Result<()> {
    if from.is_none() {
        remove(folder)?;
        fs::create_dir_all(folder)?;
        Index::create_in_dir(folder, documents::schema())?;
    }
    let index = open(folder)?;
    let head = db.read(Mark::of_journal)?;
    let options = IndexWriterOptions::builder().memory_budget_per_thread(WRITER_MEMORY).num_merge_threads(1).build();
    let mut writer: IndexWriter = index.writer_with_options(options)?;
    let mut policy = LogMergePolicy::default();
    policy.set_max_docs_before_merge(LARGEST_MERGED);
    policy.set_min_layer_size(500);
    writer.set_merge_policy(Box::new(policy));

    let (stale, mut batch) = match &from {
        Some(from) => changes(db, from, &head)?,
        None => (Vec::new(), db.read(|connection| documents::of_facts(connection, "1", []))?),
    };
    for item in stale {
        writer.delete_term(documents::item_term(item));
    }
    let mut reader = MessageReader::default();
    let mut bytes = 0;
    let mut ids = from.map_or(0, |from| from.message) + 1..head.message + 1;
    loop {
        for document in batch {
            bytes += document.text.len();
            writer.add_document(document.into())?;
        }
        if ids.is_empty() || bytes >= COMMIT_BYTES {
            let mark = db.read(|connection| Mark::at_message(connection, ids.start - 1, head.change))?;
            let mut commit = writer.prepare_commit()?;
            commit.set_payload(&serde_json::to_string(&mark)?);
            commit.commit()?;
            bytes = 0;
        }
        if ids.is_empty() {
            break;
        }
        batch = db.read(|connection| reader.batch(connection, &mut ids))?;
    }
    writer.wait_merging_threads()?;
    drop(index);
    if purge { drop_deleted_words(folder) } else { Ok(()) }
}

/// A deleted document's words stay in its segment until that is written anew.
fn drop_deleted_words(folder: &Path) -> Result<()> {
    let index = open(folder)?;
    let mut writer: IndexWriter = index.writer_with_options(IndexWriterOptions::builder().build())?;
    writer.set_merge_policy(Box::new(tantivy::indexer::NoMergePolicy));
    let marked = index.searchable_segment_metas()?.into_iter().filter(|meta| meta.has_deletes());
    for segment in marked.map(|meta| meta.id()).collect::<Vec<_>>() {
        writer.merge(&[segment]).wait()?;
    }
    writer.garbage_collect_files().wait()?;
    writer.wait_merging_threads()?;
    // tantivy removes only the files on its own list, which a crash can leave short.
    let in_use = index.load_metas()?.list_segment_files();
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        if !name.to_string_lossy().starts_with('.') && name != "meta.json" && !in_use.contains(Path::new(&name)) {
            fs::remove_file(folder.join(name))?;
        }
    }
    Ok(())
}
