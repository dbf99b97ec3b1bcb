//! The index as one search sees it: the segments on disk, the unindexed tail in memory, and who owns each slot.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use habitus_config::clip;
use habitus_store::Db;
use rusqlite::Connection;
use tantivy::columnar::ColumnValues;
use tantivy::directory::META_LOCK;
use tantivy::fieldnorm::FieldNormReader;
use tantivy::index::SegmentId;
use tantivy::{Directory, Index, SegmentReader};

use super::documents::{self, MessageReader, WORDS, fact_slot, line_slot};
use super::follow::{self, Mark};
use crate::{Scope, words};

/// How much a slot holds, and when it was written.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub messages: u32,
    pub words: f32,
    pub first: i64,
    pub last: i64,
}

impl Extent {
    const EMPTY: Self = Self { messages: 0, words: 0.0, first: i64::MAX, last: i64::MIN };

    fn add(&mut self, other: &Self) {
        self.messages = self.messages + other.messages;
        self.words = self.words + other.words;
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
    }
}

pub(super) struct Segment {
    pub reader: SegmentReader,
    /// Each document's slot, or 0 if it is deleted or out of date.
    pub slots: Vec<u32>,
    extents: Vec<(u32, Extent)>,
    pub lengths: FieldNormReader,
    pub items: Arc<dyn ColumnValues<i64>>,
    pub places: Arc<dyn ColumnValues<i64>>,
    pub times: Arc<dyn ColumnValues<i64>>,
    pub roles: Arc<dyn ColumnValues<i64>>,
}

impl Segment {
    fn load(reader: SegmentReader, stale: &HashSet<i64>) -> Result<Arc<Self>> {
        // tantivy notices a missing file of positions only here.
        reader.inverted_index(WORDS)?;
        let column = |name| reader.fast_fields().column_first_or_default::<i64>(name);
        let items = column("item")?;
        let times = column("at")?;
        let lengths = reader.get_fieldnorms_reader(WORDS)?;
        let places = column("place")?;
        let roles = column("role")?;
        let stored_slots = column("slot")?;
        let mut slots = vec![0; reader.max_doc() as usize];
        let mut extents: Vec<(u32, Extent)> = Vec::new();
        for doc in reader.doc_ids_alive().filter(|doc| stale.is_empty() || !stale.contains(&items.get_val(*doc))) {
            let slot = stored_slots.get_val(doc) as u32;
            let at = times.get_val(doc);
            slots[doc as usize] = slot;
            let extent = Extent { messages: 1, words: lengths.fieldnorm(doc) as f32, first: at, last: at };
            match extents.last_mut() {
                Some((last, sum)) if *last == slot => sum.add(&extent),
                _ => extents.push((slot, extent)),
            }
        }
        Ok(Arc::new(Self { reader, slots, extents, lengths, items, places, times, roles }))
    }
}

/// The index on disk, as of one commit.
#[derive(Clone)]
pub(super) struct Stored {
    pub mark: Mark,
    segments: Vec<Arc<Segment>>,
}

impl Stored {
    /// Checks and loads the segments that `earlier` does not have. An error means that the index cannot be used.
    pub fn open(folder: &Path, db: &Db, earlier: Option<&Self>) -> Result<Self> {
        let index = follow::open(folder)?;
        // Keeps a writer from removing files between our reading the list and opening them.
        let _lock = index.directory().acquire_lock(&META_LOCK)?;
        let metas = index.load_metas()?;
        let mark = Mark::of_index(metas.payload.as_deref(), db)?;
        let known: HashMap<SegmentId, &Arc<Segment>> =
            earlier.iter().flat_map(|stored| &stored.segments).map(|one| (one.reader.segment_id(), one)).collect();
        let files = metas.list_segment_files();
        let mut segments = Vec::new();
        for meta in metas.segments {
            if let Some(same) = known.get(&meta.id()).filter(|old| old.reader.delete_opstamp() == meta.delete_opstamp())
            {
                segments.push(Arc::clone(same));
                continue;
            }
            let name = meta.id().uuid_string();
            for file in
                files.iter().filter(|file| file.to_string_lossy().starts_with(&name) && folder.join(file).exists())
            {
                ensure!(index.directory().validate_checksum(file)?, "{} is damaged", file.display());
            }
            segments.push(Segment::load(SegmentReader::open(&index.segment(meta))?, &HashSet::new())?);
        }
        Ok(Self { mark, segments })
    }
}

