//! Writing the index on disk, so that it follows the journal.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy, NoMergePolicy};
use tantivy::{Index, IndexWriter};

use super::source::{Changes, Position, Source};
use super::{documents, tokenizer};

const WRITER_MEMORY: usize = 96 << 20;
/// Text between commits. It bounds what waits in the writer's queue, and what an interrupted build loses.
const COMMIT_BYTES: usize = 32 << 20;
/// A segment of this size is left alone, so that no search waits for a large merge.
const LARGEST_MERGED: usize = 50_000;

/// Opened afresh each time, since tantivy remembers a list of files that another process may have changed.
pub(super) fn open(folder: &Path) -> Result<Index> {
    let mut index = Index::open_in_dir(folder)?;
    ensure!(index.schema() == documents::schema(), "it is in another format");
    index.set_tokenizers(tokenizer::tokenizers());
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

fn open_writer(folder: &Path) -> Result<IndexWriter> {
    let options = IndexWriterOptions::builder().memory_budget_per_thread(WRITER_MEMORY).num_merge_threads(1).build();
    let writer = open(folder)?.writer_with_options(options)?;
    let mut policy = LogMergePolicy::default();
    policy.set_max_docs_before_merge(LARGEST_MERGED);
    policy.set_min_layer_size(500);
    writer.set_merge_policy(Box::new(policy));
    Ok(writer)
}

/// Writes whatever the index lacks. With no position it starts a new index. The caller holds the lock.
pub(super) fn catch_up(folder: &Path, source: &Source, from: Option<Position>) -> Result<()> {
    if from.is_none() {
        remove(folder)?;
        fs::create_dir_all(folder)?;
        Index::create_in_dir(folder, documents::schema())?;
    }
    let mut writer = open_writer(folder)?;
    let end = source.end()?;
    let changes = match &from {
        Some(from) => source.changes(from, &end)?,
        None => Changes { stale: Vec::new(), documents: source.all_facts()? },
    };
    for item in changes.stale {
        writer.delete_term(documents::item_term(item));
    }

    let mut messages = source.messages(from.unwrap_or_default().message, end.message);
    let mut batch = changes.documents;
    let mut uncommitted_bytes = 0;
    loop {
        for document in batch {
            uncommitted_bytes += document.text.len();
            writer.add_document(document.into())?;
        }
        if messages.is_finished() || uncommitted_bytes >= COMMIT_BYTES {
            let reached = source.db.read(|connection| Position::at(connection, messages.last_read(), end.change))?;
            let mut commit = writer.prepare_commit()?;
            commit.set_payload(&serde_json::to_string(&reached)?);
            commit.commit()?;
            uncommitted_bytes = 0;
        }
        if messages.is_finished() {
            return Ok(writer.wait_merging_threads()?);
        }
        batch = messages.next_batch()?;
    }
}

/// A deleted document's words stay in its segment until that is written anew.
pub(super) fn drop_deleted_words(folder: &Path) -> Result<()> {
    let index = open(folder)?;
    let mut writer: IndexWriter = index.writer_with_options(IndexWriterOptions::builder().build())?;
    writer.set_merge_policy(Box::new(NoMergePolicy));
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