/// Names are kept as hashes. Each result is checked against its row before it is shown.
#[derive(Clone, Copy, Default)]
pub(super) struct Owner {
    pub person: u64,
    /// Its group chat, or else the same as `person`.
    pub scope: u64,
    pub source: u64,
    pub kind: u64,
    /// The same for sessions that open with the same words, figures aside.
    pub series: u64,
    pub machine_made: bool,
}

/// Sessions and facts never change hands, so each is read once.
#[derive(Default)]
pub(super) struct Owners {
    pub by_slot: Vec<Option<Owner>>,
}

impl Owners {
    fn read_missing(&mut self, connection: &Connection, extents: &[Extent]) -> Result<()> {
        self.by_slot.resize(extents.len().max(self.by_slot.len()), None);
        let first_missing = |parity: usize| {
            let mut slots = (parity..extents.len()).step_by(2);
            slots.find(|slot| extents[*slot].messages > 0 && self.by_slot[*slot].is_none()).map(|slot| slot as i64 / 2)
        };
        let first_line = first_missing(0);
        let first_fact = first_missing(1);
        // A session with no message yet has no title yet, so it is left for later.
        let mut keep = |slot: usize, owner: Owner| {
            if extents.get(slot).is_some_and(|extent| extent.messages > 0) {
                self.by_slot[slot] = Some(owner);
            }
        };
        let sql = "SELECT key, person, source, kind, title, shared, id FROM sessions WHERE key >= ?";
        let mut query = connection.prepare_cached(sql)?;
        let mut rows = query.query([first_line])?;
        while let Some(row) = rows.next()? {
            let text = |column| -> Result<&str> { Ok(row.get_ref(column)?.as_str()?) };
            let person = words::hash(Scope::person(text(1)?).name());
            let scope = if row.get(5)? { words::hash(Scope::group(connection, text(6)?)?.name()) } else { person };
            let opening: String = text(4)?.chars().filter(|c| c.is_alphabetic()).take(40).collect();
            let source = words::hash(&clip::head(text(2)?, 200).to_lowercase());
            let kind = words::hash(text(3)?);
            let series = words::hash(&opening);
            let machine_made = text(3)? != "conversation";
            keep(line_slot(row.get(0)?), Owner { person, scope, source, kind, series, machine_made });
        }
        let mut query = connection.prepare_cached("SELECT id, scope FROM facts WHERE id >= ?")?;
        let mut rows = query.query([first_fact])?;
        while let Some(row) = rows.next()? {
            let slot = fact_slot(row.get(0)?);
            let scope = words::hash(row.get_ref(1)?.as_str()?);
            let source = words::hash("memory");
            keep(slot, Owner { person: scope, scope, source, kind: source, series: slot as u64, machine_made: false });
        }
        Ok(())
    }
}

pub(super) struct View {
    pub mark: Mark,
    pub segments: Vec<Arc<Segment>>,
    /// By slot.
    pub extents: Vec<Extent>,
}

impl View {
    /// `stored`, and in memory whatever it lacks of `head`.
    pub fn new(stored: &Stored, head: Mark, db: &Db, owners: &mut Owners) -> Result<Self> {
        let mut mark = stored.mark;
        let mut segments = stored.segments.clone();
        if !mark.reaches(&head) {
            let (stale, mut batch) = follow::changes(db, &mark, &head)?;
            let stale: HashSet<i64> = stale.into_iter().collect();
            for segment in segments.iter_mut().filter(|_| !stale.is_empty()) {
                *segment = Segment::load(segment.reader.clone(), &stale)?;
            }
            let builder = Index::builder().schema(documents::schema()).tokenizers(documents::tokenizers());
            let mut tail = builder.single_segment_index_writer(tantivy::directory::RamDirectory::create(), 1 << 20)?;
            let mut reader = MessageReader::default();
            let mut ids = mark.message + 1..head.message + 1;
            while !(batch.is_empty() && ids.is_empty()) {
                batch
                    .into_iter()
                    .try_for_each(|document| tail.add_document(tantivy::TantivyDocument::from(document)))?;
                batch = db.read(|connection| reader.batch(connection, &mut ids))?;
            }
            for segment in tail.finalize()?.searchable_segments()?.iter().filter(|one| one.meta().max_doc() > 0) {
                segments.push(Segment::load(SegmentReader::open(segment)?, &HashSet::new())?);
            }
            mark = head;
        }
        let all = || segments.iter().flat_map(|segment| &segment.extents);
        let mut extents = vec![Extent::EMPTY; all().map(|(slot, _)| *slot as usize).max().unwrap_or(0) + 1];
        all().for_each(|(slot, extent)| extents[*slot as usize].add(extent));
        db.read(|connection| owners.read_missing(connection, &extents))?;
        Ok(Self { mark, segments, extents })
    }
}
